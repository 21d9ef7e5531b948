"""Finds a model on disk or on the Hugging Face Hub, and reads the files beside its weights."""

from __future__ import annotations

import gzip
import json
import os
import re
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from dragoman.errors import InputError, ModelError

ModelName: TypeAlias = str | os.PathLike[str]

MARIAN_WEIGHTS = "model*.bin*"
_EMBEDDED = "dragoman.file."
_DEFAULT_QUANTIZATION = "Q4_K_M"
_HUB_ID = re.compile(r"(?P<id>\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(?P<revision>\w[\w.-]*))?", re.ASCII)
_GGUF_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)

# In order of preference. Each may instead be a set of shards, listed in NAME.index.json.
_CHECKPOINTS = ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors")
_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model"),
    *("*.spm", "*.spm.gz", "vocab.json", "target_vocab.json", "merges.txt"),
    *("model.SRC", "model.TGT", "dict.SRC.json", "dict.TGT.json"),
)
_SIDE_FILES = (
    *_TOKENIZER_FILES,
    *("config.json", "generation_config.json", "adapter_config.json", "tokenizer_config.json"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json"),
    *("additional_chat_templates/*.jinja", "lex.*.bin", "lex.*.bin.gz"),
)


class ModelNotFoundError(ModelError):
    """The Hub answered that it has no such model."""


@dataclass(frozen=True)
class ModelFiles:
    """A model on this machine."""

    name: str
    """As the caller gave it, for messages."""
    path: Path
    """What the core opens: a checkpoint's folder, a GGUF file or a Marian binary."""

    @cached_property
    def is_gguf(self) -> bool:
        if self.path.is_dir():
            return False
        with self.path.open("rb") as file:
            return self.path.suffix.lower() == ".gguf" or file.read(4) == b"GGUF"

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """A GGUF file's metadata; empty for other formats."""
        from dragoman import _native

        return _native.gguf_metadata(self.path) if self.is_gguf else {}

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def names(self) -> list[str]:
        """The side files. A GGUF file has only those that it embeds."""
        if self.is_gguf:
            keys = (key for key in self.metadata if key.startswith(_EMBEDDED))
            return sorted(key.removeprefix(_EMBEDDED) for key in keys)
        return _matching(_list_folder(self.folder), _SIDE_FILES)

    def find(self, pattern: str) -> list[str]:
        """The side files that match a shell pattern."""
        return _matching(self.names, [pattern])

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def read(self, name: str) -> bytes:
        """A side file, unpacked if its name ends in .gz."""
        if name not in self:
            raise ModelError(f"{self.name} lacks {name}. Get that file from the model's publisher.")
        try:
            data: bytes = (
                self.metadata[_EMBEDDED + name]
                if self.is_gguf
                else (self.folder / name).read_bytes()
            )
            if data.startswith(b"version https://git-lfs"):
                raise self.damaged(name, "it is a Git LFS pointer; run `git lfs pull`")
            return gzip.decompress(data) if name.endswith(".gz") else data
        except (OSError, EOFError, zlib.error) as error:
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

    def damaged(self, name: str, cause: object) -> ModelError:
        return ModelError(f"Cannot use {name} of {self.name}: {cause}. Download the file again.")


def locate(model: ModelName) -> ModelFiles:
    """Finds a file, a folder, "id[@revision]", "id:file.gguf" or "id:Q4_K_M".

    Only a model that is neither local nor wholly cached opens a connection.
    """
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise InputError(f"A model is a Hugging Face id, a folder or a file, not {model!r}.")
    name = os.fspath(model)
    try:
        return ModelFiles(name, _locate(name, may_be_remote=isinstance(model, str)))
    except OSError as error:
        raise ModelError(f"Cannot open {name}: {error}") from error


def locate_cached(repository: str) -> ModelFiles | None:
    """Finds a Hugging Face id in the cache alone."""
    path = _cached(repository, "main", "")
    return ModelFiles(repository, path) if path else None


def _locate(name: str, *, may_be_remote: bool) -> Path:
    path = Path(name).expanduser().absolute()
    if path.is_file():
        is_checkpoint = path.suffix == ".safetensors" or path.name.startswith("pytorch_model")
        return path.parent if is_checkpoint or path.name == "config.json" else path
    if path.is_dir():
        return _open_folder(name, path, None)
    place, _, selector = name.rpartition(":") if ":" in name else (name, "", "")
    if place and (folder := Path(place).expanduser().absolute()).is_dir():
        return _open_folder(name, folder, selector)
    match = _HUB_ID.fullmatch(place)
    if not (may_be_remote and match) or place.lower().endswith((".gguf", ".bin", ".safetensors")):
        raise ModelError(
            f"There is no file or folder {name}. Check the path, or give a Hugging Face id "
            'such as "Helsinki-NLP/opus-mt-en-de" or "owner/name:file.gguf".'
        )
    repository, revision = match["id"], match["revision"] or "main"
    return _cached(repository, revision, selector) or _download(repository, revision, selector)


def _open_folder(name: str, folder: Path, selector: str | None) -> Path:
    return _entry(folder, _choose(name, _list_folder(folder), selector, folder.joinpath))


def _entry(folder: Path, weights: list[str]) -> Path:
    return folder if weights[0].startswith(_CHECKPOINTS) else folder / weights[0]


def _list_folder(folder: Path) -> list[str]:
    # One level down is where publishers put split GGUF files and extra templates.
    paths = (*folder.glob("*"), *folder.glob("[!.]*/*"))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def _matching(names: Collection[str], patterns: Collection[str]) -> list[str]:
    return sorted(
        name
        for name in names
        if any(fnmatchcase(name, each) and name.count("/") == each.count("/") for each in patterns)
    )


def _choose(
    model: str, names: Collection[str], selector: str | None, fetch: Callable[[str], Path]
) -> list[str]:
    """The weight files to use among `names`, first the one that leads to the others."""
    if selector:
        return _choose_gguf(model, names, selector)
    for checkpoint in _CHECKPOINTS:
        if checkpoint in names:
            return [checkpoint]
        if (index := f"{checkpoint}.index.json") in names:
            return _complete(model, [index, *_shards(model, fetch(index))], names)
    marian = _matching(names, [MARIAN_WEIGHTS])
    if len({name.removesuffix(".gz") for name in marian}) > 1:
        raise ModelError(f"{model} holds several models. Give the path of one: {', '.join(marian)}")
    return marian[:1] or _choose_gguf(model, names, None)


def _shards(model: str, index: Path) -> list[str]:
    try:
        return sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelFiles(model, index).damaged(index.name, repr(error)) from error


def _choose_gguf(model: str, names: Collection[str], selector: str | None) -> list[str]:
    files = sorted(name for name in names if name.lower().endswith(".gguf"))
    # Split files count once. A projector is the vision half of a model, never a model.
    wholes = {_GGUF_PART.sub("", name): name for name in files if "mmproj" not in name.lower()}
    if not wholes:
        expected = (
            "GGUF file" if selector else "safetensors, pytorch_model.bin, Marian or GGUF file"
        )
        raise ModelError(f"{model} holds no {expected}. Check the name of the model.")

    if selector in files:
        found = [str(selector)]
    elif len(wholes) == 1 and not selector:
        found = list(wholes.values())
    else:
        wanted = (selector or _DEFAULT_QUANTIZATION).lower().removesuffix(".gguf")
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted)}\.gguf$")
        found = [name for whole, name in wholes.items() if ending.search(whole.lower())]
    if len(found) != 1:
        problem = f"has no single file for {selector!r}" if selector else "holds several models"
        raise ModelError(f'{model} {problem}. Name one after a ":" from: {", ".join(wholes)}')

    if not (part := _GGUF_PART.search(found[0])):
        return found
    numbers = range(1, max(int(part[1]), 1) + 1)
    parts = [_GGUF_PART.sub(f"-{number:05}-of-{part[1]}", found[0]) for number in numbers]
    return _complete(model, parts, names)


