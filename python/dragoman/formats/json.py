"""JSON catalogues: i18next, Flutter's ARB, browser extensions and any other nest of strings.

String values are replaced where they stand, so keys, numbers and layout stay as they are.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import regex

from dragoman.errors import InputError
from dragoman.formats import plurals
from dragoman.formats.document import Document, Edit, Format, Joined, splice
from dragoman.formats.entries import Spelt
from dragoman.formats.html.attributes import direction_of
from dragoman.formats.identifiers import Values
from dragoman.formats.messages import Entry, add_message, add_plural, shows_count
from dragoman.formats.plurals import PluralForm
from dragoman.text.languages import base_code

MAX_DEPTH = 100
MAX_PATH = 1000  # The characters of the keys above a message, which each warning and slot repeats.

_PLURAL_KEY = regex.compile(
    rf"(?P<stem>.*[_.]|)(?P<category>{'|'.join(plurals.CATEGORIES)})", regex.DOTALL
)
_LANGUAGE_KEY = regex.compile(
    r"[@_]*(?:locale|lang|language)(?:[_-]?(?:code|tag))?", regex.IGNORECASE
)
_LANGUAGE_TAG = regex.compile(r"[a-z]{2}(?:[-_][A-Za-z\d]{2,4}){0,2}")
_DIRECTIONS = ("ltr", "rtl")
_CONSTANTS = ("true", "false", "null")  # In quotes too, these are for a program.
_SURROGATE = regex.compile("[\ud800-\udfff]")

# An object with one of the first keys, and otherwise only the second, describes a single message.
_MESSAGE_KEYS = ("message", "defaultMessage")
_NOTE_KEYS = {"description", "placeholders", "id", "file", "start", "end", "line", "col"}
_NOTE_KEYS |= {"meaning", "hash"}
_STRING_OR_COMMENT = regex.compile(
    r'"(?:[^"\\]|\\.)*+"?|(//[^\r\n]*|/\*.*?\*/)|/\*.*', regex.DOTALL
)
_KEYS_OF_OTHER_FORMATS = {
    "an Xcode string catalogue": {"sourceLanguage", "strings"},
    "a Jupyter notebook": {"nbformat", "cells"},
    "an npm lock file": {"lockfileVersion"},
    "a browser extension's manifest": {"manifest_version"},
    "a JSON schema": {"$schema", "type", "properties"},
}


class _String(NamedTuple):
    text: str
    start: int
    end: int


class _Members(list[tuple[_String, object]]):
    """An object: its keys and values in order, duplicates included."""

    def by_key(self) -> dict[str, object]:
        return {key.text: value for key, value in self}


def read(source: str, document: Document) -> Joined:
    document.check_size(sum(map(source.count, ",[{")))
    has_slashes = "//" in source or "/*" in source
    plain = _STRING_OR_COMMENT.sub(_without_comment, source) if has_slashes else source
    try:
        parsed = json.loads(plain, object_pairs_hook=tuple, parse_int=_nothing)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    root = _Locator(document, plain).locate(parsed, depth=0)
    if plain != source and not _is_extension(root):  # Browsers allow comments.
        start = next(each.start() for each in _STRING_OR_COMMENT.finditer(source) if each[1])
        raise InputError(f"not valid JSON: line {document.line_at(start)} has a comment")
    if isinstance(root, _Members):
        _check_is_catalogue(root)
    return splice(source, _Reader(document, root).value(root, "", ""))


JSON = Format(read)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _without_comment(match: regex.Match[str]) -> str:
    """Spaces take a comment's place, so that all else stays where it is."""
    return regex.sub(r"[^\r\n]", " ", match[0]) if match[1] else match[0]


def _nothing(digits: str) -> None:
    """Numbers are not needed, and Python refuses to read a long one."""


def _check_is_catalogue(root: _Members) -> None:
    values = root.by_key()
    for name, keys in _KEYS_OF_OTHER_FORMATS.items():
        if keys <= values.keys():
            raise InputError(f"it is {name}, which translating as plain JSON would break")
    is_package = {"name", "version"} <= values.keys()
    if is_package and values.keys() & {"dependencies", "devDependencies", "scripts"}:
        raise InputError("it is an npm package file, which translating as plain JSON would break")


