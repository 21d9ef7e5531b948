"""Choosing the best of a sentence's attempts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from dragoman.text.warnings import WarningKind
from dragoman.translation.safeguards.retries import Attempt, copied_words

_SEVERITIES = {
    WarningKind.EMPTY: 20,
    WarningKind.UNLIKELY: 12,
    WarningKind.REPETITION: 10,
    WarningKind.OVERLONG: 9,
    WarningKind.COMMENTARY: 9,
    WarningKind.LANGUAGE: 8,
    WarningKind.UNTRANSLATED: 8,
    WarningKind.INCOMPLETE: 4,
    WarningKind.NUMBER: 2,
}
_USUAL_SEVERITY = 3
_UNUSABLE = 8  # Added, since the source is then left untranslated.
_CUT_OFF = 10
_COST_OF_A_COPY = 0.1  # For each copied word, against a mean log-probability.
_SHARPNESS = 3  # How much more a likelier attempt's vote counts.


def best(attempts: Sequence[Attempt]) -> Attempt:
    """Of the attempts with the mildest problems, the one that is likely and like the others.

    This is minimum Bayes risk decoding, with character n-grams as the measure.
    """
    if len(attempts) == 1:
        return attempts[0]
    least = min(map(severity, attempts))
    candidates = [attempt for attempt in attempts if severity(attempt) == least]
    if len(candidates) == 1:
        return candidates[0]
    votes = defaultdict[str, float](float)  # By text, since tries often agree.
    for attempt in attempts:
        votes[attempt.review.reading.text] += math.exp(_SHARPNESS * attempt.output.score)
    ngrams = {text: _ngrams(text) for text in votes}
    total = sum(votes.values()) or 1.0

    def merit(attempt: Attempt) -> float:
        own = ngrams[attempt.review.reading.text]
        support = sum(vote * _overlap(own, ngrams[text]) for text, vote in votes.items())
        copies = _COST_OF_A_COPY * copied_words(attempt)
        return attempt.output.score + support / total - copies

    return max(candidates, key=merit)


def severity(attempt: Attempt) -> int:
    """How bad an attempt's problems are. 0 if it has none."""
    total = sum(_SEVERITIES.get(kind, _USUAL_SEVERITY) for kind, _ in attempt.review.problems)
    if not attempt.review.is_usable:
        total += _UNUSABLE
    if attempt.output.finish_reason != "stop":
        total += _CUT_OFF
    return total + attempt.output.has_unknown


def _ngrams(text: str) -> set[tuple[str, int]]:
    """Each with the number of its occurrence, so that sets intersect as counts would."""
    text = text.casefold()
    counts: dict[str, int] = {}
    ngrams = set()
    for ngram in [text[at : at + size] for size in (2, 4) for at in range(len(text) - size + 1)]:
        count = counts[ngram] = counts.get(ngram, 0) + 1
        ngrams.add((ngram, count))
    return ngrams


def _overlap(first: set[tuple[str, int]], second: set[tuple[str, int]]) -> float:
    return 2 * len(first & second) / max(len(first) + len(second), 1)
