"""`dragoman translate`: translates text, files and folders."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import cast

from dragoman.cli import add_load_options, report_error
from dragoman.cli._console import reader_has_left
from dragoman.cli.jobs import Job, LanguagePlan, plan_languages, targets_of
from dragoman.errors import DragomanError, InputError, TranslationError
from dragoman.formats import FORMATS
from dragoman.text.languages import base_code
from dragoman.translation.catalogues import is_firefox_model
from dragoman.translation.catalogues.routing import CATALOGUES
from dragoman.translation.files import Progress, ends
from dragoman.translation.files.records import to_record
from dragoman.translation.files.report_page import ReportPage
from dragoman.translation.files.terms import Terms, read_glossary
from dragoman.translation.files.workflow import has_record
from dragoman.translation.results import Translation
from dragoman.translation.task import TranslateOptions
from dragoman.translation.translator import Translator

_PASSED_ON = (
    *("beam_size", "n_best", "max_tokens", "raw"),
    *("keep", "context", "instructions", "join_lines", "digits", "strict"),
)
_CATALOGUES = ("auto", *CATALOGUES)
# A path, the name of a model's file, or an owner/name with any revision and file.
_MODEL_NAME = re.compile(
    r"(?:~|\.\.?|[A-Z]:)?[/\\]\S+|\S+\.(?:gguf|bin|safetensors)|[\w.-]+/[\w.-]+(?:[@:/]\S*)?",
    re.ASCII,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        nargs="?",
        help="a Hugging Face owner/name, a folder or a file; default: one for --from and --to",
    )
    add("text", metavar="TEXT", nargs="*", help="translate this instead of a file")
    add("--from", dest="source", metavar="LANGUAGE")
    add("--to", dest="target", metavar="LANGUAGE", help="or several, as de,fr,ja")
    add("-i", "--input", type=_path, help="a file or a folder; default: standard input")
    add(
        "-o",
        "--output",
        type=_path,
        help="a file or a folder, in whose path {lang} stands for --to; default: standard output",
    )
    add("--update", action="store_true", help="translate only what changed, and keep corrections")
    add("--memory", type=Path, metavar="FILE", help="a translation memory; it is made if need be")
    add("--review", action="store_true", help="mark all that the model writes for review")
    add("--report", type=Path, metavar="FILE", help="write an HTML page for reading side by side")
    add("--format", help=f"{', '.join(FORMATS)}; default: by the input's suffix")
    add("--columns", action="append", metavar="NAMES", help="of a table: headings or numbers, a,b")
    add("--line-width", type=int, metavar="N", help="the most characters in a line of a subtitle")
    add("--encoding", help="of the input; default: what it declares, or UTF-8. The output is UTF-8")
    add("--glossary", type=Path, metavar="FILE", help="fixed terms, as CSV, TSV or a JSON object")
    add("--glossary-encoding", metavar="ENCODING", help="of the glossary; default: UTF-8")
    add("--keep", action="append", metavar="TERM", help="leave this untranslated; may be repeated")
    add("--context", metavar="TEXT", help="what a chat model should know about the text")
    add("--instructions", metavar="TEXT", help="how a chat model should translate")
    add("--prompt", help="for a chat model: a name such as plain, or a template with {{ text }}")
    add("--join-lines", action="store_true", help="plain text is hard-wrapped")
    add("--digits", choices=["latin", "native"], help="default: as the model writes them")
    add("--strict", action="store_true", help="stop with status 3 at a warning")
    add("--json", action="store_true", help="print each result with its scores and warnings")
    add("-q", "--quiet", action="store_true", help="print no warnings and no progress bar")
    add("--beam-size", type=int, help="default: the model's")
    add("--n-best", type=int, help="list this many translations under --json")
    add("--max-tokens", type=int, help="the most tokens of one segment's output")
    add("--raw", action="store_true", help="give each line to the model as it is")
    add_load_options(parser)


def _path(name: str) -> Path | None:
    return None if name == "-" else Path(name)


def run(arguments: argparse.Namespace) -> int:
    model, text = _model_and_text(arguments)
    if text is not None and arguments.input:
        raise InputError("Give either a text or --input, not both.")
    if text is not None:
        arguments.encoding = "utf-8"
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(newline="")

    # Whatever can be checked without the model is, since that may have to be downloaded.
    plans = plan_languages(arguments, text)
    pages = {plan.report: ReportPage(plan.report) for plan in plans if plan.report}
    # A model that is named is loaded once, and a catalogue has one for each language.
    is_one_model = model not in (None, *_CATALOGUES)
    plans_by_model = [plans] if is_one_model else [[plan] for plan in plans]
    statuses = []
    try:
        for group in plans_by_model:
            try:
                statuses.append(_run_with_model(model, group, arguments, pages))
            except DragomanError as error:
                statuses.append(report_error(error))
    finally:
        for page in pages.values():
            if page.file_count:
                page.write()
    return max(statuses)


def _run_with_model(
    model: str | None,
    plans: Sequence[LanguagePlan],
    arguments: argparse.Namespace,
    pages: Mapping[Path, ReportPage],
) -> int:
    """The exit status. A bad file does not stop the others."""
    with Translator(
        model,
        arguments.source,
        plans[0].target,
        prompt=arguments.prompt,
        precision=arguments.precision,
        threads=arguments.threads,
    ) as translator:
        commands = [_Command(translator, plan, arguments, pages) for plan in plans]
        return max([command.translate(job) for command in commands for job in command.jobs])


def _model_and_text(arguments: argparse.Namespace) -> tuple[str | None, str | None]:
    """Tells whether the first word is the model or starts the text, without asking the hub."""
    first, words = arguments.model, arguments.text
    if first is not None and not _is_model(first, arguments):
        first, words = None, [first, *words]
    if first is None and not (arguments.source and arguments.target):
        raise InputError("Name a model, or both languages with --from and --to.")
    return None if first == "auto" else first, " ".join(words) if words else None


def _is_model(word: str, arguments: argparse.Namespace) -> bool:
    if word in _CATALOGUES or is_firefox_model(word) or _MODEL_NAME.fullmatch(word):
        return True
    if os.path.lexists(word) or os.path.lexists(word.rpartition(":")[0]):
        return True
    # In `WORD --to de TEXT` and `WORD -i FILE`, it can only be meant as one.
    argv = arguments.argv
    stands_apart = bool(arguments.text) and argv[0] == word and argv[1].startswith("-")
    return " " not in word and (stands_apart or arguments.input is not None)


class _Command:
    """A translator with the options of the command line, for one language."""

    def __init__(
        self,
        translator: Translator,
        plan: LanguagePlan,
        arguments: argparse.Namespace,
        pages: Mapping[Path, ReportPage],
    ) -> None:
        self.jobs = plan.jobs
        self._translator = translator
        self._plan = plan
        self._arguments = arguments
        self._page = pages[plan.report] if plan.report else None
        options = {name: getattr(arguments, name) for name in _PASSED_ON}
        self._options = cast("TranslateOptions", options)
        self._options["target"] = plan.target
        if plan.glossary:
            self._options["glossary"] = self._glossary(plan.glossary)
        # A bad option is one error, not one for each file of a folder.
        translator.translate([], **self._options)

    def translate(self, job: Job) -> int:
        """The exit status for one file."""
        try:
            self._translate(job)
        except (InputError, TranslationError, OSError) as error:
            if reader_has_left(error):
                raise
            return report_error(error)
        return 0

    def _translate(self, job: Job) -> None:
        arguments = self._arguments
        if isinstance(job.output, Path):
            if self._plan.glossary and ends.is_same_file(self._plan.glossary, job.output):
                raise InputError(f"{job.output} is an input too. Choose another output.")
            job.output.parent.mkdir(parents=True, exist_ok=True)
        options = self._options.copy()
        options["format"] = job.format
        options["columns"] = arguments.columns
        options["line_width"] = arguments.line_width
        name = job.source if isinstance(job.source, Path) else None
        has_bar = name is not None and isinstance(job.output, Path)
        language = self._plan.target if len(targets_of(arguments)) > 1 else None
        reporter = _Reporter(name, language, arguments, has_bar=has_bar)
        if arguments.update and not arguments.quiet:
            _note_missing_record(job)
        with reporter.bar:
            self._translator.translate_file(
                job.source,
                job.output,
                update=arguments.update,
                memory=self._plan.memory,
                review=arguments.review,
                report=self._page,
                encoding=arguments.encoding,
                progress=reporter,
                **options,
            )

    def _glossary(self, path: Path) -> Terms:
        encoding = self._arguments.glossary_encoding
        read = partial(read_glossary, path, self._translator.source, encoding=encoding)
        target = self._plan.target or self._translator.target
        terms = read(target)
        others = [
            each for each in targets_of(self._arguments) if base_code(each) != base_code(target)
        ]
        has_translations = any(each not in (None, term) for term, each in terms.items())
        is_shared = path == self._arguments.glossary and has_translations
        if is_shared and others and terms == read(others[0]):
            raise InputError(
                f"{path} gives the same terms for {target} and {others[0]}. Head a column with"
                " each language, or put {lang} in the glossary's path."
            )
        return terms


def _note_missing_record(job: Job) -> None:
    output = job.output
    if not (isinstance(output, Path) and output.exists()) or ends.is_same_file(job.source, output):
        return
    if not has_record(output):
        print(
            f"dragoman: {output} has no record yet, so its translations are taken as current."
            " Remove any whose source has changed, and update again.",
            file=sys.stderr,
        )


class _Reporter(Progress):
    """Prints warnings or JSON, and a progress bar on a terminal."""

    def __init__(
        self, name: Path | None, language: str | None, arguments: argparse.Namespace, has_bar: bool
    ) -> None:
        """`language` is given where there are several."""
        from tqdm import tqdm

        self._name = name
        self._language = language
        self._label = " → ".join(str(each) for each in (name, language) if each)
        self._arguments = arguments
        self.bar = tqdm(
            desc=self._label,
            total=1,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            leave=False,
            disable=None if has_bar and not arguments.quiet else True,
        )

    def advance(self, fraction: float) -> None:
        self.bar.update(fraction - self.bar.n)

    def result(self, translation: Translation, line: int | None) -> None:
        if self._arguments.json:
            self._print_record(translation, line)
        elif not (self._arguments.quiet or self._arguments.strict):
            self._print_warnings(translation, line)

    def _print_record(self, translation: Translation, line: int | None) -> None:
        record = {"file": self._name and str(self._name), "line": line, **to_record(translation)}
        if self._language:
            record["target"] = self._language
        if line:
            record["text"] = translation.text.rstrip("\r\n")
        print(json.dumps(record, ensure_ascii=False), flush=True)

    def _print_warnings(self, translation: Translation, line: int | None) -> None:
        name = f"{self._label}: " if self._label else ""
        for warning in translation.warnings:
            where = f"line {line}: " if line else ""  # A document's warnings name their place.
            self.bar.write(f"dragoman: warning: {name}{where}{warning}", file=sys.stderr)
