"""YAML locales, as Rails, Symfony and Hugo have them. Strings are replaced where they stand."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import partial

from dragoman.errors import InputError
from dragoman.formats import plurals, yaml_syntax
from dragoman.formats.document import Document, Edit, Format, Joined, splice
from dragoman.formats.entries import (
    Spelt,
    add_form,
    check_source_language,
    plural_categories,
    says_to_keep,
    space_before,
)
from dragoman.formats.identifiers import Values
from dragoman.formats.json import MAX_PATH
from dragoman.formats.messages import Entry, add_message, shows_count
from dragoman.formats.review import REVIEW_NOTE, ReviewMark
from dragoman.formats.yaml_syntax import Mapping, Node, Scalar, Sequence
from dragoman.text.languages import base_code

_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(?:[-_][A-Za-z\d]{2,4}){0,2}")
# What Rails keeps among the messages and reads as patterns or settings.
_SETTING = re.compile(
    r"(?:date|time)\.(?:formats|order)|i18n\.(?:plural|transliterate)"
    r"|number\.(?:\w+\.)*(?:round_mode|currency\.format\.unit)"
)
# Beside one of the first keys, the second are notes of Hugo and go-i18n.
_MESSAGE_KEYS = {"other", "translation"}
_NOTE_KEYS = {"id", "description", "hash", "leftDelim", "rightDelim"}
_KEYS_OF_OTHER_FORMATS = {
    "a workflow": {"on", "jobs"},
    "a Kubernetes object": {"apiVersion", "kind"},
    "an OpenAPI description": {"openapi", "info"},
    "a Swagger description": {"swagger", "info"},
    "the configuration of MkDocs": {"site_name", "theme"},
    "a package's description": {"name", "dependencies"},
}


def read(source: str, document: Document) -> Joined:
    reader = _Reader(document)
    return splice(
        source, (each for root in yaml_syntax.parse(document) for each in reader.root(root))
    )


YAML = Format(read, marks_review=True)


class _Reader:
    """Yields the replacements of a document, in order."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._source = document.source
        self._add: Callable[[str, Entry], object] = partial(add_message, document)

    def root(self, root: Node) -> Iterator[Edit]:
        locale = self._locale_key(root.by_key()) if isinstance(root, Mapping) else None
        if not (isinstance(root, Mapping) and locale):
            self._add = Values(self._document, _strings(root)).add
            yield from self._value(root, "", "")
            return
        for key, value in root.members:
            if not isinstance(key, Scalar):
                continue
            if key.text != locale:
                yield from self._member(key, value, key.text, "")
                continue
            if language := self._document.language:
                yield *key.span, json.dumps(language) if language == "no" else language
            yield from self._value(value, "", "")

    def _locale_key(self, values: dict[str, Node]) -> str | None:
        """The language under which the messages stand, as in Rails. It is no part of their keys."""
        for name, keys in _KEYS_OF_OTHER_FORMATS.items():
            if keys <= values.keys():
                raise InputError(f"it is {name}, which translating as a locale would break")
        source = self._document.source_language
        codes = {
            key: base_code(key.replace("_", "-"))
            for key, value in values.items()
            if isinstance(value, Mapping) and _LANGUAGE_TAG.fullmatch(key)
        }
        # Many a word of three letters is the code of some language.
        languages = [
            key for key, code in codes.items() if code and (code == source or key[2:3] in "-_")
        ]
        own = [key for key in languages if source in (None, codes[key])]
        if len(languages) == len(values) == 1:
            check_source_language(self._document, languages[0])
        if own and len(languages) == len(values) > 1 and self._document.language:
            raise InputError(
                f"it holds several languages ({', '.join(languages[:10])}); give each its own file"
            )
        return own[0] if own and len(languages) == 1 else None

    def _value(self, value: Node, path: str, context: str) -> Iterator[Edit]:
        if len(path) > MAX_PATH:
            raise InputError(f"the keys from {path[:40]!r} on have over {MAX_PATH} characters")
        if _SETTING.fullmatch(path):
            return
        if isinstance(value, Mapping):
            yield from self._mapping(value, path)
        elif isinstance(value, Sequence):
            for index, item in enumerate(value.items):
                yield from self._member(item, item, f"{path}[{index}]", context)
        elif isinstance(value, Scalar):
            yield from self._member(value, value, path, context)

    def _mapping(self, mapping: Mapping, path: str) -> Iterator[Edit]:
        values = mapping.by_key()
        texts = {
            key: each.text
            for key, each in values.items()
            if isinstance(each, Scalar) and each.is_text
        }
        is_described = bool(texts.keys() & _MESSAGE_KEYS) and (
            values.keys() <= {*plurals.CATEGORIES, *_MESSAGE_KEYS, *_NOTE_KEYS}
        )
        context = texts.get("description", "") if is_described else ""
        forms = {key: text for key, text in texts.items() if key in plurals.CATEGORIES}
        is_plural = "other" in forms and ("one" in forms or shows_count(forms["other"]))
        is_plural &= all(key in forms for key in values if key in plurals.CATEGORIES)
        for key, value in mapping.members:
            if not isinstance(key, Scalar) or (is_described and key.text in _NOTE_KEYS):
                continue
            if is_plural and is_described and key.text in forms and isinstance(value, Scalar):
                yield from self._form(key, value, forms, self._entry(value, path, context))
            else:
                own_path = f"{path}.{key.text}" if path else key.text
                yield from self._member(key, value, own_path, context)

    def _member(self, first: Node, value: Node, path: str, context: str) -> Iterator[Edit]:
        """`first` is the key, or in a sequence the value itself."""
        above = self._comment_above(first.start) if isinstance(first, Scalar) else ""
        if says_to_keep(above) or _SETTING.fullmatch(path):
            return
        if not isinstance(value, Scalar):
            yield from self._value(value, path, context)
        elif value.is_text and not says_to_keep(yaml_syntax.comment_after(self._source, value)):
            first_slot = len(self._document.slots)
            entry = self._entry(value, path, context or above.removeprefix(REVIEW_NOTE))
            message = self._add(value.text, entry)
            yield *value.span, self._marked(self._spelt(message, value), value, first_slot)

    def _form(
        self, key: Scalar, value: Scalar, sources: dict[str, str], entry: Entry
    ) -> Iterator[Edit]:
        """One form of a plural. Those that the source lacks go before `other`."""
        for category in plural_categories(self._document, sources):
            is_own = category == key.text
            if not (is_own or (key.text == "other" and category not in sources)):
                continue
            first_slot = len(self._document.slots)
            message = add_form(self._document, sources, category, entry)
            if is_own:
                yield *value.span, self._marked(self._spelt(message, value), value, first_slot)
                continue
            parts = Joined([f"{category}: ", Spelt(message, yaml_syntax.double_quoted)])
            if value.in_flow:
                parts.append(", ")
            else:
                parts.append(ReviewMark(self._document.slots[first_slot:], f" # {REVIEW_NOTE}"))
                parts.append(yaml_syntax.line_end_before(self._source, key))
            yield key.start, key.start, parts

    def _spelt(self, message: object, value: Scalar) -> Spelt:
        original = self._source[value.start : value.end]
        return Spelt(message, partial(yaml_syntax.spell, value, original), value.text, original)

    def _marked(self, spelt: Spelt, value: Scalar, first_slot: int) -> Spelt:
        """With a comment beside it, if it needs review."""
        mark = ReviewMark(self._document.slots[first_slot:], REVIEW_NOTE)
        return Spelt(
            spelt, lambda text: yaml_syntax.commented(self._source, value, text, str(mark))
        )

    def _entry(self, value: Scalar, path: str, context: str) -> Entry:
        return Entry(self._document.line_at(value.start), path or None, context)

    def _comment_above(self, position: int) -> str:
        space = space_before(self._source, position)
        if not space.strip(" \t"):
            return ""
        end = position - len(space)
        line = re.split("[\r\n]", self._source[max(end - 500, 0) : end])[-1].strip()
        return line[1:].strip() if line.startswith("#") else ""


def _strings(value: Node, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text, after the key nearest above it."""
    if isinstance(value, Scalar) and value.is_text:
        yield key, value.text
    elif isinstance(value, Sequence):
        for item in value.items:
            yield from _strings(item, key)
    elif isinstance(value, Mapping):
        for name, inner in value.by_key().items():
            yield from _strings(inner, name)
