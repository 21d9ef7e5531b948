"""Putting tags into a translation that was made without them.

The model scores its translation twice: given only the source words inside a pair of tags, and
given only those outside. Words that the first makes likelier belong inside. The same goes for the
words before and after a single tag. So tags cost no quality, and always come out properly nested.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import regex

from dragoman.translation.hop import Hop
from dragoman.translation.markup import Piece, Role, Tag
from dragoman.translation.safeguards.masking import Anchor, Found, Masked, Reading, StandIn
from dragoman.translation.safeguards.spans import UNSPACED
from dragoman.translation.sentences import Span

_UNIT = regex.compile(rf"[^\W{UNSPACED}]+(?:[.,]\d+)*|\S\p{{M}}*")
_SURE = 4.0  # No word counts for more than this difference of log-probabilities.
_PRIOR = 0.05  # For keeping to the same part of the sentence, where the model has no opinion.


@dataclass(slots=True)
class _Node:
    """A pair of tags with what lies between them, or one tag."""

    first: Anchor
    last: Anchor | None = None
    children: list[_Node] = field(default_factory=list)
    lost: StandIn | None = None


class Placement:
    """One output on its way to pieces. `questions` are the sources to score it against."""

    def __init__(self, masked: Masked, reading: Reading, partners: Mapping[Tag, Tag]) -> None:
        self.output = reading.text
        self._source = masked.text
        self._found = reading.found
        self._source_units = [unit.span() for unit in _UNIT.finditer(masked.text)]
        self._units = list(_units(reading.text, reading.found))
        self._roots = _tree(masked.anchors, reading.lost, partners)
        self._scores: dict[str, list[float]] = {}
        self._places: list[tuple[int, _Node, Anchor]] = []
        self.failed: list[Tag] = []
        """Tags that had words in the source, and got none."""
        asked = (self._contrast(node) for node in _walk(self._roots) if not self._is_plain(node))
        self.questions = list(dict.fromkeys(text for pair in asked for text in pair))

    def learn(self, hop: Hop, logprobs: Sequence[Sequence[float]]) -> None:
        """Takes the output's log-probabilities, by token, for each of the questions."""
        counts = [len(hop.target_ids(self.output[:end])) for _, end in self._units]
        edges = list(pairwise(accumulate([0, *counts], max)))
        for question, row in zip(self.questions, logprobs, strict=True):
            self._scores[question] = [sum(row[start:end]) for start, end in edges]

    def pieces(self) -> list[Piece]:
        self._place(self._roots, (0, len(self._source)), 0, len(self._units))
        return _Writer(self.output, self._units, self._found).write(self._places)

    def _span(self, node: _Node) -> Span:
        """What a node holds of the source, in whole words. For one tag, what precedes it."""
        start, end = (node.first.offset, node.last.offset) if node.last else (0, node.first.offset)
        units = self._source_units
        first = bisect_right(units, start, key=lambda unit: unit[1])
        last = bisect_left(units, end, key=lambda unit: unit[0])
        return (
            (units[first][0], units[last - 1][1])
            if first < last and start < end
            else (start, start)
        )

    def _contrast(self, node: _Node) -> tuple[str, str]:
        start, end = self._span(node)
        return self._source[start:end], f"{self._source[:start]}{self._source[end:]}".strip()

    def _is_plain(self, node: _Node) -> bool:
        """Whether a node's place is clear without asking the model."""
        return not all(self._contrast(node)) or self._copied(node) is not None

    def _copied(self, node: _Node) -> Span | None:
        """The output's units that repeat a pair's words exactly, if both sides have them once."""
        words = self._contrast(node)[0]
        if node.last is None or self._source.count(words) != 1 or self.output.count(words) != 1:
            return None
        start = self.output.index(words)
        first = bisect_left(self._units, start, key=lambda unit: unit[0])
        last = bisect_right(self._units, start + len(words), key=lambda unit: unit[1])
        exact = first < last and (self._units[first][0], self._units[last - 1][1]) == (
            start,
            start + len(words),
        )
        return (first, last) if exact and (len(words) > 4 or not words.islower()) else None

    def _evidence(self, node: _Node) -> list[float]:
        """For each unit of the output, how much more it owes to the node's words than to others."""
        inside, outside = self._contrast(node)
        if not (inside and outside):
            return [_SURE if inside else -_SURE] * len(self._units)
        if copied := self._copied(node):
            return [
                _SURE if copied[0] <= i < copied[1] else -_SURE for i in range(len(self._units))
            ]
        start, end = self._span(node)
        scale = len(self._source) / max(len(self.output), 1)
        evidence = [
            _PRIOR if start <= sum(unit) * scale / 2 <= end else -_PRIOR for unit in self._units
        ]
        if inside in self._scores:
            for index, pair in enumerate(
                zip(self._scores[inside], self._scores[outside], strict=True)
            ):
                evidence[index] += max(-_SURE, min(_SURE, pair[0] - pair[1]))
        for found in self._found:
            index = bisect_left(self._units, found.start, key=lambda unit: unit[0])
            evidence[index] = 2 * _SURE * (1 if start <= found.stand_in.offset < end else -1)
        return evidence

    def _place(self, nodes: Sequence[_Node], source: Span, low: int, high: int) -> None:
        """Places sibling nodes among the units from `low` to `high`.

        Single tags keep their order, and divide the units. Pairs may change places between them.
        """
        pairs: list[_Node] = []
        cuts_left = sum(node.first.tag.role is Role.CUT for node in nodes)
        for node in nodes:
            if node.last:
                pairs.append(node)
                continue
            is_cut = node.first.tag.role is Role.CUT
            words = [i for i in range(low, high) if self.output[self._units[i][0]].isalnum()]
            earliest = words[0] + 1 if is_cut and words else low
            latest = max(words[-cuts_left], earliest) if 0 < cuts_left <= len(words) else high
            cut = self._cut(node, earliest, latest)
            cuts_left -= is_cut
            self._place_pairs(pairs, (source[0], node.first.offset), low, cut)
            self._places.append((cut, node, node.first))
            pairs, low, source = [], cut, (node.first.offset, source[1])
        self._place_pairs(pairs, source, low, high)

    def _cut(self, node: _Node, earliest: int, latest: int) -> int:
        totals = [0.0, *accumulate(self._evidence(node))]

        def merit(cut: int) -> float:
            inside_word = (
                0 < cut < len(self._units) and self._units[cut - 1][1] == self._units[cut][0]
            )
            spaced = (
                node.first.space_before and node.first.space_after
            ) or node.first.tag.role is Role.CUT
            return totals[cut] - (2 * _SURE if inside_word and spaced else 0)

        return max(range(earliest, latest + 1), key=merit)

    def _place_pairs(self, nodes: Sequence[_Node], source: Span, low: int, high: int) -> None:
        free, chosen = [(low, high)], []
        evidence = {id(node): self._evidence(node) for node in nodes}
        for node in sorted(nodes, key=lambda node: -max(evidence[id(node)], default=0)):
            start, end = self._span(node)
            if start == end:
                first = last = low if start <= source[0] else high
            elif (
                not (self._source[source[0] : start] + self._source[end : source[1]]).strip()
                and len(nodes) == 1
            ):
                first, last = low, high
            else:
                first, last = self._best_run(evidence[id(node)], free, self._source[start:end]) or (
                    high,
                    high,
                )
            if start < end and first == last:
                self.failed.append(node.first.tag)
            free = [
                part
                for a, b in free
                for part in ((a, min(b, first)), (max(a, last), b))
                if part[0] < part[1]
            ]
            chosen.append((first, last, node))
        for first, last, node in sorted(
            chosen, key=lambda each: (each[0], each[1], each[2].first.offset)
        ):
            self._places.append((first, node, node.first))
            self._place(node.children, self._span(node), first, last)
            self._places.append((last, node, node.last or node.first))

    def _best_run(self, evidence: list[float], free: list[Span], words: str) -> Span | None:
        """The free units with the most evidence. They end in punctuation only if `words` do."""
        best, run = -float("inf"), None
        is_word = [self.output[start].isalnum() for start, _ in self._units]
        for low, high in free:
            total, start = -float("inf"), low
            for index in range(low, high):
                if total < 0 and (is_word[index] or not words[0].isalnum()):
                    total, start = 0.0, index
                total += evidence[index]
                if total > best and (is_word[index] or not words[-1].isalnum()):
                    best, run = total, (start, index + 1)
        return run


