"""Texts to vectors."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dragoman._hub import ModelName
from dragoman._options import check_names, lists_options
from dragoman._streams import Cancellation, run_async
from dragoman.errors import InputError
from dragoman.retrieval.model import (
    EncoderModel,
    checked_flag,
    checked_text,
    checked_texts,
    until_cancelled,
)
from dragoman.retrieval.options import EmbedderOptions, EmbedOptions, RerankerOptions

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from dragoman import _native


class Embedder(EncoderModel):
    """An embedding model. Texts with like meanings get vectors that point the same way.

    Attributes:
        dimensions: The length of a vector.
        prompts: The texts that the model expects before its inputs, by name.
    """

    _task = "embedding"

    @lists_options(RerankerOptions, EmbedderOptions)
    def __init__(self, model: ModelName, **options: Unpack[EmbedderOptions]) -> None:
        """Loads a Hugging Face id, `id:Q8_0`, `id:file.gguf`, a folder or a GGUF file."""
        check_names(options, EmbedderOptions.__optional_keys__)
        prompts = options.get("prompts") or {}
        if not isinstance(prompts, Mapping):
            raise InputError('prompts maps names to texts, as in {"query": "query: "}.')
        for name, text in prompts.items():
            checked_text(text, f"prompts[{name!r}]")
        super().__init__(model, options)
        self.prompts = {**self._settings.prompts, **prompts}
        self.dimensions = self._head["dimensions"]
        if self._settings.dimensions:
            self.dimensions = min(self.dimensions, self._settings.dimensions)

    @lists_options(EmbedOptions)
    def embed(
        self, texts: str | Iterable[str], **options: Unpack[EmbedOptions]
    ) -> NDArray[np.float32]:
        """A vector for a string, and a row for each text of a list."""
        return self._embed(texts, options, Cancellation())

    @lists_options(EmbedOptions)
    async def aembed(
        self, texts: str | Iterable[str], **options: Unpack[EmbedOptions]
    ) -> NDArray[np.float32]:
        """Like `embed`, without blocking the event loop."""
        return await run_async(partial(self._embed, texts, options))

    def count_tokens(
        self, text: str, *, prompt_name: str | None = None, prompt: str | None = None
    ) -> int:
        """The tokens of a text with its prompt. It fits if they are at most `context_size`."""
        ids = self._encode(self._prompt(prompt_name, prompt), checked_text(text, "text"))
        return len(ids) + len(self._tokenizer.single)

    def _embed(
        self, texts: str | Iterable[str], options: Mapping[str, Any], stop: Cancellation
    ) -> NDArray[np.float32]:
        check_names(options, EmbedOptions.__optional_keys__, {"normalize_embeddings": "normalize"})
        prompt = self._prompt(options.get("prompt_name"), options.get("prompt"))
        dimensions = self._dimensions(options.get("dimensions"))
        truncates = checked_flag("truncate", options.get("truncate"), default=self._truncates)
        normalizes = checked_flag(
            "normalize", options.get("normalize"), default=self._head["normalizes"]
        )

        inputs = self._inputs(prompt, checked_texts(texts), truncates, stop)
        vectors = np.ascontiguousarray(self._run(inputs, stop)[:, :dimensions])
        if normalizes:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors.reshape(-1) if isinstance(texts, str) else vectors

    def _prompt(self, name: str | None, prompt: str | None) -> str:
        if prompt is not None:
            if name is not None:
                raise InputError("Give prompt or prompt_name, not both.")
            return checked_text(prompt, "prompt")
        if name is None:
            name = self._settings.default_prompt_name
        if name is None:
            return ""
        if not isinstance(name, str) or name not in self.prompts:
            known = ", ".join(self.prompts)
            raise InputError(f"The model has no prompt named {name!r}. Use one of: {known}.")
        return self.prompts[name]

    def _dimensions(self, wanted: object) -> int:
        if wanted is None:
            return self.dimensions
        most = self._head["dimensions"]
        if isinstance(wanted, bool) or not isinstance(wanted, int) or not 1 <= wanted <= most:
            raise InputError(f"dimensions is {wanted!r}; the model gives 1 to {most}.")
        return wanted

    def _inputs(
        self, prompt: str, texts: list[str], truncates: bool, stop: Cancellation
    ) -> Iterator[_native.Input]:
        frame = self._tokenizer.single
        room = self._context_size - len(frame)
        prompt_tokens = len(self._encode(prompt, "")) if prompt else 0
        if prompt_tokens >= room:
            raise InputError(f"A context of {self._context_size} tokens leaves none for a text.")
        prompt_end = len(frame.before) + prompt_tokens if prompt else 0

        for index, text in until_cancelled(texts, stop):
            ids = self._encode(prompt, text, room)
            if len(ids) > room and not truncates:
                raise self._overflow(f"The text at index {index}")
            # An array takes a tenth of a list's memory.
            source = array("I", frame.before + ids[:room] + frame.after)
            if not source:
                raise InputError(f"The text at index {index} has no tokens.")
            yield {"source": source, "source_prompt": min(prompt_end, len(source) - 1)}
