"""From a model's name to its place on this machine, downloading it if need be."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypeAlias

from dragoman._hub.files import ModelFiles, list_folder
from dragoman._hub.remote import RemoteModel
from dragoman._hub.repository import Check, Repository
from dragoman._hub.weights import choose, entry_point
from dragoman.errors import InputError, ModelError

ModelName: TypeAlias = str | os.PathLike[str]

# A single word is never sent to the Hub: it may be a user's text in the place of a model.
_HUB_ID = re.compile(
    r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.+-]*(?:/\w[\w.+-]*)*))?", re.ASCII
)
_WEIGHT_SUFFIXES = (".gguf", ".bin", ".safetensors", ".gz", ".zst")


def locate(model: ModelName, check: Check | None = None, needs: str | None = None) -> ModelFiles:
    """Finds a file, a folder or "owner/name[@revision]". ":file.gguf" or ":Q8_0" picks a file.

    Only a model that is neither local nor wholly cached opens a connection. Before its weights
    are downloaded, `check` is called with all the rest, and may refuse the model by raising.
    `needs` is a side file that must not be missed if the repository has it.
    """
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise InputError(f"A model is a Hugging Face id, a folder or a file, not {model!r}.")
    name = os.fspath(model)
    try:
        if path := _find_local(name):
            return ModelFiles(name, path)
        repository, selector = _parse_hub_id(model)
        cached = repository.cached(selector, needs)
        return ModelFiles(name, cached or repository.download(selector, check))
    except OSError as error:
        raise ModelError(f"Cannot open {name}: {error}") from error


def preview(model: str, check: Check) -> RemoteModel | None:
    """Describes a model that `locate` would download, without its weights. None for any other."""
    try:
        if not model or _find_local(model):
            return None
        repository, selector = _parse_hub_id(model)
        return None if repository.cached(selector) else repository.preview(selector, check)
    except OSError as error:
        raise ModelError(f"Cannot open {model}: {error}") from error


def _find_local(name: str) -> Path | None:
    path = _absolute(name)
    if path.is_file():
        is_checkpoint = path.suffix == ".safetensors" or path.name.startswith("pytorch_model")
        return path.parent if is_checkpoint or path.name == "config.json" else path
    if path.is_dir():
        return _open_folder(name, path, "")
    place, selector = _split_selector(name)
    if place and (folder := _absolute(place)).is_dir():
        return _open_folder(name, folder, selector)
    return None


def _absolute(name: str) -> Path:
    # `Path.expanduser` would raise for a user that does not exist.
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111


def _open_folder(name: str, folder: Path, selector: str) -> Path:
    return entry_point(folder, choose(name, list_folder(folder), selector, folder.joinpath))


def _parse_hub_id(model: ModelName) -> tuple[Repository, str]:
    """The repository, and the GGUF file or type that follows a colon."""
    place, selector = _split_selector(os.fspath(model))
    match = _HUB_ID.fullmatch(place)
    if not (isinstance(model, str) and match) or match["id"].lower().endswith(_WEIGHT_SUFFIXES):
        raise ModelError(
            f"There is no file or folder {os.fspath(model)}. Check the path, or give a Hugging "
            'Face id with its owner, such as "google-t5/t5-small" or "owner/name:file.gguf".'
        )
    return Repository(match["id"], match["revision"] or "main"), selector


def _split_selector(name: str) -> tuple[str, str]:
    place, colon, selector = name.rpartition(":")
    return (place, selector) if colon else (name, "")