def _units(output: str, found: Sequence[Found]) -> Iterator[Span]:
    """Words, punctuation marks and stand-ins."""
    position = 0
    for start, end, _ in found:
        yield from (unit.span() for unit in _UNIT.finditer(output, position, start))
        yield start, end
        position = end
    yield from (unit.span() for unit in _UNIT.finditer(output, position))


def _tree(
    anchors: Sequence[Anchor], lost: Sequence[StandIn], partners: Mapping[Tag, Tag]
) -> list[_Node]:
    present = {anchor.tag for anchor in anchors}
    nodes = [_Node(anchor) for anchor in anchors]
    nodes += [
        _Node(Anchor(each.offset, Tag(Role.WORD, ""), True, True), lost=each) for each in lost
    ]
    levels: list[list[_Node]] = [[]]
    for node in sorted(nodes, key=lambda node: node.first.offset):
        tag = node.first.tag
        if tag.role is Role.CLOSE and partners.get(tag) in present:
            levels.pop()
            levels[-1][-1].last = node.first
        else:
            levels[-1].append(node)
            if partners.get(tag) in present:
                levels.append(node.children)
    return levels[0]


def _walk(nodes: Sequence[_Node]) -> Iterator[_Node]:
    for node in nodes:
        yield node
        yield from _walk(node.children)


