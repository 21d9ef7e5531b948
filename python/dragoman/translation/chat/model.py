"""A chat model that is loaded to translate."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dragoman._hub import ModelFiles, ModelName, locate
from dragoman._streams import Cancellation
from dragoman.chat.model import ChatModel
from dragoman.chat.prompt_runner import PromptRunner
from dragoman.errors import InputError, ModelError, TemplateError
from dragoman.text.languages import LanguageSet, require
from dragoman.translation.chat import makers
from dragoman.translation.chat.engine import ChatEngine
from dragoman.translation.chat.jobs import Jobs
from dragoman.translation.chat.prompts import TranslationPrompt
from dragoman.translation.detection import is_auto
from dragoman.translation.engine import Engine
from dragoman.translation.families.base import Direction

if TYPE_CHECKING:
    from dragoman.chat.options import LoadOptions


class PromptedModel:
    """A `ChatModel`, with the prompt that makes it translate."""

    def __init__(
        self,
        model: ModelName | ChatModel,
        direction: Direction,
        prompt: TranslationPrompt | str | None,
        options: LoadOptions,
    ) -> None:
        # A mistyped prompt or language is reported before the wait for the weights.
        given = None if prompt is None else _read_prompt(prompt)
        for role, spelling in direction._asdict().items():
            if spelling is not None and not (role == "source" and is_auto(spelling)):
                require(spelling, role)
        self._owns_model = not isinstance(model, ChatModel)
        if options and not self._owns_model:
            names = ", ".join(options)
            raise InputError(f"The model is already loaded. Give {names} to ChatModel.")
        self.chat = model if isinstance(model, ChatModel) else ChatModel(model, **options)
        self.name = self.chat.name
        self.info = self.chat.info
        self.runner = PromptRunner(self.chat)
        self.prompt = given or self._recognize()
        self.sources = LanguageSet("source", self.prompt.languages)
        self.targets = LanguageSet("target", self.prompt.languages)
        for side, spelling in zip((self.sources, self.targets), direction, strict=True):
            if spelling is not None and not is_auto(spelling):
                side.resolve(spelling, self.name)
        self._closing = Cancellation()

    def engine(self, source: str | None, target: str | None, options: Mapping[str, Any]) -> Engine:
        if target is None:
            raise InputError(f"{self.name} needs a target language.")
        if source is None and self._needs_source():
            raise InputError(f'{self.name} needs a source language, or source="auto".')
        source_tag = None if source is None else self._tag(self.sources, source)
        return ChatEngine(self, Direction(source_tag, self._tag(self.targets, target)), options)

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        return list(map(self.runner.piece, tokens))

    def watch(self, jobs: Jobs) -> Jobs:
        """Has `close` cancel them, also where the weights are the caller's and stay loaded."""
        self._closing.watch(jobs)
        if self._closing.cancelled:
            raise ModelError("The translator is closed.")
        return jobs

    def close(self) -> None:
        self._closing.cancel()
        if self._owns_model:
            self.chat.close()

    def _recognize(self) -> TranslationPrompt:
        try:
            template = self.chat.template.source
        except TemplateError:  # A model with a bare prompt does without one.
            template = ""
        return makers.ROWS[makers.recognize(_names(locate(self.name)), template)].prompt

    def _needs_source(self) -> bool:
        if self.prompt is makers.ROWS[makers.PLAIN].prompt:
            return False
        return self.prompt.form == "coded" or bool(
            {"source", "source_code"} & self.prompt.variables
        )

    def _tag(self, side: LanguageSet, spelling: str) -> str:
        """A model that takes any language is told its script and region too."""
        if side.codes:
            return str(side.resolve(spelling, self.name))
        language = require(spelling, side.role)
        script = language.script if language.script != language.usual_script else None
        return "-".join(filter(None, [language.subtag, script, language.region]))


def _read_prompt(prompt: object) -> TranslationPrompt:
    if isinstance(prompt, str) and prompt.lower() in makers.ROWS:
        return makers.ROWS[prompt.lower()].prompt
    if isinstance(prompt, str) and "{{" in prompt:
        prompt = TranslationPrompt(prompt)
    if not isinstance(prompt, TranslationPrompt):
        raise InputError(
            f"A prompt is a TranslationPrompt, a text with {{{{ text }}}} in it, or one of "
            f"{', '.join(makers.ROWS)}. It cannot be {prompt!r:.80}."
        )
    prompt.check()
    return prompt


def _names(files: ModelFiles) -> Iterator[str]:
    """What a model is called by its file or folder, by its repository, and by itself."""
    yield files.path.name
    yield from (
        part for part in files.path.parts if part.startswith("models--")
    )  # The hub's cache.
    yield str(files.metadata.get("general.name", ""))
    yield str(files.json("config.json").get("_name_or_path", ""))
