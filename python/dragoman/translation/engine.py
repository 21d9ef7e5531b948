"""One model at work in one direction: segments in, segments out.

The rest of the package knows a model only as a `Model`, and one at work as an `Engine`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, cast

from dragoman._options import pick
from dragoman.text.languages import LanguageSet, base_code
from dragoman.translation import decoding
from dragoman.translation.families.base import Direction
from dragoman.translation.results import FinishReason, Score, mean
from dragoman.usage import Usage

if TYPE_CHECKING:
    from dragoman._native import Decoding, Hypothesis, Input, LoadedInfo, Outcome

_DECODING_OPTIONS = decoding.DecodingOptions.__optional_keys__


@dataclass(slots=True)
class Request:
    """A sentence that is ready for the model."""

    source: list[int]
    prefix: list[int]
    """Tokens that the translation must start with."""
    max_tokens: int
    kept: Sequence[str]
    """What the family took out of the sentence, to put it back afterwards."""
    align: bool = False
    """Whether the output is to have its `alignment`."""


@dataclass(slots=True)
class Output:
    """What the model made of a request."""

    text: str
    score: float
    finish_reason: FinishReason
    has_unknown: bool
    source_tokens: list[int]
    tokens: list[int]
    logprobs: list[float]
    alternatives: list[Output]
    """The rest of the n best."""
    usage: Usage
    alignment: bytes = b""
    """Attention as float32 `[tokens, source tokens]`, if it was asked for."""


class Model(Protocol):
    """Loaded weights that can translate."""

    name: str
    info: LoadedInfo
    sources: LanguageSet
    targets: LanguageSet

    def engine(self, source: str | None, target: str | None, options: Mapping[str, Any]) -> Engine:
        """Puts the model to work for one call. `options` are its `TranslateOptions`."""

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """The vocabulary's spelling of some tokens of a translation."""

    def close(self) -> None: ...


class Job(Protocol):
    """Inputs that run in the core."""

    def wait(self) -> list[Outcome]: ...
    def is_done(self) -> bool: ...
    def read(self) -> tuple[list[int], str] | None: ...
    def cancel(self) -> None: ...


