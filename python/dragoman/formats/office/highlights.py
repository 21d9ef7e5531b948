"""The mark for review in an office file: a highlight."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from dragoman.formats.document import Slot
from dragoman.formats.office.runs import Feature
from dragoman.formats.readback import Writer, as_written
from dragoman.formats.review import REVIEW_COLOUR

COLOUR_NAME = "cyan"

_BACKGROUNDS = ("background-color", "highlight", "shd")  # LibreOffice may save it as shading.


def mark_of(paragraph: Iterable[Feature], runs: Collection[Iterable[Feature]]) -> bool | None:
    """Whether a paragraph has the mark. None if its author's own highlights leave no room.

    LibreOffice moves what all runs have in common into the paragraph's style.
    """
    features = chain(paragraph, *runs)
    backgrounds = (value for name, value in features if name in _BACKGROUNDS)
    if any(REVIEW_COLOUR in value.upper() or COLOUR_NAME in value for value in backgrounds):
        return True
    return None if all(map(_is_highlighted, runs)) else False


def _is_highlighted(run: Iterable[Feature]) -> bool:
    return any(name == "highlight" and "none" not in value for name, value in run)


@dataclass(frozen=True, slots=True)
class Highlighted:
    """A paragraph's content. A mere warning does not mark it, as that would change its look."""

    slot: Slot
    write_marked: Writer

    def __str__(self) -> str:
        if not self.slot.in_review:
            return str(self.slot)
        return self.write_marked(as_written(self.slot.translation or self.slot.source))


@dataclass(frozen=True, slots=True)
class IfHighlighted:
    """Markup that a part needs only if it has a mark."""

    slots: Sequence[Slot]
    markup: str
    otherwise: str = ""

    def __str__(self) -> str:
        return self.markup if any(slot.in_review for slot in self.slots) else self.otherwise
