"""Writing the translation of a message so that the program which shows it finds no new syntax."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from dragoman.formats import rst
from dragoman.formats.readback import Syntax, Writer
from dragoman.text import spans
from dragoman.text.markup import Piece, Role, Tag, between, text_of

PRINTF = re.compile(
    r"%(?:\d{1,2}\$|\([^()]{1,100}\))?[-+#0']{0,5}(?:\d{1,5}|\*)?(?:\.(?:\d{1,5}|\*))?"
    r"(?:<\w{1,30}>|(?:hh|ll|[hlLzjt])(?=[diouxXeEfgGcsn]))?(?:[A-Za-z@%]|(?<=>))"
)
_PERCENT = re.compile(f"{PRINTF.pattern}|%")
# Each of these starts something in one of the usual libraries, and most have no way to escape it.
_SIGN = re.compile(r"[{}<>|\\`\n\0⟦]|;;|(?<![%$])@[:.]|(?:\$|(?<!\d)%)(?=[A-Za-z_(])")
_QUOTING_APOSTROPHE = re.compile(
    r"""
        <[^<>]*> | \{\{[^{}]*\}\}                                    # Not those within these.
      | (?<!\w)'(?P<enclosed>\{[^{}]*\})'(?!')
      | (?P<run>'(?=[}\#<|]|\{(?!\{))|'{2,})
    """,
    re.VERBOSE,
)
_OPENING_APOSTROPHE = re.compile(r"(?<=[\s(])'|\A'(?=\w{3})")
_WORD = re.compile(r"(?<![^\s(])[^\W\d_]+")


@dataclass(frozen=True, slots=True)
class Dialect:
    """What is known of the program that reads a message."""

    printf: bool = False
    """A percent sign must be doubled."""
    icu: bool = False
    """An apostrophe before a brace would make text of the brace."""
    choice: bool = False
    """It is a branch of an ICU choice, where `#` may be the count."""
    doubles_apostrophes: bool = False
    curls_apostrophes: bool = False
    """Any straight apostrophe may start a quotation, as in Java."""
    numbered_arguments: bool = False
    """`$1` is an argument, and no price."""
    accelerator: str = ""
    """The sign and letter of a menu's shortcut, as in "&O", taken out of the source."""


@dataclass(frozen=True, slots=True)
class MessageSyntax(Syntax):
    """Refuses a translation that has signs of syntax which its source lacks."""

    dialect: Dialect = Dialect()

    def writer_for(self, source: Sequence[Piece], translation: Sequence[Piece]) -> Writer | None:
        write = Syntax.writer_for(self, source, translation)
        if write is None or _outer_line_ends(translation) != _outer_line_ends(source):
            return None
        if self.dialect.printf:
            write = partial(_write_printf, self.dialect, set(_PERCENT.findall(text_of(source))))
            if _directives(write(translation)) != _directives(text_of(source)):
                return None
        signs = self._signs(translation)
        return None if signs and signs - self._signs(source) else write

    def _signs(self, pieces: Sequence[Piece]) -> Counter[str]:
        text = text_of(pieces)
        signs = Counter(_SIGN.findall(text))
        if self.dialect.printf:
            del signs["%"]
        if self.dialect.numbered_arguments:
            signs["$"] = text.count("$")
        if self.dialect.choice:
            signs["#"] = text.count("#")
        if sign := self.dialect.accelerator[:1]:
            signs[sign] = text.count(sign)
        return signs


def syntax_of(dialect: Dialect) -> MessageSyntax:
    return MessageSyntax([partial(_write, dialect)], dialect=dialect)


def _write(dialect: Dialect, pieces: Sequence[Piece]) -> str:
    pieces = list(_trimmed_at_cuts(pieces))
    if dialect.doubles_apostrophes:
        pieces = list(_with_doubled_apostrophes(pieces))
    elif dialect.curls_apostrophes:
        pieces = [_curled(piece) if isinstance(piece, str) else piece for piece in pieces]
    elif dialect.icu:
        pieces = list(_with_curled_apostrophes(pieces, "}" if dialect.choice else ""))
    text = text_of(rst.set_apart(pieces))
    return _with_accelerator(text, *dialect.accelerator) if dialect.accelerator else text


def _write_printf(dialect: Dialect, known: set[str], pieces: Sequence[Piece]) -> str:
    """Doubles a percent sign that the model wrote, as for the word "percent"."""

    def escape(match: re.Match[str]) -> str:
        return match[0] if match[0] in known or match[0] == "%%" else f"%{match[0]}"

    return _PERCENT.sub(escape, _write(dialect, pieces))


def _outer_line_ends(pieces: Sequence[Piece]) -> tuple[bool, bool]:
    """gettext rejects a translation that differs from its source in these."""
    text = text_of(_trimmed_at_cuts(pieces))
    return text.startswith("\n"), text.endswith("\n")


def _directives(text: str) -> list[str]:
    """In order, unless they name their values."""
    found = [each for each in _PERCENT.findall(text) if each != "%%"]
    return sorted(found, key=lambda each: each if re.search("[($]|^%$", each) else "")


def _trimmed_at_cuts(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """A line end that is put back into a sentence takes the place of a space."""
    cuts = {
        i for i, piece in enumerate(pieces) if isinstance(piece, Tag) and piece.role is Role.CUT
    }
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            text = piece.lstrip(" ") if index - 1 in cuts else piece
            yield text.rstrip(" ") if index + 1 in cuts else text
        else:
            yield piece


def _with_doubled_apostrophes(pieces: Sequence[Piece]) -> Iterator[Piece]:
    for before, piece in pairwise(["", *pieces]):
        if not isinstance(piece, str):
            yield piece
        elif piece.startswith("'") and str(before).endswith("'"):
            yield "’" + piece[1:].replace("'", "''")  # It would join the quotation before it.
        else:
            yield piece.replace("'", "''")


def _curled(text: str) -> str:
    """Leaves those within tags and addresses."""
    pieces = between(text, spans.find(text), 0, len(text))
    return text_of(
        _OPENING_APOSTROPHE.sub("‘", piece).replace("'", "’") if isinstance(piece, str) else piece
        for piece in pieces
    )


def _with_curled_apostrophes(pieces: Sequence[Piece], following: str) -> Iterator[Piece]:
    """Curls those that ICU would take for quoting. Doubled, they would show twice in Flutter."""

    def curl(match: re.Match[str]) -> str:
        if match["enclosed"]:
            return f"‘{match['enclosed']}’"
        return "’" * len(match[0]) if match["run"] else match[0]

    curled = _QUOTING_APOSTROPHE.sub(curl, text_of(pieces) + following)
    start = 0
    for piece in pieces:
        end = start + len(str(piece))
        yield curled[start:end] if isinstance(piece, str) else piece
        start = end


def _with_accelerator(text: str, sign: str, key: str) -> str:
    """Marks the same letter if the translation has it, and else its first."""
    protected = spans.find(text)
    prose = text_of(
        piece if isinstance(piece, str) else "\0" * len(str(piece))
        for piece in between(text, protected, 0, len(text))
    )
    words = list(_WORD.finditer(prose))
    places = [
        word.start() + index
        for word in words
        for index, letter in enumerate(word[0])
        if letter.lower() == key.lower()
    ]
    if not places and not (words and words[0][0][0].isascii()):
        return f"{text} ({sign}{key.upper()})"
    place = places[0] if places else words[0].start()
    return text[:place] + sign + text[place:]
