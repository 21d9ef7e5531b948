"""PowerPoint: slides, notes, comments, and the text that masters show on every slide."""

from __future__ import annotations

import re
from collections.abc import Mapping

from dragoman.formats.archive import Archive, archive_format
from dragoman.formats.document import Document, Edit
from dragoman.formats.office.drawing import DRAWING_PARTS, DrawingReader
from dragoman.formats.office.ooxml import STRUCTURE, Package
from dragoman.formats.xml import Element

_MASTERS = ("slideMaster", "slideLayout", "notesMaster", "handoutMaster")
_RUN = re.compile(r"</(?:\w+:)?r>")
_PROMPT = re.compile(r"<p:ph\b(?![^>]*(?:ftr|hdr))")


class _SlideReader(DrawingReader):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.can_highlight = True
        self.handlers["p:text"] = self.translate_text  # A comment.


class _MasterReader(DrawingReader):
    """Leaves prompts such as "Click to edit", which no slide shows."""

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.can_highlight = True
        self.handlers["p:sp"] = self._shape

    def read(self, source: str, prefixes: Mapping[str, str]) -> list[Edit]:
        return super().read(source, prefixes) if self.is_turned or _may_show_text(source) else []

    def _shape(self, shape: Element) -> None:
        placeholder = shape.find("p:nvSpPr", "p:nvPr", "p:ph")
        if placeholder is None or placeholder.get("type") in ("ftr", "hdr"):
            self.visit_children(shape)
        elif styles := shape.find("p:txBody", "a:lstStyle"):
            self.visit(styles)


def _may_show_text(master: str) -> bool:
    """Most layouts hold only prompts, and parsing them would take longer than all the slides."""
    stretches = re.split("</?p:sp>", master)
    return any(_RUN.search(each) and not _PROMPT.search(each) for each in stretches)


def _read(archive: Archive) -> None:
    package = Package(archive, "PPTX", "presentationml|ms-powerpoint")
    package.read(_SlideReader, "slide", "notesSlide", "comments", "main")
    package.read(DrawingReader, *DRAWING_PARTS)
    package.read(_MasterReader, *_MASTERS)


PPTX = archive_format(_read, STRUCTURE, marks_review=True)
