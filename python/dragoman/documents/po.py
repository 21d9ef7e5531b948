"""Catalogues and templates of gettext. Only empty translations are filled."""

from __future__ import annotations

import gettext
import re
from dataclasses import dataclass, field

import polib

from dragoman.documents.document import Document, Slot, verbatim
from dragoman.documents.plurals import PLURAL_FORMS
from dragoman.errors import InputError

_PLURAL_FORMS = re.compile(r"\s*nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_PLACEHOLDER_START = re.compile(r"[%{$]")
_ACCELERATOR = re.compile(r"(?<!\w)[&_](?=[^\W\d_])(?!\w*[;_(])|(?<=\w)&(?=[a-z]+\b(?!;))")
_WORD = re.compile(r"(?<![^\s(])[^\W\d_]+")
_STATEMENT = re.compile(r'\s*(?:#.*|(?:msg\w+(?:\[\d\])?\s*)?"(?:[^"\\]|\\.)*")?\s*')


@dataclass
class _Catalogue:
    file: polib.POFile
    newline: str
    blanks: list[tuple[polib.POEntry, int | None, Slot]] = field(default_factory=list)
    """Each translation to fill in: its entry, and its plural form if it has one."""

    def __str__(self) -> str:
        for entry, form, slot in self.blanks:
            if form is None:
                entry.msgstr = str(slot)
            else:
                entry.msgstr_plural[form] = str(slot)
            if slot.doubtful and not entry.fuzzy:
                entry.flags.insert(0, "fuzzy")
        return str(self.file).replace("\n", self.newline)


def read(source: str, document: Document) -> object:
    catalogue = _Catalogue(_parse(source), "\r\n" if "\r\n" in source else "\n")
    header = catalogue.file.metadata
    _declare(catalogue.file, document.language)
    singular_forms: tuple[int, int | None, bool] | None = None
    for entry in catalogue.file:
        if entry.obsolete:
            continue
        if not entry.msgid_plural:
            if not entry.msgstr:
                catalogue.blanks.append((entry, None, _slot(entry.msgid, document)))
            continue
        count, form_of_one, only_one = singular_forms = singular_forms or _plurals(header)
        # Where the form of 1 serves 21 too, "One file" will not do: it must show the number.
        shows_number = len(_PLACEHOLDER_START.findall(entry.msgid)) == len(
            _PLACEHOLDER_START.findall(entry.msgid_plural)
        )
        entry.msgstr_plural = {form: text for form, text in entry.msgstr_plural.items() if text}
        for form in range(count):
            if form not in entry.msgstr_plural:
                singular = form == form_of_one and (only_one or shows_number)
                slot = _slot(entry.msgid if singular else entry.msgid_plural, document)
                catalogue.blanks.append((entry, form, slot))
    return catalogue


def _parse(source: str) -> polib.POFile:
    # polib lets a string with no closing quote pass, and drops its last character.
    for number, line in enumerate(source.splitlines(), 1):
        if not _STATEMENT.fullmatch(line):
            raise InputError(f"not a valid PO file: line {number} is {line.strip()[:60]!r}")
    try:
        # The line end keeps polib from taking a short text for the name of a file.
        return polib.pofile(source + "\n", encoding="utf-8")
    except (OSError, ValueError) as error:
        raise InputError(f"not a valid PO file: {error}") from None


def _declare(file: polib.POFile, language: str | None) -> None:
    """Makes the header say what the file will hold."""
    header = file.metadata
    header["Content-Type"] = "text/plain; charset=UTF-8"
    declared = header.get("Language", "")
    if language is None or re.split("[-_@]", declared.lower())[0] == language.split("-")[0]:
        return
    if declared.strip() not in ("", "LANGUAGE"):
        if any(entry.msgstr or any(entry.msgstr_plural.values()) for entry in file):
            raise InputError(
                f"the catalogue holds translations into {declared}, not {language}:"
                " translate its template instead"
            )
        header.pop("Plural-Forms", None)
    header["Language"] = language.replace("-", "_")
    if not _PLURAL_FORMS.match(header.get("Plural-Forms", "")):
        header.pop("Plural-Forms", None)
        if rule := _usual_rule(language):
            header["Plural-Forms"] = rule


def _usual_rule(language: str) -> str | None:
    return PLURAL_FORMS.get(language) or PLURAL_FORMS.get(language.split("-")[0])


def _plurals(header: dict[str, str]) -> tuple[int, int | None, bool]:
    """How many forms there are, the form of 1 if it is a singular, and whether it is only that."""
    match = _PLURAL_FORMS.match(header.get("Plural-Forms", ""))
    if not match and (rule := _usual_rule(header.get("Language", "").replace("_", "-"))):
        header["Plural-Forms"] = rule
        match = _PLURAL_FORMS.match(rule)
    if not match:
        raise InputError("the catalogue has plurals, so its header needs a Plural-Forms line")
    try:
        forms = list(map(gettext.c2py(match[2]), range(200)))
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"the catalogue's Plural-Forms line is not valid: {error}") from None
    return int(match[1]), None if forms[1] == forms[2] else forms[1], forms[1] not in forms[2:]


def _slot(message: str, document: Document) -> Slot:
    """A menu's `&Open` or `_Open` is translated without its mark, which then goes on a letter."""
    marks = list(_ACCELERATOR.finditer(message))
    if len(marks) != 1 or not message.lstrip("&_")[:1].isupper() or len(message.split()) > 5:
        return document.slot([message])
    mark, key = marks[0], message[marks[0].end()].lower()

    def with_mark(text: str) -> str:
        words = list(_WORD.finditer(text))
        places = [word.start() + i for word in words if (i := word[0].lower().find(key)) >= 0]
        if not places and not (words and text[words[0].start()].isascii()):
            return f"{text} ({mark[0]}{key.upper()})"
        place = places[0] if places else words[0].start()
        return text[:place] + mark[0] + text[place:]

    plain = message[: mark.start()] + message[mark.end() :]
    return document.slot([plain], lambda pieces: with_mark(verbatim(pieces)), message)
