"""`dragoman memory`: imports, exports or teaches a translation memory."""

import argparse
from pathlib import Path

from dragoman.errors import InputError
from dragoman.translation.reuse.memory import TranslationMemory

_FOR_LEARNING = ("original", "source", "target", "format")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("memory", metavar="MEMORY", type=Path, help="its SQLite file")
    add("action", choices=["import", "export", "learn"])
    add("file", metavar="FILE", type=Path, help="TMX, or the translated catalogue to learn from")
    add("--original", type=Path, metavar="FILE", help="the catalogue that FILE was translated from")
    add("--from", dest="source", metavar="LANGUAGE")
    add("--to", dest="target", metavar="LANGUAGE")
    add("--format", help="of the catalogue; default: by its suffix")


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    memory = TranslationMemory(arguments.memory)
    if arguments.action == "import":
        count = memory.import_tmx(arguments.file)
    elif arguments.action == "export":
        count = memory.export_tmx(arguments.file)
    else:
        options = {name: getattr(arguments, name) for name in _FOR_LEARNING}
        count = memory.learn(arguments.file, **options)
    print(f"Translations {'written' if arguments.action == 'export' else 'added'}: {count:,}")
    return 0


def _check(arguments: argparse.Namespace) -> None:
    if arguments.action == "learn":
        if not (arguments.source and arguments.target):
            raise InputError("Name both languages with --from and --to.")
    elif any(getattr(arguments, name) for name in _FOR_LEARNING):
        raise InputError("--original, --from, --to and --format apply only to learn.")
    needed = arguments.memory if arguments.action == "export" else arguments.file
    if not needed.exists():
        raise InputError(f"{needed} does not exist.")