class Engine(ABC):
    """A model, a direction and decoding options."""

    segment_size: int
    """The most source tokens of a segment whose translation can be trusted to fit."""
    unknown_token: int | None = None
    """What the model writes for a character that its vocabulary lacks."""
    loop_penalties: Sequence[Mapping[str, Any]]
    """The core's options for a try after so many that looped."""
    told: Set[str] = frozenset()
    """Which of "context" and "instructions" the model is given."""

    def __init__(
        self,
        model: Model,
        direction: Direction,
        defaults: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        """`defaults` are the core's decoding options, and `options` are the call's."""
        self.model = model
        self.direction = direction
        self.source = base_code(direction.source)
        self.target = base_code(direction.target)
        self.decoding = decoding.overlay(defaults, pick(options, _DECODING_OPTIONS))
        self._max_tokens: int | None = self.decoding.pop("max_tokens", None)

    @abstractmethod
    def encode(self, sentence: str, target_prefix: str = "") -> Request: ...

    @abstractmethod
    def target_ids(self, text: str) -> list[int]: ...

    @abstractmethod
    def count_tokens(self, text: str) -> int:
        """Of a source text alone, without tags or a prompt."""

    @abstractmethod
    def reads(self, text: str) -> bool:
        """Whether the vocabulary has all characters of a source text."""

    @abstractmethod
    def identity(self) -> list[object]:
        """Equal for two engines only if they translate alike."""

    @abstractmethod
    def text(self, request: Request, hypothesis: Hypothesis) -> str:
        """The translation that a hypothesis holds."""

    @abstractmethod
    def follow(self, request: Request, job: Job) -> Iterator[str]:
        """The pieces of a job's first text, as far as it is certain."""

    def has_unknown(self, request: Request, hypothesis: Hypothesis) -> bool:
        """Whether `text` leaves out a token that stands for something."""
        return False

    def submit(self, requests: Sequence[Request], **overrides: Any) -> Pending:
        """Starts requests in the background. `overrides` are any of the core's decoding options."""
        options = decoding.overlay(self.decoding, overrides) if overrides else self.decoding
        inputs = [self._input(request) for request in requests]
        samples = options.get("n_best", 1) if options.get("temperature") else 1
        if samples > 1:
            # Without beams to rank, each of the n best is a draw of its own.
            options = options | {"n_best": 1}
            inputs = [
                _draw(each, options.get("seed"), n) for each in inputs for n in range(samples)
            ]
        drawn = [request for request in requests for _ in range(samples)]
        job = self._generate(drawn, inputs, cast("Decoding", options))
        return Pending(self, requests, samples, job)

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[Score]:
        """How likely each target is, with its end token and without its language tag."""
        return list(self.start_scoring(sources, targets))

    def start_scoring(self, sources: Sequence[str], targets: Sequence[str]) -> Iterator[Score]:
        """`score` in the background. Taking the first score waits for all."""
        scored = list(map(self._to_score, sources, targets))
        job = self._evaluate(self.grouped([each for each, _ in scored]))
        return _scores(job, [tokens for _, tokens in scored])

    def grouped(self, inputs: list[Input]) -> list[Input]:
        """Has all jobs of one call take their turns as one, beside those of other calls."""
        if inputs:
            inputs[0]["group"] = f"translation {id(self)}"
        return inputs

    @abstractmethod
    def _input(self, request: Request) -> Input: ...

    @abstractmethod
    def _to_score(self, source: str, target: str) -> tuple[Input, list[int]]:
        """An input whose prompt ends with the target, and the target's tokens."""

    @abstractmethod
    def _generate(self, requests: Sequence[Request], inputs: list[Input], options: Decoding) -> Job:
        """Starts the inputs, each of which was made for the request at its index."""

    @abstractmethod
    def _evaluate(self, inputs: list[Input]) -> Job:
        """Starts finding the log-probabilities of the inputs' prompts."""


def _scores(job: Job, targets: Sequence[list[int]]) -> Iterator[Score]:
    for tokens, outcome in zip(targets, job.wait(), strict=True):
        logprobs = outcome.values[-len(tokens) :, 0].tolist()
        yield Score(mean(logprobs), tokens=tokens, logprobs=logprobs)


def _draw(original: Input, seed: int | None, number: int) -> Input:
    # Any other seed goes to the core as it is, to be refused there.
    if isinstance(seed, int) and number:
        return {**original, "seed": (seed + number * 0x9E3779B97F4A7C15) % 2**63}
    return original


class Pending:
    """Requests that run in the background. Dropping it cancels them."""

    def __init__(self, engine: Engine, requests: Sequence[Request], samples: int, job: Job) -> None:
        self._engine = engine
        self._requests = requests
        self._samples = samples
        self._job = job

    def cancel(self) -> None:
        self._job.cancel()

    def is_done(self) -> bool:
        return self._job.is_done()

    def wait(self) -> list[Output]:
        outcomes, count = self._job.wait(), self._samples
        return [
            self._output(request, outcomes[index * count : (index + 1) * count])
            for index, request in enumerate(self._requests)
        ]

    def pieces(self) -> Iterator[str]:
        """The first request's text, as far as it is certain. The rest comes only from `wait`."""
        if self._samples == 1:
            yield from self._engine.follow(self._requests[0], self._job)

    def _output(self, request: Request, outcomes: list[Outcome]) -> Output:
        first = outcomes[0]
        found = first.hypotheses
        if len(outcomes) > 1:
            drawn = (outcome.hypotheses[0] for outcome in outcomes)
            found = sorted(drawn, key=lambda hypothesis: -mean(hypothesis.logprobs))
        usage = Usage(
            len(request.source),
            first.cached_tokens,
            len(found[0].tokens),
            first.prompt_seconds,
            first.generation_seconds,
            first.first_token_seconds,
        )
        best = self._read(request, found[0], usage)
        best.alternatives += (self._read(request, each, usage) for each in found[1:])
        return best

    def _read(self, request: Request, hypothesis: Hypothesis, usage: Usage) -> Output:
        tokens, logprobs = hypothesis.tokens, hypothesis.logprobs
        return Output(
            self._engine.text(request, hypothesis),
            mean(logprobs),
            hypothesis.finish_reason,
            self._engine.has_unknown(request, hypothesis),
            request.source,
            tokens,
            logprobs,
            [],
            usage,
            hypothesis.alignment if request.align else b"",
        )
