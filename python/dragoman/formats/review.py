"""Marking a translation for a person to read, in the way of its format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from dragoman.formats.document import Slot

REVIEW_NOTE = "Machine translation: needs review"
"""For the formats that have no mark but a comment."""
REVIEW_COLOUR = "00FFFF"
"""Turquoise, which authors seldom use."""


@dataclass(frozen=True, slots=True)
class ReviewMark:
    """Text that depends on whether any of the slots needs review, once they are translated."""

    slots: Sequence[Slot]
    marked: str
    otherwise: str = ""

    def __str__(self) -> str:
        return self.marked if any(slot.needs_review for slot in self.slots) else self.otherwise
