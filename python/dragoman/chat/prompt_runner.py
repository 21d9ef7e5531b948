"""Many prompts to one chat model as one job of the core, which is how translation uses it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from dragoman.chat.generation import Request

if TYPE_CHECKING:
    from dragoman import _native
    from dragoman.chat.model import ChatModel
    from dragoman.reply import Message


class PromptRunner:
    """Prepares prompts one by one, and runs them together."""

    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self._tokenizer = model._tokenizer
        self.end_tokens: list[int] = model._defaults["end_tokens"]

    def chat_request(self, messages: Sequence[Message]) -> Request:
        """Asks for a turn without reasoning, or for the rest of a last one of the assistant's."""
        has_begun = messages[-1]["role"] == "assistant"
        options = {"reasoning": False, "continue_final_message": has_begun}
        return self._model._chat_request(messages, None, options)

    def encode(self, text: str, plain: Sequence[tuple[int, int]], start_token: bool) -> list[int]:
        """The ids of a prompt without a template. No control token overlaps a span of `plain`."""
        ids = self._tokenizer.encode(text, plain)
        return self._tokenizer.with_start(ids) if start_token else ids

    def encode_reply(self, text: str, after_words: bool) -> list[int]:
        """The ids of a text as the model would write it, at the start of a line or after words."""
        space = " " if after_words and not self._tokenizer.adds_space else ""
        return self._model.tokenize(space + text, control_tokens=False)

    def spell(self, tokens: Sequence[int]) -> str:
        """The text of generated tokens, with any space before it and without the end."""
        spell = self._tokenizer.vocabulary.token_bytes
        written = (spell(token) for token in tokens if token not in self.end_tokens)
        return b"".join(written).decode(errors="replace")

    def piece(self, token: int) -> str:
        """One token's text. Part of a character is written as an escape."""
        return self._tokenizer.vocabulary.token_bytes(token).decode(errors="backslashreplace")

    @cached_property
    def end_of_turn(self) -> int:
        """Of the end tokens, the one that the template writes."""
        source = self._model.template.source
        written = (token for token in self.end_tokens if self.piece(token) in source)
        return next(written, self.end_tokens[0])

    def generate(self, inputs: list[_native.Input], decoding: _native.Decoding) -> _native.Job:
        """Beam search gives only tokens. Any other search gives text too."""
        has_beams = decoding.get("beam_size", 1) > 1
        vocabulary = None if has_beams else self._tokenizer.vocabulary
        return self._model._core.generate(inputs, decoding, vocabulary)

    def evaluate(self, inputs: list[_native.Input]) -> _native.Job:
        """Finds the log-probability of each token of the prompts."""
        return self._model._core.evaluate(inputs, "logprobs")