class _Writer:
    """Joins the output's text, its stand-ins' originals and the placed tags."""

    def __init__(self, output: str, units: Sequence[Span], found: Sequence[Found]) -> None:
        self._output, self._units = output, units
        self._originals = {each.start: each.stand_in.pieces for each in found}

    def write(self, places: Sequence[tuple[int, _Node, Anchor]]) -> list[Piece]:
        at: dict[int, list[tuple[_Node, Anchor]]] = {}
        for index, node, anchor in places:
            at.setdefault(index, []).append((node, anchor))
        pieces: list[Piece] = []
        position = 0
        for index, (start, end) in enumerate([*self._units, (len(self._output),) * 2]):
            gap, unit = self._output[position:start], self._output[start:end]
            if index in at:
                pieces += _with_spaces(
                    at[index], gap, opening=index == 0, closing=not unit[:1].isalnum() and not gap
                )
            else:
                pieces.append(gap)
            pieces += self._originals.get(start, [unit])
            position = end
        return pieces


def _with_spaces(
    tags: Sequence[tuple[_Node, Anchor]], gap: str, *, opening: bool, closing: bool
) -> list[Piece]:
    """The tags that fall between two units, with the space that was there and any they need."""
    pieces: list[Piece] = []
    spaced = opening
    for node, anchor in tags:
        is_point = anchor.tag.role in (Role.POINT, Role.WORD)
        hugs_left = anchor.tag.role is Role.CLOSE or (is_point and not anchor.space_before)
        if not hugs_left and (gap or (is_point and not spaced)):
            pieces.append(gap or " ")
            gap, spaced = "", True
        spaced = spaced and anchor.tag.role is Role.OPEN
        pieces += node.lost.pieces if node.lost else [anchor.tag]
        if is_point and anchor.space_after and not closing:
            gap = gap or " "
    return [*pieces, gap]
