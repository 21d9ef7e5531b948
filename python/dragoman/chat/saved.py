"""The file of a saved chat: an uncompressed ZIP archive of chat.json and cache.bin."""

from __future__ import annotations

import json
import os
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragoman._files import replacing
from dragoman.errors import InputError
from dragoman.reply import Message

FORMAT = "dragoman.chat"
VERSION = 1
_CHAT = "chat.json"
_CACHE = "cache.bin"
_DAMAGE = (zipfile.BadZipFile, KeyError, EOFError, ValueError, RuntimeError)


@dataclass(frozen=True)
class SavedChat:
    messages: list[Message]
    tools: list[dict[str, Any]]
    fingerprint: str
    """Of the model that the cache is valid for."""
    tokens: list[int]
    cache: bytes
    """The keys and values of `tokens`."""

    def write(self, path: str | os.PathLike[str]) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "cache"}
        try:
            chat = json.dumps({"format": FORMAT, "version": VERSION, **fields})
        except (TypeError, ValueError) as error:
            raise InputError(f"The chat cannot be saved, as it is not JSON: {error}.") from error
        with replacing(Path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_CHAT, chat)
            archive.writestr(_CACHE, self.cache)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> SavedChat:
        """A damaged cache is left out, because it can be computed again."""
        with Path(path).open("rb") as file:
            try:
                archive = zipfile.ZipFile(file)
                chat = json.loads(_member(archive, _CHAT))
            except (*_DAMAGE, OSError) as error:
                raise InputError(f"{path} is not a saved chat, or is damaged: {error}") from error
            _check(path, chat)
            cache = b""
            with suppress(*_DAMAGE, OSError):
                cache = _member(archive, _CACHE)
        return cls(chat["messages"], chat["tools"], chat["fingerprint"], chat["tokens"], cache)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    # Unpacking could take memory out of all proportion to the file.
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed; pack it with `zip -0`")
    return archive.read(name)


def _check(path: str | os.PathLike[str], chat: Any) -> None:
    if not isinstance(chat, dict) or chat.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved chat.")
    if chat.get("version") != VERSION:
        raise InputError(
            f"{path} is a saved chat of version {chat.get('version')!r}, and this release reads "
            f"version {VERSION}. Upgrade Dragoman."
        )
    for name, item in (("messages", dict), ("tools", dict), ("tokens", int)):
        items = chat.get(name)
        if not isinstance(items, list) or not all(isinstance(each, item) for each in items):
            raise InputError(f"{path} is damaged: {name} is missing or malformed.")
    if not isinstance(chat.get("fingerprint"), str):
        raise InputError(f"{path} is damaged: fingerprint is missing or malformed.")
