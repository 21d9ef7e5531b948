"""From the models that the operator names to the entries of the registry."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragoman import ChatModel, Embedder, Reranker, Translator
from dragoman._hub import ModelFiles, locate
from dragoman._options import pick
from dragoman.chat.checkpoint import Checkpoint, check_chat_model
from dragoman.chat.drafts import draft_options
from dragoman.chat.options import LoadOptions
from dragoman.errors import InputError, ModelError
from dragoman.server.entries import (
    ChatEntry,
    EmbedderEntry,
    Entry,
    RerankerEntry,
    TranslatorEntry,
    retrieval_entry,
)
from dragoman.server.errors import log
from dragoman.server.footprints import Footprint, firefox_footprint, footprint, retrieval_footprint
from dragoman.text.languages import LanguageSet, base_code
from dragoman.translation.catalogues import firefox, is_catalogue, is_firefox_model, route
from dragoman.translation.catalogues.routing import FIREFOX
from dragoman.translation.detection import known_languages

if TYPE_CHECKING:
    from dragoman.server.entries import Description

_COMMON_OPTIONS = ("precision", "threads", "prompt_threads", "cpus", "priority")
"""The others are for chat models."""


class EntryFactory:
    """Makes entries from the model arguments of `dragoman serve`.

    Without a budget, a named model is loaded now, and stays until `stack` closes. With one, it is
    only fetched and checked now. Firefox's whole catalogue is always left until it is needed.
    """

    def __init__(self, options: LoadOptions, budget: int | None, stack: ExitStack) -> None:
        self._options = options
        self._common: Any = pick(options, _COMMON_OPTIONS)
        self._budget = budget
        self._stack = stack
        self._chat_models: dict[str, ChatModel] = {}

    def entries(self, argument: str) -> list[Entry[Any]]:
        """The entries for `MODEL`, `NAME=MODEL` or `en:de=MODEL`. Only "firefox" has several."""
        is_labelled = "=" in argument and not Path(argument).exists()
        label, model = argument.split("=", 1) if is_labelled else ("", argument)
        if argument == FIREFOX and is_catalogue(model):
            return list(self._firefox_pairs())
        if is_catalogue(model) or is_firefox_model(model) or (files := locate(model)).translates:
            source, colon, target = label.partition(":")
            if label and not colon:
                raise InputError(f"{model} translates, so its label is two languages, as in en:de.")
            return [self._translator(model, source or None, target or None)]
        if files.info["head"]:
            return [self._retrieval_model(label or model, files)]
        if pair := _as_pair(label):
            return [self._chat_translator(files, *pair)]
        return [self._chat_model(label or model, files)]

    def _chat_model(self, name: str, files: ModelFiles) -> ChatEntry:
        if self._budget is None:
            return ChatEntry.of(name, self._loaded(files))
        check_chat_model(files)
        draft_options(self._options.get("draft"), Checkpoint(files))  # Refuses a wrong one now.
        size = footprint(files, self._options, self._budget)
        options: LoadOptions = {**self._options, "cache_bytes": size.cache_bytes}
        return ChatEntry(
            name=name,
            load=partial(ChatModel, files.name, **options),
            memory_bytes=size.total,
            info=self._describe(files, size),
            template=Checkpoint(files).template_builder(options.get("template")),
        )

    def _chat_translator(self, files: ModelFiles, source: str, target: str) -> TranslatorEntry:
        if self._budget is None:
            return TranslatorEntry.of(Translator(self._loaded(files), source, target))
        check_chat_model(files)
        size = footprint(files, self._options, self._budget)
        options: LoadOptions = {**self._options, "cache_bytes": size.cache_bytes}
        return TranslatorEntry(
            name=files.name,
            load=partial(Translator, files.name, source, target, **options),
            memory_bytes=size.total,
            source_languages=[],
            target_languages=[],
            source=source,
            target=target,
        )

    def _loaded(self, files: ModelFiles) -> ChatModel:
        """Loads a chat model once, under however many names and pairs it is served."""
        if files.name not in self._chat_models:
            model = ChatModel(files.name, **self._options)
            self._chat_models[files.name] = self._stack.enter_context(model)
        return self._chat_models[files.name]

    def _retrieval_model(self, name: str, files: ModelFiles) -> Entry[Any]:
        embeds = files.info["task"] == "embedding"
        kind = Embedder if embeds else Reranker
        load: Any = partial(kind, files.name, **self._common)
        if self._budget is None:
            return retrieval_entry(name, self._stack.enter_context(load()))
        kind.check(files)
        size = retrieval_footprint(files, self._common)
        return (EmbedderEntry if embeds else RerankerEntry)(
            name=name, load=load, memory_bytes=size.total, info=self._describe(files, size)
        )

    def _translator(self, model: str, source: str | None, target: str | None) -> TranslatorEntry:
        load = partial(Translator, model, source, target, **self._common)
        if self._budget is None:
            return TranslatorEntry.of(self._stack.enter_context(load()))
        legs = route(model, source, target)
        sizes = [footprint(leg.files, self._common, self._budget) for leg in legs]
        cache_bytes = max(size.cache_bytes for size in sizes)
        languages = [leg.languages() for leg in legs]
        sources, targets = languages[0][0], languages[-1][1]
        return TranslatorEntry(
            name=" + ".join(leg.files.name for leg in legs),
            load=partial(load, cache_bytes=cache_bytes),
            memory_bytes=sum(size._replace(cache_bytes=cache_bytes).total for size in sizes),
            source_languages=sources.tags,
            target_languages=targets.tags,
            source=source or sources.default,
            target=target or targets.default,
        )

    def _firefox_pairs(self) -> Iterator[TranslatorEntry]:
        try:
            models = firefox.current_models()
        except ModelError as error:
            if not (models := firefox.remembered_models() or []):
                raise
            log.warning("%s The pairs of its last answer are served.", error)
        for model in models:
            size = firefox_footprint(model.release.size, self._common)
            yield TranslatorEntry(
                name=model.name,
                download=model.fetch,
                load=partial(Translator, model.name, cache_bytes=size.cache_bytes, **self._common),
                memory_bytes=size.total,
                source_languages=LanguageSet("source", model.sources).tags,
                target_languages=LanguageSet("target", model.targets).tags,
            )

    def _describe(self, files: ModelFiles, size: Footprint) -> Description:
        precision: str = self._options.get("precision", "auto")
        if precision in ("auto", "int8"):
            is_quantized = files.info["tensor_types"].keys() - {"F32", "F16", "BF16"}
            precision = "stored" if is_quantized else "int8"
        return {
            **files.info,
            "context_size": size.context_size,
            "precision": precision,
            "weight_bytes": size.weight_bytes,
            "fingerprint": f"{files.path} {files.path.stat().st_mtime_ns} {precision}",
        }


def _as_pair(label: str) -> tuple[str, str] | None:
    """The languages of "en:de". None for a name such as "phi:big", whose parts are rare codes."""
    source, colon, target = label.partition(":")
    if not colon:
        return None
    codes = [base_code(source), base_code(target)]
    is_pair = all(code and (len(code) == 2 or code in known_languages()) for code in codes)
    return (source, target) if is_pair else None
