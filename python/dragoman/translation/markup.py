"""Text with markup in it: what document formats hand to the safeguards, and get back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias


class Role(Enum):
    """The part that untranslated matter plays in its sentence."""

    WORD = auto()
    """Stands for a word, and moves as one: a placeholder, an address, code, a fixed term."""
    POINT = auto()
    """Sits between words, and takes no part in the sentence: an image, a comment, an emoji."""
    CUT = auto()
    """A point that needs words on both sides: where a sentence passes to the next subtitle."""
    BREAK = auto()
    """Ends the sentence."""
    OPEN = auto()
    CLOSE = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Tag:
    """Markup inside a sentence. The translation holds this very object, once."""

    role: Role
    markup: object
    """Its `str()` is what the document holds, which may have translated text of its own."""
    name: str = ""
    """A closing tag closes the last open one of its name."""
    sample: int | None = None
    """If it stands for a number: one that the model may read instead, for the sake of grammar."""

    def __str__(self) -> str:
        return str(self.markup)


Piece: TypeAlias = str | Tag


def text_of(pieces: Iterable[Piece]) -> str:
    return "".join(map(str, pieces))
