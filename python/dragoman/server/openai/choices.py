"""Replies in OpenAI's shapes, whole and in pieces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import Any, ClassVar, TypeAlias

from dragoman.reply import Delta, Reply, TokenLogprob, ToolCallDelta
from dragoman.server.errors import HttpError

Json: TypeAlias = dict[str, Any]

_IMPOSSIBLE = -9999.0  # JSON has no infinity.


@dataclass(frozen=True)
class ChatChoice:
    id_prefix: ClassVar = "chatcmpl"
    whole_object: ClassVar = "chat.completion"
    chunk_object: ClassVar = "chat.completion.chunk"

    with_logprobs: bool

    def whole(self, deltas: Sequence[Delta], reply: Reply) -> Json:
        message = reply.message
        if reply.tool_calls:
            message["content"] = reply.content or None
            # In the model's own spelling, so that they equal the pieces of a stream.
            spelled = _arguments_by_id(deltas)
            for call in message["tool_calls"]:
                call["function"]["arguments"] = spelled[call["id"]]
        return {"message": message, **self._ending(reply)}

    def opening(self) -> Iterator[Json]:
        yield {"delta": {"role": "assistant", "content": ""}}

    def piece(self, delta: Delta) -> Json:
        fields = {
            "content": delta.content,
            "reasoning_content": delta.reasoning,
            "tool_calls": [_call_piece(call) for call in delta.tool_calls],
        }
        return {"delta": {name: value for name, value in fields.items() if value}}

    def closing(self, reply: Reply) -> Json:
        # Its pieces cannot be taken back, and only an error keeps the client from running it.
        if reply.invalid_tool_calls and reply.finish_reason != "length":
            reason = reply.invalid_tool_calls[0].reason
            raise HttpError(500, f"The model wrote an invalid call: {reason}", "invalid_tool_call")
        return {"delta": {}, **self._ending(reply)}

    def _ending(self, reply: Reply) -> Json:
        ending: Json = {"finish_reason": reply.finish_reason, "logprobs": None}
        if self.with_logprobs:
            content = [
                _scored(token) | {"top_logprobs": [_scored(other) for other in token.top]}
                for token in _shown_tokens(reply)
            ]
            ending["logprobs"] = {"content": content, "refusal": None}
        if reply.invalid_tool_calls:
            ending["invalid_tool_calls"] = [asdict(call) for call in reply.invalid_tool_calls]
        return ending


@dataclass(frozen=True)
class TextChoice:
    id_prefix: ClassVar = "cmpl"
    whole_object: ClassVar = "text_completion"
    chunk_object: ClassVar = "text_completion"

    with_logprobs: bool
    echo: str

    def whole(self, _: Sequence[Delta], reply: Reply) -> Json:
        return self.closing(reply) | {"text": self.echo + reply.content}

    def opening(self) -> Iterator[Json]:
        if self.echo:
            yield {"text": self.echo}

    def piece(self, delta: Delta) -> Json:
        return {"text": delta.content}

    def closing(self, reply: Reply) -> Json:
        closing: Json = {"text": "", "finish_reason": reply.finish_reason, "logprobs": None}
        if self.with_logprobs:
            tokens = _shown_tokens(reply)
            closing["logprobs"] = {
                "tokens": [token.text for token in tokens],
                "token_logprobs": [_finite(token) for token in tokens],
                "top_logprobs": [
                    {other.text: _finite(other) for other in (*token.top, token)}
                    for token in tokens
                ],
                "text_offset": [0, *accumulate(len(token.text) for token in tokens)][:-1],
            }
        return closing


Choice: TypeAlias = ChatChoice | TextChoice


def usage(replies: Sequence[Reply], n: int) -> Json:
    """Each run of `n` replies shares a prompt, which counts once."""
    prompt = sum(reply.usage.prompt_tokens for reply in replies[::n])
    cached = sum(reply.usage.cached_tokens for reply in replies[::n])
    completion = sum(reply.usage.completion_tokens for reply in replies)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached},
    }


def _call_piece(call: ToolCallDelta) -> Json:
    if not call.id:
        return {"index": call.index, "function": {"arguments": call.arguments}}
    function = {"name": call.name, "arguments": call.arguments}
    return {"index": call.index, "id": call.id, "type": "function", "function": function}


def _arguments_by_id(deltas: Sequence[Delta]) -> dict[str, str]:
    calls: dict[int, list[ToolCallDelta]] = {}
    for delta in deltas:
        for piece in delta.tool_calls:
            calls.setdefault(piece.index, []).append(piece)
    return {call[0].id: "".join(piece.arguments for piece in call) for call in calls.values()}


def _shown_tokens(reply: Reply) -> list[TokenLogprob]:
    """Without the token that ended the reply."""
    return reply.logprobs if reply.finish_reason == "length" else reply.logprobs[:-1]


def _scored(token: TokenLogprob) -> Json:
    return {"token": token.text, "bytes": list(token.bytes), "logprob": _finite(token)}


def _finite(token: TokenLogprob) -> float:
    return max(token.logprob, _IMPOSSIBLE)
