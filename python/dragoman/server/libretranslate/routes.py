"""The routes of LibreTranslate."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from langcodes import Language, tag_is_valid

from dragoman import Translation
from dragoman._streams import run_async
from dragoman.formats import (
    FORMATS,
    SUFFIXES,
    format_named,
    format_of,
    refuse_with_hint,
)
from dragoman.formats.charsets import read_source
from dragoman.server.bodies import any_fields
from dragoman.server.entries import TranslatorEntry
from dragoman.server.errors import HttpError
from dragoman.server.fields import Fields, Json
from dragoman.server.gate import CLIENT
from dragoman.server.generation import JSON_LINES, failure_line, json_line
from dragoman.server.libretranslate.directory import Directory
from dragoman.server.libretranslate.downloads import Downloads
from dragoman.server.libretranslate.requests import (
    DetectFields,
    FileFields,
    TextFields,
    TranslationFields,
)
from dragoman.server.libretranslate.translations import Translations
from dragoman.server.metrics import Metrics
from dragoman.server.precedence import Precedence
from dragoman.server.registry import Registry
from dragoman.server.settings import Settings
from dragoman.server.streaming import Emit, RelayedStream
from dragoman.text.languages import base_code
from dragoman.translation.detection import Detector

Shape = TypeVar("Shape", bound=Fields)

_TYPING_PAUSE_MS = 500


class LibreTranslate:
    """Serves translators, and detects the languages that they read."""

    def __init__(
        self, registry: Registry, settings: Settings, metrics: Metrics, precedence: Precedence
    ) -> None:
        self._settings = settings
        self._directory = Directory(registry.entries(TranslatorEntry))
        self._downloads = Downloads()
        self._served = list(self._directory.targets)
        self._detector = Detector(self._served)
        self._translations = Translations(
            registry, self._directory, self._detector, settings, metrics, precedence
        )
        self._listing = JSONResponse(
            [
                {"code": tag, "name": _name_of(tag), "targets": sorted(targets.codes)}
                for tag, targets in self._directory.targets.items()
            ]
        ).body

    def add_to(self, app: FastAPI) -> None:
        app.get("/languages")(self.languages)
        app.get("/frontend/settings")(self.frontend_settings)
        app.post("/suggest")(self.suggest)
        app.post("/detect")(self.detect)
        app.post("/translate")(self.translate)
        app.post("/translate_file")(self.translate_file)
        app.get("/download_file/{token}/{name}")(self.download)

    async def languages(self) -> Response:
        return Response(self._listing, media_type="application/json")

    async def frontend_settings(self) -> Json:
        """What LibreTranslate's page and apps ask first. They preselect the pair in it."""
        pairs = (
            (source, target)
            for source in sorted(self._served, key=lambda tag: tag != "en")
            for target in sorted(self._directory.targets[source].codes)
            if target != source
        )
        source, target = next(pairs, (self._served[0], self._served[0]))
        return {
            "apiKeys": bool(self._settings.keys),
            "keyRequired": bool(self._settings.keys),
            "charLimit": self._settings.max_characters,
            "frontendTimeout": _TYPING_PAUSE_MS,
            "suggestions": False,
            "filesTranslation": True,
            "supportedFilesFormat": [f".{suffix}" for suffix in SUFFIXES],
            "language": {
                "source": {"code": source, "name": _name_of(source)},
                "target": {"code": target, "name": _name_of(target)},
            },
        }

    async def suggest(self) -> None:
        raise HttpError(403, "Suggestions are not supported: the server stores nothing.")

    async def detect(self, http: Request) -> Response:
        request = await _read(http, DetectFields)
        best, *others = self._detector.rank(request.q, self._served)
        likely = [best, *(each for each in others[:2] if each.confidence >= 1)]
        return JSONResponse([each._asdict() for each in likely])

    async def translate(self, http: Request) -> Response:
        request = await _read(http, TextFields)
        texts = [request.q] if isinstance(request.q, str) else request.q
        format = format_named(request.format)
        # Documents have no runners-up, but clients ask for them whatever the format.
        n_best = max(request.alternatives, 0) + 1 if format == "text" else 1
        options = _options(http, request, format) | {"n_best": n_best}
        results, detections = await self._translations.run(
            texts, request.source, request.target, options
        )

        columns: dict[str, list[Any]] = {"translatedText": [each.text for each in results]}
        if detections is not None:
            columns["detectedLanguage"] = [each._asdict() for each in detections]
        if request.alternatives > 0:
            columns["alternatives"] = [list(map(str, each.alternatives)) for each in results]
        if any(each.warnings for each in results):
            columns["warnings"] = [_warnings(each, format == "text") for each in results]
        if isinstance(request.q, str):
            return JSONResponse({name: column[0] for name, column in columns.items()})
        return JSONResponse(columns)

    async def translate_file(self, http: Request) -> Response:
        request = await _read(http, FileFields)

        async def with_progress(emit: Emit) -> None:
            reported = -1

            def advance(fraction: float) -> None:
                nonlocal reported
                if (percent := int(100 * fraction)) > reported:
                    reported = percent
                    emit(json_line({"progress": percent / 100}))

            emit(json_line(await self._translate_upload(http, request, advance)))

        if request.stream:
            return RelayedStream(with_progress, JSON_LINES, failure_line)
        return JSONResponse(await self._translate_upload(http, request, lambda fraction: None))

    async def download(self, token: str) -> Response:
        return self._downloads.response(token)

    async def _translate_upload(
        self, http: Request, request: FileFields, advance: Callable[[float], None]
    ) -> Json:
        given_name, content = request.file
        path = Path(PureWindowsPath(given_name).name[-200:] or "file")  # Knows both slashes.
        format = format_named(request.format) if request.format else format_of(path)
        if format is None:
            refuse_with_hint(path.suffix)
            known = ", ".join(FORMATS)
            raise HttpError(400, f"Cannot translate {path.suffix} files. The formats are {known}.")
        text = await run_async(lambda _: read_source(BytesIO(content), format, request.encoding))
        options = _options(http, request, format)
        (result,), detections = await self._translations.run(
            [text], request.source, request.target, options, advance
        )

        name = f"{path.stem}.{base_code(request.target)}{path.suffix}"
        token = self._downloads.add(name, bytes(result))
        url = f"{http.base_url}download_file/{token}/{quote(name, safe='')}"
        answer: Json = {"translatedFileUrl": url}
        if detections:
            answer["detectedLanguage"] = detections[0]._asdict()
        if result.warnings:
            answer["warnings"] = _warnings(result, with_spans=False)
        return answer


