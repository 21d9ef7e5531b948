"""Wrapping the text of a subtitle into lines."""

from __future__ import annotations

import unicodedata
from bisect import bisect_left, bisect_right
from functools import lru_cache, partial
from itertools import accumulate

import regex

HIDDEN = "\0"

_PLACE_TO_WRAP = regex.compile(
    r" |(?<=[\p{Han}\p{Hira}\p{Kana}、。，])(?=[\p{Han}\p{Hira}\p{Kana}])"
)
_PAUSES = ".,!?:;。、，।"


def width_of(visible: str) -> int:
    return sum(map(_takes_room, visible))


def wrap(text: str, visible: str, line_count: int, width: int | None) -> list[str]:
    """Up to `line_count` lines of about equal length, or as many as it takes to keep to `width`.

    `visible` is the text with `HIDDEN` for each character of a tag.
    """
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
