"""Runs the requests of every protocol to embed texts and to rerank them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from starlette.requests import Request

from dragoman import ChatModel, Embedder, Usage
from dragoman._streams import run_async
from dragoman.server.entries import ChatEntry, EmbedderEntry, NamedEntry, RerankerEntry
from dragoman.server.errors import HttpError
from dragoman.server.gate import HELD_MODELS
from dragoman.server.metrics import Metrics
from dragoman.server.registry import Registry

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MAX_TEXTS = 2048

_POOLING_NAMES = {"mean": "mean", "last": "lasttoken"}


@dataclass(frozen=True)
class EmbeddingRequest:
    model: str | None
    texts: Sequence[str]
    dimensions: int | None = None
    truncate: bool = False
    prompt_name: str | None = None
    prompt: str | None = None
    pooling: Literal["mean", "last"] | None = None


class Answer(NamedTuple):
    model: str
    values: NDArray[np.float32]
    """A vector of unit length for each text, or a logit."""
    tokens: int


class Retrieval:
    """Each model stays loaded until the request ends."""

    def __init__(self, registry: Registry, metrics: Metrics) -> None:
        self._registry = registry
        self._metrics = metrics

    async def embed(self, http: Request, request: EmbeddingRequest) -> Answer:
        """A chat model embeds too, though it was not trained to."""
        entry: NamedEntry[Embedder | ChatModel]
        entry = self._registry.find(request.model, EmbedderEntry, ChatEntry)
        (model,) = await self._registry.acquire([entry], http.scope[HELD_MODELS])
        if isinstance(model, ChatModel):
            return await self._embed_by_chat_model(entry, model, request)

        head = model.info["head"]
        if head and request.pooling and head["pooling"] != [_POOLING_NAMES[request.pooling]]:
            raise HttpError(400, f"{entry.name} has a pooling of its own. Leave out pooling.")
        vectors = await model.aembed(
            request.texts,
            prompt_name=request.prompt_name,
            prompt=request.prompt,
            normalize=True,
            dimensions=request.dimensions or None,
            truncate=request.truncate,
        )

        def count(text: str) -> int:
            return model.count_tokens(text, prompt_name=request.prompt_name, prompt=request.prompt)

        return await self._answer(entry, vectors, request.texts, count)

    async def rerank(
        self, http: Request, name: str | None, query: str, texts: Sequence[str], *, truncate: bool
    ) -> Answer:
        entry = self._registry.find(name, RerankerEntry)
        (model,) = await self._registry.acquire([entry], http.scope[HELD_MODELS])
        logits = await model.ascore(query, texts, truncate=truncate)
        # A long query is tokenized once, and not again for each text.
        frame = model.count_tokens("", "")
        query_tokens = await run_async(lambda _: model.count_tokens(query, "") - frame)
        return await self._answer(
            entry, logits, texts, lambda text: query_tokens + model.count_tokens("", text)
        )

    async def _embed_by_chat_model(
        self, entry: NamedEntry[Any], model: ChatModel, request: EmbeddingRequest
    ) -> Answer:
        width = model.info["width"]
        if request.dimensions and request.dimensions != width:
            message = f"{entry.name} has {width} dimensions, and cannot give another number."
            raise HttpError(400, message)
        if request.prompt_name or request.prompt:
            raise HttpError(400, f"{entry.name} is a chat model, which embeds without prompts.")
        vectors = await model.aembed(request.texts, pooling=request.pooling or "mean")

        def count(text: str) -> int:
            return len(model.tokenize(text, control_tokens=False))

        return await self._answer(entry, vectors, request.texts, count)

    async def _answer(
        self,
        entry: NamedEntry[Any],
        values: NDArray[np.float32],
        texts: Sequence[str],
        count: Callable[[str], int],
    ) -> Answer:
        """Counts the tokens that the model has read, which leaves out what was cut."""
        most = entry.info["context_size"]
        tokens = await run_async(lambda _: sum(min(count(text), most) for text in texts))
        self._metrics.count_tokens(entry.name, Usage(prompt_tokens=tokens))
        return Answer(entry.name, values, tokens)
