"""Xcode's string catalogues, which hold every language. What the target lacks is added."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from json.encoder import encode_basestring as _quoted
from typing import Any

from dragoman.errors import InputError
from dragoman.formats import plurals
from dragoman.formats.document import Document, Format, Joined, Message
from dragoman.formats.entries import (
    Spelt,
    add_form,
    check_source_language,
    newline_of,
    says_to_keep,
    whole_characters,
)
from dragoman.formats.messages import Entry, add_message
from dragoman.formats.review import ReviewMark

Json = dict[str, Any]

MAX_DEPTH = 30

_STRING = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_INDENT = re.compile(r'[\r\n]([ \t]+)"')
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}
_CHINESE = {"zh": "zh-Hans", "zh-CN": "zh-Hans", "zh-TW": "zh-Hant"}
# A substitution calls its number %arg. While it is translated, it has a spelling that is known.
_ARGUMENT = "%arg"
_ARGUMENT_AS_PRINTF = "%99$lld"


class _Writer:
    """Lays the file out as Xcode does, so that only the new lines differ."""

    def __init__(self, source: str) -> None:
        indent = _INDENT.search(source)
        self._indent = indent[1] if indent else ""
        self._line_end = newline_of(source) if indent else ""
        self._is_by_xcode = '"strings" : ' in source
        self._colon = " : " if self._is_by_xcode else ": "
        self._after = source[len(source.rstrip()) :]
        self._parts = Joined()
        self._text: list[str] = []

    def write(self, root: Json) -> Joined:
        self._value(root, self._line_end)
        return Joined([*self._parts, "".join(self._text), self._after])

    def _value(self, value: object, line_start: str) -> None:
        if isinstance(value, str):
            self._text.append(_quoted(value))
        elif value and isinstance(value, dict):
            self._members(value, line_start)
        elif value and isinstance(value, list):
            self._items(value, line_start)
        elif isinstance(value, Message | Spelt | ReviewMark):
            self._parts += "".join(self._text), Spelt(value, _quoted)
            self._text = []
        else:
            self._text.append(json.dumps(value))

    def _members(self, members: Json, line_start: str) -> None:
        inner = line_start + self._indent
        before = "{"
        for key, value in members.items():
            self._text.append(f"{before}{inner}{_quoted(key)}{self._colon}")
            if self._is_by_xcode and value == {}:
                self._text.append(f"{{{self._line_end}{inner}}}")
            else:
                self._value(value, inner)
            before = ","
        self._text.append(f"{line_start}}}")

    def _items(self, items: list[object], line_start: str) -> None:
        inner = line_start + self._indent
        before = "["
        for item in items:
            self._text.append(before + inner)
            self._value(item, inner)
            before = ","
        self._text.append(f"{line_start}]")


def read(source: str, document: Document) -> object:
    document.check_size(sum(map(source.count, ",[{")))
    try:
        root = json.loads(source, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None
    if not (isinstance(root, dict) and {"sourceLanguage", "strings"} <= root.keys()):
        raise InputError('an Xcode string catalogue has the keys "sourceLanguage" and "strings"')
    _check_depth([value for key, value in root.items() if key != "strings"], depth=1)
    source_language = _field(root, "sourceLanguage", str)
    check_source_language(document, source_language)
    language = _CHINESE.get(document.language or "", document.language or "und")
    _check_characters(document)
    lines = _Lines(document)
    strings = _field(root, "strings", dict)
    for key in strings:
        document.check_cancelled()
        string = _field(strings, key, dict)
        _check_depth([string], depth=2)
        comment = _field(string, "comment", str)
        is_stale = string.get("extractionState") == "stale"
        if not key or is_stale or string.get("shouldTranslate") is False or says_to_keep(comment):
            continue
        localizations = _field(string, "localizations", dict)
        original = _field(localizations, source_language, dict)
        if not original.keys() & {"stringUnit", "stringSet", "variations"}:
            original = {"stringUnit": {"value": key}, **original}
        existing = _field(localizations, language, dict)
        translation = _Filler(document).fill(original, existing, Entry(lines[key], key, comment))
        string["localizations"] = _with(localizations, language, translation)
        strings[key] = dict(sorted(string.items())) if not localizations else string
    return _Writer(source).write(root)


XCSTRINGS = Format(read, marks_review=True, is_bilingual=True, holds_all_languages=True)


class _Filler:
    """Gives a localization the shape of the source's, and keeps the translations that it has."""

    def __init__(self, document: Document, *, in_substitution: bool = False) -> None:
        self._document = document
        self._in_substitution = in_substitution

    def fill(self, original: Json, existing: Json, entry: Entry) -> Json:
        # A language may vary by device or number where the source does not, or the reverse.
        if _has_text(existing) and _shape(existing) != _shape(original):
            return existing
        filled = dict(existing) if _has_text(existing) else {}
        if "stringUnit" in original:
            text = self._text(original)
            add = partial(add_message, self._document, text, entry)
            filled["stringUnit"] = self._unit(text, existing, entry, add)
        if "stringSet" in original and not _has_text(existing):
            filled["stringSet"] = self._phrases(_field(original, "stringSet", dict), entry)
        for name, fill in (("substitutions", self._substitution), ("variations", self._variation)):
            given, known = _field(original, name, dict), _field(filled, name, dict)
            for key in given:
                own = fill(key, _field(given, key, dict), _field(known, key, dict), entry)
                filled[name] = {**filled.get(name, {}), key: own}
        return filled

    def _substitution(self, name: str, original: Json, existing: Json, entry: Entry) -> Json:
        inner = _Filler(self._document, in_substitution=True)
        return original | inner.fill(original, existing, _within(entry, name))

    def _variation(self, kind: str, cases: Json, existing: Json, entry: Entry) -> Json:
        if kind == "plural" and "other" in cases:
            forms = {name: _field(cases, name, dict) for name in cases}
            if all(form.keys() == {"stringUnit"} for form in forms.values()):
                return self._plural({k: self._text(v) for k, v in forms.items()}, existing, entry)
        return existing | {
            name: self.fill(
                _field(cases, name, dict), _field(existing, name, dict), _within(entry, name)
            )
            for name in cases
        }

    def _plural(self, sources: dict[str, str], existing: Json, entry: Entry) -> Json:
        forms = plurals.forms_by_category(self._document.language) or sources
        filled = dict(existing)
        for category in plurals.CATEGORIES:
            # Apple's systems take `zero` for 0 in any language.
            if category in forms or (category == "zero" and category in sources):
                source = sources.get(category, sources["other"])
                known = _field(existing, category, dict)
                add = partial(add_form, self._document, sources, category, entry)
                if "variations" not in known:
                    unit = self._unit(source, known, _within(entry, category), add)
                    filled[category] = {"stringUnit": unit}
        return dict(sorted(filled.items()))

    def _unit(self, source: str, existing: Json, entry: Entry, add: Callable[[], object]) -> Json:
        unit: Json = _field(existing, "stringUnit", dict)
        if _has_text({"stringUnit": unit}):
            self._document.add_existing(
                entry.key,
                source,
                self._text(existing),
                needs_review=unit.get("state") != "translated",
                line=entry.line,
            )
            return unit
        first_slot = len(self._document.slots)
        value = Spelt(add(), lambda text: text.replace(_ARGUMENT_AS_PRINTF, _ARGUMENT))
        return {"state": self._state(first_slot), "value": value}

    def _phrases(self, phrases: Json, entry: Entry) -> Json:
        """The ways to say one of an app's shortcuts."""
        first_slot = len(self._document.slots)
        values = [
            add_message(self._document, str(text), _within(entry, index))
            for index, text in enumerate(_field(phrases, "values", list))
        ]
        return {"state": self._state(first_slot), "values": values}

    def _state(self, first_slot: int) -> ReviewMark:
        return ReviewMark(self._document.slots[first_slot:], "needs_review", "translated")

    def _text(self, localization: Json) -> str:
        text: str = _field(_field(localization, "stringUnit", dict), "value", str)
        return text.replace(_ARGUMENT, _ARGUMENT_AS_PRINTF) if self._in_substitution else text


