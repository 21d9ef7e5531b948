"""One reply on its way from the core, through the parser, to the caller."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dragoman._streams import Cancellation, Stream
from dragoman.reply import Delta, Message, Reply, TokenLogprob
from dragoman.usage import Usage

if TYPE_CHECKING:
    from dragoman import _native
    from dragoman.templates import ReplyParser


@dataclass
class Generation:
    """A running job. Its reply is taken once, whole or as a stream."""

    job: _native.Job
    cancellation: Cancellation
    prompt: list[int]
    parser: ReplyParser
    vocabulary: _native.Vocabulary | None
    trimmed: list[Message] = field(default_factory=list)
    padding: str = ""
    """What the tokenizer puts before a text, which is no part of a reply."""
    on_reply: Callable[[Reply], Reply] = lambda reply: reply

    def wait(self) -> Reply:
        (outcome,) = self.job.wait()
        self._feed(outcome.hypotheses[0].text)
        return self._finish(outcome)

    def stream(self) -> Stream[Delta, Reply]:
        return Stream(self._deltas(), self.cancellation)

    def _deltas(self) -> Generator[Delta, None, Reply]:
        while (piece := self.job.read()) is not None:
            yield from self._feed(piece[1])
        (outcome,) = self.job.wait()
        yield from self.parser.flush()
        return self._finish(outcome)

    def _feed(self, text: str) -> list[Delta]:
        if text:
            text, self.padding = text.removeprefix(self.padding), ""
        return self.parser.feed(text) if text else []

    def _finish(self, outcome: _native.Outcome) -> Reply:
        hypothesis = outcome.hypotheses[0]
        tokens = hypothesis.tokens
        usage = Usage(
            prompt_tokens=outcome.prompt_tokens,
            cached_tokens=outcome.cached_tokens,
            completion_tokens=len(tokens),
            prompt_seconds=outcome.prompt_seconds,
            generation_seconds=outcome.generation_seconds,
            first_token_seconds=outcome.first_token_seconds,
        )
        tops = hypothesis.top_logprobs or [[]] * len(tokens)
        logprobs = [
            self._describe(token, logprob, tuple(self._describe(*other) for other in top))
            for token, logprob, top in zip(tokens, hypothesis.logprobs, tops, strict=False)
        ]
        # The core may have finished before the caller, who reads more slowly, cancelled.
        reason = "cancelled" if self.cancellation.cancelled else hypothesis.finish_reason
        reply = self.parser.finish(reason)
        return self.on_reply(
            replace(reply, usage=usage, tokens=tokens, logprobs=logprobs, trimmed=self.trimmed)
        )

    def _describe(
        self, token: int, logprob: float, top: tuple[TokenLogprob, ...] = ()
    ) -> TokenLogprob:
        spelled = self.vocabulary.token_bytes(token) if self.vocabulary else b""
        return TokenLogprob(token, spelled, logprob, top)
