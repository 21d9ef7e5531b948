"""Ollama's routes."""

import hashlib
import time
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from dragoman._streams import run_async
from dragoman.server.bodies import json_fields
from dragoman.server.entries import ChatEntry, NamedEntry
from dragoman.server.errors import unsupported
from dragoman.server.fields import Json
from dragoman.server.generation import timestamp
from dragoman.server.models import ServedModels
from dragoman.server.ollama.replies import ReplyWriter, nanoseconds
from dragoman.server.ollama.requests import (
    ChatFields,
    EmbedFields,
    GenerateFields,
    LegacyEmbedFields,
    ModelFields,
)
from dragoman.server.retrieval import EmbeddingRequest

_API_VERSION = "0.33.0"
"""The release of Ollama whose API this follows. Clients look at it before they use a feature."""
_NEVER = "9999-01-01T00:00:00Z"
_FIXED_MODELS = "The models are those given when the server was started."


class Ollama:
    """Serves the models that have names. None can be added or removed."""

    def __init__(self, models: ServedModels) -> None:
        self._models = models
        self._registry = models.registry

    def add_to(self, app: FastAPI) -> None:
        app.post("/api/chat")(self.chat)
        app.post("/api/generate")(self.generate)
        app.post("/api/embed")(self.embed)
        app.post("/api/embeddings")(self.embed_one)
        app.post("/api/show")(self.show)
        app.post("/api/pull")(self.pull)
        app.api_route("/api/tags", methods=["GET", "HEAD"])(self.tags)
        app.get("/api/ps")(self.running)
        app.api_route("/api/version", methods=["GET", "HEAD"])(self.version)
        for path in ("/api/create", "/api/copy", "/api/push", "/api/blobs/{digest}"):
            app.post(path)(self.refuse)
        app.delete("/api/delete")(self.refuse)

    async def chat(self, http: Request) -> Response:
        fields = ChatFields.model_validate(await json_fields(http))
        return await self._answer(http, fields, has_prompt=bool(fields.messages))

    async def generate(self, http: Request) -> Response:
        fields = GenerateFields.model_validate(await json_fields(http))
        return await self._answer(http, fields, has_prompt=bool(fields.prompt))

    async def embed(self, http: Request) -> Response:
        start = time.perf_counter()
        fields = EmbedFields.model_validate(await json_fields(http))
        request = EmbeddingRequest(
            self._name(fields), fields.texts, fields.dimensions, fields.truncate
        )
        name, vectors, tokens = await self._models.retrieval.embed(http, request)
        answer = {
            "model": fields.model or name,
            "total_duration": nanoseconds(time.perf_counter() - start),
            "load_duration": 0,
            "prompt_eval_count": tokens,
        }
        return await run_async(lambda _: JSONResponse(answer | {"embeddings": vectors.tolist()}))

    async def embed_one(self, http: Request) -> Response:
        fields = LegacyEmbedFields.model_validate(await json_fields(http))
        texts = [fields.prompt] if fields.prompt else []
        request = EmbeddingRequest(self._name(fields), texts, truncate=fields.truncate)
        answer = await self._models.retrieval.embed(http, request)
        return JSONResponse({"embedding": answer.values.ravel().tolist()})

    async def show(self, http: Request) -> Json:
        fields = ModelFields.model_validate(await json_fields(http))
        entry = self._registry.find(self._name(fields), ChatEntry, NamedEntry)
        info = entry.info
        family = info["architecture"]
        head = info["head"] if info["task"] == "embedding" else None
        return {
            **await run_async(lambda _: _abilities(entry)),
            "details": _details(entry),
            "model_info": {
                "general.architecture": family,
                "general.parameter_count": info["parameters"],
                f"{family}.block_count": info["layers"],
                f"{family}.context_length": info["context_size"],
                f"{family}.embedding_length": head["dimensions"] if head else info["width"],
                f"{family}.vocab_size": info["vocabulary_size"],
            },
            "modified_at": timestamp(entry.created),
        }

    async def pull(self, http: Request) -> Json:
        """Programs pull their model as they start, which succeeds if it is served."""
        fields = ModelFields.model_validate(await json_fields(http))
        self._registry.find(self._name(fields), NamedEntry)
        return {"status": "success"}

    async def tags(self) -> Json:
        return {"models": list(map(_describe, self._registry.entries(NamedEntry)))}

    async def running(self) -> Json:
        loaded = {"expires_at": _NEVER, "size_vram": 0}
        entries = filter(self._registry.is_loaded, self._registry.entries(NamedEntry))
        return {"models": [_describe(entry) | loaded for entry in entries]}

    async def version(self) -> Json:
        return {"version": _API_VERSION}

    async def refuse(self, http: Request) -> None:
        raise unsupported(http.scope["route"].path, _FIXED_MODELS)

    async def _answer(
        self, http: Request, fields: ChatFields | GenerateFields, has_prompt: bool
    ) -> Response:
        if fields.unloads and not has_prompt:
            return self._unload(fields)
        served = await self._models.chat_model(http, self._name(fields))
        writer = ReplyWriter(served.name, fields)
        if has_prompt:
            return await served.generate(http, fields.request(), writer)
        return JSONResponse(writer.without_prompt())

    def _unload(self, fields: ChatFields | GenerateFields) -> Response:
        entry = self._registry.find(self._name(fields), NamedEntry)
        if entry.memory_bytes is None:
            raise unsupported("Unloading a model with keep_alive", "It needs --max-memory.")
        self._registry.unload(entry)
        return JSONResponse(ReplyWriter(entry.name, fields).without_prompt())

    def _name(self, fields: ModelFields) -> str:
        """To Ollama, a name without a tag and one with ":latest" are the same."""
        for entry in self._registry.entries(NamedEntry):
            if entry.name.removesuffix(":latest") == fields.model.removesuffix(":latest"):
                return entry.name
        return fields.model


def _abilities(entry: NamedEntry[Any]) -> Json:
    if not isinstance(entry, ChatEntry):
        embeds = entry.info["task"] == "embedding"
        return {"template": "", "capabilities": ["embedding"] if embeds else []}
    template = entry.template()
    thinking = ["thinking"] if template.capabilities.reasoning else []
    return {"template": template.source, "capabilities": ["completion", "tools", *thinking]}


def _describe(entry: NamedEntry[Any]) -> Json:
    info = entry.info
    return {
        "name": entry.name,
        "model": entry.name,
        "modified_at": timestamp(entry.created),
        "size": info["weight_bytes"],
        "digest": hashlib.sha256(info["fingerprint"].encode()).hexdigest(),
        "details": _details(entry),
        "context_length": info["context_size"],
    }


def _details(entry: NamedEntry[Any]) -> Json:
    info = entry.info
    millions = info["parameters"] / 1e6
    quantization = info["precision"]
    if quantization == "stored":
        weights_by_type = info["tensor_types"]
        quantization = max(weights_by_type, key=weights_by_type.__getitem__)
    return {
        "parent_model": "",
        "format": info["format"],
        "family": info["architecture"],
        "families": [info["architecture"]],
        "parameter_size": f"{millions:.0f}M" if millions < 1000 else f"{millions / 1000:.1f}B",
        "quantization_level": quantization,
    }
