"""The safeguards of an encoder-decoder, which translates sentence by sentence."""

from __future__ import annotations

from dataclasses import replace

from dragoman.text.sentences import Span
from dragoman.text.warnings import WarningKind
from dragoman.translation.encoder_decoder import EncoderDecoderEngine
from dragoman.translation.engine import Output
from dragoman.translation.safeguards import attention, carriers
from dragoman.translation.safeguards.attention import Attention
from dragoman.translation.safeguards.layout import Layout
from dragoman.translation.safeguards.masking import Masked
from dragoman.translation.safeguards.passage import Query, Sentence
from dragoman.translation.safeguards.retries import Approach, Attempt, RetryPolicy
from dragoman.translation.safeguards.stage import Stage, StageOptions, one_line

_FEWEST_TOKENS_TO_JUDGE = 10  # A model may rightly be unsure of a few words.


class SentenceStage(Stage):
    """The model never sees tags. It is tried again with other markers, searches and carriers."""

    engine: EncoderDecoderEngine

    def __init__(self, engine: EncoderDecoderEngine, options: StageOptions) -> None:
        super().__init__(engine, options)
        self._markers = engine.family.markers
        self._overhead = len(engine.frame)
        self._size = max(engine.segment_size, 2 * self._overhead)
        decoding = engine.decoding
        self._policy = RetryPolicy(
            self._languages,
            is_length_free=not (options.limited or decoding.get("min_tokens")),
            has_beams=decoding["beam_size"] > 1,
            may_choose=decoding.get("n_best", 1) == 1 and not decoding.get("temperature"),
        )

    def _segments(self, layout: Layout) -> list[Span]:
        return layout.sentences(self.engine.source)

    def _encode(
        self, sentence: Sentence, approach: Approach, masked: Masked, size: int | None
    ) -> Query | None:
        text = approach.carrier.wrap(masked, self._languages) if approach.carrier else masked.text
        request = self.engine.encode(text, sentence.prefix)
        if size and len(request.source) > size:
            return None
        if self._policy.is_length_free:
            request.max_tokens = 3 * (len(request.source) - self._overhead) + 10
        if masked.anchors and not request.prefix:  # A prefix would have no attention.
            request.align = attention.is_trained(self.engine)
        return Query(approach, masked, text, request)

    def _attempt(self, sentence: Sentence, query: Query, output: Output) -> Attempt | None:
        output.text = one_line(output.text)
        if carrier := query.approach.carrier:
            label = carrier.unwrap(query.masked, output.text, self._languages)
            if label is None:
                return None
            output = replace(output, text=label)
        source_tokens = len(output.source_tokens) - self._overhead
        attempt = self._reviewed(query, output, sentence.given, source_tokens)
        if self._is_unlikely(output):
            attempt.review.reject(WarningKind.UNLIKELY, "The model seems to have made this up")
        return attempt

    def _is_unlikely(self, output: Output) -> bool:
        least = self.engine.family.least_score
        if least is None or not self._policy.may_choose:
            return False
        return output.score < least and len(output.tokens) >= _FEWEST_TOKENS_TO_JUDGE

    def _attention(self, output: Output, source: str, text: str) -> Attention | None:
        return Attention.of(self.engine.family, output, source, text)

    def _approaches(self, sentence: Sentence) -> list[Approach]:
        approaches = self._policy.after(sentence.attempts, sentence.best)
        if not sentence.given:
            approaches += self._policy.second_opinions(sentence.attempts, sentence.best)
        return approaches

    def _may_stream(self, sentence: Sentence) -> bool:
        if not super()._may_stream(sentence):
            return False
        query, _ = sentence.running[0]
        return not carriers.is_label(query.masked, self._languages)
