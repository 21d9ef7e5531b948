"""Texts through one engine, with the safeguards on."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dragoman._streams import Cancellation
from dragoman.text import spans
from dragoman.text.filler import is_filler
from dragoman.text.markup import Piece, TagSpan, merged, without_overlaps
from dragoman.text.sentences import Span
from dragoman.translation.engine import Engine, Output
from dragoman.translation.safeguards import (
    checks,
    masking,
    numbers,
    scoring,
    split_words,
    typography,
    voting,
    writing,
)
from dragoman.translation.safeguards.attention import Attention
from dragoman.translation.safeguards.batching import Batcher
from dragoman.translation.safeguards.characters import Alphabet
from dragoman.translation.safeguards.glossary import Glossary
from dragoman.translation.safeguards.layout import Layout
from dragoman.translation.safeguards.masking import Masked
from dragoman.translation.safeguards.passage import Passage, Query, Sentence
from dragoman.translation.safeguards.retries import Approach, Attempt
from dragoman.translation.safeguards.review import Reviewer
from dragoman.translation.safeguards.scoring import Unscored
from dragoman.translation.safeguards.shapes import parts_no_words
from dragoman.usage import Usage

RETRIES = 2
_MOST_CHARACTERS_PER_TOKEN = 16  # Longer sentences are cut without being tokenized first.
_MOST_PLACES = 40  # Of tags in one sentence, which is cut if it has more.
# A tag may cost two passes over its part. With hundreds, the text is a list, so short parts do.
_FEWEST_TAGS_OF_A_LIST = 400
_MOST_PLACES_IN_A_LIST = 6
_FEWEST_WORDS_TO_STREAM = 4  # Shorter inputs are those that loop, and they take no time.
_FIRST_APPROACH = Approach()
_PROTECTABLE = re.compile(f"({numbers.NUMBER.pattern}|[{checks.SYMBOLS}])")
_CHECKED = re.compile(rf"[\d()\[\]（{checks.SYMBOLS}]")  # What may need a retry or a repair.
_TO_LAST_LETTER = re.compile(r".*\w")


@dataclass(frozen=True, slots=True)
class StageOptions:
    """A call's options for the safeguards."""

    glossary: Glossary | None = None
    join_lines: bool = False
    digits: str | None = None
    limited: bool = False
    """Whether the caller has set `max_tokens`."""


