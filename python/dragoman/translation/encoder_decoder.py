"""A loaded encoder-decoder, and its engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dragoman._hub import ModelFiles
from dragoman.errors import ContextOverflowError, InputError
from dragoman.translation import decoding
from dragoman.translation.detection import is_auto
from dragoman.translation.engine import Engine, Job, Request
from dragoman.translation.families import open_family
from dragoman.translation.families.base import Direction, Family
from dragoman.translation.families.marian import Bergamot
from dragoman.translation.families.t5 import T5
from dragoman.translation.tokenizers import UNKNOWN

if TYPE_CHECKING:
    from dragoman._native import Decoding, Hypothesis, Input, LoadOptions


class _Conventions(NamedTuple):
    """What all calls in one direction share."""

    decoding: Mapping[str, Any]
    least_limit: int
    """A checkpoint's limit may raise ours, but never lowers it: some are as small as 20."""
    start: list[int]
    frame: list[int]

    @classmethod
    def of(cls, family: Family, direction: Direction) -> _Conventions:
        settings = family.settings(direction)
        defaults = decoding.from_checkpoint(settings, family.beam_size)
        limit = settings.get("max_new_tokens") or (settings.get("max_length") or 1) - 1
        frame, _ = family.prepare("", direction)
        defaults |= {"end_tokens": family.end_tokens}
        return cls(defaults, limit, family.start(direction), frame)


class EncoderDecoder:
    """Weights in the core, with the conventions of their family."""

    def __init__(
        self,
        files: ModelFiles,
        direction: Direction,
        source_prefix: str | None,
        shortlist: bool,
        options: LoadOptions,
    ) -> None:
        from dragoman import _native

        self.name = files.name
        self.family = family = open_family(files, source_prefix)
        if source_prefix is not None and not (
            isinstance(family, T5) and isinstance(source_prefix, str)
        ):
            raise InputError("source_prefix must be a string, and applies only to the T5 family.")
        self.sources, self.targets = family.sources, family.targets
        # A mistyped language is reported before the wait for the weights.
        for side, spelling in zip((family.sources, family.targets), direction, strict=True):
            if spelling is not None and not (side is family.sources and is_auto(spelling)):
                side.resolve(spelling, self.name)
        lexicon = family.shortlist if shortlist and isinstance(family, Bergamot) else None
        self.core = _native.Model(files.path, files.read(lexicon) if lexicon else None, **options)
        self.info = self.core.info
        self._conventions: dict[Direction, _Conventions] = {}

    def engine(self, source: str | None, target: str | None, options: Mapping[str, Any]) -> Engine:
        direction = Direction(
            self.sources.resolve(source, self.name), self.targets.resolve(target, self.name)
        )
        return EncoderDecoderEngine(self, direction, options)

    def conventions(self, direction: Direction) -> _Conventions:
        if direction not in self._conventions:
            self._conventions[direction] = _Conventions.of(self.family, direction)
        return self._conventions[direction]

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        return [self.family.pieces.get(token, UNKNOWN) for token in tokens]

    def close(self) -> None:
        self.core.close()


class EncoderDecoderEngine(Engine):
    """The encoder reads a sentence, and the decoder writes its translation."""

    model: EncoderDecoder
    loop_penalties = (
        {},
        {"no_repeat_ngram_size": 3, "repetition_penalty": 1.5},
        {"no_repeat_ngram_size": 2, "repetition_penalty": 4.0},
    )

    def __init__(
        self, model: EncoderDecoder, direction: Direction, options: Mapping[str, Any]
    ) -> None:
        self.family = family = model.family
        conventions = model.conventions(direction)
        super().__init__(model, direction, conventions.decoding, options)
        self.unknown_token = family.target_tokenizer.ids.get(UNKNOWN)
        self._source_unknown = family.source_tokenizer.ids.get(UNKNOWN)
        self._least_limit = conventions.least_limit
        self._start = conventions.start
        self._positions = model.info["context_size"]
        self._source_size = model.info["source_size"]
        self.segment_size = min(
            family.segment_size, self._positions // 2, self._source_size or self._positions
        )
        self.frame = conventions.frame
        """The tokens that every source has: tags, a task prefix and the end."""

    def encode(self, sentence: str, target_prefix: str = "") -> Request:
        source, kept = self.family.prepare(sentence, self.direction)
        limit = self._max_tokens or max(self._least_limit, 3 * len(source) + 10)
        return Request(source, self.target_ids(target_prefix) if target_prefix else [], limit, kept)

    def target_ids(self, text: str) -> list[int]:
        return self.family.encode_target(text, self.direction)

    def count_tokens(self, text: str) -> int:
        return len(self.encode(text).source) - len(self.frame)

    def reads(self, text: str) -> bool:
        return self._source_unknown not in self.encode(text).source

    def identity(self) -> list[object]:
        return [self.model.info["fingerprint"], self.frame, self.direction, self.decoding]

    def text(self, request: Request, hypothesis: Hypothesis) -> str:
        return self._decode(request, hypothesis.tokens)

    def follow(self, request: Request, job: Job) -> Iterator[str]:
        if not self.family.decodes_incrementally:
            return
        tokens: list[int] = []
        sent = 0
        while (news := job.read()) is not None:
            tokens += news[0]
            # The last character may still lack some of its bytes.
            text = self._decode(request, tokens).rstrip("\ufffd")
            if len(text) > sent:
                yield text[sent:]
                sent = len(text)

    def has_unknown(self, request: Request, hypothesis: Hypothesis) -> bool:
        return self.family.has_unknown(request.prefix + hypothesis.tokens)

    def _decode(self, request: Request, tokens: list[int]) -> str:
        return self.family.finish(request.prefix + tokens, self.direction, request.kept)

    def _input(self, request: Request) -> Input:
        prompt = self._start + request.prefix
        # As in transformers, a forced tag counts as generated unless a given prefix follows it.
        forced = 0 if request.prefix else len(prompt) - 1
        room = self._positions - len(prompt) + forced
        given: Input = {
            "source": self._checked(request.source),
            "prompt": prompt,
            "forced": forced,
            "max_tokens": max(min(request.max_tokens, room), forced + 1),
        }
        if request.align:
            given["align"] = True
        return given

    def _to_score(self, source: str, target: str) -> tuple[Input, list[int]]:
        tokens = [*self.target_ids(target), self.family.end_tokens[0]]
        read = self._checked(self.encode(source).source)
        return {"source": read, "prompt": self._start + tokens}, tokens

    def _generate(self, requests: Sequence[Request], inputs: list[Input], options: Decoding) -> Job:
        return self.model.core.generate(self.grouped(inputs), options)

    def _evaluate(self, inputs: list[Input]) -> Job:
        return self.model.core.evaluate(inputs, "logprobs")

    def _checked(self, source: list[int]) -> list[int]:
        if self._source_size and len(source) > self._source_size:
            raise ContextOverflowError(
                f"The text has {len(source)} tokens, and {self.model.name} reads at most "
                f"{self._source_size}. Divide it, or let `translate` do so by leaving out raw=True."
            )
        return source
