"""From a model's name to its place on this machine, downloading it if need be."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypeAlias

from dragoman._hub.files import SIDE_FILES, TOKENIZER_FILES, ModelFiles, list_folder, matching
from dragoman._hub.weights import choose, entry, stands_alone
from dragoman.errors import InputError, ModelError

ModelName: TypeAlias = str | os.PathLike[str]

_HUB_ID = re.compile(r"(?P<id>\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(?P<revision>\w[\w.-]*))?", re.ASCII)


class ModelNotFoundError(ModelError):
    """The Hub answered that it has no such model."""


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
    return entry(folder, choose(name, list_folder(folder), selector, folder.joinpath))


def _cached(repository: str, revision: str, selector: str) -> Path | None:
    # The cache's layout is documented, and the library's own reader takes 0.4 s to import.
    from huggingface_hub.constants import HF_HUB_CACHE

    root = Path(HF_HUB_CACHE, "models--" + repository.replace("/", "--"))
    reference = root / "refs" / revision
    folder = (
        root / "snapshots" / (reference.read_text().strip() if reference.exists() else revision)
    )
    names = list_folder(folder)
    try:
        weights = choose(repository, names, selector, folder.joinpath)
    except ModelError:
        return None
    # Another program may have cached the weights alone.
    has_rest = "adapter_config.json" in names or matching(names, TOKENIZER_FILES)
    return entry(folder, weights) if stands_alone(weights) or has_rest else None


def _download(repository: str, revision: str, selector: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    def fetch(name: str) -> Path:
        return Path(hub.hf_hub_download(repository, name, revision=revision))

    try:
        info = hub.model_info(repository, revision=revision)
        names = [file.rfilename for file in info.siblings or ()]
        weights = choose(repository, names, selector, fetch)
        # Weights come last, so an interrupted download never passes for a whole one.
        for name in [] if stands_alone(weights) else matching(names, SIDE_FILES):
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
    return entry(paths[0].parents[weights[0].count("/")], weights)
