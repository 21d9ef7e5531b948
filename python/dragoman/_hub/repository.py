"""A model on the Hugging Face Hub, and its copy in the Hub library's cache."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from dragoman import _native
from dragoman._files import replacing
from dragoman._hub.downloads import TIMEOUT_SECONDS, describe_failure
from dragoman._hub.files import SIDE_FILES, TOKENIZER_FILES, ModelFiles, list_folder, matching
from dragoman._hub.remote import RemoteModel, loaded_bytes
from dragoman._hub.weights import choose, entry_point, is_gguf
from dragoman.errors import ModelError

if TYPE_CHECKING:
    from huggingface_hub import ModelInfo

Check: TypeAlias = Callable[[ModelFiles], object]
"""Reads a model's side files or GGUF metadata, and raises if they are of no use."""

_COMMIT = re.compile("[0-9a-f]{40}")
_LISTING_VERSION = 1
_HEADER_STEP = 4 << 20  # Most headers take one to three of these.


@dataclass(frozen=True)
class Repository:
    """One branch, tag or commit of a repository."""

    id: str
    revision: str = "main"

    def cached(self, selector: str = "", needs: str | None = None) -> Path | None:
        """What `download` would give, if all of it is in the cache. Opens no connection."""
        if (snapshot := self._snapshot()) is None:
            return None
        present = list_folder(snapshot)
        listed = _read_listing(snapshot)
        try:
            weights = choose(self.id, listed or present, selector, snapshot.joinpath)
        except (ModelError, FileNotFoundError):
            return None

        if listed:
            is_whole = {*weights, *_side_files(listed, weights)} <= set(present)
        elif is_gguf(weights):
            # Without the listing, nothing says that this file is the repository's default.
            is_whole = bool(selector)
        else:
            # Another program may have cached the weights alone.
            is_whole = _has_tokenizer(present) or _is_adapter(present)
            is_whole &= needs is None or needs in present
        return entry_point(snapshot, weights) if is_whole else None

    def download(self, selector: str = "", check: Check | None = None) -> Path:
        """Fetches the files that the model needs. The weights come last, after every check."""
        with self._explaining_failures():
            listed = _file_names(self._info())
            weights = choose(self.id, listed, selector, self._fetch)
            self._inspect(listed, weights, check)
            paths = [self._fetch(name) for name in weights]

        snapshot = _snapshot_of(paths[0], weights[0])
        _write_listing(snapshot, listed)
        return entry_point(snapshot, weights)

    def preview(self, selector: str, check: Check) -> RemoteModel:
        """Makes the checks of `download`, and stops before the weights."""
        with self._explaining_failures():
            listed = _file_names(self._info())
            weights = choose(self.id, listed, selector, self._fetch)
            needs, config = self._inspect(listed, weights, check)
            download_bytes = self._size(weights)
        if needs:
            needs.setdefault("weight_bytes", loaded_bytes(download_bytes, config))
        return RemoteModel(needs, download_bytes)

    def size_and_licence(self) -> tuple[int, str | None]:
        """Asks the Hub for the bytes of the weights, and the licence that the model card names."""
        with self._explaining_failures():
            info = self._info()
            weights = choose(self.id, _file_names(info), "", self._fetch)
            return self._size(weights), info.card_data.license if info.card_data else None

    def _info(self) -> ModelInfo:
        from huggingface_hub import model_info

        return model_info(self.id, revision=self.revision)

    def _size(self, names: list[str]) -> int:
        """Asks for each file's own headers, since the listings of mirrors leave sizes out."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        urls = (hf_hub_url(self.id, name, revision=self.revision) for name in names)
        return sum(get_hf_file_metadata(url).size or 0 for url in urls)

    def _snapshot(self) -> Path | None:
        """Follows the documented layout of the cache: the library's look-up is slow to import."""
        from huggingface_hub.constants import HF_HUB_CACHE

        folder = Path(HF_HUB_CACHE).expanduser().resolve() / f"models--{self.id.replace('/', '--')}"
        commit = self.revision
        try:
            if not _COMMIT.fullmatch(commit):
                commit = (folder / "refs" / self.revision).read_text()
        except (OSError, ValueError):
            return None
        snapshot = folder / "snapshots" / commit
        return snapshot if _COMMIT.fullmatch(commit) and snapshot.is_dir() else None

    def _fetch(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.id, name, revision=self.revision))

    def _inspect(
        self, listed: list[str], weights: list[str], check: Check | None
    ) -> tuple[_native.Preview, dict[str, Any]]:
        """Refuses a model that cannot run. Returns what it needs, and its `config.json` if any."""
        if is_gguf(weights):
            return self._inspect_header(weights, check), {}
        names = _side_files(listed, weights)
        paths = [self._fetch(name) for name in names]
        if _is_adapter(weights):
            return {}, {}
        if not _has_tokenizer(listed):
            raise ModelError(
                f"{self.id} has no tokenizer files. Take a repository that has them, or put "
                "the weights and a tokenizer into one folder."
            )
        snapshot = _snapshot_of(paths[0], names[0])
        files = ModelFiles(self.id, entry_point(snapshot, weights))
        needs: _native.Preview = {}
        config = {}
        if files.path == snapshot:  # Marian's own format has its settings among the weights.
            config = files.json("config.json", required=True)
            with self._naming_refusals():
                needs = _native.check_config(json.dumps(config), snapshot)
        if check:
            check(replace(files, known_preview=needs or {"task": "translation"}))
        return needs, config

    def _inspect_header(self, parts: list[str], check: Check | None) -> _native.Preview:
        header, needs = self._read_header(parts[0])
        # The core reads the metadata of a split file only with all its parts at hand.
        if check and len(parts) == 1:
            with TemporaryDirectory() as folder, self._naming_refusals():
                path = Path(folder, "header.gguf")
                path.write_bytes(header)
                check(ModelFiles(self.id, path, needs))
        return needs

    def _read_header(self, name: str) -> tuple[bytes, _native.Preview]:
        """The start of a GGUF file, with at least its header, which the core has accepted."""
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

        url = hf_hub_url(self.id, name, revision=self.revision)
        start = bytearray()
        with (
            get_session().stream(
                "GET", url, headers=build_hf_headers(), timeout=TIMEOUT_SECONDS
            ) as response,
            self._naming_refusals(),
        ):
            hf_raise_for_status(response)
            for chunk in response.iter_bytes(_HEADER_STEP):
                start += chunk
                if (needs := _native.inspect_header(bytes(start))) is not None:
                    return bytes(start), needs
        raise ModelError(f"{name} of {self.id} ends within its header.")

    @contextmanager
    def _naming_refusals(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            if self.id in str(error):
                raise
            raise ModelError(f"{self.id}: {error}") from error

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except errors.GatedRepoError as error:
            raise ModelError(
                f"{self.id} is gated. Accept its terms on its Hugging Face page, then run "
                "`hf auth login` or set HF_TOKEN."
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise ModelError(
                f"{self.id} is neither a local path nor a model on the Hugging Face Hub. Check the "
                "spelling; for a private model, run `hf auth login` or set HF_TOKEN."
            ) from error
        except errors.RevisionNotFoundError as error:
            raise ModelError(
                f"{self.id} has no branch, tag or commit {self.revision!r}."
            ) from error
        # The library re-exports the base error of whichever HTTP client its version uses.
        except (errors.HTTPError, OSError, ValueError) as error:  # type: ignore[attr-defined]
            cause = describe_failure(error)
            raise ModelError(
                f"{self.id} is not in the cache and could not be downloaded. Check the connection "
                f"and the free disk space, or give {self._local_choices()}. The cause: {cause}"
            ) from error

    def _local_choices(self) -> str:
        """What the caller can name without a connection."""
        snapshot = self._snapshot()
        cached = matching(list_folder(snapshot), ["*.gguf", "*/*.gguf"]) if snapshot else []
        return " or ".join(["a local path", *(f"{self.id}:{name}" for name in cached)])


def _file_names(info: ModelInfo) -> list[str]:
    return [file.rfilename for file in info.siblings or ()]


def _side_files(listed: list[str], weights: list[str]) -> list[str]:
    return [] if is_gguf(weights) else matching(listed, SIDE_FILES)


def _has_tokenizer(names: list[str]) -> bool:
    return bool(matching(names, TOKENIZER_FILES))


def _is_adapter(names: list[str]) -> bool:
    return bool(matching(names, ["adapter_model.*"]))


def _snapshot_of(path: Path, name: str) -> Path:
    """The folder in which the file `name` of a repository is at `path`."""
    return path.parents[name.count("/")]


def _listing_file(snapshot: Path) -> Path:
    """Where the names of all files of a commit are kept, so that the cache never narrows a choice.

    It is inside the repository's cache folder, to be copied and deleted with it.
    """
    return snapshot.parents[1] / "dragoman" / f"{snapshot.name}.json"


def _read_listing(snapshot: Path) -> list[str] | None:
    with suppress(OSError, ValueError):
        match json.loads(_listing_file(snapshot).read_bytes()):
            case {"version": version, "files": list(names)} if version == _LISTING_VERSION:
                return names
    return None


def _write_listing(snapshot: Path, names: list[str]) -> None:
    file = _listing_file(snapshot)
    with suppress(OSError):  # A read-only cache only costs a look-up next time.
        file.parent.mkdir(exist_ok=True)
        with replacing(file) as temporary:
            temporary.write_text(json.dumps({"version": _LISTING_VERSION, "files": names}))
