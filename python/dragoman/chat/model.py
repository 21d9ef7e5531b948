"""A loaded chat model, which holds no conversation."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from dragoman import _native
from dragoman._hub import ModelName, locate, packed_folder
from dragoman._loaded import LoadedModel
from dragoman._options import check_names, lists_options, pick
from dragoman._streams import AsyncStream, Cancellation, Stream, run_async
from dragoman.chat import trimming
from dragoman.chat.checkpoint import END_OF_TURN, Checkpoint, check_chat_model
from dragoman.chat.drafts import draft_options
from dragoman.chat.generation import Generation, Request
from dragoman.chat.options import (
    ChatOptions,
    CompletionOptions,
    GenerationOptions,
    LoadOptions,
    Pooling,
    decoding,
    find_adapters,
    label,
    lists_chat_options,
    lists_completion_options,
    stop_strings,
)
from dragoman.chat.trained_tools import REFUSALS, with_trained_tools
from dragoman.errors import ContextOverflowError, InputError, ModelError
from dragoman.templates import (
    ChatTemplate,
    OutputOptions,
    Prompt,
    PromptOptions,
    ReplyParser,
    Toolbox,
)
from dragoman.templates.messages import normalize

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from dragoman.chat.tokenizer import Tokenizer
    from dragoman.reply import Delta, Message, Reply
    from dragoman.templates import Tools


class ChatModel(LoadedModel):
    """Weights, tokenizer and template. Calls from any threads and sessions are batched together."""

    @lists_options(LoadOptions)
    def __init__(self, model: ModelName, **options: Unpack[LoadOptions]) -> None:
        """Loads a Hugging Face id, `id:Q4_K_M`, `id:file.gguf`, a folder or a GGUF file."""
        check_names(options, LoadOptions.__optional_keys__)
        load = pick(options, LoadOptions.__optional_keys__)
        files = locate(model, check=check_chat_model)
        files.require("chat")
        self.name = files.name
        self._source = model
        self._load_options = dict(load)
        if "adapters" in load:
            load["adapters"] = find_adapters(load["adapters"])

        checkpoint = Checkpoint(files)
        template = load.pop("template", None)
        load |= draft_options(load.pop("draft", None), checkpoint)

        def read_side_files() -> None:
            nonlocal checkpoint
            self._own_tokenizer = checkpoint.tokenizer
            self._defaults = {"end_tokens": checkpoint.end_tokens, **checkpoint.sampling}
            self._build_template = checkpoint.template_builder(template)
            del checkpoint  # What is freed before the last weights arrive adds nothing to the peak.

        load["mmap_folder"] = str(packed_folder())
        self._core = _native.Model(files.path, meanwhile=read_side_files, **load)
        self._info = self._core.info

    @cached_property
    def template(self) -> ChatTemplate:
        """Compiled on first use, so that a model with a broken template can still complete text."""
        template = self._build_template()
        if "template" in self._load_options:
            return template
        return with_trained_tools(template, self._info["width"])

    @lists_chat_options
    def chat(
        self,
        messages: Sequence[Message],
        tools: Tools | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply:
        """Generates the model's next turn in a conversation."""
        return self._start_chat(messages, tools, options, Cancellation()).wait()

    @lists_chat_options
    def chat_stream(
        self,
        messages: Sequence[Message],
        tools: Tools | None = None,
        **options: Unpack[ChatOptions],
    ) -> Stream[Delta, Reply]:
        """Like `chat`, and gives the reply piece by piece."""
        return self._start_chat(messages, tools, options, Cancellation()).stream()

    @lists_chat_options
    def chat_streams(
        self,
        messages: Sequence[Message],
        tools: Tools | None = None,
        *,
        seeds: Iterable[int | None],
        **options: Unpack[ChatOptions],
    ) -> Iterator[Stream[Delta, Reply]]:
        """Like `chat_stream`, with a reply for each seed. Each starts when its stream is taken.

        The prompt is rendered and tokenized once.
        """
        request = self._chat_request(messages, tools, options)
        return (
            self._start(request, {**options, "seed": seed}, Cancellation()).stream()
            for seed in seeds
        )

    @lists_chat_options
    async def achat(
        self,
        messages: Sequence[Message],
        tools: Tools | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply:
        """Like `chat`, without blocking the event loop."""
        return await run_async(
            lambda cancellation: self._start_chat(messages, tools, options, cancellation).wait()
        )

    @lists_chat_options
    def achat_stream(
        self,
        messages: Sequence[Message],
        tools: Tools | None = None,
        **options: Unpack[ChatOptions],
    ) -> AsyncStream[Delta, Reply]:
        """Like `chat_stream`, for `async for`."""
        return AsyncStream(self.chat_stream(messages, tools, **options))

    @lists_completion_options
    def complete(
        self, prompt: str | Iterable[int] | Prompt, **options: Unpack[CompletionOptions]
    ) -> Reply:
        """Continues a text, without a template. Ids are used as they are, with no start token."""
        return self._start_completion(prompt, options, Cancellation()).wait()

    @lists_completion_options
    def complete_stream(
        self, prompt: str | Iterable[int] | Prompt, **options: Unpack[CompletionOptions]
    ) -> Stream[Delta, Reply]:
        """Like `complete`, and gives the text piece by piece."""
        return self._start_completion(prompt, options, Cancellation()).stream()

    @lists_completion_options
    async def acomplete(
        self, prompt: str | Iterable[int] | Prompt, **options: Unpack[CompletionOptions]
    ) -> Reply:
        """Like `complete`, without blocking the event loop."""
        return await run_async(
            lambda cancellation: self._start_completion(prompt, options, cancellation).wait()
        )

    @lists_completion_options
    def acomplete_stream(
        self, prompt: str | Iterable[int] | Prompt, **options: Unpack[CompletionOptions]
    ) -> AsyncStream[Delta, Reply]:
        """Like `complete_stream`, for `async for`."""
        return AsyncStream(self.complete_stream(prompt, **options))

    def tokenize(self, text: str | Prompt, *, control_tokens: bool = True) -> list[int]:
        """The ids of a text alone, or those that the model is given for a `Prompt`.

        Without `control_tokens`, the likes of "<|im_end|>" in a text stay ordinary characters.
        """
        if isinstance(text, Prompt):
            return self._tokenizer.with_start(self._tokenizer.encode(text.text, text.spans))
        if not isinstance(text, str):
            raise InputError(f"Expected a string to tokenize, not {type(text).__name__}.")
        return self._tokenizer.encode(text, () if control_tokens else [(0, len(text))])

    def detokenize(self, ids: Iterable[int]) -> str:
        """The text of these ids, control tokens included."""
        return self._tokenizer.decode(self._checked_ids(ids))

    def logits(self, ids: Iterable[int]) -> NDArray[np.float32]:
        """One row per position, which scores each token as the next."""
        return self._core.evaluate([{"prompt": self._checked_ids(ids)}], "logits").wait()[0].values

    def embed(
        self, texts: str | Iterable[str], *, pooling: Pooling = "mean", normalize: bool = True
    ) -> NDArray[np.float32]:
        """The pooled final states: a vector for a string, and a row for each text of a list."""
        return self._embed(texts, pooling, normalize, Cancellation())

    async def aembed(
        self, texts: str | Iterable[str], *, pooling: Pooling = "mean", normalize: bool = True
    ) -> NDArray[np.float32]:
        """Like `embed`, without blocking the event loop."""
        return await run_async(partial(self._embed, texts, pooling, normalize))

    @property
    def _tokenizer(self) -> Tokenizer:
        if self._own_tokenizer is None:
            raise ModelError(
                f"{self.name} has no tokenizer.json, tokenizer.model, tekken.json, vocab.json or "
                "GGUF vocabulary, so it takes only token ids."
            )
        return self._own_tokenizer

    def _checked_ids(self, ids: Iterable[int]) -> list[int]:
        if isinstance(ids, bytes | bytearray):
            raise InputError("Bytes are neither text nor token ids. Decode them first.")
        try:
            checked = list(map(operator.index, ids))
        except TypeError as error:
            raise InputError(f"Expected a list of token ids: {error}.") from error
        size = self._info["vocabulary_size"]
        if checked and (min(checked) < 0 or max(checked) >= size):
            stray = next(id for id in checked if not 0 <= id < size)
            raise InputError(f"{stray} is no token of {self.name}, whose ids are 0 to {size - 1}.")
        return checked

    def _embed(
        self,
        texts: str | Iterable[str],
        pooling: Pooling,
        normalize: bool,
        cancellation: Cancellation,
    ) -> NDArray[np.float32]:
        import numpy as np

        if pooling not in ("mean", "last"):
            raise InputError(f'pooling is "mean" or "last", not {pooling!r}.')
        before, after = self._tokenizer.prefix, self._tokenizer.suffix
        inputs: list[_native.Input] = [
            {"prompt": before + self.tokenize(text, control_tokens=False) + after}
            for text in ([texts] if isinstance(texts, str) else texts)
        ]
        job = self._core.evaluate(inputs, "mean_state" if pooling == "mean" else "last_state")
        cancellation.watch(job)
        rows = [outcome.values for outcome in job.wait()]
        vectors = np.array(rows, np.float32).reshape(len(rows), self._info["width"])
        if normalize:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors.reshape(-1) if isinstance(texts, str) else vectors

    def _cannot_fit(self, text: str) -> bool:
        """Known from the length alone, without the time and memory that tokenizing takes."""
        return len(text) > self._info["context_size"] * self._tokenizer.longest_piece

    def _count_tokens(self, text: str | Prompt) -> int:
        """Exact for all that can fit the context."""
        if self._cannot_fit(text if isinstance(text, str) else text.text):
            return self._info["context_size"] + 1
        return len(self.tokenize(text))

    def _prompt_ids(self, prompt: Prompt) -> list[int]:
        if self._cannot_fit(prompt.text):
            raise ContextOverflowError(
                f"The prompt has {len(prompt.text)} characters, far more than the context of "
                f"{self._info['context_size']} tokens can hold. Shorten it."
            )
        return self.tokenize(prompt)

    def _start_chat(
        self,
        messages: Sequence[Message],
        tools: Tools | None,
        options: Mapping[str, Any],
        cancellation: Cancellation,
    ) -> Generation:
        return self._start(self._chat_request(messages, tools, options), options, cancellation)

    def _chat_request(
        self, messages: Sequence[Message], tools: Tools | None, options: Mapping[str, Any]
    ) -> Request:
        check_names(options, ChatOptions.__optional_keys__)
        prompt_options = pick(options, PromptOptions.__optional_keys__)
        toolbox = Toolbox(tools)

        def prepare(messages: Sequence[Message]) -> Prompt:
            return self.template.prepare(messages, toolbox, **prompt_options)

        if isinstance(messages, Iterator):  # Trimming reads them more than once.
            messages = list(messages)
        prompt = prepare(messages)
        dropped: list[Message] = []
        if options.get("trim"):
            budget = trimming.prompt_budget(self._info["context_size"], options.get("max_tokens"))
            if self._count_tokens(prompt) > budget:
                messages, dropped = trimming.trim(messages, budget, prepare, self._count_tokens)
                prompt = prepare(messages)

        stop = [*prompt.stop, *self._spelled_ends]
        without_tools = None
        if prompt.expected.tools and (refusal := REFUSALS.get(self.template.format)):
            stop.append(refusal)
            plain_options = {**options, "tool_choice": "none", "trim": False}

            def without_tools() -> Request:
                return replace(self._chat_request(messages, None, plain_options), trimmed=dropped)

        (last,) = normalize(list(messages)[-1:], keep_parts=False)
        starts_free = prompt.grammar is None or bool(prompt.triggers)
        starts_a_text = starts_free and not options.get("continue_final_message")
        return Request(
            replace(prompt, stop=stop),
            self._prompt_ids(prompt),
            turn="user" if last["role"] == "user" else "other",
            padding=" " if starts_a_text and self._tokenizer.adds_space else "",
            trimmed=dropped,
            fallback=without_tools,
        )

    @cached_property
    def _spelled_ends(self) -> list[str]:
        """A template from another family ends its turns with what is mere text to this model."""
        source, markup = str(self.template.source), self._tokenizer.markup
        return [text for text in END_OF_TURN if text in source and text not in markup]

    def _start_completion(
        self,
        prompt: str | Iterable[int] | Prompt,
        options: Mapping[str, Any],
        cancellation: Cancellation,
    ) -> Generation:
        if isinstance(prompt, Prompt):
            check_names(options, GenerationOptions.__optional_keys__)
            return self._start(Request(prompt, self._prompt_ids(prompt)), options, cancellation)
        check_names(options, CompletionOptions.__optional_keys__)
        output = pick(options, OutputOptions.__optional_keys__)
        if isinstance(prompt, str):
            prepared = Prompt.from_text(prompt, **output)
            ids = self._prompt_ids(prepared)
        else:
            prepared = Prompt.from_text("", **output)
            ids = self._checked_ids(prompt)
        return self._start(Request(prepared, ids, turn=None), options, cancellation)

    def _start(
        self, request: Request, options: Mapping[str, Any], cancellation: Cancellation
    ) -> Generation:
        vocabulary = self._own_tokenizer.vocabulary if self._own_tokenizer else None

        def submit(request: Request) -> tuple[_native.Job, ReplyParser]:
            parser = request.prompt.parser(stop_strings(options))
            sequence: _native.Input = {
                "prompt": request.ids,
                "turn": request.turn,
                "scope": label(options, "cache_salt") or "",
                "group": label(options, "group"),
            }
            job = self._core.generate(
                [sequence],
                decoding(options, self._defaults, request.prompt.decoding),
                vocabulary,
                parser.stopper,
            )
            return job, parser

        return Generation(request, submit, cancellation, vocabulary)
