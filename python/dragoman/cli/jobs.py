"""What `dragoman translate` reads and writes for each language, checked before a model loads."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from dragoman.cli.folders import folder_pairs
from dragoman.errors import InputError
from dragoman.formats import checked_options, load_format
from dragoman.formats.options import FormatOptions
from dragoman.text.languages import parse
from dragoman.translation.files import Workflow, choose_format, ends
from dragoman.translation.files.ends import End

_LANGUAGE = "{lang}"


class Job(NamedTuple):
    """One file or stream to translate."""

    source: End
    output: End
    format: str | None


class LanguagePlan(NamedTuple):
    """The jobs of one target language, and the other files that they use."""

    target: str | None
    jobs: list[Job]
    glossary: Path | None
    memory: Path | None
    report: Path | None


class _Discarded(BytesIO):
    """Takes the text where --json prints records in its place."""

    def write(self, data: object) -> int:
        return 0


def targets_of(arguments: argparse.Namespace) -> list[str]:
    """The languages of --to."""
    named = (each.strip() for each in (arguments.target or "").split(","))
    return list(dict.fromkeys(filter(None, named)))


def plan_languages(arguments: argparse.Namespace, text: str | None) -> list[LanguagePlan]:
    """Makes a plan for each target. `text` is any that the command line gives to translate."""
    targets: Sequence[str | None] = targets_of(arguments) or [arguments.target]
    if len(targets) > 1 and not (_LANGUAGE in str(arguments.output) or _is_in_place(arguments)):
        raise InputError(f"With several languages, the path of --output must hold {_LANGUAGE}.")
    data = None if text is None else f"{text}\n".encode(errors="surrogateescape")
    if data is None and arguments.input is None and len(targets) > 1:
        data = sys.stdin.buffer.read()
    patterns = [arguments.output, arguments.report]
    paths = [_with_language(pattern, target) for pattern in patterns for target in targets]
    written = [path for path in paths if path]
    return [_plan_language(arguments, target, data, written) for target in targets]


def _plan_language(
    arguments: argparse.Namespace, target: str | None, data: bytes | None, written: list[Path]
) -> LanguagePlan:
    output = _with_language(arguments.output, target)
    glossary = _with_language(arguments.glossary, target)
    memory = _with_language(arguments.memory, target)
    report = _with_language(arguments.report, target)
    if glossary and not glossary.exists():
        raise InputError(f"{glossary} does not exist.")
    if output != arguments.output and output:
        output.parent.mkdir(parents=True, exist_ok=True)

    if arguments.input is not None and arguments.input.is_dir():
        options = FormatOptions.of(vars(arguments))
        pairs = folder_pairs(arguments.input, output, arguments.format, options, written)
        jobs = [Job(*pair, None) for pair in pairs]
        if report and report.parent == output:
            report.parent.mkdir(parents=True, exist_ok=True)
    else:
        job = _single_job(arguments, data, output)
        jobs = [job]
        format = choose_format(job.source, arguments.format)
        checked_options(format, vars(arguments))
        Workflow(arguments.update, review=arguments.review).check(job.source, job.output, format)
    for path in filter(None, [memory, report]):
        for job in jobs:
            ends.check(job.source, path)
    for path in filter(None, [output, report]):
        if glossary and ends.is_same_file(glossary, path):
            raise InputError(f"{path} is an input too. Choose another output.")
    return LanguagePlan(target, jobs, glossary, memory, report)


def _single_job(arguments: argparse.Namespace, data: bytes | None, path: Path | None) -> Job:
    source: End = (arguments.input or sys.stdin.buffer) if data is None else BytesIO(data)
    output: End
    if path is None:
        output = _Discarded() if arguments.json else sys.stdout.buffer
    elif arguments.input and path.is_dir():
        output = path / arguments.input.name
    else:
        output = path
    ends.check(source, output, may_be_same=_is_in_place(arguments))
    return Job(source, output, arguments.format)


def _is_in_place(arguments: argparse.Namespace) -> bool:
    """Whether the languages are to be added to the input itself."""
    source, output = arguments.input, arguments.output
    if not (source and output and source.is_file() and ends.is_same_file(source, output)):
        return False
    return load_format(choose_format(source, arguments.format)).holds_all_languages


def _with_language(path: Path | None, target: str | None) -> Path | None:
    if path is None or _LANGUAGE not in str(path):
        return path
    if target is None:
        raise InputError(f"{path} holds {_LANGUAGE}, so name the language with --to.")
    spelt = str(path).replace(f"values-{_LANGUAGE}", f"values-{_android_qualifier(target)}")
    return Path(spelt.replace(_LANGUAGE, target))


def _android_qualifier(target: str) -> str:
    """Android's build fails on a folder such as `values-pt-BR`."""
    language = parse(target)
    if language is None or target.isalpha() or not (language.region or language.script):
        return target
    region = language.region or ""
    if region.isalpha() and language.tag == f"{language.subtag}-{region}":
        return f"{language.subtag}-r{region}"
    return f"b+{language.tag.replace('-', '+')}"
