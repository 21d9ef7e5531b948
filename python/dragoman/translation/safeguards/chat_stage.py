"""The safeguards of a chat model, which translates paragraph by paragraph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dragoman._streams import Cancellation
from dragoman.text.sentences import Span, split_sentences
from dragoman.text.warnings import WarningKind
from dragoman.translation import assembly, pipeline
from dragoman.translation.chat.engine import Briefing, ChatEngine
from dragoman.translation.engine import Output
from dragoman.translation.safeguards import checks, grammars, inline, replies
from dragoman.translation.safeguards.glossary import Term
from dragoman.translation.safeguards.layout import Layout
from dragoman.translation.safeguards.masking import Masked
from dragoman.translation.safeguards.passage import Passage, Query, Sentence
from dragoman.translation.safeguards.retries import Approach, Attempt
from dragoman.translation.safeguards.review import prose_of
from dragoman.translation.safeguards.stage import RETRIES, Stage, StageOptions, one_line
from dragoman.translation.safeguards.typesetting import Typesetter

_CHARACTERS_PER_TOKEN = 4  # Roughly. A paragraph that turns out too long is halved.
_MOST_TAGS_IN_A_PARAGRAPH = 12
_LONGEST_CONTEXT = 400  # Characters of what a format says about a passage.
_SHORTEST_STREAMED = 40  # Characters, by which a preamble or a refusal has shown itself.
_LEAST_WILLING = -6.0  # A log-probability. Only a grammar makes a model write a less likely token.
_ASTRAY = (
    WarningKind.COMMENTARY,
    WarningKind.EMPTY,
    WarningKind.INCOMPLETE,
    WarningKind.LANGUAGE,
    WarningKind.OVERLONG,
    WarningKind.UNTRANSLATED,
)


class ChatStage(Stage):
    """The first attempt is free. What it loses, a grammar enforces on the second.

    Tags that still go wrong are placed by the model's scores: in the first attempt's words, or
    in those of a third. A paragraph that is still in doubt is translated sentence by sentence.
    """

    engine: ChatEngine
    revises = True
    _markers = ("{{v{}}}",)

    def __init__(self, engine: ChatEngine, options: StageOptions, divides: bool = False) -> None:
        """With `divides`, a segment is a sentence and not a paragraph."""
        super().__init__(engine, options)
        self._by_sentence = None if divides else ChatStage(engine, options, divides=True)
        self._typesetter = Typesetter(engine.direction.target)

    def rounds(
        self, sentences: Sequence[Sentence], cancellation: Cancellation, retries: int = RETRIES
    ) -> Iterator[None]:
        yield from super().rounds(sentences, cancellation, retries)
        doubtful = [each for each in sentences if each.part.problems and self._is_divisible(each)]
        if not (self._by_sentence and doubtful and retries) or cancellation.cancelled:
            return
        self._by_sentence.batcher.forget_oldest()
        wait = pipeline.start(
            [self._by_sentence],
            [each.layout.pieces(*each.span) for each in doubtful],
            [each.prefix for each in doubtful],
            cancellation,
            [each.layout.context for each in doubtful],
        )
        for paragraph, passage in zip(doubtful, wait(), strict=True):
            _keep_the_better(paragraph, passage)

    def _is_divisible(self, paragraph: Sentence) -> bool:
        if not (self._by_sentence and paragraph.attempts) or self._options.limited:
            return False
        return len(split_sentences(paragraph.best.masked.written, self.engine.source)) > 1

    def _segments(self, layout: Layout) -> list[Span]:
        if not self._by_sentence:
            return layout.sentences(self.engine.source)
        longest = self._size * _CHARACTERS_PER_TOKEN
        return layout.paragraphs(self.engine.source, longest, _MOST_TAGS_IN_A_PARAGRAPH)

    def _encode(
        self, sentence: Sentence, approach: Approach, masked: Masked, size: int | None
    ) -> Query | None:
        if masked.anchors and approach.shows_tags:
            masked = inline.with_tags(masked, sentence.layout.partners)
        if size and self.engine.count_tokens(masked.text) > size:
            return None
        # A retry has each term's translation in its place, which the model then only has to copy.
        lists_terms = "terms" in self.engine.prompt.variables and not approach.is_bound
        text, terms = _with_source_terms(masked) if lists_terms else (masked.text, [])
        markers = [each.text for each in masked.stand_ins if each.is_marker]
        briefing = Briefing(
            "" if approach.is_quoted else sentence.layout.context[:_LONGEST_CONTEXT],
            terms,
            tags=[each.text for each in masked.stand_ins if each.tag and each.text[0] == "<"],
            placeholders=[marker for marker in markers if not marker.isdigit()],
        )
        quote = '"' if approach.is_quoted else ""
        asked = f"{quote}{text}{quote}", quote + sentence.prefix
        request = self.engine.encode(*asked, briefing)
        if briefing.context and not self.engine.fits(request):
            request = self.engine.encode(*asked, replace(briefing, context=""))
        if approach.is_bound:
            request.grammar = grammars.enforcing(masked, sentence.prefix)
        return Query(approach, masked, f"{request.prompt.text}{request.grammar}", request)

    def _review(self, sentence: Sentence) -> None:
        super()._review(sentence)
        first, *retries = sentence.attempts
        faults = {kind for kind, _ in first.review.problems}
        if retries and not sentence.best.review.is_usable and faults == {WarningKind.MARKUP}:
            untagged = self._untagged(sentence, first)
            if (
                untagged
                and untagged.output.finish_reason == "stop"
                and not untagged.review.problems
            ):
                sentence.attempts.append(untagged)
                sentence.best = untagged

    def _untagged(self, sentence: Sentence, attempt: Attempt) -> Attempt | None:
        """An attempt's words, as if the model had seen no tags."""

        def stripped(output: Output) -> Output:
            text = inline.without_tags(attempt.masked, output.text)
            return replace(output, text=text, alternatives=list(map(stripped, output.alternatives)))

        query = self._query(sentence, replace(attempt.approach, shows_tags=False), None)
        return self._attempt(sentence, query, stripped(attempt.output)) if query else None

    def _attempt(self, sentence: Sentence, query: Query, output: Output) -> Attempt:
        masked, given = query.masked, sentence.given
        others = [
            replace(each, text=self._typeset(masked, self._cleaned(query, each.text, given), given))
            for each in output.alternatives
        ]
        text = self._cleaned(query, output.text, given)
        line = self._typeset(masked, one_line(text), given)
        output = replace(output, text=line, alternatives=others)
        attempt = self._reviewed(query, output, given, source_tokens=0)
        review = attempt.review
        if output.finish_reason == "cancelled" or review.has(WarningKind.EMPTY):
            return attempt
        source, written = prose_of(masked, masked.read(text))
        replies.check(review, source, written, self._languages, output.finish_reason == "stop")
        is_bound = query.approach.is_bound
        is_forced = is_bound and self._is_forced(masked, output)
        has_tags = any(each.tag for each in masked.stand_ins)
        if (is_forced and has_tags) or inline.are_misplaced(masked, review.reading, is_bound):
            review.reject(WarningKind.MARKUP, "The model misplaced the tags")
        elif is_forced and review.reading.found:
            last = review.reading.found[-1].stand_in
            names = ", ".join(repr(each.original) for each in masked.stand_ins)
            review.warn(last.kind, f"The model was made to write {names}, perhaps out of place.")
        return attempt

    def _is_forced(self, masked: Masked, output: Output) -> bool:
        """Whether a grammar overruled the model, or kept it writing after its last sentence."""
        if min(output.logprobs, default=0) < _LEAST_WILLING:
            return True
        return replies.gained_sentences(masked.text, output.text, self._languages) > 0

    def _cleaned(self, query: Query, output: str, given: str) -> str:
        """The translation in a reply, which must still start with `given`."""
        source = query.masked.text
        if query.approach.is_quoted:
            output = replies.unquoted(source, output)
        cleaned = replies.unwrapped(source, output, self.engine.target_name)
        cleaned = inline.tidied(query.masked, cleaned)
        return cleaned if cleaned.startswith(given) else output

    def _typeset(self, masked: Masked, text: str, given: str) -> str:
        if checks.is_copy(masked.text, text) and text.startswith(given):
            return text  # The review must still know it for one.
        typeset = self._typesetter.typeset(masked, text)
        return typeset if typeset.startswith(given) else text

    def _approaches(self, sentence: Sentence) -> list[Approach]:
        best, last = sentence.best, sentence.attempts[-1]
        if best.output.finish_reason == "stop" and not best.review.problems:
            return []
        review, approach = last.review, last.approach
        is_cut_off = last.output.finish_reason != "stop"
        if is_cut_off and self._options.limited:
            return []
        if review.has(WarningKind.INCOMPLETE) and self._is_divisible(sentence):
            return []  # Its sentences will be translated one by one.

        loops = review.has(WarningKind.REPETITION)
        invents = review.has(WarningKind.NUMBER) and not review.dropped
        is_astray = any(map(review.has, _ASTRAY)) or invents or (is_cut_off and not loops)
        reading = review.reading
        is_damaged = reading.lost or reading.doubled or reading.reordered or review.dropped
        if not (loops or is_astray or is_damaged or review.has(WarningKind.MARKUP)):
            return []
        following = replace(
            approach,
            is_bound=True,
            is_quoted=approach.is_quoted or is_astray,
            protected=approach.protected.union(review.dropped),
            remedy=approach.remedy._replace(loops=approach.remedy.loops + loops),
        )
        if approach.is_bound and last.masked.stand_ins:
            following = replace(following, shows_tags=False, trusting=False)
        return [following]

    def _may_show(self, sentence: Sentence, start: str) -> bool | None:
        if "\n" in start:
            return False
        if len(start) < _SHORTEST_STREAMED:
            return None
        source = sentence.running[0][0].masked.text
        return sentence.is_streamed or not replies.may_be_chat(source, start, self._languages)


def _with_source_terms(masked: Masked) -> tuple[str, list[tuple[str, str]]]:
    """The text with the glossary's terms as the source has them, and their translations."""
    text, terms = masked.text, []
    for stand_in in reversed(masked.stand_ins):
        term, *others = stand_in.pieces
        if isinstance(term, Term) and not (others or stand_in.is_marker):
            start, end = stand_in.span
            text = text[:start] + term.source + text[end:]
            terms.append((term.source, stand_in.text))
    return text, list(dict.fromkeys(reversed(terms)))


def _keep_the_better(paragraph: Sentence, by_sentence: Passage) -> None:
    """A paragraph takes its sentences' translations, unless those have more problems."""
    whole, divided = paragraph.part, by_sentence.translation()
    if paragraph.best.review.is_usable and len(divided.warnings) > len(whole.problems):
        usage = assembly.one_after_another([whole.usage, divided.usage])
        paragraph.part = whole._replace(usage=usage)
        return
    cleared = whole._replace(segment=replace(whole.segment, finish_reason="stop"), problems=[])
    paragraph.part = assembly.onward(cleared, divided)
    paragraph.pieces = by_sentence.pieces()
