"""Texts through a chain of stages, with the safeguards.

Each function starts the work in the background and returns at once. `prefixes` say how each text's
translation starts, and `contexts` what its file says about it. Both may be empty.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence

from dragoman._streams import Cancellation
from dragoman.text.markup import Piece
from dragoman.text.sentences import joint
from dragoman.translation.assembly import Part, assemble, onward, unfinished
from dragoman.translation.results import Translation
from dragoman.translation.safeguards.batching import FIRST_GROUP
from dragoman.translation.safeguards.passage import Passage, Sentence
from dragoman.translation.safeguards.stage import RETRIES, Stage


def start(
    stages: Sequence[Stage],
    sources: Sequence[str | Sequence[Piece]],
    prefixes: Sequence[str],
    cancellation: Cancellation,
    contexts: Sequence[str] = (),
) -> Callable[[], list[Passage]]:
    """Returns the function that waits for the results."""
    job = in_steps(stages, sources, prefixes, cancellation, contexts)
    next(job)
    return lambda: [*job][-1]


def in_steps(
    stages: Sequence[Stage],
    sources: Sequence[str | Sequence[Piece]],
    prefixes: Sequence[str],
    cancellation: Cancellation,
    contexts: Sequence[str] = (),
) -> Iterator[list[Passage]]:
    """Pauses whenever it has given the model work, so that Python can do other work meanwhile.

    The first step gives the passages, as does the last, when all are finished. So does any other at
    which those that are finished will not change.
    """
    stage, later = stages[0], stages[1:]
    planned: dict[int, Passage] = {}
    sentences: list[Sentence] = []
    later_prefixes = []
    for index in _order(sources):
        prefix = prefixes[index] if prefixes else ""
        context = contexts[index] if contexts else ""
        passage = stage.plan(sources[index], "" if later else prefix, cancellation, context)
        planned[index] = passage
        for sentence in passage.sentences:
            stage.submit(sentence, cancellation)
            sentences.append(sentence)
            later_prefixes.append(prefix)
            prefix = ""
    stage.batcher.flush(cancellation)
    passages = [planned[index] for index in range(len(sources))]
    yield passages
    for _ in stage.rounds(sentences, cancellation):
        yield [] if later or stage.revises else passages
    _pass_on(later, sentences, later_prefixes, cancellation)
    yield passages


def stream(
    stages: Sequence[Stage], text: str, prefixes: Sequence[str], cancellation: Cancellation
) -> Generator[str, None, Translation]:
    """Returns a generator of pieces that add up to the translation that it returns."""
    stage, later = stages[0], stages[1:]
    sentences = stage.plan(text, "" if later else "".join(prefixes), cancellation).sentences
    # The core streams the first input of a job, so each sentence is a job. They still share steps.
    for sentence in sentences:
        stage.submit(sentence, cancellation)
        stage.batcher.flush(cancellation)

    def pieces() -> Generator[str, None, Translation]:
        parts: list[Part] = []
        position = 0
        for sentence in sentences:
            gap = text[position : sentence.span[0]]
            if parts:
                gap = joint(parts[-1].segment.source, parts[-1].segment.text, gap)
            if gap:
                yield gap
            if cancellation.cancelled:
                return assemble(text, [*parts, unfinished(text, sentence.span[0])])
            sent = 0
            for piece in () if later else stage.live(sentence):
                sent += len(piece)
                yield piece
            stage.settle([sentence], cancellation, 0 if sent else RETRIES)
            _pass_on(later, [sentence], () if parts else prefixes, cancellation)
            parts.append(sentence.part)
            if piece := sentence.part.segment.text[sent:]:
                yield piece
            position = sentence.span[1]
        if position < len(text):
            yield text[position:]
        return assemble(text, parts)

    return pieces()


def _order(sources: Sequence[str | Sequence[Piece]]) -> Sequence[int]:
    """An order in which few retries are left for the end, when the model has nothing else to do.

    The shortest texts most often need second opinions, and the longest take longest to retry.
    """
    if len(sources) <= FIRST_GROUP:  # They all start at once.
        return range(len(sources))
    by_length = sorted(range(len(sources)), key=lambda index: -_length(sources[index]))
    shortest = len(sources) // 8
    return [*by_length[-shortest:], *by_length[:-shortest]]


def _length(source: str | Sequence[Piece]) -> int:
    if isinstance(source, str):
        return len(source)
    return sum(len(piece) for piece in source if isinstance(piece, str))


def _pass_on(
    stages: Sequence[Stage],
    sentences: Sequence[Sentence],
    prefixes: Sequence[str],
    cancellation: Cancellation,
) -> None:
    """Each sentence goes on by itself, so that the result keeps offsets into the original."""
    if stages:
        sources = [each.pieces for each in sentences]
        contexts = [each.layout.context for each in sentences]
        finals = start(stages, sources, prefixes, cancellation, contexts)()
        for sentence, final in zip(sentences, finals, strict=True):
            sentence.part = onward(sentence.part, final.translation())
            sentence.pieces = final.pieces()
