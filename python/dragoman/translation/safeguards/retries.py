"""The ways to put a sentence to an encoder-decoder, and which to try after a doubtful output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dragoman.text.warnings import WarningKind
from dragoman.translation.engine import Output
from dragoman.translation.safeguards import carriers, checks
from dragoman.translation.safeguards.batching import Remedy
from dragoman.translation.safeguards.carriers import CARRIERS, Carrier
from dragoman.translation.safeguards.masking import Masked
from dragoman.translation.safeguards.review import Review
from dragoman.translation.safeguards.writing import Languages

_LEAST_SURE_TOKEN = -0.5  # A label with a lower log-probability gets second opinions.
# Beam search finds these, since a copy or a short output has a high probability.
_FAULTS_OF_BEAMS = (WarningKind.EMPTY, WarningKind.UNTRANSLATED, WarningKind.INCOMPLETE)


@dataclass(frozen=True, slots=True)
class Approach:
    """How a sentence is put to the model."""

    marker: int = 0
    """Which of the family's kinds of marker."""
    trusting: bool = True
    """Whether names and terms stand for themselves."""
    protected: frozenset[str] = frozenset()
    """Numbers and symbols to replace by markers."""
    carrier: Carrier | None = None
    remedy: Remedy = field(default_factory=Remedy)
    shows_tags: bool = True
    """Whether a chat model sees the tags."""
    is_bound: bool = False
    """Whether a grammar holds a chat model to one line with all the stand-ins."""
    is_quoted: bool = False
    """Whether a chat model gets the text in quotation marks, and nothing that a format says."""


@dataclass(slots=True, eq=False)
class Attempt:
    """One output for a sentence, with how it was asked for and what is wrong with it."""

    approach: Approach
    masked: Masked
    output: Output
    review: Review


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """Chooses the next approaches, within what the caller's options leave open."""

    languages: Languages
    is_length_free: bool
    """False if the caller has set `max_tokens` or `min_tokens`."""
    has_beams: bool
    may_choose: bool
    """False if the caller wants samples, or the model's own ranking of the n best."""

    def after(self, attempts: Sequence[Attempt], best: Attempt) -> list[Approach]:
        """Approaches that may do better than the best attempt, if it has a problem."""
        output = best.output
        # An unlikely sentence comes of the search that the caller chose.
        faults = [kind for kind, _ in best.review.problems if kind is not WarningKind.UNLIKELY]
        is_first = len(attempts) == 1
        has_problem = output.has_unknown or (faults if is_first else best.review.problems)
        if output.finish_reason == "stop" and not has_problem:
            return []
        # Each retry builds on the last that differed in its masking or its penalties.
        direct = [each for each in attempts if not each.approach.carrier]
        plain = [each for each in direct if each.approach.remedy.search is None]
        return self._improved(plain[-1])

    def _improved(self, attempt: Attempt) -> list[Approach]:
        approach, review, output = attempt.approach, attempt.review, attempt.output
        is_cut_off = output.finish_reason == "length" and self.is_length_free
        loops = is_cut_off or review.has(WarningKind.REPETITION)
        if output.finish_reason != "stop" and not loops:
            return []
        remedy = approach.remedy._replace(
            loops=approach.remedy.loops + loops,
            bans_unknown=approach.remedy.bans_unknown or output.has_unknown,
        )
        approach = replace(approach, remedy=remedy)
        if loops:
            return [approach]
        remasked = _remasked(approach, attempt)
        if self.may_choose and not self.has_beams and review.has(WarningKind.UNLIKELY):
            # A greedy search that made a sentence up nearly always does so again.
            return [replace(remasked, remedy=remedy._replace(search="n_best"))]
        approaches = [remasked]
        # Another search costs several tries, so it waits until markers have had one.
        is_first_remasking = remasked != approach and attempt.approach == Approach()
        if self.may_choose and review.problems and not is_first_remasking:
            is_greedy = self.has_beams and any(map(review.has, _FAULTS_OF_BEAMS))
            other_search = remedy._replace(search="greedy" if is_greedy else "n_best")
            approaches.append(replace(approach, remedy=other_search))
        return approaches

    def second_opinions(self, attempts: Sequence[Attempt], best: Attempt) -> list[Approach]:
        """The carriers to try, if the best attempt at a short text is in doubt."""
        masked, review, output = best.masked, best.review, best.output
        if not (self.may_choose and self.is_length_free and carriers.is_short(masked)):
            return []
        loops = output.finish_reason == "length" or review.has(WarningKind.REPETITION)
        if not carriers.is_label(masked, self.languages):  # For a sentence, the last resort.
            is_doubtful = len(attempts) > 1 and bool(review.problems) and not loops
        elif loops:
            is_doubtful = len(attempts) > 1  # Penalties are tried first.
        else:
            is_unsure = min(output.logprobs, default=0) < _LEAST_SURE_TOKEN
            is_doubtful = is_unsure or review.is_odd or bool(review.problems or copied_words(best))
        return [Approach(carrier=each) for each in CARRIERS] if is_doubtful else []


def copied_words(attempt: Attempt) -> int:
    """How many of the source's words the output has as they are, less names and stand-ins."""
    source = attempt.masked.text
    words = [word for word in checks.plain_words(source) if word.islower()]
    words += carriers.title_words(source)
    fixed = " ".join(each.text for each in attempt.masked.stand_ins)
    written = checks.plain_words(attempt.review.reading.text.casefold())
    return sum(len(word) > 2 and word.casefold() in written and word not in fixed for word in words)


def _remasked(approach: Approach, attempt: Attempt) -> Approach:
    """The approach with other stand-ins, or more of them, if the model mishandled any."""
    review, reading = attempt.review, attempt.review.reading
    approach = replace(approach, protected=approach.protected.union(review.dropped))
    if failed := [*reading.lost, *reading.doubled]:
        next_marker = approach.marker + any(each.is_marker for each in failed)
        return replace(approach, marker=next_marker, trusting=False)
    if reading.reordered or (review.has(WarningKind.EMPTY) and attempt.masked.stand_ins):
        return replace(approach, marker=approach.marker + 1)
    return approach