def _complete(model: str, parts: list[str], names: Collection[str]) -> list[str]:
    for part in parts:
        if part not in names:
            raise ModelError(f"{model} lacks {part}. Put every part of the model in one folder.")
    return parts


def _cached(repository: str, revision: str, selector: str) -> Path | None:
    # The cache's layout is documented, and the library's own reader takes 0.4 s to import.
    from huggingface_hub.constants import HF_HUB_CACHE

    root = Path(HF_HUB_CACHE, "models--" + repository.replace("/", "--"))
    reference = root / "refs" / revision
    folder = (
        root / "snapshots" / (reference.read_text().strip() if reference.exists() else revision)
    )
    names = _list_folder(folder)
    try:
        weights = _choose(repository, names, selector, folder.joinpath)
    except ModelError:
        return None
    # Another program may have cached the weights alone.
    has_rest = "adapter_config.json" in names or _matching(names, _TOKENIZER_FILES)
    return _entry(folder, weights) if _stands_alone(weights) or has_rest else None


def _stands_alone(weights: list[str]) -> bool:
    return weights[0].lower().endswith(".gguf")


def _download(repository: str, revision: str, selector: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    def fetch(name: str) -> Path:
        return Path(hub.hf_hub_download(repository, name, revision=revision))

    try:
        info = hub.model_info(repository, revision=revision)
        names = [file.rfilename for file in info.siblings or ()]
        weights = _choose(repository, names, selector, fetch)
        # Weights come last, so an interrupted download never passes for a whole one.
        for name in [] if _stands_alone(weights) else _matching(names, _SIDE_FILES):
            fetch(name)
        paths = [fetch(name) for name in weights]
    except errors.GatedRepoError as error:
        raise ModelError(
            f"{repository} is gated. Accept its terms on its Hugging Face page, then run "
            "`hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise ModelNotFoundError(
            f"{repository} is neither a local path nor a model on the Hugging Face Hub. Check the "
            "spelling; for a private model, run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise ModelError(f"{repository} has no branch, tag or commit {revision!r}.") from error
    # The library re-exports the base error of whichever HTTP client its version uses.
    except (errors.HTTPError, OSError, ValueError) as error:  # type: ignore[attr-defined]
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ModelError(
            f"{repository} is not in the cache and could not be downloaded. Check the connection "
            f"and the free disk space, or give a local path. The cause: {cause}"
        ) from error
    return _entry(paths[0].parents[weights[0].count("/")], weights)
