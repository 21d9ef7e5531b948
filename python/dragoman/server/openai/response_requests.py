"""The requests of /v1/responses, whose items become messages."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from dragoman.reply import Message
from dragoman.server.bodies import MAX_ITEMS
from dragoman.server.errors import unsupported
from dragoman.server.fields import (
    MAX_TOOLS,
    Fields,
    Json,
    Refusal,
    TemplateVariables,
    TopCount,
    Word,
    text_of,
)
from dragoman.server.generation import Conversation, GenerationRequest
from dragoman.server.openai.requests import GenerationFields, OutputFormat
from dragoman.server.sampling import reasoning_options

NOTHING_IS_STORED = "The server stores nothing: send the earlier items in input."

_TEXT_PARTS = ("input_text", "output_text", "text", "refusal")


class _Text(Fields):
    refusals: ClassVar[Mapping[str, Refusal]] = {
        "verbosity": Refusal("Ask for it in the prompt.", neutral=("medium",))
    }

    format: OutputFormat = OutputFormat()


class _Reasoning(Fields):
    refusals: ClassVar[Mapping[str, Refusal]] = {"mode": Refusal(neutral=("standard",))}

    effort: Word | None = None


class _Item(Fields):
    """Any item of the input. Its `type` says which of the fields it has."""

    type: str = "message"
    role: str = ""
    content: str | list[Json] = ""
    summary: list[Json] = Field(default_factory=list)
    call_id: str = ""
    name: str = ""
    arguments: Any = ""
    output: Any = ""


class ResponseFields(GenerationFields):
    refusals: ClassVar[Mapping[str, Refusal]] = {
        **GenerationFields.refusals,
        "background": Refusal(),
        "context_management": Refusal('Use truncation="auto".'),
        "conversation": Refusal(NOTHING_IS_STORED),
        "previous_response_id": Refusal(NOTHING_IS_STORED),
        "prompt": Refusal("Use instructions."),
        "reasoning_effort": Refusal("Use reasoning.effort."),
        "response_format": Refusal("Use text.format."),
    }

    input: Annotated[list[_Item], Field(max_length=MAX_ITEMS)] | str = Field(default_factory=list)
    instructions: str | None = None
    tools: list[Json] = Field([], max_length=MAX_TOOLS)
    tool_choice: str | Json = "auto"
    parallel_tool_calls: bool = True
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()
    chat_template_kwargs: TemplateVariables = Field(default_factory=dict)
    truncation: Literal["auto", "disabled"] = "disabled"
    include: list[str] = Field(default_factory=list)
    top_logprobs: TopCount = 0
    metadata: Json = Field(default_factory=dict)

    @property
    def wants_logprobs(self) -> bool:
        return "message.output_text.logprobs" in self.include or self.top_logprobs > 0

    def request(self) -> GenerationRequest:
        options = {
            **self.sampling_options(),
            **self.output_options(self.text.format),
            **reasoning_options(self.reasoning.effort, self.chat_template_kwargs),
            "tool_choice": self._tool_choice(),
            "parallel_tool_calls": self.parallel_tool_calls,
            "trim": self.truncation == "auto",
            "logprobs": self.top_logprobs if self.wants_logprobs else None,
        }
        conversation = Conversation(self._messages(), list(map(_tool, self.tools)))
        return GenerationRequest([conversation], options, self.stream, cache_salt=self.cache_salt)

    def _tool_choice(self) -> str | Json:
        if isinstance(self.tool_choice, str):
            return self.tool_choice
        kind = self.tool_choice.get("type")
        if kind not in ("function", "allowed_tools"):
            raise unsupported(f"A tool_choice of type {kind!r}")
        # Chat completions nest under the type's name what this API has beside it.
        return {"type": kind, kind: self.tool_choice}

    def _messages(self) -> list[Message]:
        messages: list[Message] = []
        if self.instructions:
            messages.append({"role": "system", "content": self.instructions})
        if isinstance(self.input, str):
            return [*messages, {"role": "user", "content": self.input}]
        for item in self.input:
            _add_item(messages, item)
        return messages


def _add_item(messages: list[Message], item: _Item) -> None:
    """The reasoning, text and calls of one turn are several items, but one message."""
    match item.type:
        case "message" if item.role == "assistant":
            _open_turn(messages, "content")["content"] = text_of(item.content, _TEXT_PARTS)
        case "message" if item.role:
            messages.append({"role": item.role, "content": text_of(item.content, _TEXT_PARTS)})
        case "reasoning":
            thought = text_of(item.content or item.summary, ("reasoning_text", "summary_text"))
            if thought:
                turn = _open_turn(messages, "reasoning_content", "content", "tool_calls")
                turn["reasoning_content"] = thought
        case "function_call":
            function = {"name": item.name, "arguments": item.arguments}
            calls = _open_turn(messages).setdefault("tool_calls", [])
            calls.append({"id": item.call_id, "type": "function", "function": function})
        case "function_call_output":
            result = text_of(item.output, _TEXT_PARTS)
            messages.append({"role": "tool", "tool_call_id": item.call_id, "content": result})
        case "message" | "item_reference":  # A reference may leave out its type.
            raise unsupported("An item_reference, or a message without a role,", NOTHING_IS_STORED)
        case other:
            raise unsupported(f"An item of type {other!r}")


def _open_turn(messages: list[Message], *without: str) -> Message:
    """The last message if it is the assistant's and has none of these fields, or else a new one."""
    last = messages[-1] if messages else {}
    if last.get("role") != "assistant" or any(last.get(field) for field in without):
        messages.append({"role": "assistant"})
    return messages[-1]


def _tool(tool: Json) -> Json:
    if tool.get("type") != "function":
        raise unsupported(f"A tool of type {tool.get('type')!r}", "Only functions can be called.")
    function = {name: tool.get(name) for name in ("name", "description", "parameters", "strict")}
    return {"type": "function", "function": function}
