"""Wrapping the text of a subtitle into lines."""

from __future__ import annotations

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

HIDDEN = "\0"

_PLACE_TO_WRAP = regex.compile(
    r" |(?<=[\p{Han}\p{Hira}\p{Kana}、。，])(?=[\p{Han}\p{Hira}\p{Kana}])"
)
_STOP = r"""[.!?:…。！？؟।]["'”’»)\]」]*+"""
_FINAL_STOP = regex.compile(rf"{_STOP}\Z", regex.REVERSE)
_INNER_STOP = regex.compile(rf"{_STOP}\0*+(?:(?= )|(?<=[。！？」]\0*))(?=[ \0]*+.)")
_FARTHEST_STOP = 0.25  # Of a text's length, between the end of a sentence and of its translation.
_PAUSES = ".,!?:;。、，।"


class Stop(NamedTuple):
    """A line end between two sentences."""

    lines: int
    """How many come before it."""
    share: float
    """How much of the text does."""


def width_of(visible: str) -> int:
    return sum(map(_takes_room, visible))


def stops_between(lines: Sequence[str]) -> list[Stop]:
    """Where lines without tags were broken for their sense, and not for their length."""
    ends = list(accumulate(map(len, lines)))
    return [
        Stop(count, ends[count - 1] / ends[-1])
        for count, (line, following) in enumerate(pairwise(lines), 1)
        if _FINAL_STOP.search(line) and not following[:1].islower()
    ]


def wrap(
    text: str, visible: str, line_count: int, width: int | None, stops: Sequence[Stop] = ()
) -> list[str]:
    """Up to `line_count` lines, or as many as it takes to keep to `width`.

    `visible` is the text with `HIDDEN` for each character of a tag. The source's `stops` stay
    between their sentences, unless that takes more lines.
    """
    even = _evenly(text, visible, line_count, width)
    if not stops:
        return even
    widths = list(accumulate(map(_takes_room, visible), initial=0))
    shares = {each.end(): widths[each.end()] / widths[-1] for each in _INNER_STOP.finditer(visible)}
    lines: list[str] = []
    start = 0
    lines_above = 0
    for stop in stops:
        later = [(abs(share - stop.share), end) for end, share in shares.items() if end > start]
        distance, end = min(later, default=(1.0, 0))
        if distance <= _FARTHEST_STOP:
            lines += _evenly(text[start:end], visible[start:end], stop.lines - lines_above, width)
            start = end + text.startswith(" ", end)
            lines_above = stop.lines
    lines += _evenly(text[start:], visible[start:], line_count - lines_above, width)
    return lines if len(lines) <= max(len(even), line_count) else even


def _evenly(text: str, visible: str, line_count: int, width: int | None) -> list[str]:
    """Lines of about equal length."""
    if line_count == 1 and width is None:
        return [text.strip(" ")]
    places = [place.start() for place in _PLACE_TO_WRAP.finditer(visible)]
    widths = list(accumulate(map(_takes_room, visible), initial=0))
    earliest = _earliest_ends(visible, places, widths, width)
    line_count = max(line_count, len(earliest) + 1)
    lines = []
    start = 0

    def cost(place: int, wanted: float) -> float:
        bonus = wanted / 3 if visible[place - 1] in _PAUSES else 0
        return abs(widths[place] - widths[start] - wanted) - bonus

    for remaining in range(line_count, 1, -1):
        wanted = (widths[-1] - widths[start]) / remaining
        first = bisect_right(places, start)
        if remaining - 2 < len(earliest):
            first = max(first, bisect_left(places, earliest[remaining - 2]))
        last = bisect_left(places, widths[start] + 2 * wanted, first, key=widths.__getitem__)
        candidates = places[first : last + 1]
        if width is not None:
            room = widths[start] + visible.startswith(" ", start) + width
            candidates = [each for each in candidates if widths[each] <= room] or candidates[:1]
        if not candidates:
            break
        end = min(candidates, key=partial(cost, wanted=wanted))
        lines.append(text[start:end].strip(" "))
        start = end
    return [*lines, text[start:].strip(" ")]


def _earliest_ends(
    visible: str, places: list[int], widths: list[int], width: int | None
) -> list[int]:
    """The first place from which the rest fits into one line, then into two, and so on."""
    if width is None:
        return []
    after = [widths[place] + (visible[place] == " ") for place in places]
    ends: list[int] = []
    end, index = len(visible), len(places)
    while widths[end] > width and index > 0:
        index = min(bisect_left(after, widths[end] - width), index - 1)
        end = places[index]
        ends.append(end)
    return ends


@lru_cache(maxsize=4096)
def _takes_room(character: str) -> bool:
    return character != HIDDEN and unicodedata.category(character) not in ("Mn", "Cf")