async def _read(http: Request, shape: type[Shape]) -> Shape:
    """A form sends its unfilled fields as empty ones, so these count as absent, except the text."""
    fields = await any_fields(http)
    given = {name: value for name, value in fields.items() if value != "" or name == "q"}
    return shape.model_validate(given)


def _options(http: Request, request: TranslationFields, format: str) -> Json:
    # A cache for each key, since the speed of a cached prompt would give it away.
    salt = f"{http.scope[CLIENT]}:{request.cache_salt}"
    return request.options() | {"format": format, "cache_salt": salt}


def _warnings(result: Translation, with_spans: bool) -> list[Json]:
    spans = _spans(result) if with_spans and result.warnings else {}
    described = []
    for warning in result.warnings:
        fields: Json = {
            "kind": warning.kind.value,
            "message": warning.message,
            "source": warning.segment.source,
        }
        if warning.segment.start in spans:
            fields["span"] = spans[warning.segment.start]
        described.append(fields)
    return described


def _spans(result: Translation) -> dict[int, tuple[int, int]]:
    """Where each sentence of plain text is in the translation, by its start in the source."""
    spans = {}
    end = 0
    for segment in result.segments:
        if (start := result.text.find(segment.text, end)) < 0:
            break
        end = start + len(segment.text)
        spans[segment.start] = start, end
    return spans


def _name_of(tag: str) -> str:
    return Language.get(tag).display_name() if tag_is_valid(tag) else tag
