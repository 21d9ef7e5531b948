"""The walk through one XML part of an office document, which gathers its edits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from dragoman.formats import xml
from dragoman.formats.document import Document, Edit, Slot, has_letters
from dragoman.formats.html.attributes import direction_of
from dragoman.formats.html.tokens import names
from dragoman.formats.office import code, highlights
from dragoman.formats.office.runs import (
    SUPERSCRIPT,
    Feature,
    Item,
    sentence,
    text_in,
    texts_in,
    with_plain_ordinals,
)
from dragoman.formats.readback import Syntax, Writer
from dragoman.formats.xml import Element
from dragoman.formats.xml_text import attribute_edits, text_edits
from dragoman.text.languages import parse

_ASIAN_SCRIPTS = names("Hans Hant Jpan Kore")
_COMPLEX_SCRIPTS = names(
    "Beng Deva Gujr Guru Khmr Knda Laoo Mlym Mtei Mymr Olck Orya Sinh Taml Telu Thai Tibt"
)


class PartReader:
    """Visits every element. A format adds handlers for those that it changes or passes over."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.edits: list[Edit] = []
        self.handlers: dict[str, Callable[[Element], None]] = {}
        self.script = _kind_of_script(document.language)
        self.is_rtl = direction_of(document.language) == "rtl"
        self.is_turned = bool(document.language) and (
            direction_of(document.language) != direction_of(document.source_language)
        )
        """Whether the translation runs in the other direction than the source."""
        self.can_highlight = False
        """Whether its paragraphs can be marked for review. Programs drop a highlight in a chart."""
        self._listings = code.Listings()
        self._part = document.part
        self._paragraphs = 0

    def read(self, source: str, prefixes: Mapping[str, str]) -> list[Edit]:
        xml.visit(source, self.document, prefixes, self.handlers)
        return self.edits

    def visit(self, element: Element) -> None:
        self.handlers.get(element.name, self.visit_children)(element)

    def visit_children(self, element: Element) -> None:
        for child in element.children:
            if not isinstance(child, str) and (child.children or child.name in self.handlers):
                self.visit(child)

    def skip(self, element: Element) -> None:
        """Leaves an element as it is, with all that it holds."""

    def translate_text(self, element: Element) -> None:
        self.edits += text_edits(self.document, element)

    def translate_attributes(self, element: Element, *names: str) -> None:
        self.edits += attribute_edits(self.document, element, *names)

    def insert(self, position: int, markup: str) -> None:
        self.edits.append((position, position, markup))

    def remove(self, element: Element) -> None:
        self.edits.append((element.start, element.end, ""))

    def spelling(self, element: Element) -> object:
        """Visits an element, and gives its XML with the edits that the visit has found."""
        first = len(self.edits)
        self.visit(element)
        return self.edited(element.source, element.start, element.end, first)

    def edited(self, source: str, start: int, end: int, first_edit: int) -> object:
        """A range of the source with the latest edits, which lie inside it."""
        if first_edit == len(self.edits):
            return source[start:end]
        return xml.edited_range(source, start, end, self.edits[first_edit:])

    def passage(
        self,
        source: str,
        span: tuple[int, int],
        items: Iterable[Item],
        syntax: Callable[[Writer], Syntax] = lambda write: Syntax([write]),
        style: frozenset[Feature] = frozenset(),
    ) -> Slot | None:
        """Makes a slot of a paragraph's content, if it has words and is no code.

        `items` must be lazy: the edits that it adds are those inside the paragraph. `style` is the
        paragraph's own.
        """
        self._paragraphs += 1
        place = self.place(self._paragraphs)
        first = len(self.edits)
        first_slot = len(self.document.slots)
        items = list(items)
        holds_slots = len(self.document.slots) > first_slot
        self.document.check_cancelled()
        text = text_in(items)
        if not has_letters([text]):
            return None
        styles = {each.style.features for each in texts_in(items) if each.text.strip()}
        if self._listings.holds(text, code.look_of(style), map(code.look_of, styles)):
            return None
        if self.document.source_language == "en" and any(SUPERSCRIPT in each for each in styles):
            items = with_plain_ordinals(items)
        pieces, write, write_marked = sentence(items)
        original = self.edited(source, *span, first)
        self.document.part = place
        slot = self.document.slot(pieces, syntax(write), original)
        self.document.part = self._part
        slot.holds_slots = holds_slots
        content: object = slot
        if self.can_highlight:
            slot.is_marked = highlights.mark_of(style, styles)
            content = highlights.Highlighted(slot, write_marked)
        self.edits[first:] = [(*span, content)]
        return slot

    def place(self, paragraph: int) -> str:
        return f"{self._part}, paragraph {paragraph}"


def _kind_of_script(tag: str | None) -> Literal["western", "asian", "complex"]:
    """Office programs keep a language, a font and a size for each of the three."""
    language = parse(tag or "")
    script = language and (language.script or language.usual_script)
    if script in _COMPLEX_SCRIPTS or direction_of(tag) == "rtl":
        return "complex"
    return "asian" if script in _ASIAN_SCRIPTS else "western"
