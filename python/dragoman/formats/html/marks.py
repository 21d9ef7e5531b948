"""The mark for review in a book's page: a class on each block that holds the model's text."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from dragoman.formats.document import Slot
from dragoman.formats.html.attributes import ATTRIBUTE
from dragoman.formats.html.tokens import Token, names
from dragoman.formats.review import REVIEW_COLOUR

_CLASS = "machine-translation"
_STYLE = f'<style type="text/css">.{_CLASS} {{ background-color: #{REVIEW_COLOUR} }}</style>'
_UNSHOWN = names("head html title")
_HEAD_END = re.compile(r"(?=</head\s*>)", re.IGNORECASE)


@dataclass(slots=True)
class _Block:
    """Its `str()` is the start tag, which has the class only while a passage is in review."""

    name: str
    start_tag: object
    is_marked: bool
    slots: list[Slot] = field(default_factory=list)

    def __str__(self) -> str:
        tag = str(self.start_tag)
        needs_mark = any(slot.in_review for slot in self.slots)
        if needs_mark == self.is_marked:
            return tag
        found = next((each for each in ATTRIBUTE.finditer(tag) if each[1].lower() == "class"), None)
        if not found:
            return f'{tag[:-1]} class="{_CLASS}">' if needs_mark else tag
        quote = "'" if found[2].startswith("'") else '"'
        classes = [each for each in found[2].strip(quote).split() if each != _CLASS]
        if needs_mark:
            classes.append(_CLASS)
        before, after = tag[: found.start()], tag[found.end() :]
        if not classes:
            return before.rstrip() + after
        return f"{before}{found[1]}={quote}{' '.join(classes)}{quote}{after}"


class BlockMarks:
    """Follows the blocks of one page, as XML nests them."""

    def __init__(self) -> None:
        self._open: list[_Block] = []
        self._counts = Counter[str]()

    def follow(self, token: Token, markup: object) -> object:
        """Takes a tag that ends a passage, and gives what to write for it."""
        if token.kind == "start":
            is_marked = _CLASS in token.attributes.get("class", "").split()
            self._open.append(_Block(token.name, markup, is_marked))
            self._counts[token.name] += 1
            return self._open[-1]
        if token.kind == "end" and self._counts[token.name]:
            while (name := self._open.pop().name) != token.name:
                self._counts[name] -= 1
            self._counts[name] -= 1
        return markup

    def add(self, slot: Slot) -> None:
        """Takes a passage of the innermost open block."""
        if self._open and self._open[-1].name not in _UNSHOWN:
            self._open[-1].slots.append(slot)
            slot.is_marked = self._open[-1].is_marked


def with_style(page: str) -> str:
    """The page with the rule that shows its marks, if it has any."""
    if _CLASS not in page or _STYLE in page:
        return page
    return _HEAD_END.sub(_STYLE, page, count=1)
