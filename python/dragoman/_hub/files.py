"""The files beside a model's weights, in its folder or embedded in its GGUF file."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from dragoman import _native
from dragoman._hub.compression import unpack, with_packed_forms
from dragoman.errors import ModelError

_EMBEDDED = "dragoman.file."
_QVAC_MAGIC = b"lmgg"
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer.model", "tekken.json"),
    *("spiece.model", "sentencepiece.bpe.model", *with_packed_forms("*.spm")),
    *("vocab.json", "target_vocab.json", "merges.txt", "vocab.txt"),
    *("model.SRC", "model.TGT", "dict.SRC.json", "dict.TGT.json"),
)
SIDE_FILES = (
    *TOKENIZER_FILES,
    *("config.json", "generation_config.json", "adapter_config.json", "tokenizer_config.json"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json"),
    *("additional_chat_templates/*.jinja", *with_packed_forms("lex.*.bin")),
    *("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
    *("*Pooling/config.json", "*Dense/config.json", "*Dense/*.safetensors", "*Dense/*.bin"),
)
_OPENED_WITH = {
    "chat": "a chat model. Open it with ChatModel",
    "translation": "a translation model. Open it with Translator",
    "embedding": "an embedding model. Open it with Embedder",
    "reranking": "a reranker. Open it with Reranker",
}


@dataclass(frozen=True)
class ModelFiles:
    """A model on this machine."""

    name: str
    """As the caller gave it, for messages."""
    path: Path
    """What the core opens: a checkpoint's folder, a GGUF file, or a binary of Marian or qvac."""
    known_preview: _native.Preview | None = field(default=None, compare=False)
    """Stands in for `preview` while the weights are not downloaded."""

    @cached_property
    def is_gguf(self) -> bool:
        is_named_so = self.path.suffix.lower() == ".gguf" and self.path.is_file()
        return self._starts_with(b"GGUF") or is_named_so

    @cached_property
    def is_qvac(self) -> bool:
        return self._starts_with(_QVAC_MAGIC)

    def _starts_with(self, magic: bytes) -> bool:
        if not self.path.is_file():
            return False
        with self.path.open("rb") as file:
            return file.read(len(magic)) == magic

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """A GGUF file's metadata; empty for other formats."""
        return _native.gguf_metadata(self.path) if self.is_gguf else {}

    @cached_property
    def info(self) -> _native.ModelInfo:
        """Architecture and sizes, read without loading the weights."""
        return _native.inspect(self.path)

    @cached_property
    def preview(self) -> _native.Preview:
        """What is known of the model even before its weights are downloaded."""
        return _native.preview(self.path) if self.known_preview is None else self.known_preview

    @property
    def translates(self) -> bool:
        """Whether it is a translation model."""
        return self.info["task"] == "translation"

    def require(self, task: _native.Task) -> None:
        """Refuses a model for another task. An embedding model that is causal can chat, too."""
        own = self.preview.get("task")
        if own not in (task, None) and not (task == "chat" and self.preview.get("is_causal")):
            raise ModelError(f"{self.name} is {_OPENED_WITH[str(own)]}.")

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def names(self) -> list[str]:
        """The side files. A file of GGUF's or qvac's kind has only those that it embeds."""
        if self._embedded is not None:
            return sorted(self._embedded)
        return matching(list_folder(self.folder), SIDE_FILES)

    @cached_property
    def _embedded(self) -> dict[str, bytes] | None:
        if self.is_qvac:
            return _native.qvac_files(self.path)
        if not self.is_gguf:
            return None
        keys = (key for key in self.metadata if key.startswith(_EMBEDDED))
        return {key.removeprefix(_EMBEDDED): self.metadata[key] for key in keys}

    def find(self, pattern: str) -> list[str]:
        """The side files that match a shell pattern."""
        return matching(self.names, [pattern])

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def read(self, name: str) -> bytes:
        """A side file, unpacked if it is compressed."""
        if name not in self:
            raise ModelError(f"{self.name} lacks {name}. Get that file from the model's publisher.")
        try:
            embedded = self._embedded
            data = (self.folder / name).read_bytes() if embedded is None else embedded[name]
            if data.startswith(b"version https://git-lfs"):
                raise self.damaged(name, "it is a Git LFS pointer; run `git lfs pull`")
            return unpack(data)
        except (OSError, ValueError) as error:
            raise self.damaged(name, error) from error

    def json(self, name: str, *, required: bool = False) -> dict[str, Any]:
        """A side file that holds a JSON object. One that is absent is empty, unless required."""
        if not required and name not in self:
            return {}
        try:
            value = json.loads(self.read(name))
        except (ValueError, RecursionError) as error:
            raise self.damaged(name, error) from error
        if not isinstance(value, dict):
            raise self.damaged(name, "it is not a JSON object")
        return value

    def merges(self) -> list[list[str]]:
        """The pairs of merges.txt, in the order in which they are tried."""
        lines = self.read("merges.txt").decode("utf-8-sig", errors="replace").splitlines()
        return [line.split(" ") for line in lines if line and not line.startswith("#version")]

    @contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """Within it, a missing field or one of the wrong type is reported as damage to `part`."""
        try:
            yield
        except KeyError as error:
            raise self.damaged(part, f"the field {error} is missing") from error
        except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
            raise self.damaged(part, f"a field is malformed ({error})") from error

    def damaged(self, name: str, cause: object) -> ModelError:
        """The error to raise for a side file that cannot be used."""
        return ModelError(f"Cannot use {name} of {self.name}: {cause}. Download the file again.")


def list_folder(folder: Path) -> list[str]:
    """The files of a folder, named as in a repository."""
    # One level down is where publishers put split GGUF files and extra templates.
    paths = (*folder.glob("*"), *folder.glob("[!.]*/*"))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def matching(names: Collection[str], patterns: Collection[str]) -> list[str]:
    """The names that match one of the shell patterns, in which `*` stops at a slash."""
    return sorted(
        name
        for name in names
        if any(fnmatchcase(name, each) and name.count("/") == each.count("/") for each in patterns)
    )
