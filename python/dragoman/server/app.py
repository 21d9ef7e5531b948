"""The routes and the middleware, put together."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import Any, NoReturn

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from typing_extensions import Unpack

from dragoman import ChatModel, Embedder, Reranker, Translator
from dragoman._options import check_names
from dragoman.chat.options import LoadOptions
from dragoman.server import page
from dragoman.server.access import LOCAL_ORIGIN, Access
from dragoman.server.allowed import EntryFactory
from dragoman.server.anthropic import routes as anthropic
from dragoman.server.entries import ChatEntry, Entry, TranslatorEntry, retrieval_entry
from dragoman.server.footprints import SERVER_BYTES
from dragoman.server.gate import Gate
from dragoman.server.libretranslate.routes import LibreTranslate
from dragoman.server.metrics import Metrics
from dragoman.server.models import ServedModels
from dragoman.server.ollama.routes import Ollama
from dragoman.server.openai import routes as openai
from dragoman.server.precedence import Precedence
from dragoman.server.registry import Registry
from dragoman.server.settings import Settings

_BUDGET_WITHOUT_LIMIT = 2 << 30
"""For Firefox's pairs, which load on demand even without `max_memory`."""


def create_app(
    chat_models: Mapping[str, ChatModel] | None = None,
    translators: Sequence[Translator] = (),
    settings: Settings | None = None,
    *,
    retrieval_models: Mapping[str, Embedder | Reranker] | None = None,
    models: Sequence[str] = (),
    **options: Unpack[LoadOptions],
) -> FastAPI:
    """An ASGI application that serves these models, and no others.

    Args:
        chat_models: Loaded models by their names. The caller closes them.
        translators: Likewise, in order of preference.
        settings: The guards and limits.
        retrieval_models: Loaded embedders and rerankers by their names. The caller closes them.
        models: Further models, written as for `dragoman serve`. The application loads them with
            `options`, on demand if `settings.max_memory` is set, and closes them.
    """
    check_names(options, LoadOptions.__optional_keys__)
    settings = settings or Settings()
    budget = settings.max_memory - SERVER_BYTES if settings.max_memory else None
    entries: list[Entry[Any]] = [
        *(ChatEntry.of(name, model) for name, model in (chat_models or {}).items()),
        *map(TranslatorEntry.of, translators),
        *(retrieval_entry(name, model) for name, model in (retrieval_models or {}).items()),
    ]
    with ExitStack() as loaded:
        factory = EntryFactory(options, budget, loaded)
        entries += [entry for argument in models for entry in factory.entries(argument)]
        metrics = Metrics()
        registry = Registry(entries, budget or _BUDGET_WITHOUT_LIMIT, metrics)
        return _assemble(registry, settings, metrics, loaded.pop_all())


def _assemble(
    registry: Registry, settings: Settings, metrics: Metrics, loaded: ExitStack
) -> FastAPI:
    @asynccontextmanager
    async def closing_models(_: FastAPI) -> AsyncIterator[None]:
        with loaded:
            yield
            await registry.close()

    access = Access(settings)
    precedence = Precedence()
    app = FastAPI(
        lifespan=closing_models,
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _leave_to_gate},
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Spans hold the query.
    )

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    page.add_routes(app, registry)
    models = ServedModels(registry, metrics)
    openai.add_routes(app, models)
    anthropic.add_routes(app, models)
    Ollama(models).add_to(app)
    if registry.entries(TranslatorEntry):
        LibreTranslate(registry, settings, metrics, precedence).add_to(app)
    app.add_middleware(Gate, settings, access, metrics, precedence)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=access.origins,
        allow_origin_regex=LOCAL_ORIGIN,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
    )
    return app


async def _leave_to_gate(_: Request, error: Exception) -> NoReturn:
    raise error
