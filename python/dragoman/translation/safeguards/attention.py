"""Word alignments from the head of cross-attention that a model was trained to align with."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from weakref import WeakKeyDictionary

from dragoman.text.sentences import Span
from dragoman.translation.encoder_decoder import EncoderDecoderEngine
from dragoman.translation.engine import Output
from dragoman.translation.families.base import Family

# Every model copies these, so they show whether a head looks at the word that is being written.
_PROBE = "17 42 93 58 26 74 31 85"
_LEAST_SHARE_OF_PROBE = 0.75
_FLOAT_BYTES = 4
_IS_TRAINED = WeakKeyDictionary[object, bool]()  # By model.


def is_trained(engine: EncoderDecoderEngine) -> bool:
    """Whether a model aligns. Marian's files name a head even if training never guided it."""
    model = engine.model
    if model not in _IS_TRAINED:
        _IS_TRAINED[model] = model.info["aligns"] and _follows_copies(engine)
    return _IS_TRAINED[model]


def _follows_copies(caller: EncoderDecoderEngine) -> bool:
    engine = EncoderDecoderEngine(caller.model, caller.direction, {})  # Free of a call's options.
    request = engine.encode(_PROBE)
    request.align = True
    (output,) = engine.submit([request]).wait()
    attention = Attention.of(engine.family, output, _PROBE, output.text)
    if not attention:
        return False
    numbers = _PROBE.split()
    followed = 0
    for number in numbers:
        if (copy := output.text.find(number)) >= 0:
            start = _PROBE.index(number)
            shares = attention.shares((start, start + len(number)), [(copy, copy + len(number))])
            followed += shares[0] > 0.5
    return followed >= _LEAST_SHARE_OF_PROBE * len(numbers)


class Attention:
    """Where in its source the model looked while it wrote each part of an output."""

    def __init__(self, family: Family, output: Output, source: str, text: str) -> None:
        """The two texts may differ from what the tokens spell, by a carrier or by repairs."""
        self._weights = memoryview(output.alignment).cast("f")  # [tokens, source tokens]
        self._source_ends = _token_ends(family.source_spellings, output.source_tokens, source)
        self._ends = _token_ends(family.target_spellings, output.tokens, text)

    @classmethod
    def of(cls, family: Family, output: Output, source: str, text: str) -> Attention | None:
        """None unless the output has a whole alignment."""
        size = len(output.tokens) * len(output.source_tokens) * _FLOAT_BYTES
        return cls(family, output, source, text) if 0 < size == len(output.alignment) else None

    def shares(self, span: Span, units: Sequence[Span]) -> list[float]:
        """For each unit of the output, the share of its attention that a part of the source got."""
        weights, width, ends = self._weights, len(self._source_ends), self._ends
        first = bisect_right(self._source_ends, span[0])
        last = min(bisect_left(self._source_ends, span[1]) + 1, width)
        if first >= last:
            return [0.0] * len(units)
        by_token = [sum(weights[row + first : row + last]) for row in range(0, len(weights), width)]
        totals = list(accumulate(by_token, initial=0.0))
        shares = []
        for start, end in units:
            last = min(bisect_left(ends, end) + 1, len(ends))
            first = min(bisect_right(ends, start), last - 1)
            shares.append((totals[last] - totals[first]) / (last - first))
        return shares


def _token_ends(spellings: Mapping[int, str], tokens: Sequence[int], text: str) -> list[int]:
    """The offset in `text` at which each token ends."""
    pieces = [spellings.get(token, "") for token in tokens]
    spelt = "".join(pieces)
    bare = spelt.lstrip(" ")
    ends = accumulate(map(len, pieces), initial=len(bare) - len(spelt))
    next(ends)
    if len(bare) == len(text):  # At most some capitals or quotation marks were exchanged.
        return list(ends)
    offsets = _matching_offsets(bare, text)
    return [offsets[max(end, 0)] for end in ends]


def _matching_offsets(old: str, new: str) -> list[int]:
    """For each offset in one text, the corresponding one in a text that is much like it."""
    offsets = [0]
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        length, new_length = end - start, new_end - new_start
        offsets += (new_start + (done + 1) * new_length // length for done in range(length))
    return offsets
