"""A chat model at work in one direction: a prompt for each paragraph, all in one batch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from dragoman.chat.options import label
from dragoman.errors import InputError
from dragoman.templates import Prompt, marks
from dragoman.text.languages import english_name, sample_words
from dragoman.text.words import spelt_length
from dragoman.translation.chat.jobs import Jobs
from dragoman.translation.engine import Engine, Job, Request
from dragoman.translation.families.base import Direction

if TYPE_CHECKING:
    from dragoman._native import Decoding, Hypothesis, Input
    from dragoman.reply import Message
    from dragoman.translation.chat.model import PromptedModel

_LONGEST_PARAGRAPH = 320  # Tokens. Models leave out sentences of longer ones.
_LENGTH_ALLOWANCE = 2  # A translation may have so many times the letters of its source.
_SPARE_TOKENS = 24
_MOST_TOKENS_PER_LETTER = 3  # A byte each.
_OTHER_CODES = {"fil": ("fil-PH", "tl")}
_MARKER_STARTS = ("<", " <", "</", "{", " {")
# A grammar only forbids, so a model that overlooks a marker would write it after the last word.
# This bias on its first token puts it at the first place where it is plausible.
_MARKER_BIAS = 3.0


@dataclass(frozen=True, slots=True)
class Briefing:
    """What the model is told about one text, besides the call's context and instructions."""

    context: str = ""
    terms: Sequence[tuple[str, str]] = ()
    tags: Sequence[str] = ()
    placeholders: Sequence[str] = ()


@dataclass(slots=True, kw_only=True)
class ChatRequest(Request):
    """`source` is the whole prompt."""

    prompt: Prompt
    start: str
    """The translation's first words, which are in the prompt already."""
    grammar: str | None = None
    """In Lark, for what follows `start`."""


