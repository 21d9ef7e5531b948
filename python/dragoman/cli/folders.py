"""Choosing the files of a folder that `dragoman translate` mirrors."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from dragoman.errors import InputError
from dragoman.formats import format_named, format_of, formats_taking
from dragoman.formats.options import FormatOptions
from dragoman.translation.files.workflow import has_record

_ONLY_IF_NAMED = ("android", "csv", "properties", "tsv", "yaml")
_HIDDEN = (".", "~$")  # Office keeps a lock file of that name beside an open document.


def folder_pairs(
    folder: Path,
    output: Path | None,
    format: str | None,
    options: FormatOptions,
    written: Iterable[Path],
) -> list[tuple[Path, Path]]:
    """Each file to translate, with its output. `written` is all that the command writes to."""
    if output is None or (os.path.lexists(output) and not output.is_dir()):
        raise InputError(f"{folder} is a folder, so --output must name a folder too.")
    if _real(output) == _real(folder):
        raise InputError(f"{output} is an input too. Choose another output.")
    wanted = [format_named(format)] if format else _usual_formats(options)
    files = sorted(_visible_files(folder, left_out=set(map(_real, written))))
    files = [path for path in files if not _is_translation(path, folder, output)]
    sources = [path for path in files if path.suffix and format_of(path) in wanted]
    if not sources:
        raise InputError(f"{folder} holds no file in {' or '.join(wanted)} format.")
    pairs = [(path, output / path.relative_to(folder)) for path in sources]
    inputs = set(map(_real, sources))
    for _, target in pairs:
        if _real(target) in inputs:
            raise InputError(f"{target} is one of the inputs. Choose another output.")
    if skipped := len(files) - len(sources):
        print(f"dragoman: skipping {skipped} of other formats in {folder}", file=sys.stderr)
    return pairs


def _is_translation(path: Path, folder: Path, output: Path) -> bool:
    """Whether an update wrote it beside `output`, for another language than those of this run."""
    is_beside_output = _real(output).parent in _real(path).parents
    return is_beside_output and _real(folder) in _real(output).parents and has_record(path)


def _usual_formats(options: FormatOptions) -> list[str]:
    """Those to look for when none is named. Some suffixes mostly hold settings or data."""
    taking = formats_taking(options)
    return taking if options.given() else [each for each in taking if each not in _ONLY_IF_NAMED]


def _visible_files(folder: Path, left_out: set[Path]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=_fail):
        folders[:] = [
            name for name in folders if name[0] != "." and _real(Path(parent, name)) not in left_out
        ]
        paths = (Path(parent, name) for name in names if not name.startswith(_HIDDEN))
        yield from (path for path in paths if path.is_file() and _real(path) not in left_out)


def _fail(error: OSError) -> NoReturn:
    raise error


def _real(path: Path) -> Path:
    """As `Path.resolve`, which raises `RuntimeError` for a loop of links."""
    return Path(os.path.realpath(path))
