"""Java's resource bundles. Values are replaced where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

import regex

from dragoman.errors import InputError
from dragoman.formats import java_choices
from dragoman.formats.document import Document, Edit, Format, Joined, splice
from dragoman.formats.entries import (
    Spelt,
    newline_of,
    says_to_keep,
    utf16_escapes,
    whole_characters,
)
from dragoman.formats.messages import Entry, add_message
from dragoman.formats.review import REVIEW_NOTE, ReviewMark

_CONTINUATION = r"\\(?:\r\n?|\n)[ \t\f]*"
_GAP = rf"(?:[ \t\f]|{_CONTINUATION})*+"
_LINE = regex.compile(
    rf"""[ \t\f]*+(?:
        [\#!](?P<comment>[^\r\n]*)
      | {_GAP}(?P<key>(?:[^\s=:\\]|[^\S \t\f\r\n]|{_CONTINUATION}|\\.)*+){_GAP}[=:]?{_GAP}
        (?P<value>(?:[^\\\r\n]|{_CONTINUATION}|\\.|\\\Z)*+)
    )(?:\r\n?|\n|\Z)""",
    regex.VERBOSE,
)
_ESCAPE = regex.compile(rf"{_CONTINUATION}|\\(?:u(?P<code>[0-9A-Fa-f]{{4}})|(?P<sign>.?))")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_ESCAPES = {control: f"\\{letter}" for letter, control in _CONTROLS.items()}
_NO_PRINTABLE_ASCII = re.compile("[^ -~]")
_SIGN = re.compile(r"\A[ =:]|\\")
_CONSTANTS = ("true", "false")


def read(source: str, document: Document) -> Joined:
    return splice(source, _replacements(source, document))


PROPERTIES = Format(read, marks_review=True)


def _replacements(source: str, document: Document) -> Iterator[Edit]:
    document.check_size(max(map(source.count, "\r\n")))
    # `Properties.load` reads bytes as Latin-1, so only a file that has left ASCII may go on so.
    spell = partial(_spell, only_ascii=source.isascii())
    mark = f"# {REVIEW_NOTE}{newline_of(source)}"
    notes: list[str] = []
    for line in _LINE.finditer(source):
        document.check_cancelled()
        if line["comment"] is not None:
            notes.append(line["comment"].strip())
            continue
        above, notes = notes, []
        if not line["value"] or line["value"] in _CONSTANTS or any(map(says_to_keep, above[-1:])):
            continue
        number = document.line_at(line.start())
        text = _unescape(line["value"], number)
        context = " ".join(note for note in above if note != REVIEW_NOTE)
        entry = Entry(number, _unescape(line["key"], number), context, message_format=True)
        first_slot = len(document.slots)
        if java_choices.has_choice(text):
            message = java_choices.add_choices(document, text, entry)
        else:
            message = add_message(document, text, entry)
        if REVIEW_NOTE not in above:
            yield line.start(), line.start(), ReviewMark(document.slots[first_slot:], mark)
        yield *line.span("value"), Spelt(message, spell, text, line["value"])


def _unescape(spelt: str, line: int) -> str:
    def character(escape: regex.Match[str]) -> str:
        if escape["code"]:
            return chr(int(escape["code"], 16))
        if escape["sign"] == "u":
            raise InputError(f"line {line} has a \\u without four hexadecimal digits")
        return _CONTROLS.get(escape["sign"], escape["sign"] or "")

    return whole_characters(_ESCAPE.sub(character, spelt), line)


def _spell(text: str, *, only_ascii: bool) -> str:
    def escape(match: re.Match[str]) -> str:
        character = match[0]
        if character.isprintable() and (character.isascii() or not only_ascii):
            return character
        return _ESCAPES.get(character) or "".join(utf16_escapes(character))

    return _NO_PRINTABLE_ASCII.sub(escape, _SIGN.sub(r"\\\g<0>", text))
