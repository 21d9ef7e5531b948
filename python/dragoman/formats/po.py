"""Catalogues and templates of gettext. Empty translations are filled, and all else stays."""

from __future__ import annotations

import gettext
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from dragoman.errors import InputError
from dragoman.formats import plurals
from dragoman.formats.document import Document, Edit, Format, Joined, splice
from dragoman.formats.entries import newline_of
from dragoman.formats.messages import Entry, add_message, add_plural
from dragoman.formats.plurals import PluralForm
from dragoman.formats.po_syntax import PoEntry, read_entries, spell
from dragoman.formats.review import ReviewMark
from dragoman.text.languages import base_code

_HEAD = 1 << 16  # The header stands within so many bytes.
_HEADER = re.compile(r'^[ \t]*msgid[ \t]*""\s*msgstr((?:\s*".*")+)', re.MULTILINE)
_CHARSET = re.compile(r"charset\s*=\s*([\w.:-]+)", re.IGNORECASE)
_PLURAL_FORMS = re.compile(r"\s*nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_PRINTF_LANGUAGES = "awk c gcc-internal go java-printf javascript lua objc perl php python ruby tcl"
_PRINTF_FLAGS = {f"{language}-format" for language in _PRINTF_LANGUAGES.split()}


@dataclass(frozen=True, slots=True)
class _Field:
    keyword: str
    message: object
    newline: str

    def __str__(self) -> str:
        return spell(self.keyword, str(self.message), self.newline)


class _Header:
    """The `Name: value` lines of the first entry."""

    def __init__(self, text: str) -> None:
        self._lines = text.removesuffix("\n").split("\n") if text else []

    def get(self, name: str) -> str:
        index = self._index(name)
        return "" if index is None else self._lines[index].partition(":")[2].strip()

    def set(self, name: str, value: str | None) -> None:
        """None removes the line."""
        index = self._index(name)
        place = slice(len(self._lines), None) if index is None else slice(index, index + 1)
        self._lines[place] = [] if value is None else [f"{name}: {value}"]

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)

    def _index(self, name: str) -> int | None:
        names = [line.partition(":")[0].strip().lower() for line in self._lines]
        return names.index(name.lower()) if name.lower() in names else None


def read(source: str, document: Document) -> object:
    entries = list(read_entries(document))
    header_entry = next((entry for entry in entries if entry.is_header), None)
    if not entries:
        return source
    header = _Header(header_entry.fields["msgstr"].text if header_entry else "")
    messages = [entry for entry in entries if entry is not header_entry]
    is_new = _declare(header, messages, document.language)
    newline = newline_of(source)
    forms = cache(partial(_plural_forms, header))

    def replacements() -> Iterator[Edit]:
        if header_entry is None:
            yield (
                0,
                0,
                Joined(['msgid ""', newline, _Field("msgstr", header, newline), 2 * newline]),
            )
        for entry in entries:
            if entry is header_entry:
                yield from _rewritten_header(entry, header, is_new, newline)
            else:
                yield from _filled(entry, document, forms, newline)

    return splice(source, replacements())


def _declared_encoding(data: bytes) -> str | None:
    header = _HEADER.search(data[:_HEAD].decode("latin-1"))
    charset = header and _CHARSET.search(re.sub(r'"\s*"', "", header[1]))
    # A template has the word CHARSET in the place of one.
    return charset[1] if charset and charset[1].upper() != "CHARSET" else None


PO = Format(
    read, _declared_encoding, marks_review=True, is_bilingual=True, generated_lines=("#:", "#.")
)


def _declare(header: _Header, messages: Sequence[PoEntry], language: str | None) -> bool:
    """Makes the header say what the file will hold. Returns whether its language is new."""
    if not re.search("charset=utf-8", header.get("Content-Type"), re.IGNORECASE):
        header.set("Content-Type", "text/plain; charset=UTF-8")
    declared = header.get("Language").replace("LANGUAGE", "")
    is_new = language is not None and base_code(re.split("[-_@]", declared)[0]) != base_code(
        language
    )
    translated = [each for each in messages if any(t.text for t in each.translations.values())]
    if is_new and declared and translated:
        raise InputError(
            f"the catalogue holds translations into {declared}, not {language}:"
            " translate its template instead"
        )
    if is_new and language:
        header.set("Language", language.replace("-", "_"))

    # A template's rule is that of its source language. One that translations follow must stay.
    is_in_use = not is_new or any("msgid_plural" in each.fields for each in translated)
    has_rule = _PLURAL_FORMS.match(header.get("Plural-Forms")) is not None
    usual_rule = plurals.gettext_rule(header.get("Language"))
    has_plurals = any("msgid_plural" in each.fields for each in messages)
    if has_rule and (is_in_use or not (usual_rule or declared)):
        return is_new
    if is_new or has_plurals:
        header.set("Plural-Forms", usual_rule)
    return is_new


