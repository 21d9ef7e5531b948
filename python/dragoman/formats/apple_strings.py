"""Apple's `.strings` files. Values are replaced where they stand."""

from __future__ import annotations

from collections.abc import Iterator

import regex

from dragoman.errors import InputError
from dragoman.formats.document import Document, Edit, Format, Joined, splice
from dragoman.formats.entries import Spelt, newline_of, says_to_keep, space_before, whole_characters
from dragoman.formats.messages import Entry, add_message
from dragoman.formats.review import REVIEW_NOTE, ReviewMark

_COMMENT = regex.compile(r"(?s:/\*(.*?)\*/)|//([^\r\n]*)")
_GAP = r"(?:\s|(?s:/\*.*?\*/)|//[^\r\n]*)*+"
_STRING = r"""(?s:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|(?!/[/*])[A-Za-z0-9_$/:.-]++)"""
_NOTES = regex.compile(_GAP)
_PAIR = regex.compile(rf"(?P<key>{_STRING}){_GAP}(?:={_GAP}(?P<value>{_STRING}){_GAP})?;")
_TRAILING_COMMENT = regex.compile(
    r"[ \t]*(?://[^\r\n]*|/\*(?:(?!\*/)[^\r\n])*+\*/(?=[ \t]*[\r\n]))"
)
_ESCAPE = regex.compile(
    r"\\(?:[Uu](?P<hex>[0-9A-Fa-f]{1,4})|(?P<octal>[0-7]{1,3})|(?s:(?P<sign>.)))"
)
_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ESCAPES = str.maketrans(
    {"\0": "\\000", '"': '\\"', "\\": "\\\\"} | {c: f"\\{name}" for name, c in _CONTROLS.items()}
)


def read(source: str, document: Document) -> Joined:
    return splice(source, _replacements(source, document))


STRINGS = Format(read, marks_review=True)


def _replacements(source: str, document: Document) -> Iterator[Edit]:
    document.check_size(source.count(";"))
    position = 0
    while (above := _NOTES.match(source, position)) and above.end() < len(source):
        document.check_cancelled()
        line = document.line_at(above.end())
        if not (pair := _PAIR.match(source, above.end())):
            raise InputError(f'line {line} does not start an entry of the form "key" = "value";')
        beside = _TRAILING_COMMENT.match(source, pair.end())
        position = beside.end() if beside else pair.end()
        notes = [
            (block or rest).strip()
            for block, rest in _COMMENT.findall(above[0] + (beside[0] if beside else ""))
        ]
        yield from _translated(pair, line, notes, document)


def _translated(
    pair: regex.Match[str], line: int, notes: list[str], document: Document
) -> Iterator[Edit]:
    original = pair["value"] or pair["key"]
    text = _unescape(original, line)
    context = next((note for note in reversed(notes) if note != REVIEW_NOTE), "")
    # In a file that is made from a storyboard, the text itself may say so.
    if says_to_keep(context) or (text.isupper() and says_to_keep(text)):
        return
    first_slot = len(document.slots)
    message = add_message(document, text, Entry(line, _unescape(pair["key"], line), context))
    if REVIEW_NOTE not in notes:
        space = space_before(document.source, pair.start()) or newline_of(document.source)
        mark = f"/* {REVIEW_NOTE} */{space}"
        yield pair.start(), pair.start(), ReviewMark(document.slots[first_slot:], mark)
    value = Spelt(message, lambda each: f'"{each.translate(_ESCAPES)}"', text, original)
    if pair["value"]:
        yield *pair.span("value"), value
    else:  # A key alone is its own value.
        yield pair.end("key"), pair.end("key"), Joined([" = ", value])


def _unescape(spelt: str, line: int) -> str:
    def character(escape: regex.Match[str]) -> str:
        if escape["hex"]:
            return chr(int(escape["hex"], 16))
        if not escape["octal"]:
            return _CONTROLS.get(escape["sign"], escape["sign"])
        if (code := int(escape["octal"], 8)) > 0x7F:
            raise InputError(f"line {line} has {escape[0]}, a NeXTSTEP code; write the character")
        return chr(code)

    inner = spelt[1:-1] if spelt[0] in "\"'" else spelt
    return whole_characters(_ESCAPE.sub(character, inner), line)