class _Locator:
    """Finds the strings of a parsed value in the source, where they come in the same order."""

    def __init__(self, document: Document, source: str) -> None:
        self._document = document
        self._source = source
        self._decoder = json.JSONDecoder()
        self._position = 0

    def locate(self, value: object, depth: int) -> object:
        if depth > MAX_DEPTH:
            raise InputError("the JSON is nested too deeply")
        if isinstance(value, str):
            return self._next_string(value)
        if isinstance(value, tuple):
            return _Members((self._next_string(k), self.locate(v, depth + 1)) for k, v in value)
        if isinstance(value, list):
            return [self.locate(item, depth + 1) for item in value]
        return value

    def _next_string(self, text: str) -> _String:
        self._document.check_cancelled()
        start = self._source.index('"', self._position)
        if _SURROGATE.search(text):
            raise InputError(f"line {self._document.line_at(start)} escapes half of a character")
        _, self._position = self._decoder.raw_decode(self._source, start)
        return _String(text, start, self._position)


class _Reader:
    """Yields the replacements of a document, in order."""

    def __init__(self, document: Document, root: object) -> None:
        self._document = document
        self._source = document.source
        self._is_extension = _is_extension(root)
        self._values = Values(document, _strings(root))

    def _add(self, text: str, entry: Entry) -> object:
        if self._is_extension:
            return add_message(self._document, text, entry)
        return self._values.add(text, entry)

    def value(self, value: object, path: str, context: str) -> Iterator[Edit]:
        if isinstance(value, _String):
            if value.text not in _CONSTANTS:
                message = self._add(value.text, self._entry(value, path, context))
                yield self._replacing(value, message)
        elif len(path) > MAX_PATH and isinstance(value, list):
            raise InputError(f"the keys from {path[:40]!r} on have over {MAX_PATH} characters")
        elif isinstance(value, _Members):
            yield from self._object(value, path)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self.value(item, f"{path}[{index}]", context)

    def _object(self, members: _Members, path: str) -> Iterator[Edit]:
        message = _extension_message(members) if self._is_extension else None
        message = message or _described_message(members)
        # Elsewhere, a dialog's "description" beside its "message" is for users too.
        if message and (self._is_extension or "defaultMessage" in members.by_key()):
            yield from self.value(message, path, _description(members))
            return
        values = members.by_key()
        groups = _plural_groups(values)
        if not path and len(members) == 1:  # As in {"en": {"open": "Open"}}.
            key, value = members[0]
            if isinstance(value, _Members) and self._is_source_language(key.text):
                yield from self._declaration("", key)
        for key, value in members:
            own_path = f"{path}.{key.text}" if path else key.text
            plural = _PLURAL_KEY.fullmatch(key.text)
            if isinstance(value, _String) and _is_declaration(key.text, value.text):
                if path.strip("@_$") in ("", "meta", "metadata"):
                    yield from self._declaration(key.text, value)
            elif key.text.startswith("@") or key.text == "$schema":  # Flutter's notes have an @.
                continue
            elif plural and plural["stem"] in groups and isinstance(value, _String):
                yield from self._plural(key, value, own_path, groups[plural["stem"]])
            else:
                yield from self.value(value, own_path, _description(values.get(f"@{key.text}")))

    def _plural(
        self, key: _String, value: _String, path: str, sources: dict[str, str]
    ) -> Iterator[Edit]:
        """One of i18next's `files_one` and `files_other`. Missing forms go before the latter."""
        own = next(category for category in plurals.CATEGORIES if key.text.endswith(category))
        stem = key.text.removesuffix(own)
        forms = _forms_of_keys(self._document.language, stem, sources)

        def add(category: str) -> object:
            entry = self._entry(value, path.removesuffix(own) + category, "")
            form = plurals.form_of(category, forms)
            return add_plural(self._document, sources, category, form, entry)

        if own == "other":
            colon = self._source[key.end : value.start]
            for category in forms:
                if category not in sources:
                    text = Spelt(add(category), _quoted)
                    member = [_quoted(stem + category), colon, text, ",", self._space_before(key)]
                    yield key.start, key.start, Joined(member)
        yield self._replacing(value, add(own))

    def _declaration(self, key: str, stated: _String) -> Iterator[Edit]:
        """Makes the file's statement of its language or direction true of the translation."""
        if not (language := self._document.language):
            return
        if stated.text in _DIRECTIONS:
            true = direction_of(language)
        elif key == "@@locale" or "_" in stated.text:
            true = language.replace("-", "_")
        else:
            true = language
        yield stated.start, stated.end, json.dumps(true)

    def _is_source_language(self, key: str) -> bool:
        return (
            bool(_LANGUAGE_TAG.fullmatch(key)) and base_code(key) == self._document.source_language
        )

    def _entry(self, value: _String, path: str, context: str) -> Entry:
        line = self._document.line_at(value.start)
        return Entry(line, path or None, context, numbered_arguments=self._is_extension)

    def _replacing(self, value: _String, message: object) -> Edit:
        original = self._source[value.start : value.end]
        return value.start, value.end, Spelt(message, _quoted, value.text, original)

    def _space_before(self, key: _String) -> str:
        before = self._source[max(key.start - 200, 0) : key.start]
        return before[len(before.rstrip()) :]


