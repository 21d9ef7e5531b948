"""Rewrites a conversation into one that a template can render in full."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from dragoman.errors import InputError
from dragoman.reply import Message
from dragoman.templates import quirks, tool_text
from dragoman.templates.detection import CallSyntax
from dragoman.templates.messages import CALL_ID_LENGTH, call_id, calls_in
from dragoman.templates.probes import Probes
from dragoman.templates.values import to_json

NAMES = (
    "tools",
    "tool_call_example",
    "tool_calls",
    "tool_responses",
    "object_arguments",
    "call_ids",
    "system_role",
    "alternating_roles",
    "typed_content",
)


def selected(polyfills: bool | Collection[str]) -> Collection[str]:
    if isinstance(polyfills, bool):
        return NAMES if polyfills else ()
    if unknown := set(polyfills) - set(NAMES):
        raise InputError(f"there is no polyfill {min(unknown)!r}; there are {', '.join(NAMES)}")
    return polyfills


@dataclass(frozen=True, slots=True)
class Rendering:
    """How to render a conversation."""

    variables: Mapping[str, Any]
    now: datetime
    add_generation_prompt: bool = True
    polyfills: Collection[str] = NAMES
    parallel: bool = True
    required: bool = False
    parsed: bool = False
    """The reply is to be parsed, so tools in an unknown format are as good as none."""


@dataclass(frozen=True, slots=True)
class Polyfills:
    """Each applies only if the template lacks what the conversation needs."""

    probes: Probes
    syntax: CallSyntax
    source: str
    how: Rendering

    def apply(self, messages: list[Message], tools: list[Any]) -> tuple[list[Message], list[Any]]:
        """Takes normalized messages, and leaves them unchanged."""
        if tools and "system_role" in self.how.polyfills:
            # Llama puts the tools into the second message, and takes that for the user's.
            messages = _join_runs(messages, ("system",))
        if tools and "tool_calls" in self.how.polyfills and self._generic:
            messages = [_as_generic_answer(message) for message in messages]
        if tools and "tools" in self.how.polyfills and (self._generic or not self.probes.tools):
            messages, tools = _with_system_text(messages, self._offer(tools)), []
        if any("tool_calls" in message or message["role"] == "tool" for message in messages):
            messages = self._tool_turns(messages)
        if "system_role" in self.how.polyfills:
            messages = self._system_turns(messages)
        if "alternating_roles" in self.how.polyfills:
            joined = _join_runs(messages, ("user", "assistant"))
            if len(joined) < len(messages) and not self.probes.repeated_roles:
                messages = joined
        if "typed_content" in self.how.polyfills and self.probes.requires_typed_content:
            messages = [_as_typed(message) for message in messages]
        if self.probes.requires_reasoning:
            messages = [{"reasoning_content": ""} | message for message in messages]
        return [quirks.with_reasoning_aliases(message) for message in messages], tools

    @property
    def _generic(self) -> bool:
        return self.syntax.generic and (self.how.parsed or not self.probes.tools)

    def _offer(self, tools: list[Any]) -> str:
        offer = tool_text.offer(tools)
        if self._generic:
            instructions = tool_text.generic_instructions(self.how.parallel, self.how.required)
            return f"{offer}\n\n{instructions}"
        if "tool_call_example" in self.how.polyfills and self.syntax.example:
            return f"{offer}\n\n{tool_text.example(self.syntax.example)}"
        return offer

    def _tool_turns(self, messages: list[Message]) -> list[Message]:
        generic, probes = self._generic, self.probes
        if "call_ids" in self.how.polyfills and not generic:
            messages = self._with_accepted_ids(messages)
        if generic or not probes.tool_call_id:
            messages = _with_results_in_call_order(messages)
        if "tool_calls" in self.how.polyfills and (
            generic or self.syntax.write or not probes.tool_calls
        ):
            messages = [self._with_calls_as_text(message) for message in messages]
        else:
            if "tool_calls" in self.how.polyfills and not probes.parallel_tool_calls:
                messages = list(_one_call_per_turn(messages))
            messages = [turn for message in messages for turn in self._call_turns(message)]
        if "tool_responses" in self.how.polyfills and (generic or not self.syntax.results):
            messages = [
                {"role": "user", "content": tool_text.result(m)} if m["role"] == "tool" else m
                for m in messages
            ]
        return messages

    def _with_accepted_ids(self, messages: list[Message]) -> list[Message]:
        if quirks.has_positional_ids(self.source):
            return _with_ids(messages, lambda _, name, index: f"functions.{name}:{index}")
        ids = (call["id"] for call in calls_in(messages))
        if all(map(_is_portable_id, ids)) or self.probes.any_call_id:
            return messages
        return _with_ids(messages, lambda id, *_: id if _is_portable_id(id) else call_id(id))

    def _with_calls_as_text(self, message: Message) -> Message:
        if "tool_calls" not in message:
            return message
        message = dict(message)
        calls = [call["function"] for call in message.pop("tool_calls")]
        if self.syntax.write:
            return message | {"content": _text(message) + self.syntax.write(calls)}
        return message | {
            "content": tool_text.generic_calls(_text(message), calls, self.how.parallel)
        }

    def _call_turns(self, message: Message) -> Iterator[Message]:
        """A turn with calls, in the shape that the template wants."""
        probes, style = self.probes, self.probes.call_style
        if "tool_calls" not in message or style is None:
            yield message
            return
        message = dict(message)
        if content := _text(message):
            reasoning = message.get("reasoning_content")
            if reasoning and not probes.content_with_reasoning_and_calls:
                message.update(content="", reasoning_content=f"{reasoning}\n\n{content}")
            elif not probes.content_with_calls:
                message["content"] = ""
                if probes.content_before_calls:
                    yield {"role": "assistant", "content": content}
        message["content"] = message["content"] or style.no_content
        if not style.object_arguments or "object_arguments" not in self.how.polyfills:
            message["tool_calls"] = [_with_json_arguments(call) for call in message["tool_calls"]]
        yield message

    def _system_turns(self, messages: list[Message]) -> list[Message]:
        several = any(message["role"] == "system" for message in messages[1:])
        if not several and messages[0]["role"] != "system":
            return messages
        at_risk = several or messages[-1]["role"] != "user"
        if not self.probes.system_role or (at_risk and not self.probes.system_after_answers):
            return list(_fold_system(messages))
        if not several or self.probes.later_system_messages:
            return messages
        first, *rest = _join_runs(messages, ("system",))
        return [first, *_fold_system(rest)]


def _text(message: Message) -> str:
    content = message["content"]
    if isinstance(content, str):
        return content
    return "\n".join(part if isinstance(part, str) else part.get("text", "") for part in content)


def _as_typed(message: Message) -> Message:
    if not isinstance(message["content"], str):
        return message
    return message | {"content": [{"type": "text", "text": message["content"]}]}


def _as_generic_answer(message: Message) -> Message:
    if message["role"] != "assistant" or "tool_calls" in message:
        return message
    return message | {"content": tool_text.generic_answer(_text(message))}


def _with_system_text(messages: list[Message], text: str) -> list[Message]:
    first, *rest = messages
    if first["role"] == "system":
        return [first | {"content": f"{_text(first)}\n\n{text}"}, *rest]
    return [{"role": "system", "content": text}, *messages]


def _join_runs(messages: list[Message], roles: Collection[str]) -> list[Message]:
    """Makes one message of neighbours that have the same one of `roles`, and no calls."""
    joined: list[Message] = []
    for (role, calls), group in groupby(messages, lambda m: (m["role"], "tool_calls" in m)):
        run = list(group)
        if role in roles and not calls and len(run) > 1:
            run = [run[0] | {"content": "\n\n".join(map(_text, run))}]
        joined += run
    return joined


def _fold_system(messages: list[Message]) -> Iterator[Message]:
    """Puts system text in front of the user message after it, or makes it one."""
    pending: list[str] = []
    for message in messages:
        if message["role"] == "system":
            pending.append(_text(message))
            continue
        if pending and message["role"] == "user":
            message = message | {"content": "\n".join([*pending, _text(message)])}
        elif pending:
            yield {"role": "user", "content": "\n".join(pending)}
        pending = []
        yield message
    if pending:
        yield {"role": "user", "content": "\n".join(pending)}


def _with_json_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return call | {"function": function | {"arguments": to_json(function["arguments"])}}


def _is_portable_id(id: str) -> bool:
    return len(id) == CALL_ID_LENGTH and id.isascii() and id.isalnum()


def _with_ids(messages: list[Message], new_id: Callable[[str, str, int], str]) -> list[Message]:
    """`new_id` takes a call's id, name and place in its turn. Results follow their calls."""
    ids: dict[str, str] = {}
    renamed = []
    for message in messages:
        if calls := message.get("tool_calls"):
            for index, call in enumerate(calls):
                ids[call["id"]] = new_id(call["id"], call["function"]["name"], index)
            message = message | {"tool_calls": [call | {"id": ids[call["id"]]} for call in calls]}
        elif message["role"] == "tool":
            id = message["tool_call_id"]
            message = message | {"tool_call_id": ids.get(id) or new_id(id, message["name"], 0)}
        renamed.append(message)
    return renamed


def _rounds(messages: list[Message]) -> Iterator[tuple[Message, list[Message]]]:
    """Each message with the results that follow it."""
    starts = [i for i, message in enumerate(messages) if message["role"] != "tool" or i == 0]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
        yield messages[start], messages[start + 1 : end]


def _with_results_in_call_order(messages: list[Message]) -> list[Message]:
    """Without ids in the prompt, only the order tells the model which result is whose."""
    ordered = []
    for message, results in _rounds(messages):
        places = {call["id"]: place for place, call in enumerate(calls_in([message]))}
        results.sort(key=lambda result: places.get(result["tool_call_id"], len(places)))
        ordered += [message, *results]
    return ordered


def _one_call_per_turn(messages: list[Message]) -> Iterator[Message]:
    for message, results in _rounds(messages):
        if "tool_calls" not in message:
            yield message
        for number, call in enumerate(calls_in([message])):
            turn = {"role": "assistant", "content": ""} if number else message
            yield turn | {"tool_calls": [call]}
            yield from (result for result in results if result["tool_call_id"] == call["id"])
            results = [result for result in results if result["tool_call_id"] != call["id"]]
        yield from results
