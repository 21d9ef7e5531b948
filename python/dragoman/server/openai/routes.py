"""The routes under /v1."""

import asyncio
import base64
import time
from collections.abc import Iterator, Mapping

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from dragoman import ChatModel, Usage
from dragoman.server.bodies import json_fields
from dragoman.server.errors import HttpError
from dragoman.server.metrics import Metrics
from dragoman.server.openai.answer import Answer, Running
from dragoman.server.openai.choices import ChatChoice, Json, TextChoice
from dragoman.server.openai.requests import ChatRequest, CompletionRequest, EmbeddingRequest


class OpenAI:
    def __init__(self, models: Mapping[str, ChatModel], metrics: Metrics) -> None:
        self._models, self._metrics = dict(models), metrics
        self._created = int(time.time())

    def add_to(self, app: FastAPI) -> None:
        app.get("/v1/models")(self.models)
        app.get("/v1/models/{name:path}")(self.model)
        app.post("/v1/chat/completions")(self.chat)
        app.post("/v1/completions")(self.complete)
        app.post("/v1/embeddings")(self.embed)

    async def models(self) -> Json:
        return {"object": "list", "data": [await self.model(name) for name in self._models]}

    async def model(self, name: str) -> Json:
        name, _ = self._find(name)
        return {"id": name, "object": "model", "created": self._created, "owned_by": "dragoman"}

    async def chat(self, http: Request) -> Response:
        request = ChatRequest.model_validate(await json_fields(http))
        name, model = self._find(request.model)

        def starts() -> Iterator[Running]:
            for options in map(request.options, range(request.n)):
                stream = model.chat_stream(request.messages, request.tools, **options)
                yield Running(ChatChoice(options["logprobs"] is not None), stream)

        return await Answer(request, name, self._metrics).respond(http, starts())

    async def complete(self, http: Request) -> Response:
        request = CompletionRequest.model_validate(await json_fields(http))
        name, model = self._find(request.model)

        def starts() -> Iterator[Running]:
            for index, prompt in enumerate(request.prompts()):
                stream = model.complete_stream(prompt, **request.options(index))
                echo = prompt if request.echo else ""
                text = echo if isinstance(echo, str) else model.detokenize(echo)
                yield Running(TextChoice(request.logprobs is not None, text), stream)

        return await Answer(request, name, self._metrics).respond(http, starts())

    async def embed(self, http: Request) -> Response:
        request = EmbeddingRequest.model_validate(await json_fields(http))
        name, model = self._find(request.model)
        texts, width = request.texts(), model.info["width"]
        if request.dimensions not in (None, width):
            raise HttpError(400, f"{name} has {width} dimensions, and cannot give another number.")
        vectors = await model.aembed(texts, pooling=request.pooling)

        def respond() -> Response:
            tokens = sum(len(model.tokenize(text, control_tokens=False)) for text in texts)
            self._metrics.count_tokens(name, Usage(prompt_tokens=tokens))
            rows = (
                [base64.b64encode(row.tobytes()).decode() for row in vectors.astype("<f4")]
                if request.encoding_format == "base64"
                else vectors.tolist()
            )
            data = [
                {"object": "embedding", "index": index, "embedding": row}
                for index, row in enumerate(rows)
            ]
            usage = {"prompt_tokens": tokens, "total_tokens": tokens}
            return JSONResponse({"object": "list", "model": name, "data": data, "usage": usage})

        return await asyncio.to_thread(respond)

    def _find(self, name: str | None) -> tuple[str, ChatModel]:
        if not name and len(self._models) == 1:
            (name,) = self._models
        if name is None or name not in self._models:
            served = ", ".join(self._models) or "none"
            message = f"There is no model {name!r} here. The chat models are: {served}."
            raise HttpError(404, message, "model_not_found")
        return name, self._models[name]