def _plural_forms(header: _Header) -> list[PluralForm]:
    match = _PLURAL_FORMS.match(header.get("Plural-Forms"))
    if not match:
        raise InputError("the catalogue has plurals, so its header needs a Plural-Forms line")
    try:
        rule = gettext.c2py(match[2])
        indices = {number: rule(number) for number in plurals.NUMBERS}
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"the catalogue's Plural-Forms line is not valid: {error}") from None
    return [
        PluralForm(tuple(number for number in indices if indices[number] == index))
        for index in range(int(match[1]))
    ]


def _rewritten_header(
    entry: PoEntry, header: _Header, is_new: bool, newline: str
) -> Iterator[Edit]:
    # A template's header is fuzzy, and Babel does not compile a catalogue whose header is.
    for comment in entry.comments:
        if is_new and comment.text.split() == ["#,", "fuzzy"]:
            yield comment.start, comment.end + len(newline), ""
    old = entry.fields["msgstr"]
    if str(header) != old.text:
        yield old.start, old.end, _Field("msgstr", header, newline)


def _filled(
    entry: PoEntry, document: Document, forms: Callable[[], list[PluralForm]], newline: str
) -> Iterator[Edit]:
    """The translations of an entry, after the flag that marks them if they need review."""
    existing = entry.translations
    first_slot = len(document.slots)
    added = dict(_missing_translations(entry, document, forms))
    if not added:
        return
    if "fuzzy" not in entry.flags:
        offset, flag = _fuzzy_flag(entry, newline)
        yield offset, offset, ReviewMark(document.slots[first_slot:], flag)
    fields: dict[str, object] = {name: _Field(name, each, newline) for name, each in added.items()}
    fields |= {name: document.source[f.start : f.end] for name, f in existing.items() if f.text}
    parts = Joined(part for name in sorted(fields) for part in (newline, fields[name]))
    del parts[0]
    statements = list(existing.values())
    yield statements[0].start, statements[-1].end, parts


def _missing_translations(
    entry: PoEntry, document: Document, forms: Callable[[], list[PluralForm]]
) -> Iterator[tuple[str, object]]:
    """Makes the slots of each empty translation, and gives them with its keyword."""
    texts = {name: statement.text for name, statement in entry.fields.items()}
    notes = [each.text[2:].strip() for each in entry.comments if each.text.startswith("#.")]
    described = Entry(
        line=document.line_at(entry.fields["msgid"].start),
        key=f"{texts['msgctxt']}|{texts['msgid']}" if "msgctxt" in texts else texts["msgid"],
        context=" ".join(filter(None, [texts.get("msgctxt"), *notes])),
        printf=not _PRINTF_FLAGS.isdisjoint(entry.flags),
    )
    add_existing = partial(
        document.add_existing,
        described.key,
        needs_review="fuzzy" in entry.flags,
        line=described.line,
    )
    if "msgid_plural" not in texts:
        if texts["msgstr"]:
            add_existing(texts["msgid"], texts["msgstr"])
        else:
            yield "msgstr", add_message(document, texts["msgid"], described)
        return
    sources = {"one": texts["msgid"], "other": texts["msgid_plural"]}
    for index, form in enumerate(forms()):
        keyword = f"msgstr[{index}]"
        category = "one" if form.is_singular else "other"
        if texts.get(keyword):
            add_existing(sources[category], texts[keyword])
        else:
            yield keyword, add_plural(document, sources, category, form, described)


def _fuzzy_flag(entry: PoEntry, newline: str) -> tuple[int, str]:
    """Where the flag goes, and its spelling there. gettext ignores a fuzzy translation."""
    for comment in entry.comments:
        if comment.text.startswith("#,"):
            return comment.start + len("#,"), " fuzzy,"
    former_texts = [each for each in entry.comments if each.text.startswith("#|")]
    return min(each.start for each in [*former_texts, *entry.fields.values()]), f"#, fuzzy{newline}"
