"""Fuzzes `ChatSession.load` with atheris. The input is a saved chat, or its chat.json alone.

Usage: python saved_chat.py MODEL CORPUS_FOLDER [libFuzzer's options]
"""

import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dragoman", "zipfile"]):
    import dragoman.chat.saved
    import dragoman.chat.session


def resume(model, path, content):
    if content.startswith(b"{"):
        # Inside an archive, its checksum would turn nearly every mutation away.
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("chat.json", content)
    else:
        path.write_bytes(content)
    with suppress(dragoman.DragomanError):
        dragoman.ChatSession.load(path, model).send("Go on", max_tokens=1)


if __name__ == "__main__":
    with (
        dragoman.ChatModel(sys.argv.pop(1), threads=1) as model,
        tempfile.TemporaryDirectory() as folder,
    ):
        atheris.Setup(sys.argv, lambda content: resume(model, Path(folder, "chat"), content))
        atheris.Fuzz()
