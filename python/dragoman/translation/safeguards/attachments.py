"""Elements that touch a word or a number, and that would fuse with it if their tags were left out.

Without tags, `10<sup>6</sup>` reads as 106, and `Smith<sup>1</sup>` as Smith1. So a formula becomes
one tag that stands for a word, and a footnote's number one tag that clings to its word. An element
of code becomes one tag too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dragoman.text.markup import (
    Piece,
    Role,
    Tag,
    TagSpan,
    between,
    merged,
    text_of,
    without_overlaps,
)
from dragoman.text.spans import USUAL_COUNT, Protected
from dragoman.text.warnings import WarningKind
from dragoman.text.words import LETTER
from dragoman.translation.safeguards.shapes import Shape, is_script

_LONGEST_SCRIPT = 16  # Tokens.
# In these patterns, ^ and _ are each a token of a raised or a lowered element.
_RUN = re.compile(r"[ws0X^_]+(?:(?:[<>]+|(?<=[0^]),(?=[<>0_])[<>]*|[<>]+,(?=0))[ws0X^_]+)*")
_FORMULA = re.compile(r"[s0][<>]*\^|[ws0][<>]*_|[\^_][<>,]*[s0_]|[s0X][<>]+0|[0X][<>]+s|0[<>,]+0")
_NUMBER = r"(?:0(?:,0)*|X)"
# A number or some code, with a tag between it and a word.
_CLINGING = re.compile(
    rf"(?<=w)(?=[<>])>*(?P<after><*{_NUMBER}>*)(?![ws0X<>])"
    rf"|(?<![ws0X<>,])(?P<before><*{_NUMBER}>*)(?=<*w)(?:(?<=>)|(?=<))"
)
_SCRIPT = re.compile(r"[\^_]+")
# As a format names these elements, and as they are named when found in text.
_CODE = frozenset(
    prefix + name for prefix in ("", "text:") for name in ("code", "kbd", "samp", "tt")
)


@dataclass(frozen=True, slots=True, eq=False)
class Group(Tag):
    """Text and tags that go round the model as one."""

    pieces: Sequence[Piece] = ()

    def __str__(self) -> str:
        return text_of(self.pieces)


def grouped(text: str, tag_spans: list[TagSpan], partners: Mapping[Tag, Tag]) -> list[TagSpan]:
    """The tag spans, with a `Group` in the place of each formula and each clinging element."""
    if not any(_may_cling(text, span) for span in tag_spans if span.tag in partners):
        return tag_spans
    shape = Shape(between(text, tag_spans, 0, len(text)), partners)
    by_tag = {span.tag: span for span in tag_spans}
    offsets = [0]
    for token in shape.tokens:
        offsets.append(by_tag[token].end if isinstance(token, Tag) else offsets[-1] + len(token))
    groups = []
    for start, end, role in sorted(_groups(shape), key=_outermost_first):
        is_number = shape.text[start:end].strip("<>,0") == ""
        sample = USUAL_COUNT if is_number else None
        group = Group(role, "", "group", sample, list(merged(shape.tokens[start:end])))
        groups.append(TagSpan(offsets[start], offsets[end], group))
    return without_overlaps([*groups, *tag_spans], len(text))


def with_code_grouped(
    text: str, tag_spans: list[TagSpan], partners: Mapping[Tag, Tag]
) -> list[TagSpan]:
    """The tag spans, with a `Group` in the place of each element such as `<code>`."""
    starts: dict[Tag, int] = {}
    groups = []
    for index, span in enumerate(tag_spans):
        if span.tag.name not in _CODE or span.tag not in partners:
            continue
        if span.tag.role is Role.OPEN:
            starts[span.tag] = index
            continue
        held = tag_spans[starts[partners[span.tag]] : index + 1]
        tags = [each for each in held if not _is_term(each.tag)]
        pieces = list(between(text, tags, held[0].start, span.end))
        # A placeholder alone keeps its sample number, and a cut must be free to move.
        has_words = any(isinstance(each, str) and LETTER.search(each) for each in pieces)
        if has_words and all(each.tag.role is not Role.CUT for each in tags):
            group = Group(Role.WORD, "", "group", None, pieces)
            groups.append(TagSpan(held[0].start, span.end, group))
    if not groups:
        return tag_spans
    return without_overlaps([*reversed(groups), *tag_spans], len(text))


def ungrouped(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The pieces, with what each `Group` holds in its place."""
    for piece in pieces:
        if isinstance(piece, Group):
            yield from ungrouped(piece.pieces)
        else:
            yield piece


def _is_term(tag: Tag) -> bool:
    return isinstance(tag, Protected) and tag.kind is WarningKind.TERM


def _may_cling(text: str, span: TagSpan) -> bool:
    """A quick test, which most tags fail: they have a space on one side."""
    before, after = text[span.start - 1 : span.start], text[span.end : span.end + 1]
    ends_clause = after in ".,:;!?" and not text[span.end + 1 : span.end + 2].strip()
    return is_script(span.tag) or bool(before.strip() and after.strip() and not ends_clause)


def _outermost_first(group: tuple[int, int, Role]) -> tuple[int, int]:
    return group[0], -group[1]


def _groups(shape: Shape) -> Iterator[tuple[int, int, Role]]:
    """Ranges of tokens, which may overlap."""
    outline = _with_scripts(shape)
    for run in _RUN.finditer(outline):
        has_prose = "w" in run[0] and "_" not in run[0]
        if _FORMULA.search(run[0]) and not has_prose and (whole := shape.balanced(*run.span())):
            yield *whole, Role.WORD
    for script in _SCRIPT.finditer(outline):
        yield *script.span(), Role.POINT
    for match in _CLINGING.finditer(outline):
        start, end = match.span(match.lastgroup or 0)
        # The element keeps its own tags, and leaves those that also hold the word.
        while shape.text[start] == "<" and shape.partners.get(start, end) >= end:
            start += 1
        while shape.text[end - 1] == ">" and shape.partners.get(end - 1, -1) < start:
            end -= 1
        yield start, end, Role.POINT


def _with_scripts(shape: Shape) -> str:
    """The shape's text, with ^ or _ for each token of a raised or lowered element without prose."""
    outline = list(shape.text)
    for start, last in shape.partners.items():
        if not (0 < last - start < _LONGEST_SCRIPT and is_script(shape.tokens[start])):
            continue
        held = shape.text[start:last]
        is_prose = "|" in held or (" " in held and ("w" in held or "u" in held))
        if not is_prose and outline[start] == "<":
            sign = "_" if is_script(shape.tokens[start], ("sub",)) else "^"
            outline[start : last + 1] = sign * (last + 1 - start)
    return "".join(outline)
