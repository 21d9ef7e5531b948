"""What DOCX, PPTX and XLSX share: their namespaces, and the list of their parts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from dragoman.errors import InputError
from dragoman.formats import xml
from dragoman.formats.archive import Archive
from dragoman.formats.document import Document, Edit
from dragoman.formats.html.tokens import names
from dragoman.formats.office.reader import PartReader
from dragoman.formats.office.runs import Feature
from dragoman.formats.xml import Element

_TYPES = "[Content_Types].xml"
_STANDARD = {
    "wordprocessingml/{}main": "w",
    "presentationml/{}main": "p",
    "spreadsheetml/{}main": "x",
    "drawingml/{}main": "a",
    "drawingml/{}chart": "c",
    "drawingml/{}picture": "pic",
    "drawingml/{}spreadsheetDrawing": "xdr",
    "drawingml/{}wordprocessingDrawing": "wp",
    "officeDocument/{}math": "m",
    "officeDocument/{}relationships": "r",
}
PREFIXES = {
    base + path.format(year): prefix
    for base, year in [
        ("http://schemas.openxmlformats.org/", "2006/"),
        ("http://purl.oclc.org/ooxml/", ""),  # The Strict form of the standard.
    ]
    for path, prefix in _STANDARD.items()
} | {
    "http://schemas.openxmlformats.org/package/2006/content-types": "",
    "http://schemas.openxmlformats.org/package/2006/relationships": "",
    "http://schemas.openxmlformats.org/markup-compatibility/2006": "mc",
    "http://schemas.microsoft.com/office/spreadsheetml/2018/threadedcomments": "tc",
    "urn:schemas-microsoft-com:vml": "v",
}

STRUCTURE = names(
    "p tbl tr tc hyperlink bookmarkStart bookmarkEnd fld fldChar fldSimple instrText br tab sdt"
    " drawing pict pic sp footnoteReference endnoteReference commentReference delText"
    " row c f si comment"
)
"""The elements that translating neither adds nor removes, as it may runs and their properties."""


class Package:
    """The parts of an archive, by kind: "slide" for the content type "….slide+xml"."""

    def __init__(self, archive: Archive, format: str, family: str) -> None:
        """`family` matches the content type of the main part in a file of the format."""
        self.archive = archive
        types = archive.parse(_TYPES, PREFIXES)
        by_suffix = _content_types(types.elements("Default"), "Extension")
        by_name = _content_types(types.elements("Override"), "PartName")
        self._types = {
            name: by_name.get(f"/{name.lower()}") or by_suffix.get(name.split(".")[-1].lower(), "")
            for name in archive.names
            if name != _TYPES
        }
        if not any(re.search(family, self._types[name]) for name in self.names("main")):
            raise InputError(f"it is an Office file, but not {format}; check its suffix")

    def names(self, *kinds: str) -> list[str]:
        return [
            name
            for kind in kinds
            for name, content_type in self._types.items()
            if content_type.endswith(f".{kind.lower()}+xml")
        ]

    def read(self, reader: Callable[[Document], PartReader], *kinds: str) -> None:
        """Edits each part of these kinds with a reader of its own."""
        document = self.archive.document
        for name in self.names(*kinds):
            self.archive.edit(name, lambda source: reader(document).read(source, PREFIXES))


def feature_of(element: Element) -> Feature:
    """A child of a run's properties, whatever its prefixes and the order of its attributes."""
    value = sorted(element.attributes.items()), list(map(feature_of, element.elements()))
    return element.name.rpartition(":")[2], str(value)


def adding(parent: Element, markup: str, followers: frozenset[str]) -> Edit:
    """The edit that adds a property before its followers, and before those of extensions.

    `followers` are names without prefixes.
    """
    if parent.is_self_closing:
        return parent.replacing_content(markup)
    for child in parent.elements():
        if child.name.startswith("#"):
            continue
        if child.name.rpartition(":")[2] in followers or child.prefix != parent.prefix:
            return child.start, child.start, markup
    return parent.inner_end, parent.inner_end, markup


@lru_cache(maxsize=256)
def with_highlight(properties: str, highlight: str, followers: frozenset[str]) -> str:
    """The XML of a run's properties with a highlight, unless its author gave it one."""
    parent = xml.parse(properties, Document())
    own = parent.elements(f"{parent.prefix}highlight")
    if any(each.get(f"{parent.prefix}val") != "none" for each in own):
        return properties
    edits: list[Edit] = [(each.start, each.end, "") for each in own]
    return str(parent.edited([*edits, adding(parent, highlight, followers)]))


def _content_types(entries: Iterable[Element], key: str) -> dict[str, str]:
    return {entry.get(key).lower(): entry.get("ContentType").lower() for entry in entries}
