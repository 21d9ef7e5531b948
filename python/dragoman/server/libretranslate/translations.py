"""From a request's texts to their translations: its turn, its languages and its models."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

from dragoman import Translation, Translator
from dragoman._streams import Cancellation, run_async
from dragoman.formats import checked_options
from dragoman.formats.options import FormatOptions
from dragoman.server.errors import HttpError
from dragoman.server.fields import Json
from dragoman.server.libretranslate.directory import Directory
from dragoman.server.libretranslate.long_texts import SHORT_CHARACTERS, LongTextQueues
from dragoman.server.metrics import Metrics
from dragoman.server.precedence import DeferringCancellation, Precedence
from dragoman.server.registry import Registry
from dragoman.server.settings import Settings
from dragoman.translation.detection import Detection, Detector, is_auto, prose_of
from dragoman.translation.results import unchanged
from dragoman.translation.steering import translate_document, translate_texts

Texts: TypeAlias = Sequence[str | bytes]
Advance: TypeAlias = Callable[[float], None]
Result = TypeVar("Result")


class Translations:
    """Runs the work of the translating routes."""

    def __init__(
        self,
        registry: Registry,
        directory: Directory,
        detector: Detector,
        settings: Settings,
        metrics: Metrics,
        precedence: Precedence,
    ) -> None:
        self._registry = registry
        self._directory = directory
        self._detector = detector
        self._max_characters = settings.max_characters
        self._metrics = metrics
        self._precedence = precedence
        self._queues = LongTextQueues()

    async def run(
        self, texts: Texts, source: str, target: str, options: Json, advance: Advance | None = None
    ) -> tuple[list[Translation], list[Detection] | None]:
        """The translations, and each text's language if `source` leaves it open.

        With `advance`, the one text is a file, and `advance` is told the share that is done.
        """
        size = sum([await self._length(text, options["format"]) for text in texts])
        if size > (limit := self._max_characters):
            raise HttpError(413, f"The text has {size:,} characters, over the limit of {limit:,}.")
        async with self._queues.turn(size):
            if not is_auto(source):
                return await self._translate(texts, source, target, options, advance), None

            detections = await self._in_thread(texts, partial(self._detect, texts, options, target))
            indices_by_source: dict[str, list[int]] = {}
            for index, detection in enumerate(detections):
                indices_by_source.setdefault(detection.language, []).append(index)
            results: dict[int, Translation] = {}
            for detected, indices in indices_by_source.items():
                group = [texts[index] for index in indices]
                translated = await self._translate(group, detected, target, options, advance)
                results.update(zip(indices, translated, strict=True))
            return [results[index] for index in range(len(texts))], detections

    async def _translate(
        self, texts: Texts, source: str, target: str, options: Json, advance: Advance | None
    ) -> list[Translation]:
        models, source, target = self._directory.route(source, target)
        if not models:
            return list(map(unchanged, texts))
        given: Any = options | {"source": source, "target": target}

        def translate(cancellation: Cancellation) -> list[Translation]:
            if advance:
                return [translate_document(translator, texts[0], given, cancellation, advance)]
            return translate_texts(translator, list(map(str, texts)), given, cancellation)

        with ExitStack() as holder:
            translator = reduce(Translator.then, await self._registry.acquire(models, holder))
            results = await self._in_thread(texts, translate)
        for result in results:
            self._metrics.count_tokens(translator.name, result.usage)
        return results

    def _detect(
        self, texts: Texts, options: Json, target: str, cancellation: Cancellation
    ) -> list[Detection]:
        sources = self._directory.sources_for(target)
        format = options["format"]
        format_options = checked_options(format, options)
        detections = []
        for text in texts:
            if cancellation.cancelled:
                break
            prose = prose_of(text, format, format_options, cancellation)
            detections.append(self._detector.source_of(prose, sources, target))
        return detections

    async def _length(self, text: str | bytes, format: str) -> int:
        """The characters of a text. An archive counts for its passages, not for its pictures."""
        if isinstance(text, str):
            return len(text)
        return len(await self._in_thread([text], partial(prose_of, text, format, FormatOptions())))

    async def _in_thread(self, texts: Texts, work: Callable[[Cancellation], Result]) -> Result:
        """Work on long texts gives way to short requests."""
        if sum(map(len, texts)) <= SHORT_CHARACTERS:
            return await run_async(work)

        def deferring(outer: Cancellation) -> Result:
            cancellation = DeferringCancellation(self._precedence)
            outer.watch(cancellation)
            return work(cancellation)

        return await run_async(deferring)