class ChatEngine(Engine):
    """Decoding is greedy unless the caller asks otherwise, whatever the checkpoint suggests."""

    model: PromptedModel
    # The usual penalties count the prompt too, and so would keep names from being copied.
    loop_penalties = ({}, {"frequency_penalty": 0.3}, {"frequency_penalty": 1.0})

    def __init__(
        self, model: PromptedModel, direction: Direction, options: Mapping[str, Any]
    ) -> None:
        self.prompt = model.prompt
        self._runner = model.runner
        defaults = {"beam_size": 1, "logprobs": 0, "banned": []}
        super().__init__(
            model, direction, defaults | {"end_tokens": model.runner.end_tokens}, options
        )
        self.told = self.prompt.variables & {"context", "instructions"}
        self._scope = f"translation {label(options, 'cache_salt') or ''}"
        self._values = {
            "source": self._name(direction.source),
            "target": self._name(direction.target),
            "source_code": self._code(direction.source),
            "target_code": self._code(direction.target),
            "context": (label(options, "context") or "").strip(),
            "instructions": (label(options, "instructions") or "").strip(),
        }
        self._positions = model.info["context_size"]
        self._blank = self.encode("")
        room = self._positions - len(self._blank.source)
        self.segment_size = max(min(_LONGEST_PARAGRAPH, room // 5), 1)

    @property
    def target_name(self) -> str:
        return self._values["target"]

    def encode(
        self, sentence: str, target_prefix: str = "", briefing: Briefing | None = None
    ) -> ChatRequest:
        briefing = briefing or Briefing()
        contexts = filter(None, [self._values["context"], briefing.context])
        values = {
            **self._values,
            "text": sentence,
            "context": "\n".join(contexts),
            "terms": list(map(list, briefing.terms)),
            "tags": list(briefing.tags),
            "placeholders": list(briefing.placeholders),
        }
        start = target_prefix.strip()
        prompt, ids = (self._bare if self.prompt.form == "bare" else self._chat)(values, start)
        prompt = replace(prompt, stop=[*prompt.stop, *self.prompt.stop])
        expected = spelt_length(sentence) * self._tokens_per_letter
        limit = self._max_tokens or round(_LENGTH_ALLOWANCE * expected) + _SPARE_TOKENS
        return ChatRequest(ids, [], limit, (), prompt=prompt, start=start)

    def fits(self, request: Request) -> bool:
        """Whether the context holds a prompt and the longest translation that it may get."""
        return len(request.source) + request.max_tokens <= self._positions

    def target_ids(self, text: str) -> list[int]:
        after_words = not self._blank.prompt.text[-1:].isspace()
        return self._runner.encode_reply(text, after_words and self._has_lead)

    def count_tokens(self, text: str) -> int:
        return len(self.model.chat.tokenize(text, control_tokens=False))

    def reads(self, text: str) -> bool:
        return True

    def identity(self) -> list[object]:
        fingerprint = self.model.info["fingerprint"]
        template = None if self.prompt.form == "bare" else self.model.chat.template.source
        return [fingerprint, template, astuple(self.prompt), self._values, self.decoding]

    def text(self, request: Request, hypothesis: Hypothesis) -> str:
        asked = cast(ChatRequest, request)
        has_text = asked.grammar or not self._has_beams
        written = hypothesis.text if has_text else self._runner.spell(hypothesis.tokens)
        for stop in asked.prompt.stop:  # Beams may run past them.
            written = written.partition(stop)[0]
        return (asked.start + asked.prompt.parser().finish(rest=written).content).strip()

    def follow(self, request: Request, job: Job) -> Iterator[str]:
        if self._has_beams:
            return
        asked = cast(ChatRequest, request)
        parser = asked.prompt.parser()
        text, sent = asked.start, 0
        while (news := job.read()) is not None:
            text += "".join(delta.content for delta in parser.feed(news[1]))
            if len(certain := text.strip()) > sent:
                yield certain[sent:]
                sent = len(certain)

    @property
    def _has_beams(self) -> bool:
        return bool(self.decoding["beam_size"] > 1)

    @property
    def _has_lead(self) -> bool:
        """Whether the translation goes on from words of the prompt, such as "French:"."""
        return self.prompt.form == "bare" or bool(self.prompt.reply)

    @cached_property
    def _tokens_per_letter(self) -> float:
        """Of the target language. A vocabulary made for English needs ten times more in some."""
        if not (sample := sample_words(self.direction.target)):
            return _MOST_TOKENS_PER_LETTER
        return self.count_tokens(sample) / spelt_length(sample)

    def _name(self, tag: str | None) -> str:
        return english_name(tag, self.prompt.names) if tag else ""

    def _code(self, tag: str | None) -> str:
        """A template that takes codes has a table of those that it knows."""
        if tag is None or self.prompt.form != "coded":
            return tag or ""
        table = self.model.chat.template.source
        spellings = (tag, tag.rpartition("-")[0], tag.partition("-")[0], *_OTHER_CODES.get(tag, ()))
        for code in filter(None, spellings):
            if f'"{code}"' in table or f"'{code}'" in table:
                return code
        raise InputError(f"The chat template of {self.model.name} has no language {tag!r}.")

    def _chat(self, values: Mapping[str, Any], start: str) -> tuple[Prompt, list[int]]:
        system, user, reply = self.prompt.fill(values)
        content: object = user
        if self.prompt.form == "coded":
            codes = {f"{role}_lang_code": values[f"{role}_code"] for role in ("source", "target")}
            content = [{"type": "text", **codes, "text": user}]
        messages: list[Message] = [{"role": "user", "content": content}]
        if system is not None:
            messages.insert(0, {"role": "system", "content": system})
        if begun := _joined(reply, start):
            messages.append({"role": "assistant", "content": begun})
        request = self._runner.chat_request(messages)
        return request.prompt, request.ids

    def _bare(self, values: Mapping[str, Any], start: str) -> tuple[Prompt, list[int]]:
        """The prompt's own words may hold control tokens, but the caller's never become any."""
        _, user, reply = self.prompt.fill(marks.shield(dict(values)))
        shielded = _joined(user + reply, marks.shield(start))
        prompt = Prompt(marks.strip(shielded), marks.spans(shielded))
        return prompt, self._runner.encode(prompt.text, prompt.spans, self.prompt.start_token)

    def _input(self, request: Request) -> Input:
        room = max(self._positions - len(request.source), 1)
        limit = min(request.max_tokens, room)
        return {
            "prompt": request.source,
            "max_tokens": limit,
            "scope": self._scope,
            "is_retry": bool(cast(ChatRequest, request).grammar),
        }

    def _to_score(self, source: str, target: str) -> tuple[Input, list[int]]:
        tokens = [*self.target_ids(target), self._runner.end_of_turn]
        return {"prompt": self.encode(source).source + tokens, "scope": self._scope}, tokens

    def _generate(self, requests: Sequence[Request], inputs: list[Input], options: Decoding) -> Job:
        asked = cast("Sequence[ChatRequest]", requests)
        alike: dict[tuple[str | None, bool], list[int]] = {}
        for index, request in enumerate(asked):
            alike.setdefault((request.grammar, bool(request.start)), []).append(index)
        jobs = []
        for indices in list(alike.values()) or [[]]:  # An empty job has the options checked.
            decoding = self._decoding(asked[indices[0]] if indices else self._blank, options)
            own = self.grouped([inputs[index] for index in indices])
            jobs.append((indices, self._runner.generate(own, decoding)))
        return self.model.watch(Jobs(jobs))

    def _decoding(self, request: ChatRequest, options: Decoding) -> Decoding:
        if request.grammar:
            bias = [(token, _MARKER_BIAS) for token in self._marker_starts]
            bound: Decoding = {"grammar": request.grammar, "logit_bias": bias}
            return {**options, **request.prompt.decoding, **bound, "beam_size": 1, "n_best": 1}
        if not self._has_beams:
            return {**options, **request.prompt.decoding}
        # Beams see no text, so only a stop that is one token can end them.
        spellings = (self._runner.encode_reply(stop, False) for stop in self.prompt.stop)
        stops = [tokens[-1] for tokens in spellings if tokens]
        whole = [token for token in stops if self._runner.piece(token) in self.prompt.stop]
        return {**options, "end_tokens": [*options["end_tokens"], *whole]}

    @cached_property
    def _marker_starts(self) -> list[int]:
        spellings = (self._runner.encode_reply(text, False) for text in _MARKER_STARTS)
        return sorted({tokens[-1] for tokens in spellings})

    def _evaluate(self, inputs: list[Input]) -> Job:
        everything = list(range(len(inputs)))
        return self.model.watch(Jobs([(everything, self._runner.evaluate(inputs))]))


def _joined(lead: str, start: str) -> str:
    return f"{lead} {start}" if start and lead[-1:].strip() else lead + start