def _strings(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string value after its key, without Flutter's notes."""
    if isinstance(value, _String):
        yield key, value.text
    elif isinstance(value, _Members):
        for name, member in value:
            if not name.text.startswith("@"):
                yield from _strings(member, name.text)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)


def _forms_of_keys(
    language: str | None, stem: str, sources: dict[str, str]
) -> Mapping[str, PluralForm]:
    """The plural forms that need a key each."""
    forms = plurals.forms_by_category(language, ordinal=stem.endswith("_ordinal_"))
    serves_zero = "one" in forms and forms["one"].numbers == (0, 1)
    if (
        serves_zero
        and "one" in sources
        and not shows_count(sources["one"])
        and shows_count(sources["other"])
    ):
        # i18next looks for `zero` in any language, so "Yesterday" can stay for 1 alone.
        return {"zero": PluralForm((0,)), **forms, "one": PluralForm((1,))}
    return forms


def _is_extension(root: object) -> bool:
    """Whether a file's values describe messages, but for a few that tools have added."""
    values = [value for _, value in root] if isinstance(root, _Members) else []
    most = 0.8 * len(values)
    if sum(map(bool, map(_described_message, values))) > most:
        return True
    # With keys of its own, it is told from a list of dialogs by its notes and its lack of titles.
    entries = [each for each in values if isinstance(each, _Members) and _extension_message(each)]
    keys = Counter(key for entry in entries for key in entry.by_key())
    has_notes = keys["placeholders"] > 0 or 2 * keys["description"] > len(entries)
    return len(entries) > most and has_notes and not keys["title"]


def _extension_message(members: _Members) -> _String | None:
    message = members.by_key().get("message")
    return message if isinstance(message, _String) else None


def _described_message(value: object) -> _String | None:
    """The text of `{"message": "Open", "description": "A button"}`."""
    values = value.by_key() if isinstance(value, _Members) else {}
    others = [key for key in values if key not in _NOTE_KEYS]
    message = values[others[0]] if len(others) == 1 and others[0] in _MESSAGE_KEYS else None
    return message if isinstance(message, _String) else None


def _description(notes: object) -> str:
    description = notes.by_key().get("description") if isinstance(notes, _Members) else None
    return description.text if isinstance(description, _String) else ""


def _is_declaration(key: str, text: str) -> bool:
    if key == "@@locale" or text in _DIRECTIONS:
        return key.lower().endswith(("@@locale", "dir", "direction"))
    return bool(_LANGUAGE_KEY.fullmatch(key) and _LANGUAGE_TAG.fullmatch(text))


def _plural_groups(values: dict[str, object]) -> dict[str, dict[str, str]]:
    """The texts of each plural in an object, by the start of their keys and by category."""
    groups: dict[str, dict[str, str]] = {}
    for key, value in values.items():
        match = _PLURAL_KEY.fullmatch(key)
        if match and isinstance(value, _String):
            groups.setdefault(match["stem"], {})[match["category"]] = value.text
    # "gender_other" and a lone "other" are ordinary keys.
    return {
        stem: texts
        for stem, texts in groups.items()
        if "other" in texts
        and ("one" in texts or (stem and shows_count(texts["other"])))
        and all(stem + each not in values or each in texts for each in plurals.CATEGORIES)
    }
