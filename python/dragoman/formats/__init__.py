"""The formats that can be translated, by name and by file suffix.

A new format is a module that makes a `Format`, and a row of `_REGISTRY`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from dragoman._streams import Cancellation
from dragoman.errors import InputError
from dragoman.formats.document import (
    Document,
    Format,
    Joined,
    ReadingCancelledError,
    Slot,
    free_gradually,
)
from dragoman.formats.options import NO_OPTIONS, FormatOptions


class _Entry(NamedTuple):
    module: str
    """Imported on first use, since some parsers take longer to import than all of Dragoman."""
    attribute: str
    suffixes: tuple[str, ...] = ()
    """Besides the format's name. Each is a name for the format too."""
    options: tuple[str, ...] = ()
    """The `FormatOptions` that it takes."""
    is_archive: bool = False


_REGISTRY = {
    "text": _Entry("plain", "TEXT", ("txt",)),
    "html": _Entry("html", "HTML", ("htm", "xhtml")),
    "markdown": _Entry("markdown", "MARKDOWN", ("md",)),
    "mdx": _Entry("markdown", "MDX"),
    "srt": _Entry("subtitles", "SRT", options=("line_width",)),
    "vtt": _Entry("subtitles", "WEBVTT", ("webvtt",), options=("line_width",)),
    "ass": _Entry("ass", "ASS", ("ssa",), options=("line_width",)),
    "po": _Entry("po", "PO", ("pot",)),
    "json": _Entry("json", "JSON", ("arb",)),
    "xliff": _Entry("xliff", "XLIFF", ("xlf",)),
    "android": _Entry("android", "ANDROID", ("xml",)),
    "strings": _Entry("apple_strings", "STRINGS"),
    "xcstrings": _Entry("xcstrings", "XCSTRINGS"),
    "yaml": _Entry("yaml", "YAML", ("yml",)),
    "properties": _Entry("properties", "PROPERTIES"),
    "csv": _Entry("tables", "CSV", options=("columns",)),
    "tsv": _Entry("tables", "TSV", options=("columns",)),
    "docx": _Entry("office.docx", "DOCX", ("docm", "dotx"), is_archive=True),
    "pptx": _Entry("office.pptx", "PPTX", ("pptm", "potx", "ppsx"), is_archive=True),
    "xlsx": _Entry("office.xlsx", "XLSX", ("xlsm", "xltx"), is_archive=True),
    "odt": _Entry("office.odt", "ODT", ("ott",), is_archive=True),
    "epub": _Entry("epub", "EPUB", is_archive=True),
}
FORMATS = tuple(_REGISTRY)
_NAMES = {alias: name for name, entry in _REGISTRY.items() for alias in (name, *entry.suffixes)}
SUFFIXES = tuple(_NAMES)
_HINTS = {
    "pdf": "A PDF holds placed letters, not paragraphs. Translate the document that it was made"
    " from, or open it in Word and save it as DOCX. For the text alone, use pdftotext.",
    "doc": "Save it as DOCX.",
    "rtf": "Save it as DOCX.",
    "ppt": "Save it as PPTX.",
    "odp": "Save it as PPTX.",
    "xls": "Save it as XLSX.",
    "ods": "Save it as XLSX.",
}


def format_named(name: str) -> str:
    """The usual name of a format, from any of its names or suffixes."""
    if found := _look_up(str(name)):
        return found
    refuse_with_hint(str(name))
    raise InputError(f"unknown format {name!r}; the formats are {', '.join(FORMATS)}")


def format_of(path: Path) -> str | None:
    """The format that a file's name shows. A name with no suffix is plain text."""
    return _look_up(path.suffix or "text")


def formats_taking(options: FormatOptions) -> list[str]:
    """The formats that take all the options that are set."""
    if not (given := options.given()):
        return list(FORMATS)
    return [name for name, entry in _REGISTRY.items() if given.issubset(entry.options)]


def checked_options(format: str, options: Mapping[str, object]) -> FormatOptions:
    """The format's own among the options of a call. Those of another format are refused."""
    own = FormatOptions.of(options)
    if format not in formats_taking(own):
        taken = _REGISTRY[format].options
        name = min(own.given().difference(taken))
        others = [each for each, entry in _REGISTRY.items() if name in entry.options]
        raise InputError(f"{name} applies to {', '.join(others)}, not to {format}.")
    return own


def refuse_with_hint(suffix: str) -> None:
    """Raises `InputError` for a kind of file that must be converted first, and says how."""
    name = suffix.lower().removeprefix(".")
    if name in _HINTS:
        raise InputError(f"cannot translate .{name} files. {_HINTS[name]}")


def is_archive(format: str) -> bool:
    """Whether a format's files are read and written as bytes."""
    return _REGISTRY[format].is_archive


def declared_encoding(data: bytes, format: str) -> str | None:
    """The label of the encoding that a file declares in its format's own way, if it does."""
    return load_format(format).declared_encoding(data)


def read_document(
    source: str | bytes,
    format: str,
    language: str | None,
    source_language: str | None = None,
    cancellation: Cancellation | None = None,
    options: FormatOptions = NO_OPTIONS,
    on_slot: Callable[[Slot], None] | None = None,
) -> Document:
    """Finds the passages to translate, and gives each to `on_slot` meanwhile.

    Raises `InputError` if the source is malformed, and `ReadingCancelledError` after a cancel.
    """
    if isinstance(source, bytes) != is_archive(format):
        given = "bytes or as a file" if is_archive(format) else "a string"
        raise InputError(f"A document in {format} format must be given as {given}.")
    document = Document("", language, source_language, cancellation or Cancellation(), options)
    document.on_slot = on_slot
    if isinstance(source, bytes):
        document.data = source
    else:
        document.source = source.removeprefix("\ufeff")
    try:
        document.content = load_format(format).read(document.source, document)
    except ReadingCancelledError:
        # Slots may refer back to their document, so only a full collection would free them.
        free_gradually(document.units)
        free_gradually(document.slots)
        raise
    finally:
        document.on_slot = None
    if source[:1] == "\ufeff" and load_format(format).keeps_byte_order_mark:
        document.content = Joined(["\ufeff", document.content])
    return document


def load_format(format: str) -> Format:
    """The format of a name that `format_named` gave."""
    entry = _REGISTRY[format]
    loaded: Format = getattr(import_module(f"dragoman.formats.{entry.module}"), entry.attribute)
    return loaded


def _look_up(name: str) -> str | None:
    return _NAMES.get(name.lower().removeprefix("."))
