"""The requests of Ollama's API."""

import json
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import AliasChoices, Field, StrictBool, TypeAdapter

from dragoman.reply import Message
from dragoman.server.bodies import MAX_ITEMS
from dragoman.server.errors import HttpError
from dragoman.server.fields import MAX_TOOLS, CacheSalt, Fields, Json, Refusal, TopCount, Word
from dragoman.server.generation import Conversation, GenerationRequest, ends_unfinished
from dragoman.server.retrieval import MAX_TEXTS
from dragoman.server.sampling import Sampling, reasoning_options

_NO_IMAGES = Refusal("Models read and write only text.")


class ModelFields(Fields):
    model: str = Field("", validation_alias=AliasChoices("model", "name"))


class _Options(Sampling):
    """Those that concern loading, such as `num_ctx`, are ignored: the server's own hold."""

    num_predict: int = 0

    def sampling_options(self) -> Json:
        limit = {"max_tokens": self.num_predict} if self.num_predict > 0 else {}
        return super().sampling_options() | limit


class GenerationFields(ModelFields):
    """What /api/chat and /api/generate share."""

    stream: bool = True
    format: Literal["", "json"] | Json = ""
    options: _Options = _Options()
    logprobs: bool = False
    top_logprobs: TopCount = 0
    think: StrictBool | Word | None = None
    truncate: bool = False
    keep_alive: float | str | None = None
    cache_salt: CacheSalt = ""

    @property
    def wants_logprobs(self) -> bool:
        return self.logprobs or self.top_logprobs > 0

    @property
    def unloads(self) -> bool:
        return self.keep_alive in (0, "0", "0s", "0m", "0h")

    def _request(self, prompt: Conversation | str) -> GenerationRequest:
        options = self.options.sampling_options()
        options["logprobs"] = self.top_logprobs if self.wants_logprobs else None
        if self.format in ("json", {}):
            options["json_mode"] = True
        elif self.format:
            options["schema"] = self.format
        if isinstance(prompt, Conversation):
            options |= reasoning_options(self.think)
            options["trim"] = self.truncate
            options["continue_final_message"] = ends_unfinished(prompt.messages)
        return GenerationRequest([prompt], options, self.stream, cache_salt=self.cache_salt)


class _Message(Fields):
    refusals: ClassVar[Mapping[str, Refusal]] = {"images": _NO_IMAGES}

    role: str
    content: str = ""
    thinking: str | None = Field(None, serialization_alias="reasoning_content")
    tool_calls: list[Json] | None = None
    tool_name: str | None = Field(None, serialization_alias="name")
    tool_call_id: str | None = None

    def message(self) -> Message:
        return self.model_dump(by_alias=True, exclude_none=True)


_MESSAGES = TypeAdapter(list[_Message])


class ChatFields(GenerationFields):
    messages: list[_Message] = Field([], max_length=MAX_ITEMS)
    tools: list[Json] = Field([], max_length=MAX_TOOLS)

    def request(self) -> GenerationRequest:
        messages = [message.message() for message in self.messages]
        return self._request(Conversation(messages, list(map(_with_lists_of_types, self.tools))))


class GenerateFields(GenerationFields):
    refusals: ClassVar[Mapping[str, Refusal]] = {
        "images": _NO_IMAGES,
        "suffix": Refusal("Write the model's own fill-in tokens into a raw prompt."),
        "template": Refusal("Send a raw prompt, or start the server with --template."),
    }

    prompt: str = ""
    system: str = ""
    context: list[int] = Field(default_factory=list)
    """The conversation so far, as the bytes of its JSON. To the client it is opaque."""
    raw: bool = False

    def request(self) -> GenerationRequest:
        if not self.raw:
            return self._request(Conversation(self._messages()))
        if self.system or self.context:
            raise HttpError(400, "A raw prompt takes neither system nor context.")
        return self._request(self.prompt)

    def context_after(self, answer: str) -> list[int]:
        """The `context` with which the next request goes on from `answer`."""
        messages = [*self._messages(), {"role": "assistant", "content": answer}]
        return list(json.dumps(messages, ensure_ascii=False).encode())

    def _messages(self) -> list[Message]:
        try:
            earlier = _MESSAGES.validate_json(bytes(self.context) or b"[]")
        except ValueError:
            raise HttpError(400, "context is not one that this server gave.") from None
        messages = [message.message() for message in earlier]
        if self.system:
            turns = [message for message in messages if message["role"] != "system"]
            messages = [{"role": "system", "content": self.system}, *turns]
        return [*messages, {"role": "user", "content": self.prompt}]


class EmbedFields(ModelFields):
    """The request of /api/embed."""

    input: str | Annotated[list[str], Field(max_length=MAX_TEXTS)] = ""
    dimensions: int | None = None
    truncate: bool = False
    """Ollama cuts by default, which would lose text silently."""

    @property
    def texts(self) -> list[str]:
        if isinstance(self.input, str):
            return [self.input] if self.input else []
        return self.input


class LegacyEmbedFields(ModelFields):
    """The request of /api/embeddings, which takes one text."""

    prompt: str = ""
    truncate: bool = False


def _with_lists_of_types(tool: Json) -> Json:
    """For a union, Ollama's Python client writes "integer, string", which is no JSON Schema."""
    match tool:
        case {"function": {"parameters": {"properties": dict(properties)}}}:
            for schema in properties.values():
                match schema:
                    case {"type": str(names)} if ", " in names:
                        schema["type"] = names.split(", ")
    return tool
