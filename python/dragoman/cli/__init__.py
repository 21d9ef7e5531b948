"""The `dragoman` command.

Each subcommand is a module of this package with `configure(parser)` and `run(arguments)`, which
returns the exit status.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from dragoman.cli._console import reader_has_left, use_utf8
from dragoman.errors import DragomanError, InputError, TranslationError

COMMANDS = {
    "translate": "translate text, files and folders",
    "memory": "import, export or teach a translation memory",
    "chat": "talk with a chat model",
    "serve": "serve models to OpenAI's, Anthropic's, Ollama's and LibreTranslate's clients",
    "models": "list the models for a pair of languages or in the cache; fetch or remove one",
    "info": "describe a model without loading it, or this machine",
    "convert": "write a translation model as one small GGUF file",
    "bench": "measure how fast a model runs on this machine",
}

FAILURE = 1
BAD_INPUT = 2  # As argparse reports a bad argument.
WARNINGS = 3
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line and returns its exit status."""
    use_utf8()
    try:
        arguments = _parse(sys.argv[1:] if argv is None else list(argv))
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except (DragomanError, OSError) as error:
        if not reader_has_left(error):
            return report_error(error)
        # Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    return status


def report_error(error: Exception) -> int:
    """Prints an error as one line, and returns its exit status."""
    print("dragoman: error:", *str(error).splitlines(), file=sys.stderr)
    if isinstance(error, TranslationError):
        return WARNINGS
    return BAD_INPUT if isinstance(error, InputError) else FAILURE


def add_load_options(parser: argparse.ArgumentParser) -> None:
    """The options of every subcommand that loads a model."""
    parser.add_argument(
        "--precision",
        choices=["auto", "float32", "int8", "int4"],
        default="auto",
        help="auto keeps a quantized file as it is, and takes int8 otherwise",
    )
    parser.add_argument("--threads", type=int, help="default: one per performance core")


def add_mmap_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mmap",
        action=argparse.BooleanOptionalAction,
        default=argparse.SUPPRESS,
        help="map a chat model's weights from a file; default: if they would not fit the memory",
    )


def add_draft_options(parser: argparse.ArgumentParser) -> None:
    """The options of the subcommands that let a chat model reply."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--draft", metavar="MODEL", help="a small model with the same vocabulary, to guess tokens"
    )
    group.add_argument(
        "--no-draft",
        action="store_const",
        const=False,
        dest="draft",
        help="leave out a model's own multi-token head",
    )


def _parse(argv: list[str]) -> argparse.Namespace:
    if not argv or argv[0] not in COMMANDS:
        _explain(argv)
    module = import_module(f"{__name__}.{argv[0]}")
    parser = argparse.ArgumentParser(f"dragoman {argv[0]}", description=COMMANDS[argv[0]])
    module.configure(parser)
    parser.set_defaults(run=module.run, argv=argv[1:])
    # Lets optional positionals follow options, which argparse's subparsers cannot.
    return parser.parse_intermixed_args(argv[1:])


def _explain(argv: list[str]) -> NoReturn:
    """Answers a command line that starts with no command: help, the version, or a mistake."""
    parser = argparse.ArgumentParser("dragoman", description="Translate and chat on your own CPU.")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if parser.parse_args(argv).version:
        from importlib.metadata import version

        print("dragoman", version("dragoman"))
        parser.exit()
    parser.error(f"start with a command: {', '.join(COMMANDS)}")
