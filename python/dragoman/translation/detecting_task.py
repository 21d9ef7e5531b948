"""A call with `source="auto"`, which hands each text to a task for its language."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, TypeAlias

from dragoman._streams import Cancellation
from dragoman.errors import InputError
from dragoman.formats import checked_options, format_named
from dragoman.text.languages import LanguageSet, base_code
from dragoman.text.warnings import WarningKind
from dragoman.translation.detection import Detector, known_languages, prose_of
from dragoman.translation.documents import Prepare
from dragoman.translation.inputs import chunks
from dragoman.translation.results import Translation, TranslationWarning, unchanged
from dragoman.translation.safeguards.glossary import Glossary
from dragoman.translation.task import TranslateOptions, TranslationTask

_LINES_IN_A_BATCH = 256

_Work: TypeAlias = Callable[[str, list[int]], Iterable[Translation]]
"""Translates the texts at some indices from one language."""


class _Finding(NamedTuple):
    """What was detected in one text."""

    language: str | None
    """None where there is no word to go by, or no model for the words."""
    doubt: str | None = None
    """The message of a warning."""


class DetectingTask(TranslationTask):
    """It has no engines of its own. Text in the target language is returned as it is."""

    def __init__(
        self,
        make_task: Callable[[TranslateOptions], TranslationTask],
        sources: Sequence[str],
        target: str,
        options: TranslateOptions,
        *,
        identity: object,
        translate_in_doubt: bool,
        reads_context: bool = False,
    ) -> None:
        """`make_task` takes options whose `source` is one of `sources`, and may load a model.

        `identity` is equal for two tasks only if they use the same models.
        """
        self.source = None
        self.target = target
        self.format = format_named(options.get("format") or "text")
        self.format_options = checked_options(self.format, options)
        self.strict = bool(options.get("strict"))
        self.join_lines = bool(options.get("join_lines"))
        self._options = options.copy()
        self._options["strict"] = False
        if isinstance(keep := options.get("keep"), Iterator):
            self._options["keep"] = list(keep)  # Each language reads it.
        self._glossary = Glossary(options.get("glossary"), self._options.get("keep"))

        self._make_task = make_task
        self._tasks: dict[str, TranslationTask] = {}
        self._wanted = target
        self._candidates = _candidates(tuple(sources), target)
        self._detector = _detector(self._candidates)
        self._identity = identity
        self.reads_context = reads_context
        self._translate_in_doubt = translate_in_doubt

    def checked(self) -> TranslationTask:
        """The options that depend on a model are checked once a text has chosen it."""
        for task in self._tasks.values():
            task.checked()
        return self

    def translate(self, texts: Sequence[str], cancellation: Cancellation) -> list[Translation]:
        prefixes = self._prefixes(len(texts))

        def work(language: str, indices: list[int]) -> list[Translation]:
            options = self._options_for(language)
            if prefixes:
                options["target_prefix"] = [prefixes[index] for index in indices]
            task = self._make_task(options)
            return task.translate([texts[index] for index in indices], cancellation)

        findings = [self._detect_document(text, cancellation) for text in texts]
        return list(map(self.enforce, self._by_language(texts, findings, work)))

    def iterate(self, texts: Iterable[str]) -> Iterator[Translation]:
        for chunk in chunks(texts):
            findings = [self._detect_document(text, Cancellation()) for text in chunk]
            yield from self._in_batch(chunk, findings, TranslationTask.iterate)

    def lines(self, lines: Iterable[str]) -> Iterator[Translation]:
        """Each line has its own language, but a short one leans to that of the lines around it."""
        remaining = iter(lines)
        while batch := list(islice(remaining, _LINES_IN_A_BATCH)):
            prevailing = self._detector.rank(" ".join(batch), self._candidates)[0].language
            findings = [self._detect_line(line, prevailing) for line in batch]
            yield from self._in_batch(batch, findings, TranslationTask.lines)

    def document(
        self,
        text: str | bytes,
        advance: Callable[[float], None],
        cancellation: Cancellation | None = None,
        prepare: Prepare | None = None,
    ) -> Translation:
        finding = self._detect_document(text, cancellation or Cancellation())
        if not (language := self._to_translate(finding)):
            return _reported(unchanged(text), finding)
        result = self._task(language).document(text, advance, cancellation, prepare)
        return _reported(result, finding)

    def stream(self, text: str, cancellation: Cancellation) -> Generator[str, None, Translation]:
        if self.format != "text":
            raise InputError("Only plain text can be streamed. Use translate for a document.")
        finding = self._detect(text)
        language = self._to_translate(finding)
        translated = self._task(language).checked().stream(text, cancellation) if language else None

        def pieces() -> Generator[str, None, Translation]:
            if translated is None:
                yield text
            result = unchanged(text) if translated is None else (yield from translated)
            return self.enforce(_reported(result, finding))

        return pieces()

    def identity(self) -> list[object]:
        options = {name: value for name, value in self._options.items() if value is not None}
        options.pop("cache_salt", None)
        return [self._identity, self._wanted, sorted(options.items())]

    def _detect(self, prose: str, expected: str | None = None) -> _Finding:
        if not any(map(str.isalpha, prose)):
            return _Finding(None)
        found = self._detector.source_of(
            prose,
            self._candidates,
            self._wanted,
            expected=expected,
            translate_in_doubt=self._translate_in_doubt,
        )
        language = _tag_of(found.language)
        if found.is_doubtful:
            return _Finding(language, f"The language is in doubt, and was taken for {language!r}.")
        is_target = base_code(language) == base_code(self._wanted)
        if is_target and not LanguageSet("target", [language]).find(self._wanted):
            return _Finding(language, f"The text is in {language!r}, and keeps its script.")
        return _Finding(language)

    def _detect_document(self, text: str | bytes, cancellation: Cancellation) -> _Finding:
        return self._detect(prose_of(text, self.format, self.format_options, cancellation))

    def _detect_line(self, line: str, expected: str) -> _Finding:
        """One line in a language that no model reads does not stop a file."""
        try:
            finding = self._detect(line)
            return self._detect(line, expected) if finding.doubt else finding
        except InputError as error:
            return _Finding(None, f"The line was left as it is. {error}")

    def _in_batch(
        self,
        texts: list[str],
        findings: list[_Finding],
        method: Callable[[TranslationTask, list[str]], Iterable[Translation]],
    ) -> list[Translation]:
        def work(language: str, indices: list[int]) -> Iterable[Translation]:
            return method(self._task(language), [texts[index] for index in indices])

        return self._by_language(texts, findings, work)

    def _by_language(
        self, texts: Sequence[str], findings: list[_Finding], work: _Work
    ) -> list[Translation]:
        groups: dict[str, list[int]] = {}
        for index, finding in enumerate(findings):
            if language := self._to_translate(finding):
                groups.setdefault(language, []).append(index)

        results = list(map(unchanged, texts))
        for language, indices in groups.items():
            for index, result in zip(indices, work(language, indices), strict=True):
                results[index] = result
        return list(map(_reported, results, findings))

    def _to_translate(self, finding: _Finding) -> str | None:
        """The language to translate from. None where the text is to stay as it is."""
        language = finding.language
        return None if base_code(language) == base_code(self._wanted) else language

    def _task(self, language: str) -> TranslationTask:
        if language not in self._tasks:
            self._tasks[language] = self._make_task(self._options_for(language))
        return self._tasks[language]

    def _options_for(self, language: str) -> TranslateOptions:
        options = self._options.copy()
        options["source"] = language
        return options


@lru_cache(maxsize=16)
def _candidates(sources: tuple[str, ...], target: str) -> tuple[str, ...]:
    """A model that names no sources takes any, and a text may be in the target language already."""
    sources = sources or known_languages()
    return sources if LanguageSet("source", sources).find(target) else (*sources, target)


@lru_cache(maxsize=16)
def _detector(candidates: tuple[str, ...]) -> Detector:
    return Detector(candidates)


@lru_cache(maxsize=1024)
def _tag_of(code: str) -> str:
    return LanguageSet("source", [code]).tags[0]


def _reported(result: Translation, finding: _Finding) -> Translation:
    """The result, with its language and any doubt about that."""
    warnings = list(result.warnings)
    if finding.doubt and result.segments:
        warnings.insert(
            0, TranslationWarning(WarningKind.LANGUAGE, finding.doubt, result.segments[0])
        )
    return replace(result, warnings=warnings, detected_language=finding.language)
