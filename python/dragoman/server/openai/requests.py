"""OpenAI's requests, and what they mean in `ChatModel`'s options.

Only shapes are checked here: the model checks the values. Unknown fields are ignored, since
clients send many that concern only billing and storage.
"""

from typing import Annotated, Any, ClassVar, Literal, cast

from pydantic import BaseModel, Field, StrictBool, StrictInt, StringConstraints, model_validator

from dragoman.chat.options import ChatOptions, CompletionOptions
from dragoman.server.bodies import MOST_ITEMS
from dragoman.server.errors import HttpError

MOST_CHOICES = 128
MOST_EMBEDDINGS = 2048

_TopCount = Annotated[int, Field(ge=0, le=20)]
# Templates write their variables into the prompt as they are, so these cannot spell markup.
_Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{0,32}$")]


class _Request(BaseModel):
    unsupported: ClassVar[dict[str, str]] = {}
    """Fields that would change the answer, each with advice."""

    model: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: dict[str, Any]) -> dict[str, Any]:
        for name, advice in cls.unsupported.items():
            if fields.get(name):
                raise HttpError(400, f"{name} is not supported. {advice}", "unsupported_parameter")
        return {name: value for name, value in fields.items() if value is not None}


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class JsonSchema(BaseModel):
    definition: dict[str, Any] = Field(alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None

    def options(self) -> dict[str, Any]:
        if self.type != "json_schema":
            return {"json_mode": self.type == "json_object"}
        if self.json_schema is None:
            raise HttpError(400, "response_format needs json_schema, with a schema in it.")
        return {"schema": self.json_schema.definition}


class _Sampling(BaseModel):
    """The fields that `ChatModel` takes under the same name."""

    max_tokens: int | None = None
    min_tokens: int | None = None
    stop: str | Annotated[list[str], Field(max_length=64)] | None = None
    ignore_eos: bool | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    typical_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: Annotated[dict[int, float], Field(max_length=MOST_ITEMS)] | None = None
    regex: str | None = None
    grammar: str | None = None


class GenerationRequest(_Request, _Sampling):
    n: int = Field(1, ge=1, le=MOST_CHOICES)
    seed: int | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    response_format: ResponseFormat = ResponseFormat(type="text")

    def _common(self, choice: int) -> dict[str, Any]:
        seed = None if self.seed is None else (self.seed + choice) % 2**64
        sampling = {name: getattr(self, name) for name in _Sampling.model_fields}
        return {**sampling, "seed": seed, **self.response_format.options()}


class ChatRequest(GenerationRequest):
    unsupported: ClassVar[dict[str, str]] = {
        "functions": "Use tools.",
        "function_call": "Use tool_choice.",
        "audio": "Replies are text.",
        "web_search_options": "Declare a search tool.",
    }

    messages: list[Any] = Field(max_length=MOST_ITEMS)
    tools: Annotated[list[dict[str, Any]], Field(max_length=512)] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    max_completion_tokens: int | None = None
    logprobs: bool = False
    top_logprobs: _TopCount = 0
    reasoning_effort: _Word | None = None
    reasoning_budget: int | None = None
    chat_template_kwargs: dict[_Word, StrictBool | StrictInt | _Word] = Field({}, max_length=64)

    def options(self, choice: int) -> ChatOptions:
        options = self._common(choice) | {
            "tool_choice": self.tool_choice,
            "parallel_tool_calls": self.parallel_tool_calls,
            "logprobs": self.top_logprobs if self.logprobs or self.top_logprobs else None,
            "reasoning_budget": self.reasoning_budget,
            "variables": self.chat_template_kwargs,
        }
        if self.max_completion_tokens is not None:
            options["max_tokens"] = self.max_completion_tokens
        if self.reasoning_effort is not None:
            options["reasoning"] = self.reasoning_effort != "none"
            if options["reasoning"]:
                options["variables"] = {
                    "reasoning_effort": self.reasoning_effort,
                    **self.chat_template_kwargs,
                }
        return cast(ChatOptions, options)


class CompletionRequest(GenerationRequest):
    unsupported: ClassVar[dict[str, str]] = {
        "suffix": "Write the model's own fill-in tokens into the prompt."
    }

    prompt: str | list[Any]
    max_tokens: int | None = 16
    logprobs: _TopCount | None = None
    echo: bool = False
    best_of: int = 1

    def prompts(self) -> list[str | list[int]]:
        """One for each choice, in the order of the choices."""
        given = self.prompt
        is_batch = given and isinstance(given, list) and isinstance(given[0], str | list)
        prompts: list[Any] = list(given) if is_batch else [given]
        if len(prompts) * self.n > MOST_CHOICES:
            raise HttpError(400, f"Prompts times n may be at most {MOST_CHOICES}.")
        if self.best_of > self.n:
            raise HttpError(400, "best_of is not supported. Use n with logprobs, and choose.")
        if self.echo and self.logprobs is not None:
            raise HttpError(400, "echo with logprobs is not supported: prompts are not scored.")
        return [prompt for prompt in prompts for _ in range(self.n)]

    def options(self, choice: int) -> CompletionOptions:
        return cast(CompletionOptions, self._common(choice % self.n) | {"logprobs": self.logprobs})


class EmbeddingRequest(_Request):
    input: str | Annotated[list[Any], Field(min_length=1, max_length=MOST_EMBEDDINGS)]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None
    pooling: Literal["mean", "last"] = "mean"

    def texts(self) -> list[str]:
        texts = [self.input] if isinstance(self.input, str) else self.input
        if not all(isinstance(text, str) for text in texts):
            # Clients that send ids make them with OpenAI's tokenizer, which is not the model's.
            raise HttpError(400, "input must be a string or a list of strings, not token ids.")
        return texts
