"""`dragoman translate`"""

import argparse
import sys
from collections.abc import Iterable, Iterator

from dragoman.cli import add_load_options
from dragoman.errors import InputError
from dragoman.translation.results import Translation
from dragoman.translation.translator import TranslateOptions, Translator


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help='a Hugging Face id, a folder, a file, or "auto" to pick an OPUS-MT model',
    )
    parser.add_argument("text", metavar="TEXT", nargs="*", help="default: standard input")
    parser.add_argument("--from", dest="source", metavar="LANGUAGE")
    parser.add_argument("--to", dest="target", metavar="LANGUAGE")
    parser.add_argument("--beam-size", type=int, help="default: the model's")
    parser.add_argument("--max-tokens", type=int, help="the most tokens of one segment's output")
    parser.add_argument("--raw", action="store_true", help="give each line to the model as it is")
    add_load_options(parser)


def run(arguments: argparse.Namespace) -> int:
    options: TranslateOptions = {
        "beam_size": arguments.beam_size,
        "max_tokens": arguments.max_tokens,
        "raw": arguments.raw,
    }
    with Translator(
        None if arguments.model == "auto" else arguments.model,
        arguments.source,
        arguments.target,
        precision=arguments.precision,
        threads=arguments.threads,
    ) as translator:
        results: Iterable[Translation]
        if arguments.text:
            results = [translator.translate(" ".join(arguments.text), **options)]
        elif sys.stdin.isatty():
            results = (translator.translate(line, **options) for line in _lines())
        else:
            results = translator.translate_iter(_lines(), **options)
        for number, result in enumerate(results, 1):
            print(result.text, flush=True)
            for warning in result.warnings:
                print(f"dragoman: warning: line {number}: {warning}", file=sys.stderr)
    return 0


def _lines() -> Iterator[str]:
    try:
        for line in sys.stdin:
            yield line.removesuffix("\n").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(f"Standard input is not {sys.stdin.encoding} text: {error}") from error
