"""The answers of /v1/messages."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from dragoman.reply import Reply, ToolCall
from dragoman.server.anthropic.requests import MessageFields
from dragoman.server.errors import HttpError
from dragoman.server.fields import Json
from dragoman.server.generation import Choice, GenerationRequest, new_id, server_sent_event
from dragoman.server.models import ServedModel


class MessageWriter:
    """A message is a list of blocks. Its stream starts each empty, and adds deltas to it."""

    media_type: ClassVar[str] = "text/event-stream"

    def __init__(
        self, served: ServedModel, fields: MessageFields, request: GenerationRequest
    ) -> None:
        self._served = served
        self._fields = fields
        self._request = request
        self._shows_thinking = fields.thinking.display != "omitted"

    def whole(self, choices: Sequence[Choice]) -> Json:
        reply = choices[0].reply
        blocks = []
        if reply.reasoning:
            blocks.append(_thinking(reply.reasoning if self._shows_thinking else ""))
        if reply.content:
            blocks.append(_text(reply.content))
        blocks += map(_tool_use, choices[0].checked_calls())
        return self._message(blocks, _usage(reply)) | self._ending(reply)

    def events(self, choices: Sequence[Choice]) -> Iterator[bytes]:
        usage = {"input_tokens": self._served.count_prompt(self._request), "output_tokens": 0}
        yield _event("message_start", message=self._message([], usage))
        for index, (block, deltas) in enumerate(self._blocks(choices[0])):
            yield _event("content_block_start", index=index, content_block=block)
            for delta in deltas:
                yield _event("content_block_delta", index=index, delta=delta)
            yield _event("content_block_stop", index=index)
        reply = choices[0].reply
        yield _event("message_delta", delta=self._ending(reply), usage=_usage(reply))
        yield _event("message_stop")

    def failure(self, error: HttpError) -> bytes:
        return server_sent_event(error.for_anthropic(), "error")

    def _blocks(self, choice: Choice) -> Iterator[tuple[Json, Iterable[Json]]]:
        for kind, pieces in choice.runs():
            if kind == "content":
                yield _text(""), ({"type": "text_delta", "text": piece} for piece in pieces)
            else:
                shown = pieces if self._shows_thinking else ()
                deltas = ({"type": "thinking_delta", "thinking": piece} for piece in shown)
                yield _thinking(""), deltas
        for call in choice.checked_calls():
            arguments = json.dumps(call.arguments, ensure_ascii=False)
            delta = {"type": "input_json_delta", "partial_json": arguments}
            yield _tool_use(call) | {"input": {}}, [delta]

    def _message(self, blocks: list[Json], usage: Json) -> Json:
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": self._served.name,
            "content": blocks,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        }

    def _ending(self, reply: Reply) -> Json:
        return {"stop_reason": self._stop_reason(reply), "stop_sequence": reply.stop_string}

    def _stop_reason(self, reply: Reply) -> str:
        if reply.finish_reason == "length":
            is_at_limit = reply.usage.completion_tokens == self._fields.max_tokens
            return "max_tokens" if is_at_limit else "model_context_window_exceeded"
        if reply.tool_calls:
            return "tool_use"
        return "stop_sequence" if reply.stop_string else "end_turn"


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _thinking(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": ""}


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _usage(reply: Reply) -> Json:
    """Here the cached tokens are no part of `input_tokens`."""
    usage = reply.usage
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    }


def _event(name: str, /, **fields: object) -> bytes:
    return server_sent_event({"type": name, **fields}, name)
