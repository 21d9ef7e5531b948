"""Reads GBNF."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from dragoman.errors import GrammarError

_TOKEN = re.compile(
    r"""(?P<space>\s+|\#[^\r\n]*)
    | (?P<rule>[\w-]+)[ \t]*::=
    | (?P<name>[\w-]+)
    | "(?P<literal>(?:[^"\\]|\\.)*)"
    | \[(?P<set>(?:[^\]\\]|\\.)*)\]
    | \{(?P<count>\s*[0-9]{1,9}\s*(?:,\s*[0-9]{0,9}\s*)?)\}
    | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)
_CHARACTER = r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.|."
_RANGE = re.compile(f"({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"} | {symbol: symbol for symbol in '\\"[]-'}
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_SURROGATES = (0xD800, 0xDFFF)


@dataclass(frozen=True, eq=False)
class Chars:
    """One character from any of these inclusive ranges of code points."""

    ranges: tuple[tuple[int, int], ...]

    def overlaps(self, other: Chars) -> bool:
        return any(a <= d and c <= b for a, b in self.ranges for c, d in other.ranges)


@dataclass(frozen=True, eq=False)
class Reference:
    name: str


@dataclass(frozen=True, eq=False)
class Sequence:
    items: list[Node]


@dataclass(frozen=True, eq=False)
class Choice:
    items: list[Node]


@dataclass(frozen=True, eq=False)
class Repeat:
    item: Node
    least: int
    most: int | None


Node: TypeAlias = Chars | Reference | Sequence | Choice | Repeat


def references(node: Node) -> Iterator[str]:
    if isinstance(node, Reference):
        yield node.name
    elif isinstance(node, Repeat):
        yield from references(node.item)
    elif not isinstance(node, Chars):
        for item in node.items:
            yield from references(item)


def parse(source: str) -> dict[str, Node]:
    rules = _Parser(source).rules()
    for name in ["root", *(name for rule in rules.values() for name in references(rule))]:
        if name not in rules:
            raise GrammarError(f"the grammar has no rule {name!r}")
    return rules


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._tokens = (token for token in _TOKEN.finditer(source) if token.lastgroup != "space")
        self._position = 0
        self._kind = self._text = ""
        self._advance()

    def rules(self) -> dict[str, Node]:
        rules = {}
        while self._kind == "rule":
            name = self._advance()
            rules[name] = self._choice()
        if self._kind != "end":
            self._fail(f"{self._text!r} is out of place")
        return rules

    def _advance(self) -> str:
        """Moves on, and gives the text of the token that was current."""
        passed = self._text
        self._kind, self._text = "end", ""
        if (token := next(self._tokens, None)) and token.lastgroup:
            self._text = token[token.lastgroup]
            self._kind = self._text if token.lastgroup == "symbol" else token.lastgroup
            self._position = token.start()
        return passed

    def _choice(self) -> Node:
        options = [self._sequence()]
        while self._kind == "|":
            self._advance()
            options.append(self._sequence())
        return Choice(options) if len(options) > 1 else options[0]

    def _sequence(self) -> Node:
        items = []
        while self._kind in ("name", "literal", "set", ".", "("):
            item = self._atom()
            self._advance()
            while self._kind in (*_COUNTS, "count"):
                least, most = self._count()
                # Lark refuses a count of zero.
                item = Sequence([]) if least == most == 0 else Repeat(item, least, most)
                self._advance()
            items.append(item)
        return Sequence(items)

    def _atom(self) -> Node:
        if self._kind == "name":
            return Reference(self._text)
        if self._kind == "literal":
            codes = map(self._code, re.findall(_CHARACTER, self._text, re.DOTALL))
            return Sequence([Chars(((code, code),)) for code in codes])
        if self._kind == "set":
            written = _RANGE.findall(self._text.removeprefix("^"))
            ranges = [(self._code(low), self._code(high or low)) for low, high in written]
            return _all_but(ranges) if self._text.startswith("^") else Chars(tuple(ranges))
        if self._kind == ".":
            return _all_but([])
        self._advance()
        group = self._choice()
        if self._kind != ")":
            self._fail("a closing parenthesis is missing")
        return group

    def _count(self) -> tuple[int, int | None]:
        if self._kind != "count":
            return _COUNTS[self._kind]
        least, comma, most = (part.strip() for part in self._text.partition(","))
        return int(least), int(most) if most else None if comma else int(least)

    def _code(self, written: str) -> int:
        if len(written) > 2:
            return int(written[2:], 16)
        if len(written) == 2 and written[1] not in _ESCAPES:
            self._fail(f"{written} is not a known escape")
        return ord(_ESCAPES[written[1]] if len(written) == 2 else written)

    def _fail(self, reason: str) -> NoReturn:
        line = self._source.count("\n", 0, self._position) + 1
        raise GrammarError(f"the grammar is malformed at line {line}: {reason}")


def _all_but(ranges: list[tuple[int, int]]) -> Chars:
    gaps = []
    start = 0
    for low, high in sorted([*ranges, _SURROGATES, (sys.maxunicode + 1, sys.maxunicode + 1)]):
        if start < low:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return Chars(tuple(gaps))
