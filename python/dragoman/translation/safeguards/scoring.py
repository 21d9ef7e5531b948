"""Asking the model for the scores that some tags need to find their places."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from dragoman._streams import Cancellation
from dragoman.translation.engine import Engine
from dragoman.translation.safeguards.passage import Sentence
from dragoman.translation.safeguards.placement import Placement

Unscored = tuple[Sentence, list[Placement]]

_PLACED_AT_ONCE = 128  # Sentences.
_SCORED_AT_ONCE = 256  # Passes of the model, which a cancel has to wait for.


def finish(
    engine: Engine, unscored: Sequence[Unscored], cancellation: Cancellation
) -> Iterator[None]:
    """Finishes sentences with shared jobs, and pauses whenever it has started one."""
    for start in range(0, len(unscored), _PLACED_AT_ONCE):
        yield from _place(engine, unscored[start : start + _PLACED_AT_ONCE], cancellation)


def _place(
    engine: Engine, unscored: Sequence[Unscored], cancellation: Cancellation
) -> Iterator[None]:
    sentences, placements = zip(*unscored, strict=True)
    room = engine.model.info["context_size"] - 4
    asking = [
        alignment
        for alignment in (placement.alignment for each in placements for placement in each)
        if alignment.questions and len(engine.target_ids(alignment.output)) < room
    ]
    pairs = [(question, each.output) for each in asking for question in each.questions]
    logprobs = yield from _score(engine, pairs, cancellation)
    if len(logprobs) < len(set(pairs)):  # Cancelled, so the tags' places would be guesses.
        asking = []
        for sentence in sentences:
            sentence.best.output = replace(sentence.best.output, finish_reason="cancelled")
    for alignment in asking:
        rows = [logprobs[question, alignment.output] for question in alignment.questions]
        alignment.learn(engine, rows)
    for sentence, each in zip(sentences, placements, strict=True):
        sentence.finish(each)


def _score(
    engine: Engine, pairs: Sequence[tuple[str, str]], cancellation: Cancellation
) -> Generator[None, None, dict[tuple[str, str], Sequence[float]]]:
    """The log-probabilities of each output given its source, until the call is cancelled."""
    distinct = list(dict.fromkeys(pairs))
    logprobs = {}
    for start in range(0, len(distinct), _SCORED_AT_ONCE):
        if cancellation.cancelled:
            break
        some = distinct[start : start + _SCORED_AT_ONCE]
        sources, outputs = zip(*some, strict=True)
        scores = engine.start_scoring(sources, outputs)
        yield
        for pair, score in zip(some, scores, strict=True):
            logprobs[pair] = score.logprobs
    return logprobs
