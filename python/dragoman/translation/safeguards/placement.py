"""Putting tags into a translation that was made without them.

So tags cost no quality, and they always come out properly nested.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from dragoman.text.markup import Piece, Role, Tag
from dragoman.text.sentences import Span
from dragoman.text.words import spelt_length
from dragoman.translation.safeguards.alignment import SURE, Alignment
from dragoman.translation.safeguards.attention import Attention
from dragoman.translation.safeguards.masking import Anchor, Masked, Reading

_MOST_SHRINKING = 7
_QUOTES = "\"'“”„«»‘’"


@dataclass(slots=True)
class _Insert:
    """What goes in at one place: one tag or several that touch, or a stand-in that was lost."""

    offset: int
    role: Role
    pieces: list[Piece]
    space_before: bool = True
    space_after: bool = True


@dataclass(slots=True, eq=False)
class _Node:
    """A pair of tags with what lies between them, or a single insert."""

    first: _Insert
    last: _Insert | None = None
    children: list[_Node] = field(default_factory=list)
    span: Span = (0, 0)
    """The source words that a pair holds, or that come before a single insert."""


class Placement:
    """One output on its way to pieces. Let its `alignment` learn first, for a better result."""

    def __init__(
        self,
        masked: Masked,
        reading: Reading,
        partners: Mapping[Tag, Tag],
        attention: Attention | None = None,
    ) -> None:
        self.alignment = Alignment(masked, reading, attention)
        self.failed: list[Piece] = []
        """Opening tags that had words in the source, and got none."""
        self.shrunk: list[str] = []
        """The source's phrases whose tags got far too few words."""
        self._originals = {each.start: each.stand_in.pieces for each in reading.found}
        self._is_word = [
            word[0].isalnum() or index in self.alignment.stand_ins
            for index, word in enumerate(self.alignment.words)
        ]
        self._inserts = defaultdict[int, list[_Insert]](list)  # By the unit that they precede.
        lost = [_Insert(each.offset, Role.WORD, list(each.pieces)) for each in reading.lost]
        self._roots = _tree(masked.anchors, lost, partners)
        for node in _walk(self._roots):
            ends = (node.first.offset, node.last.offset) if node.last else (0, node.first.offset)
            node.span = self.alignment.whole_words(*ends)
            self.alignment.ask(node.span)

    def pieces(self) -> list[Piece]:
        output, units = self.alignment.output, self.alignment.units
        self._place(self._roots, (0, len(self.alignment.source)), (0, len(units)))
        pieces: list[Piece] = []
        position = 0
        for index in sorted({*self._inserts, *self.alignment.stand_ins}):
            start, end = units[index] if index < len(units) else (len(output), len(output))
            gap_start = units[index - 1][1] if index else 0
            pieces.append(output[position:gap_start])
            gap, unit = output[gap_start:start], output[start:end]
            pieces += _spaced(self._inserts[index], gap, index == 0, unit[:1].isalnum())
            pieces += self._originals.get(start, [unit])
            position = end
        return [*pieces, output[position:]]

    def _place(self, nodes: Sequence[_Node], source: Span, room: Span) -> None:
        """Places siblings that lie in a part of the source among a range of the output's units.

        Single inserts keep their order, and divide the room. Between two, pairs may change places.
        """
        (start, end), (low, high) = source, room
        pairs: list[_Node] = []
        cuts = sum(node.first.role is Role.CUT for node in nodes)
        for node in nodes:
            if node.last:
                pairs.append(node)
                continue
            words = [index for index in range(low, high) if self._is_word[index]]
            earliest = words[0] + 1 if node.first.role is Role.CUT and words else low
            latest = max(words[-cuts], earliest) if 0 < cuts <= len(words) else high
            cuts -= node.first.role is Role.CUT
            place = self._best_place(node, earliest, latest)
            self._place_pairs(pairs, (start, node.first.offset), (low, place))
            self._inserts[place].append(node.first)
            pairs, start, low = [], node.first.offset, place
        self._place_pairs(pairs, (start, end), (low, high))

    def _best_place(self, node: _Node, earliest: int, latest: int) -> int:
        units, insert = self.alignment.units, node.first
        if insert.role is Role.POINT and not insert.space_before:  # Such as a footnote's number.
            copy = self.alignment.copy_of_last_word(node.span)
            if copy is not None and earliest <= copy + 1 <= latest:
                return copy + 1
        merits = list(accumulate(self.alignment.evidence(node.span), initial=0.0))
        if insert.role is Role.CUT or (insert.space_before and insert.space_after):
            for place in range(1, len(units)):
                merits[place] -= 2 * SURE * (units[place - 1][1] == units[place][0])
        return max(range(earliest, latest + 1), key=merits.__getitem__)

    def _place_pairs(self, nodes: Sequence[_Node], source: Span, room: Span) -> None:
        """The pair with the clearest evidence chooses first."""
        text = self.alignment.source
        evidence = {node: self.alignment.evidence(node.span) for node in nodes}
        free, runs = [room], {}
        for node in sorted(nodes, key=lambda node: -max(evidence[node], default=0)):
            start, end = node.span
            has_all = (
                not nodes[1:] and not (text[source[0] : start] + text[end : source[1]]).strip()
            )
            run = room if has_all else self._best_run(evidence[node], free, text[start:end])
            first, last = runs[node] = run or (room[1], room[1])
            sides = (side for a, b in free for side in ((a, min(b, first)), (max(a, last), b)))
            free = [(low, high) for low, high in sides if low < high]
        for index, node in enumerate(nodes):
            is_left_out = runs[node][0] == runs[node][1] and node.span[0] < node.span[1]
            if is_left_out and not self._borrow_word(nodes, index, runs):
                self.failed += node.first.pieces[:1]
        for node in sorted(nodes, key=runs.__getitem__):
            if _has_shrunk(
                held := text[slice(*node.span)], self.alignment.words[slice(*runs[node])]
            ):
                self.shrunk.append(held)
            self._inserts[runs[node][0]].append(node.first)
            self._place(node.children, node.span, runs[node])
            self._inserts[runs[node][1]].append(node.last or node.first)

    def _borrow_word(self, nodes: Sequence[_Node], index: int, runs: dict[_Node, Span]) -> bool:
        """Gives a pair that got nothing the nearest word of a neighbour, if that has several."""
        for side in (1, -1):
            if not 0 <= index + side < len(nodes):
                continue
            neighbour = nodes[index + side]
            first, last = runs[neighbour]
            words = [unit for unit in range(first, last) if self._is_word[unit]]
            if len(words) < 2 or words[0 if side > 0 else -1] in self.alignment.stand_ins:
                continue
            if side > 0:
                runs[nodes[index]], runs[neighbour] = (first, words[1]), (words[1], last)
            else:
                runs[neighbour], runs[nodes[index]] = (first, words[-1]), (words[-1], last)
            return True
        return False

    def _best_run(self, evidence: list[float], free: list[Span], held: str) -> Span | None:
        """The free units with the most evidence. They end in punctuation only if `held` does."""
        best, run = -math.inf, None
        for low, high in free if held else ():
            total, start = -math.inf, low
            for index in range(low, high):
                if total < 0 and (self._is_word[index] or not held[0].isalnum()):
                    total, start = 0.0, index
                total += evidence[index]
                if total > best and (self._is_word[index] or not held[-1].isalnum()):
                    best, run = total, self._with_quotes(start, index + 1, (low, high), held)
        return run

    def _with_quotes(self, first: int, last: int, room: Span, held: str) -> Span:
        """Quotation marks say little to the model, so they follow the source."""
        words = self.alignment.words
        if held[0] in _QUOTES and first > room[0] and words[first - 1] in _QUOTES:
            first -= 1
        if held[-1] in _QUOTES and last < room[1] and words[last] in _QUOTES:
            last += 1
        return first, last


