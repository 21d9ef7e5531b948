"""The models in the Hub library's cache, which other programs may share."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dragoman._hub.downloads import cache_folder
from dragoman._hub.files import SIDE_FILES, matching

if TYPE_CHECKING:
    from huggingface_hub import CachedRepoInfo


@dataclass(frozen=True)
class CachedRepository:
    """All the cached files of a repository, of any revision."""

    name: str
    folder: Path
    size_on_disk: int
    has_weights: bool = True
    """Describing a model, or refusing it, leaves only its side files."""

    def remove(self) -> None:
        """Deletes the repository from the cache."""
        shutil.rmtree(self.folder)


def cached_repositories() -> list[CachedRepository]:
    """Every cached repository of a model, sorted by name."""
    from huggingface_hub import constants, errors, scan_cache_dir

    try:
        repositories = scan_cache_dir(constants.HF_HUB_CACHE).repos
    except errors.CacheNotFound:
        return []
    return [
        CachedRepository(each.repo_id, each.repo_path, each.size_on_disk, _has_weights(each))
        for each in sorted(repositories, key=lambda each: each.repo_id)
        if each.repo_type == "model"
    ]


def _has_weights(repository: CachedRepoInfo) -> bool:
    names = {
        file.file_path.relative_to(revision.snapshot_path).as_posix()
        for revision in repository.revisions
        for file in revision.files
    }
    return bool(names.difference(matching(names, [*SIDE_FILES, "*.index.json"])))


def packed_folder() -> Path:
    """Where the core keeps the weights that it maps."""
    return cache_folder("packed")


def packed_weights() -> list[CachedRepository]:
    """Lists the folder of mapped weights as one entry, if it holds anything."""
    size = sum(file.stat().st_size for file in packed_folder().glob("*"))
    return [CachedRepository("mapped-weights", packed_folder(), size)] if size else []