class Stage(ABC):
    """One engine with its safeguards, for one call. A chain of models has a stage for each.

    A subclass says how its kind of model is asked, and how it is asked again.
    """

    revises = False
    """Whether `rounds` may still change a sentence that it has finished."""
    _markers: Sequence[str]
    """Patterns of words that the model copies, such as "X{}". The best comes first."""

    def __init__(self, engine: Engine, options: StageOptions) -> None:
        self.engine = engine
        self.batcher = Batcher(engine)
        self._options = options
        self._languages = writing.Languages(engine.source, engine.target)
        self._alphabet = Alphabet(engine)
        self._reviewer = Reviewer(self._languages, self._alphabet)
        self._size = engine.segment_size
        write_digits = writing.digit_writer(options.digits, engine.direction.target)
        self._styles = [write_digits] if write_digits else []

    def plan(
        self,
        source: str | Sequence[Piece],
        prefix: str,
        cancellation: Cancellation,
        context: str = "",
    ) -> Passage:
        """Finds the sentences of a text, and encodes them."""
        layout = self._layout(source, context)
        sentences: list[Sentence] = []
        for span in self._segments(layout):
            is_list = len(layout.tag_spans_in(*span)) >= _FEWEST_TAGS_OF_A_LIST
            most_places = _MOST_PLACES_IN_A_LIST if is_list else _MOST_PLACES
            for sentence in self._fit(layout, span, most_places):
                if cancellation.cancelled:
                    return Passage(layout, [Sentence.cancelled(layout)])
                sentences.append(sentence)
        if layout.tag_spans:
            widened = layout.segments([sentence.span for sentence in sentences])
            for sentence, span in zip(sentences, widened, strict=True):
                sentence.span = span
            sentences += (Sentence(layout, span, span, []) for span in layout.lone_emoji(widened))
            sentences.sort(key=lambda sentence: sentence.span)
        for sentence in sentences if prefix else ():
            if sentence.first_query:
                sentence.prefix = prefix
                sentence.given = prefix.strip()
                sentence.first_query = self._query(sentence, _FIRST_APPROACH, None)
                break
        return Passage(layout, sentences)

    def submit(self, sentence: Sentence, cancellation: Cancellation) -> None:
        """Queues a sentence. It has surely started only after `batcher.flush`."""
        if sentence.first_query and cancellation.cancelled:
            sentence.abandon()
        if sentence.first_query:
            self._ask(sentence, sentence.first_query, cancellation)

    def settle(
        self, sentences: Sequence[Sentence], cancellation: Cancellation, retries: int = RETRIES
    ) -> None:
        """Waits for submitted sentences, tries again where that may help, and finishes them."""
        for _ in self.rounds(sentences, cancellation, retries):
            continue

    def rounds(
        self, sentences: Sequence[Sentence], cancellation: Cancellation, retries: int = RETRIES
    ) -> Iterator[None]:
        """`settle`, with a pause for other work whenever the model has been given some."""
        retried: list[Sentence] = []
        unscored: list[Unscored] = []

        def advance(sentence: Sentence) -> None:
            self._review(sentence)
            if sentence.rounds <= retries and not cancellation.cancelled:
                self._retry(sentence, cancellation)
            if sentence.running:
                retried.append(sentence)
                return
            placements = sentence.placements(self._attention)
            if placements and any(each.alignment.questions for each in placements):
                unscored.append((sentence, placements))
                return
            sentence.finish(placements)
            if not self.revises:
                sentence.forget_attempts()

        for sentence in sentences:
            if not sentence.first_query:
                sentence.pass_through()
                continue
            # Retries that are left for the end have the model all but idle.
            if retried and not sentence.is_answered():
                for each in _take_answered(retried):
                    advance(each)
                self.batcher.flush(cancellation)
            advance(sentence)
        while retried:
            self.batcher.flush(cancellation)
            yield
            last_round, retried = retried, []
            for each in last_round:
                advance(each)
        yield from scoring.finish(self.engine, unscored, cancellation)

    def live(self, sentence: Sentence) -> Iterator[str]:
        """A submitted sentence's text as it is decoded, as far as no safeguard will change it."""
        if not self._may_stream(sentence):
            return
        query, ticket = sentence.running[0]
        prefix, written, sent = sentence.given, "", 0
        for piece in ticket.group.pending.pieces():
            written += piece
            text = one_line(written)
            may_show = self._may_show(sentence, written)
            if may_show is False or _CHECKED.search(text):
                return
            # The first word decides on its capital, and the last punctuation may yet change.
            certain = may_show and _TO_LAST_LETTER.match(text)
            if certain and (" " in certain[0] or len(text) > _MOST_CHARACTERS_PER_TOKEN):
                start = self._typeset(query.masked, certain[0], prefix)
                shown = self._reviewer.repair(query.masked, start, prefix, is_whole=False)
                if len(shown) > sent:
                    sentence.given = shown
                    sentence.is_streamed = True
                    yield shown[sent:]
                    sent = len(shown)

    def _may_show(self, sentence: Sentence, start: str) -> bool | None:
        """Whether a stream may send the start of an output. None if it must see more first."""
        return True

    def _typeset(self, masked: Masked, text: str, given: str) -> str:
        """An output, or its start, in the target's typography. It must still start with `given`."""
        return text

    def _may_stream(self, sentence: Sentence) -> bool:
        """Whether a sentence is plain enough for its first output to be taken as it comes."""
        if not sentence.running or sentence.styles or sentence.core[0] != sentence.span[0]:
            return False
        query, ticket = sentence.running[0]
        masked = query.masked
        if ticket.is_repeat or masked.anchors or masked.stand_ins or _CHECKED.search(masked.text):
            return False
        if self.engine.count_tokens(masked.text) <= _FEWEST_WORDS_TO_STREAM:
            return False
        return not typography.may_change(masked.written, self._alphabet.simplify)

    @abstractmethod
    def _segments(self, layout: Layout) -> list[Span]:
        """The parts of a text that the model translates one by one."""

    @abstractmethod
    def _encode(
        self, sentence: Sentence, approach: Approach, masked: Masked, size: int | None
    ) -> Query | None:
        """Puts a masked sentence to the model. None if it is too big for `size` tokens."""

    @abstractmethod
    def _attempt(self, sentence: Sentence, query: Query, output: Output) -> Attempt | None:
        """Reviews an output. None if it is no answer to the query."""

    @abstractmethod
    def _approaches(self, sentence: Sentence) -> list[Approach]:
        """Those that may do better than a sentence's attempts so far."""

    def _layout(self, source: str | Sequence[Piece], context: str) -> Layout:
        if isinstance(source, str):
            return Layout(source, self._tag_spans(source), self._options.join_lines, context)
        tag_spans: list[TagSpan] = []
        texts, position = [], 0
        for piece in merged(source):
            text = str(piece)
            found = (
                self._tag_spans(text) if isinstance(piece, str) else [TagSpan(0, len(text), piece)]
            )
            for start, end, tag in found:
                tag_spans.append(TagSpan(position + start, position + end, tag))
            texts.append(text)
            position += len(text)
        return Layout("".join(texts), tag_spans, self._options.join_lines, context)

    def _tag_spans(self, text: str) -> list[TagSpan]:
        protected = spans.find(text, self.engine.source)
        terms = [*self._options.glossary.find(text)] if self._options.glossary else []
        unknown = [] if self._alphabet.has_all(text) else [*self._alphabet.find(text)]
        if not (terms or unknown):
            return protected
        longest_first = sorted([*terms, *protected], key=lambda span: span.start - span.end)
        return without_overlaps([*longest_first, *unknown], len(text))

    def _fit(self, layout: Layout, span: Span, most_places: int) -> Iterator[Sentence]:
        """Cuts a sentence until every part is short enough for the model."""
        core = layout.core(span)
        outer = min(span[0], core[0]), max(span[1], core[1])
        sentence = Sentence(layout, outer, core, layout.joined_pieces(*core), self._styles)
        if masking.has_words(sentence.source) and not is_filler(layout.text[slice(*core)]):
            if layout.partners or any(map(parts_no_words, sentence.source)):
                sentence.source, sentence.split_words = split_words.join(
                    sentence.source, layout.partners, self._is_one_token
                )
            if writing.is_in_capitals(sentence.source):
                sentence.source = writing.in_sentence_case(sentence.source, self.engine.source)
                to_capitals = partial(writing.in_capitals, language=self.engine.target)
                sentence.styles = [*self._styles, to_capitals]
            if self.engine.source == "en":
                sentence.source = numbers.with_idioms_spelt_out(sentence.source)
            size = self._size if span[1] - span[0] > 1 else None
            sentence.first_query = self._query(sentence, _FIRST_APPROACH, size, most_places)
            if not sentence.first_query:
                for half in layout.halves(span):
                    yield from self._fit(layout, half, most_places)
                return
        yield sentence

    def _is_one_token(self, text: str) -> bool:
        return self.engine.count_tokens(text) == 1

    def _query(
        self,
        sentence: Sentence,
        approach: Approach,
        size: int | None,
        most_places: int = _MOST_PLACES,
    ) -> Query | None:
        """Masks and encodes a sentence. None if it is too big for `size` tokens."""
        pieces = sentence.source
        if approach.protected:
            pieces = masking.protect(pieces, _PROTECTABLE, approach.protected)
        if size and sum(map(masking.is_word, pieces)) > _MOST_PLACES:
            return None
        marker = self._markers[approach.marker % len(self._markers)]
        masked = masking.mask(pieces, self._alphabet, marker, approach.trusting)
        if size and (
            len(masked.text) > size * _MOST_CHARACTERS_PER_TOKEN
            or len({anchor.offset for anchor in masked.anchors}) > most_places
        ):
            return None
        return self._encode(sentence, approach, masked, size)

    def _ask(self, sentence: Sentence, query: Query, cancellation: Cancellation) -> None:
        ticket = self.batcher.ask(query.text, query.request, query.approach.remedy, cancellation)
        sentence.running.append((query, ticket))
        sentence.tried.append(query.approach)

    def _review(self, sentence: Sentence) -> None:
        """Waits for a sentence's running queries, and chooses its best attempt so far."""
        for query, ticket in sentence.running:
            output = ticket.output()
            sentence.usages.append(Usage() if ticket.is_repeat else output.usage)
            outputs = [output]
            if query.approach.remedy.search == "n_best":
                outputs = [replace(output, alternatives=[]), *output.alternatives]
            for each in outputs:
                if attempt := self._attempt(sentence, query, each):
                    sentence.attempts.append(attempt)
        sentence.running.clear()
        sentence.rounds += 1
        sentence.best = voting.best(sentence.attempts)
        if sentence.is_streamed:
            sentence.best.review.overrule()

    def _reviewed(self, query: Query, output: Output, given: str, source_tokens: int) -> Attempt:
        """An output after the repairs and checks that all kinds of model need."""
        approach, masked = query.approach, query.masked
        if output.alternatives:
            texts = [
                self._reviewer.repair(masked, each.text, given) for each in output.alternatives
            ]
            others = [
                replace(each, text=one_line(text))
                for each, text in zip(output.alternatives, texts, strict=True)
            ]
            output = replace(output, alternatives=others)
        review = self._reviewer.review(masked, output, source_tokens, given)
        return Attempt(approach, masked, output, review)

    def _retry(self, sentence: Sentence, cancellation: Cancellation) -> None:
        """Queues the approaches that may do better than a sentence's attempts."""
        for approach in self._approaches(sentence):
            if approach not in sentence.tried and (query := self._query(sentence, approach, None)):
                self._ask(sentence, query, cancellation)

    def _attention(self, output: Output, source: str, text: str) -> Attention | None:
        """How an output, which was repaired to `text`, aligns to its source, if the model says."""
        return None


def _take_answered(sentences: list[Sentence]) -> list[Sentence]:
    """Removes from a list the sentences that can be reviewed at once, and returns them."""
    answered: list[Sentence] = []
    left: list[Sentence] = []
    for sentence in sentences:
        (answered if sentence.is_answered() else left).append(sentence)
    sentences[:] = left
    return answered


def one_line(text: str) -> str:
    """A model with a vocabulary of bytes can write line ends."""
    return text.replace("\n", " ").replace("\r", " ")
