"""EPUB 2 and 3: the pages, which are read as HTML, the table of contents and the title."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote

from dragoman.errors import InputError
from dragoman.formats import html, xml
from dragoman.formats.archive import Archive, archive_format
from dragoman.formats.document import Document, Edit
from dragoman.formats.html import marks
from dragoman.formats.html.attributes import direction_of
from dragoman.formats.xml_text import attribute_edits, text_edits
from dragoman.text.languages import base_code

_PREFIXES = {
    "urn:oasis:names:tc:opendocument:xmlns:container": "",
    "http://www.idpf.org/2007/opf": "",
    "http://www.daisy.org/z3986/2005/ncx/": "",
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://www.w3.org/2001/04/xmlenc#": "enc",
}
_PAGES = ("application/xhtml+xml", "text/html")
_NCX = "application/x-dtbncx+xml"
_ENCRYPTION = "META-INF/encryption.xml"
_DECLARES_ENTITIES = re.compile(r"<!DOCTYPE[^>\[]*\[[^\]]*<!ENTITY")


@dataclass(frozen=True, slots=True)
class _Xhtml:
    """A page that was written as HTML, and must be well-formed XML."""

    page: object

    def __str__(self) -> str:
        return xml.without_forbidden(str(self.page)).replace("&nbsp;", "&#160;")


def _read(archive: Archive) -> None:
    container = archive.parse("META-INF/container.xml", _PREFIXES)
    packages = [each.get("full-path") for each in container.descendants("rootfile")]
    if not packages:
        raise InputError("META-INF/container.xml names no package")
    media_types: dict[str, str] = {}
    for package in dict.fromkeys(packages):
        if package == packages[0] or package.endswith(".opf"):
            media_types |= _manifest(archive, package)
            archive.edit(package, partial(_package_edits, archive.document))
    encrypted = _encrypted(archive)
    for name, media_type in media_types.items():
        if media_type in _PAGES and name in encrypted:
            raise InputError("its pages are encrypted (DRM), and cannot be read")
        if media_type in _PAGES:
            _read_page(archive, name)
        elif media_type == _NCX:
            archive.edit(name, partial(_contents_edits, archive.document))


def _manifest(archive: Archive, package: str) -> dict[str, str]:
    """The media type of each part that the archive holds."""
    media_types = {}
    for item in archive.parse(package, _PREFIXES).descendants("item"):
        path = posixpath.join(posixpath.dirname(package), unquote(item.get("href")))
        name = posixpath.normpath(path).lstrip("/")
        if name in archive:
            media_types[name] = item.get("media-type")
    return media_types


def _encrypted(archive: Archive) -> set[str]:
    if _ENCRYPTION not in archive:
        return set()
    references = archive.parse(_ENCRYPTION, _PREFIXES).descendants("enc:CipherReference")
    return {unquote(reference.get("URI")) for reference in references}


def _read_page(archive: Archive, name: str) -> None:
    with archive.reading(name) as source:
        if _DECLARES_ENTITIES.search(source, 0, 10_000):
            raise InputError("it declares entities, which are never expanded; write out their text")
        reader = html.Reader(archive.document, marks=marks.BlockMarks())
        archive.replace(name, source, _Xhtml(reader.read(source, Document(source).line_at)))
        archive.review_marks[name] = marks.with_style


def _package_edits(document: Document, source: str) -> Iterator[Edit]:
    package = xml.parse(source, document, _PREFIXES)
    yield from _language_edits(document, package)
    for element in package.descendants("dc:title", "dc:description"):
        yield from _language_edits(document, element)
        yield from text_edits(document, element)
    for reference in package.descendants("reference"):
        yield from attribute_edits(document, reference, "title")
    if document.language is None:
        return
    for language in list(package.descendants("dc:language"))[:1]:  # The first is the main one.
        yield language.replacing_content(xml.escape(document.language))
    direction = direction_of(document.language)
    is_turned = direction != direction_of(document.source_language)
    for spine in package.elements("spine"):
        stated = spine.get("page-progression-direction")
        # A Japanese book turns its pages from the right too. EPUB 2 has no such attribute.
        if stated in ("ltr", "rtl") or (is_turned and package.get("version").startswith("3")):
            yield spine.setting("page-progression-direction", direction)


def _contents_edits(document: Document, source: str) -> Iterator[Edit]:
    ncx = xml.parse(source, document, _PREFIXES)
    yield from _language_edits(document, ncx)
    for label in ncx.descendants("docTitle", "navLabel", "pageTarget"):  # The last has no words.
        yield from _language_edits(document, label)
        for text in label.elements("text"):
            yield from text_edits(document, text)


def _language_edits(document: Document, element: xml.Element) -> Iterator[Edit]:
    if document.language and base_code(element.get("xml:lang")):
        yield element.setting("xml:lang", document.language)
    if document.language and element.get("dir") in ("ltr", "rtl"):
        yield element.setting("dir", direction_of(document.language))


EPUB = archive_format(_read, marks_review=True)
