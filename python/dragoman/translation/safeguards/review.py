"""Repairing and checking one output. It reads only text, so it suits any kind of model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from dragoman.text.warnings import WarningKind
from dragoman.translation.assembly import Problem
from dragoman.translation.engine import Output
from dragoman.translation.safeguards import checks, numbers, repairs, typography
from dragoman.translation.safeguards.characters import Alphabet
from dragoman.translation.safeguards.masking import Masked, Reading
from dragoman.translation.safeguards.writing import Languages

KEPT = "so the source was kept."

_SYMBOL = re.compile(f"[{checks.SYMBOLS}]")
_COUNTING_IN_DIGITS = ("ja", "ko", "yue", "zh")  # These write "a year" or "March" with digits.


@dataclass(slots=True)
class Review:
    """An output after its repairs, and what is still wrong with it."""

    reading: Reading
    problems: list[Problem] = field(default_factory=list)
    """Each becomes a warning, unless a retry does better."""
    is_usable: bool = True
    """False if the source must stand in its place."""
    is_odd: bool = False
    """Whether something that deserves no warning still makes it doubtful."""
    dropped: list[str] = field(default_factory=list)
    """Numbers and symbols that the model did not copy, and that a retry can protect."""

    def has(self, kind: WarningKind) -> bool:
        return any(kind is found for found, _ in self.problems)

    def warn(self, kind: WarningKind, message: str) -> None:
        self.problems.append((kind, message))

    def reject(self, kind: WarningKind, reason: str) -> None:
        self.problems.append((kind, f"{reason}, {KEPT}"))
        self.is_usable = False

    def overrule(self) -> None:
        """Keeps the output whatever is wrong with it, since a stream has sent some."""
        self.problems = [(kind, text.replace(f", {KEPT}", ".")) for kind, text in self.problems]
        self.is_usable = True


@dataclass(frozen=True, slots=True)
class Reviewer:
    """Reviews the outputs of one model, in one direction."""

    languages: Languages
    alphabet: Alphabet

    def review(self, masked: Masked, output: Output, source_tokens: int, given: str = "") -> Review:
        """`given` is a start of the output that must stay: a prefix, or what a stream has sent."""
        if output.finish_reason == "cancelled":
            return Review(masked.read(output.text))
        if not any(map(str.isalnum, output.text)):
            review = Review(masked.read(output.text))
            review.reject(WarningKind.EMPTY, "The model wrote nothing")
            return review
        is_whole = output.finish_reason == "stop"
        review = Review(masked.read(self.repair(masked, output.text, given, is_whole=is_whole)))
        review.is_odd = "(" in output.text and "(" not in review.reading.text
        source, text = masked.text, review.reading.text
        if checks.loops(source, output.text, output.tokens):
            _report_excess(review, source, WarningKind.REPETITION, "repeats itself")
        elif is_whole and checks.is_too_long(source, text):
            _report_excess(review, source, WarningKind.OVERLONG, "is far longer than its source")
        if masked.stand_ins:
            _check_stand_ins(review)
            source, text = prose_of(masked, review.reading)
        if self.languages.source is None or self.languages.source != self.languages.target:
            _check_copying(review, source, text)
        if is_whole:
            if checks.is_too_short(source_tokens, len(output.tokens)):
                review.warn(WarningKind.INCOMPLETE, "The translation is too short to be whole.")
            self._check_numbers(review, source, text)
            _check_punctuation(review, source, text)
        return review

    def repair(self, masked: Masked, text: str, given: str = "", *, is_whole: bool = True) -> str:
        """Gives a text the source's form and typography, as far as `given` allows."""

        def allowed(repaired: str) -> str:
            return repaired if repaired.startswith(given) else text

        text = allowed(repairs.follow_capital(masked, text, self.languages))
        if is_whole:
            text = allowed(repairs.follow_brackets(masked.text, text))
            text = allowed(repairs.follow_ending(masked, text, self.languages))
        respell = self.alphabet.simplify
        return allowed(typography.restore(masked.written, text, respell, self.languages))

    def _check_numbers(self, review: Review, source: str, text: str) -> None:
        if not numbers.may_differ(source, text):
            return
        missing = numbers.missing(source, text)
        added = numbers.added(source, text)
        if missing:
            lack = f"The translation lacks {', '.join(missing)}"
            # A word such as "1st" may rightly be spelt out, and a marker cannot be a part of it.
            review.dropped += [each for each in missing if not _is_ordinal(each, source)]
            if review.dropped or added:
                review.reject(WarningKind.NUMBER, lack)
            else:
                review.warn(WarningKind.NUMBER, f"{lack}.")
        elif added and self.languages.target not in _COUNTING_IN_DIGITS:
            review.is_odd = True
            repeated = set(added).intersection(numbers.NUMBER.findall(source))
            is_english = self.languages.source == "en"
            is_invented = is_english and added != ["1"]  # Which may stand for "a" or "one".
            if (is_invented or repeated) and not numbers.may_spell_a_number(source):
                review.reject(WarningKind.NUMBER, f"The translation adds {', '.join(added)}")