def _has_shrunk(held: str, words: Sequence[str]) -> bool:
    """Whether the model must have left out most of a phrase. With no words, its pair has failed."""
    if not words or held.count(" ") < 2:
        return False
    return _MOST_SHRINKING * spelt_length(" ".join(words)) < spelt_length(held)


def _tree(
    anchors: Sequence[Anchor], lost: Sequence[_Insert], partners: Mapping[Tag, Tag]
) -> list[_Node]:
    present = {anchor.tag for anchor in anchors}
    inserts: list[tuple[_Insert, bool]] = [
        (_Insert(offset, tag.role, [tag], before, after), partners.get(tag) in present)
        for offset, tag, before, after in anchors
    ]
    inserts += [(insert, False) for insert in lost]
    levels: list[list[_Node]] = [[]]
    for insert, is_paired in sorted(inserts, key=lambda each: each[0].offset):
        if is_paired and insert.role is Role.CLOSE:
            levels.pop()
            _close(levels[-1][-1], insert)
        elif (
            insert.role is Role.POINT
            and not insert.space_before
            and (before := levels[-1] and levels[-1][-1].last)
            and insert.offset - before.offset <= 1
        ):
            before.pieces += insert.pieces  # A footnote or a comment goes where its link goes.
        else:
            levels[-1].append(node := _Node(insert))
            if is_paired:
                levels.append(node.children)
    return levels[0]


def _close(node: _Node, last: _Insert) -> None:
    if last.offset > node.first.offset:
        node.last = last
        return
    # An icon or an anchor: a pair with no words is one point.
    node.first.pieces += [*(p for child in node.children for p in child.first.pieces), *last.pieces]
    node.first.role, node.first.space_after, node.children = Role.POINT, last.space_after, []


def _walk(nodes: Sequence[_Node]) -> Iterator[_Node]:
    for node in nodes:
        yield node
        yield from _walk(node.children)


def _spaced(
    inserts: Sequence[_Insert], gap: str, is_first: bool, word_follows: bool
) -> list[Piece]:
    """What falls between two units: inserts, the space that was there, and any that they need."""
    pieces: list[Piece] = []
    has_space, may_add_space = is_first, word_follows or bool(gap)
    for insert in inserts:
        is_point = insert.role in (Role.POINT, Role.WORD)
        hugs_left = insert.role is Role.CLOSE or (is_point and not insert.space_before)
        if not hugs_left and (gap or (is_point and not has_space)):
            pieces.append(gap or " ")
            gap, has_space = "", True
        has_space = has_space and insert.role is Role.OPEN
        pieces += insert.pieces
        if is_point and insert.space_after and may_add_space:
            gap = gap or " "
    return [*pieces, gap]
