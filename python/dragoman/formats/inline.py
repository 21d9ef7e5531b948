"""A catalogue's own markup inside a message, such as XLIFF's `<x/>`, while the message is a string.

Each piece of markup is spelt as a stand-in that holds all there is to know about it, in signs
that no message syntax uses. So it can be copied into the branches of a choice, or be stored.
"""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterator

import regex

from dragoman.text.markup import Role, Tag, TagSpan

OPENER = "⟦"

_SIGNS = {sign: chr(ord(sign) + 0xFEE0) for sign in string.punctuation} | {" ": "␣"}  # Full width.
_ASCII = {wide: sign for sign, wide in _SIGNS.items()}
_FIELD = rf"(?:[A-Za-z0-9{''.join(_ASCII)}]|‹[0-9a-f]{{1,5}}›)*+"
_STAND_IN = regex.compile(
    rf"⟦(?P<role>{'|'.join(role.name for role in Role)})(?P<sample>[0-9]{{1,3}})?"
    rf"·(?P<name>{_FIELD})·(?P<markup>{_FIELD})⟧"
)
_TO_WIDE = str.maketrans(_SIGNS)
_TO_ASCII = str.maketrans(_ASCII)
_UNPRINTABLE = re.compile("[^ -~]")  # In ASCII.
_CODE_POINT = re.compile("‹([0-9a-f]+)›")


def stand_in(role: Role, markup: str, name: str = "", sample: int | None = None) -> str:
    """The spelling, within a message, of the `Tag` that has these fields."""
    return f"⟦{role.name}{'' if sample is None else sample}·{_encode(name)}·{_encode(markup)}⟧"


def as_text(text: str) -> str:
    """Text in which nothing can be taken for a stand-in."""
    return text.replace(OPENER, stand_in(Role.WORD, OPENER))


def find(message: str) -> Iterator[TagSpan]:
    for match in _STAND_IN.finditer(message):
        sample = int(match["sample"]) if match["sample"] else None
        yield TagSpan(*match.span(), Tag(Role[match["role"]], match[0], match["name"], sample))


def write(message: str, escape: Callable[[str], str]) -> str:
    """The message with its text escaped, and its markup in the place of each stand-in."""
    parts: list[str] = []
    position = 0
    for match in _STAND_IN.finditer(message):
        parts += escape(message[position : match.start()]), _decode(match["markup"])
        position = match.end()
    return "".join(parts) + escape(message[position:])


def _encode(text: str) -> str:
    return _UNPRINTABLE.sub(lambda sign: f"‹{ord(sign[0]):x}›", text).translate(_TO_WIDE)


def _decode(text: str) -> str:
    return _CODE_POINT.sub(lambda code: chr(int(code[1], 16)), text.translate(_TO_ASCII))
