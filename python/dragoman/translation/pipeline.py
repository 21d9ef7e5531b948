"""From texts to translations: split, encode, one batched job, finish, rejoin."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from dragoman._streams import Cancellation
from dragoman.translation.assembly import Part, assemble, finish, onward, unfinished
from dragoman.translation.hop import Hop, Request
from dragoman.translation.results import Translation
from dragoman.translation.sentences import Span, cut, joint, split_sentences

_MOST_CHARACTERS_PER_TOKEN = 16  # Longer spans are cut without being tokenized first.


@dataclass(frozen=True, slots=True)
class Settings:
    """The options of a call that are not the decoder's."""

    raw: bool = False
    target_prefixes: Sequence[str] = ()
    """How each text's translation starts. Empty if none is given."""


def plan(hop: Hop, text: str, raw: bool, target_prefix: str = "") -> list[tuple[Span, Request]]:
    """The segments of a text."""
    if raw:
        return [((0, len(text)), hop.encode(text, target_prefix))]
    sentences = split_sentences(text, hop.source)
    segments = [segment for span in sentences for segment in _fit(hop, text, span)]
    if segments and target_prefix:
        segments[0][1].prefix = hop.target_ids(target_prefix)
    return segments


def _fit(hop: Hop, text: str, span: Span) -> Iterator[tuple[Span, Request]]:
    """Cuts a sentence until every part is short enough for the model."""
    start, end = span
    if end - start <= hop.segment_size * _MOST_CHARACTERS_PER_TOKEN:
        request = hop.encode(text[start:end])
        # Tags and a task prefix are in every part, so they cannot be cut away.
        size = len(request.source)
        if size <= hop.segment_size or end - start == 1 or size <= 2 * len(hop.encode("").source):
            yield span, request
            return
    for half in cut(text, start, end):
        yield from _fit(hop, text, half)


class Batch:
    """Texts on their way through one hop. All their segments run as one job."""

    def __init__(
        self, hop: Hop, texts: Sequence[str], settings: Settings, cancellation: Cancellation
    ) -> None:
        prefixes = settings.target_prefixes or [""] * len(texts)
        self._texts = texts
        self._plans = [
            plan(hop, text, settings.raw, prefix)
            for text, prefix in zip(texts, prefixes, strict=True)
        ]
        self._pending = hop.submit([request for each in self._plans for _, request in each])
        cancellation.watch(self._pending)

    def wait(self) -> list[Translation]:
        outputs = iter(self._pending.wait())
        return [
            assemble(text, [finish(text, span, next(outputs)) for span, _ in segments])
            for text, segments in zip(self._texts, self._plans, strict=True)
        ]


def start(
    hops: Sequence[Hop], texts: Sequence[str], settings: Settings, cancellation: Cancellation
) -> Callable[[], list[Translation]]:
    """Starts texts through a chain of hops, and returns the function that waits for them."""
    if len(hops) == 1:
        return Batch(hops[0], texts, settings, cancellation).wait
    first = Batch(hops[0], texts, replace(settings, target_prefixes=()), cancellation)

    def wait() -> list[Translation]:
        # Each segment goes on by itself, so that the result keeps offsets into the original.
        halfway = first.wait()
        pivots = [segment.text for each in halfway for segment in each.segments]
        prefixes = [
            "" if index else prefix
            for each, prefix in zip(halfway, settings.target_prefixes, strict=False)
            for index in range(len(each.segments))
        ]
        rest = start(hops[1:], pivots, replace(settings, target_prefixes=prefixes), cancellation)
        finals = iter(rest())
        return [
            assemble(text, onward(each, list(islice(finals, len(each.segments)))))
            for text, each in zip(texts, halfway, strict=True)
        ]

    return wait


def stream(
    hops: Sequence[Hop], text: str, settings: Settings, cancellation: Cancellation
) -> Generator[str, None, Translation]:
    """Starts a text. The generator yields pieces that add up to the translation it returns."""
    hop, later = hops[0], hops[1:]
    prefix = "".join(settings.target_prefixes) if not later else ""
    # The core streams the first input of a job, so each segment is a job. They still share steps.
    jobs = [
        (span, hop.submit([request])) for span, request in plan(hop, text, settings.raw, prefix)
    ]
    for _, pending in jobs or [((0, 0), hop.submit([]))]:
        cancellation.watch(pending)

    def pieces() -> Generator[str, None, Translation]:
        parts: list[Part] = []
        position = 0
        for span, pending in jobs:
            gap = text[position : span[0]]
            if gap := joint(parts[-1].segment.text, gap) if parts else gap:
                yield gap
            if cancellation.cancelled:
                parts.append(unfinished(text, span[0]))
                return assemble(text, parts)
            if later:
                halfway = assemble(text, [finish(text, span, *pending.wait())])
                rest = replace(settings, target_prefixes=()) if parts else settings
                final = yield from stream(later, halfway.segments[0].text, rest, cancellation)
                parts += onward(halfway, [final])
            else:
                sent = 0
                for piece in pending.pieces():
                    sent += len(piece)
                    yield piece
                parts.append(finish(text, span, *pending.wait()))
                if piece := parts[-1].segment.text[sent:]:
                    yield piece
            position = span[1]
        if position < len(text):
            yield text[position:]
        return assemble(text, parts)

    return pieces()