def _has_text(localization: Json) -> bool:
    """Whether it has more than what Xcode puts in the place of a translation."""
    for kind, field in (("stringUnit", "value"), ("stringSet", "values")):
        unit = _field(localization, kind, dict)
        state = unit.get("state")
        if state == "translated" or (unit.get(field) and state != "new"):
            return True
    return bool(localization.get("variations"))


def _shape(localization: Json) -> list[set[str]]:
    return [set(_field(localization, name, dict)) for name in ("variations", "substitutions")]


def _within(entry: Entry, part: object) -> Entry:
    return replace(entry, key=f"{entry.key}[{part}]")


def _with(members: Json, key: str, value: object) -> Json:
    """With a member, in its alphabetical place if the others are in theirs."""
    items = list((members | {key: value}).items())
    return dict(sorted(items) if list(members) == sorted(members) else items)


def _field(members: Json, key: str, kind: type) -> Any:
    """An empty value if it is absent."""
    value = members.get(key, kind())
    if not isinstance(value, kind):
        raise InputError(f"the value of {key[:80]!r} must be {_KINDS[kind]}")
    return value


def _check_depth(values: list[object], depth: int) -> None:
    while values:
        if depth > MAX_DEPTH:
            raise InputError("the JSON is nested too deeply")
        members = [inner for each in values if isinstance(each, dict) for inner in each.values()]
        values = members + [inner for each in values if isinstance(each, list) for inner in each]
        depth += 1


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"it has the key {key[:80]!r} twice, as after a faulty merge")
    return members


def _check_characters(document: Document) -> None:
    if _SURROGATE.search(document.source):
        for string in _STRING.finditer(document.source):
            whole_characters(json.loads(string[1]), document.line_at(string.start()))


class _Lines(dict[str, int]):
    """The first line that has each key. The source is read only as far as it is asked for."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._keys = (each for each in _STRING.finditer(document.source) if each[2])

    def __missing__(self, wanted: str) -> int:
        while wanted not in self:
            spelt = next(self._keys)
            key = json.loads(spelt[1]) if "\\" in spelt[1] else spelt[1][1:-1]
            if key not in self:
                self[key] = self._document.line_at(spelt.start())
        return self[wanted]
