"""One template source, with all that is known about it."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dragoman.errors import InputError, TemplateError
from dragoman.reply import Message
from dragoman.templates import marks, polyfills, quirks
from dragoman.templates.detection import CallSyntax
from dragoman.templates.jinja import Jinja
from dragoman.templates.probes import Probes

_NO_MESSAGE = 9_999_999
"""The label of fences around text whose absence from the prompt is the template's choice."""


class RefusedMessageError(TemplateError, InputError):
    """The template works, but not for one of the messages."""


@dataclass(frozen=True, slots=True)
class Rendering:
    """How to render a conversation."""

    variables: Mapping[str, Any]
    now: datetime
    add_generation_prompt: bool = True
    polyfills: Collection[str] = polyfills.NAMES
    parallel: bool = True
    required: bool = False


class Dialect:
    def __init__(self, source: str, defaults: Mapping[str, Any]) -> None:
        self.source = source
        self.jinja = Jinja(source, defaults)
        self.probes = Probes(self.jinja, source)
        self.syntax = CallSyntax(source, self.probes)

    def render(
        self, messages: list[Message], tools: list[Any], how: Rendering
    ) -> tuple[str, tuple[marks.Span, ...]]:
        """The prompt for normalized messages, and the spans of callers' text in it."""
        messages, tools = marks.shield(messages), marks.shield(tools)
        try:
            shielded = self._render(messages, tools, how)
        except TemplateError as error:
            raise self._blame(error, messages, tools, how) from None
        try:
            fenced = self._render(
                [_fence(message, index) for index, message in enumerate(messages)],
                marks.fence(tools, _NO_MESSAGE),
                how,
            )
        except TemplateError:  # It looks a text up, as TranslateGemma does with a language code.
            return marks.locate(shielded, shielded)
        if how.polyfills is polyfills.NAMES:
            _check_all_rendered(messages, marks.labels(fenced))
        return marks.locate(shielded, fenced)

    def _render(self, messages: list[Message], tools: list[Any], how: Rendering) -> str:
        messages, tools = polyfills.Polyfills(
            self.probes, self.syntax, self.source, how.polyfills, how.parallel, how.required
        ).apply(messages, tools)
        variables = {"messages": messages, "add_generation_prompt": how.add_generation_prompt}
        variables |= quirks.tool_variables(self.source, tools, how.now)
        variables |= {
            name: value if name.endswith("_token") else marks.shield(value)
            for name, value in how.variables.items()
        }
        text = self.jinja.render(variables, how.now)
        return quirks.open_turn(text) if how.add_generation_prompt else text

    def _blame(
        self, error: TemplateError, messages: list[Message], tools: list[Any], how: Rendering
    ) -> TemplateError:
        """Names the message from which on the template fails, unless it fails on any."""

        def fails(conversation: list[Message]) -> bool:
            try:
                self._render(conversation, tools, how)
            except TemplateError:
                return True
            return False

        if fails([{"role": "user", "content": "Hello"}]):
            return error
        roles = [message["role"] for message in messages]
        first = next((i for i, role in enumerate(roles) if role != "system"), len(roles) - 1)
        index = bisect.bisect(
            range(len(messages) - 1), False, first, key=lambda last: fails(messages[: last + 1])
        )
        return RefusedMessageError(f"message {index} ({roles[index]}) cannot be rendered: {error}")


def _fence(message: Message, index: int) -> Message:
    content = marks.fence(message["content"], index)
    return {**marks.fence(message, _NO_MESSAGE), "content": content}


def _check_all_rendered(messages: list[Message], rendered: set[int]) -> None:
    for index, message in enumerate(messages):
        # Some templates drop what the model said before a call, as they drop old reasoning.
        if index in rendered or "tool_calls" in message:
            continue
        if marks.fence(message["content"], index) != message["content"]:
            raise RefusedMessageError(
                f"message {index} ({message['role']}) cannot be rendered: "
                "the chat template would leave it out"
            )