def prose_of(masked: Masked, reading: Reading) -> tuple[str, str]:
    """A source and an output, without their stand-ins."""
    return (
        _without(masked.text, [each.span for each in masked.stand_ins]),
        _without(reading.text, [(each.start, each.end) for each in reading.found]),
    )


def _report_excess(review: Review, source: str, kind: WarningKind, fault: str) -> None:
    if checks.is_one_word(source):  # Then little or none of the output is a translation.
        review.reject(kind, f"The translation {fault}")
    else:
        review.warn(kind, f"The translation {fault}.")


def _check_stand_ins(review: Review) -> None:
    reading = review.reading
    for each in reading.lost:
        lost = f"The model lost {each.original!r}"
        if each.kind in (WarningKind.TERM, WarningKind.UNKNOWN_CHARACTERS):
            review.warn(each.kind, f"{lost}, so its place is a guess.")
        else:
            review.reject(each.kind, lost)
    for each in reading.doubled:
        doubled = f"The model wrote {each.original!r} more than once"
        if each.is_marker:
            review.warn(each.kind, f"{doubled}, and only the first was kept.")
        else:
            review.reject(each.kind, doubled)
    if reading.reordered:
        review.reject(WarningKind.PLACEHOLDER, "The model reordered placeholders without numbers")


def _check_copying(review: Review, source: str, text: str) -> None:
    if checks.is_copy(source, text):
        if checks.is_prose(source):
            review.warn(WarningKind.UNTRANSLATED, "The model copied the source.")
    elif run := checks.copied_run(source, text):
        review.warn(WarningKind.UNTRANSLATED, f"The model copied {run[:60]!r} from the source.")


def _check_punctuation(review: Review, source: str, text: str) -> None:
    lost, gained = checks.changed_punctuation(source, text)
    if symbols := [each for each in lost if _SYMBOL.match(each)]:
        review.dropped += symbols
        review.reject(WarningKind.PUNCTUATION, f"The translation lacks {' '.join(symbols)}")
    elif lost:
        review.warn(WarningKind.PUNCTUATION, f"The translation lacks {' '.join(lost)}")
    elif gained:
        review.warn(WarningKind.PUNCTUATION, f"The translation adds {' '.join(gained)}")


def _is_ordinal(number: str, text: str) -> bool:
    suffix = r"(?:(?:st|nd|rd|th|e|er|re|ème)\b|\.?[ºª])"
    return len(number) <= 2 and re.search(re.escape(number) + suffix, text) is not None


def _without(text: str, spans: Sequence[tuple[int, int]]) -> str:
    for start, end in reversed(spans):
        text = f"{text[:start]} {text[end:]}"
    return text
