"""Finding what must come through translation unchanged."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import regex

from dragoman.translation.markup import Piece, Role, Tag, text_of
from dragoman.translation.results import WarningKind

UNSPACED = r"\p{Han}\p{Hira}\p{Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Mymr}\p{Tibt}ー"
"""The scripts that put no spaces between words, for use in a character class."""


@dataclass(frozen=True, slots=True, eq=False)
class Protected(Tag):
    """Part of the text itself that is carried around the model. Formats escape it as text."""

    kind: WarningKind = WarningKind.PLACEHOLDER
    """The warning to give if the model loses it."""
    readable: bool = False
    """Whether the model may first be trusted to copy it, which gives better grammar."""
    ordered: bool = False
    """Whether it gets its value by position, as `%s` does."""


class Mark(NamedTuple):
    """A range of a text, and the tag that takes its place."""

    start: int
    end: int
    tag: Tag


_URL_PART = rf"""[^\s<>"“”«»()\[\]`、。，！？）{UNSPACED}]"""
_MAIL_PART = rf"[^\W{UNSPACED}]"
_PATTERNS = {
    "placeholder": r"""
        \$?\{\{\{?[^{}\n]{1,200}\}\}\}? | \{%[^{}\n]{1,200}%\} | \{\\[^{}\n]{1,200}\}  # templates
      | [$%\#]?\{\ ?[\w.$\[\]-]*+\ ?(?:[:!,|](?:[^{}\n]|\{\w*\}){0,100})?\}    # {name}, {0:>8}
      | %[A-Z_][A-Z_\d]{2,50}% | %% | %L?\d\d?(?![\w$]|\.[\w*])                # %PATH%, %1
      | (?<!\d)%(?:\d\d?\$|\([\w.]{1,50}\)|<\w{1,50}>)?[-+\#0']{0,3}(?:\d{1,3}|\*)?
        (?:\.(?:\d{1,3}|\*))?(?:(?:hh|ll|[hlLzjt])(?=[diufgx]))?[A-Za-z@]      # printf
      | \$t\([^()\n]{1,200}\) | (?a:(?<!\w)\$[A-Za-z_]\w*+\$?)                 # $t(key), $HOME
      | &\#?[A-Za-z\d]{1,30}; | `[^`\n]{1,200}` | \[\[\w{1,50}\]\]
      | (?<![\w:]):[a-z][a-z_\d]{1,50}+(?::|(?![\w(]))                         # :name, :smile:
      | (?:\b[A-Za-z]{1,3}|(?<![\d.,])\d++(?:[.,]\d++)?)?[²³¹¼-¾⁰-₎⅐-⅞]++      # 10² would be 102
    """,
    "tag": r"""
        <(?P<closes>/)?(?P<name>[A-Za-z][\w:.-]{0,50}+|\d\d?)
        (?:\s++[\w:@.-]++\s*=(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^<>"']){1,2000}+)?\s*(?P<void>/)?>
    """,
    "address": rf"""
        (?<![A-Za-z\d])(?:[a-z][a-z\d+]{{1,15}}://|www\.|mailto:)
        (?:{_URL_PART}|\({_URL_PART}*+\)|\[{_URL_PART}*+\])+(?<![.,;:!?'’*])
      | (?<!{_MAIL_PART}|[.%+-])(?:{_MAIL_PART}|[.%+-])++@(?:{_MAIL_PART}|[.-])+\.[A-Za-z]{{2,}}
    """,
    "name": r"""(?<!\p{Latin})(?a:
        (?<![\w./\\~-])(?:~|\.\.?|[A-Z]:)?(?:[/\\]\.?[\w-]++(?:\.[\w-]++)*+){2,}+[/\\]?  # paths
      | (?<![\w./-])[\w-]++(?:[./][\w-]++)*                                    # files and hosts
        \.[a-z][a-z\d]{1,3}\b(?!\()(?:/[\w/?=&%\#-]*+(?:\.\w+)?)?
      | (?<![\w.])\w++(?:\.\w++)*+\(\)                                         # calls
      | \b_*+[A-Za-z\d]++_++[A-Za-z\d]\w*+ | \b__[a-z]++__\b                   # snake_case
      | (?<![\w-])--[a-z][\w-]++ | (?<![\w&])[@\#][A-Za-z_]\w++                # --flag, @handle
      | \b(?=(?:[A-Za-z]*+\d){4})(?=\w*[A-Za-z]\d|\d++[A-Z]{2})[A-Za-z\d]{6,}+ # NL0033300071
    )(?![\p{Latin}\d])""",
    "control": r"\x1b\[[\d;]{0,30}[A-Za-z] | [\0-\x08\x0e-\x1b\x7f]",  # Tokenizers delete these.
    "emoji": r"""
        (?:(?![©®])(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[\d\#*]\ufe0f?\u20e3)\X)++
    """,
}
_PROTECTED = regex.compile(
    "|".join(f"(?P<is_{kind}>{pattern})" for kind, pattern in _PATTERNS.items()), regex.VERBOSE
)
_EMPHASIS_SIGN = re.compile(r"[*_]|~~")
_EMPHASIS = regex.compile(
    r"""(?<![*_~])(?:
        (?P<opens>(?<!\w)(?&signs)(?=\w) | (?<!\S)(?&signs)(?=\S))
      | (?<=\S)(?P<signs>(?:[*_]|~~){1,4}+(?![*_~]))(?!\w)
    )""",
    regex.VERBOSE,
)
# Every match above holds one of these. Most sentences hold none, and this search is far quicker.
_CLUE = re.compile(
    r"[\0-\x08\x0e-\x1b\x7f{%$<@&*_~/\\`#\[:(.\d²³¹¼-¾‼⁉⁰-⯿〰〽㊗㊙\U0001f000-\U0001faff-]"
    r"(?:(?<![:(.\d-])|(?<=[:.])[a-z]|(?<=\()\)|(?<=--)[a-z]|(?<=\d)[A-Z]|(?<=[A-Za-z]\d))"
)
_POSITIONAL = re.compile(r"%(?![(<{%]|L?\d+$|\d+\$|\w+%)|\{[:!}]")
_NUMERIC = re.compile(
    r"%.*[diuf]|\W+(?:n|count|num\w*|total)\W+|\{.*(?::[\d.,]*[df]|, ?number.*)\}"
)
USUAL_COUNT = 25
_DEEPEST_PAIR = 50  # Tags nested deeper keep their order, but are placed one by one.
_EMPTY_ELEMENTS = {"br": Role.BREAK, "hr": Role.BREAK, "img": Role.POINT, "wbr": Role.POINT}


def find(text: str) -> list[Mark]:
    """Placeholders, tags, emphasis, addresses, names from code, control codes and emoji."""
    if not _CLUE.search(text):
        return []
    marks = []
    for match in _PROTECTED.finditer(text):
        found = match[0]
        if match["is_tag"]:
            name = match["name"].lower()
            role = Role.CLOSE if match["closes"] else Role.WORD if match["void"] else Role.OPEN
            tag = Protected(_EMPTY_ELEMENTS.get(name, role), found, f"text:{name}")
        elif match["is_emoji"] or match["is_control"]:
            tag = Protected(Role.POINT, found, "control" if match["is_control"] else "")
        else:
            ordered = _POSITIONAL.match(found) is not None
            sample = USUAL_COUNT if _NUMERIC.fullmatch(found) else None
            readable = match["is_name"] is not None
            tag = Protected(Role.WORD, found, sample=sample, readable=readable, ordered=ordered)
        marks.append(Mark(*match.span(), tag))
    return _with_emphasis(text, marks) if _EMPHASIS_SIGN.search(text) else marks


def _with_emphasis(text: str, marks: list[Mark]) -> list[Mark]:
    """Adds a tag for each sign of `*this*` or `__that__`. A sign with no partner stays text."""
    signs = [
        Mark(*sign.span(), Protected(Role.OPEN if run["opens"] else Role.CLOSE, sign[0], sign[0]))
        for run in _EMPHASIS.finditer(text)
        for sign in _EMPHASIS_SIGN.finditer(text, *run.span())
    ]
    together = without_overlaps([*marks, *signs], len(text))
    unpaired = {sign.tag for sign in signs} - partners(together).keys()
    return [mark for mark in together if mark.tag not in unpaired]


def without_overlaps(marks: Iterable[Mark], length: int) -> list[Mark]:
    """Marks in the order of the text. Of two that overlap, the one that is given first stays."""
    taken = bytearray(length)
    chosen = []
    for mark in marks:
        if taken.find(1, mark.start, mark.end) < 0:
            taken[mark.start : mark.end] = b"\1" * (mark.end - mark.start)
            chosen.append(mark)
    return sorted(chosen, key=lambda mark: mark.start)


def partners(marks: Sequence[Mark]) -> dict[Tag, Tag]:
    """The other half of each opening and closing tag that has one. The pairs nest properly."""
    pairs: dict[Tag, Tag] = {}
    stack: list[Tag] = []
    counts: dict[str, int] = {}
    for _, _, tag in marks:
        if tag.role is Role.OPEN:
            stack.append(tag)
            counts[tag.name] = counts.get(tag.name, 0) + 1
        elif tag.role is Role.CLOSE and counts.get(tag.name):
            while (opener := stack.pop()).name != tag.name:
                counts[opener.name] -= 1
            counts[tag.name] -= 1
            if len(stack) < _DEEPEST_PAIR:
                pairs[opener], pairs[tag] = tag, opener
    return pairs


def merged(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The same pieces, with no two strings in a row."""
    for is_text, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        run = list(group)
        yield from [text_of(run)] if is_text else run


def between(text: str, marks: Iterable[Mark], start: int, end: int) -> Iterator[Piece]:
    """A range of the text, with the tags of its marks in their places."""
    for mark in marks:
        if mark.start > start:
            yield text[start : mark.start]
        yield mark.tag
        start = mark.end
    if start < end:
        yield text[start:end]
