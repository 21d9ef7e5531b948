"""JSON message files. Only string values are replaced, so keys, numbers and layout stay."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

from dragoman.documents.document import Document, Joined, splice, verbatim
from dragoman.errors import InputError
from dragoman.translation.markup import Piece, Role, Tag

_STRING = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:\s*)?')
_SURROGATE = re.compile("[\ud800-\udfff]")

# ICU messages choose between whole texts: {count, plural, one {# file} other {# files}}.
_CHOICE = r"\{\s*\w+\s*,\s*(?P<kind>plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?"
_ICU_SYNTAX = re.compile(
    rf"(?P<choice>{_CHOICE}\s*[=\w-]+\s*\{{)|(?P<argument>\{{[^{{}}]*\}})"
    r"|(?P<next>\}\s*[=\w-]+\s*\{)|(?P<end>\}\s*\})|(?P<number>#)"
)


def read(source: str, document: Document) -> Joined:
    try:
        json.loads(source)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    return splice(source, _values(source, document))


def _values(source: str, document: Document) -> Iterator[tuple[int, int, object]]:
    position = 0
    while match := _STRING.search(source, position):
        position = match.end()
        if match[2] is None:
            pieces = _pieces(json.loads(match[1]))
            yield *match.span(), document.slot(pieces, _write, match[1])
        elif match[1].startswith('"@'):  # Flutter keeps notes on a message under such a key.
            position = json.JSONDecoder().raw_decode(source, position)[1]


def _pieces(message: str) -> Iterator[Piece]:
    position, choices = 0, list[str]()
    for match in _ICU_SYNTAX.finditer(message):
        if match["choice"]:
            choices.append(match["kind"])
        elif match["argument"] or not choices or (match["number"] and set(choices) == {"select"}):
            continue
        elif match["end"]:
            choices.pop()
        if match.start() > position:
            yield message[position : match.start()]
        yield Tag(Role.WORD if match["number"] else Role.BREAK, match[0])
        position = match.end()
    if message[position:]:
        yield message[position:]


def _write(pieces: Sequence[Piece]) -> str:
    text = verbatim(pieces)
    return json.dumps(text, ensure_ascii=_SURROGATE.search(text) is not None)
