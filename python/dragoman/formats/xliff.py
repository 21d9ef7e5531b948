"""XLIFF 1.2 and 2. Each source that lacks a translation gets a target, and all else stays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dragoman.errors import InputError
from dragoman.formats import xml
from dragoman.formats.document import Document, Edit, Format, Joined
from dragoman.formats.entries import Spelt, check_source_language, says_to_keep, space_before
from dragoman.formats.messages import Entry, add_message
from dragoman.formats.review import ReviewMark
from dragoman.formats.xliff_inline import InlineContent
from dragoman.formats.xml import Element
from dragoman.text.languages import base_code

_PREFIXES = {
    f"urn:oasis:names:tc:xliff:document:{version}": "" for version in ("1.1", "1.2", "2.0", "2.2")
}
_UNTRANSLATED_STATES = ("new", "needs-translation")  # Of version 1.
_SETTLED_STATES = ("translated", "reviewed", "signed-off", "final")


def read(source: str, document: Document) -> Joined:
    root = xml.parse(source, document, _PREFIXES)
    if root.name != "xliff":
        raise InputError("its root is not the <xliff> of version 1.2 or 2")
    return xml.edited(source, _Reader(document, root).edits())


XLIFF = Format(read, xml.declared_encoding, marks_review=True, is_bilingual=True)


class _Reader:
    def __init__(self, document: Document, root: Element) -> None:
        self._document = document
        self._root = root
        self._is_version_2 = root.get("version").startswith("2") or bool(root.get("srcLang"))
        self._has_translations = False
        self._targets_are_sources = False
        self._is_named_by_file = len(root.elements("file")) > 1

    def edits(self) -> Iterator[Edit]:
        files = self._root.elements("file")
        if self._is_version_2:
            yield from self._files(files, self._root, "srcLang", "trgLang")
            return
        for file in files:
            yield from self._files([file], file, "source-language", "target-language")

    def _files(
        self, files: list[Element], declaring: Element, source_name: str, target_name: str
    ) -> Iterator[Edit]:
        """Those whose languages an element declares, in the attributes of these names."""
        check_source_language(self._document, declaring.get(source_name))
        declared, language = declaring.get(target_name), self._document.language
        is_new = _base(declared) != base_code(language)
        # Symfony and Xcode keep the wording of the source language in targets of that language.
        is_own = _base(declared) == _base(declaring.get(source_name))
        self._targets_are_sources = bool(language and declared) and is_new and is_own
        self._has_translations = False
        for file in files:
            name = file.get("id") or file.get("original")
            prefix = f"{name}/" if self._is_named_by_file else ""
            for unit in _translatable_units(file, inherited=True):
                yield from self._unit(unit, prefix)
        if language and is_new and declared and self._has_translations:
            raise InputError(
                f"it holds translations into {declared}, not {language}: translate a file"
                " without targets instead"
            )
        # A declared "pt-BR" says more than the model's "pt".
        is_declared = f"{declared}-".startswith(f"{language}-")
        if language and not is_declared and (is_new or not self._has_translations):
            yield declaring.setting(target_name, language)

    def _unit(self, unit: Element, prefix: str) -> Iterator[Edit]:
        self._document.check_cancelled()
        notes = [note.text.strip() for note in (unit.find("notes") or unit).elements("note")]
        if any(map(says_to_keep, notes)):
            return
        entry = Entry(self._document.line_at(unit.start), prefix + unit.get("id"), " ".join(notes))
        if not self._is_version_2:
            yield from self._segment(unit, {}, entry)
            return
        data = {each.get("id"): each.text for each in unit.descendants("data")}
        segments = unit.elements("segment")
        for index, segment in enumerate(segments):
            key = f"{entry.key}[{index}]" if segments[1:] else entry.key
            yield from self._segment(segment, data, replace(entry, key=key))

    def _segment(self, segment: Element, data: dict[str, str], entry: Entry) -> Iterator[Edit]:
        """`segment` is what holds a source and its target: in version 1, a `<trans-unit>`."""
        # A target follows the division of the source into sentences, if there is one.
        source = segment.find("seg-source") or segment.find("source")
        if source is None:
            raise InputError(f"the unit at line {entry.line} has no <source>")
        target = segment.find("target")
        if target is not None and self._targets_are_sources:
            source = target if target.text.strip() else source
            yield segment.setting("approved", None)
        content = InlineContent(source, data)
        if target is not None and self._is_translation(segment, source, target):
            self._has_translations = True
            state = (segment if self._is_version_2 else target).get("state", "translated")
            translation = InlineContent(target, data).message
            needs_review = state not in _SETTLED_STATES
            self._document.add_existing(
                entry.key, content.message, translation, needs_review=needs_review, line=entry.line
            )
            return
        if not content.message:
            return
        first_slot = len(self._document.slots)
        message = add_message(self._document, content.message, entry)
        slots = self._document.slots[first_slot:]
        spelt = Spelt(message, content.spell, content.message, source.inner)
        if self._is_version_2:
            state_mark = ReviewMark(slots, "initial", "translated")
            yield segment.setting("state", state_mark)
            yield segment.setting("subState", None)
        else:
            state_mark = ReviewMark(slots, "needs-review-translation", "translated")
        if target is None:
            yield source.end, source.end, self._new_target(source, spelt, state_mark)
        else:
            yield from self._filled_target(target, spelt, state_mark)

    def _is_translation(self, segment: Element, source: Element, target: Element) -> bool:
        """Many tools start a target as a copy of its source, which is none."""
        if self._targets_are_sources:
            return False
        state = (segment if self._is_version_2 else target).get("state")
        if segment.get("approved") == "yes" or state in ("reviewed", "signed-off", "final"):
            return True
        if state in _UNTRANSLATED_STATES or not target.text.strip():
            return False
        return state not in ("", "initial") or target.text.split() != source.text.split()

    def _new_target(self, source: Element, content: Spelt, state: ReviewMark) -> Joined:
        name = f"{source.prefix}target"
        parts = Joined([space_before(self._document.source, source.start), f"<{name}"])
        if space := source.get("xml:space"):
            parts.append(f' xml:space="{xml.escape_attribute(space)}"')
        if not self._is_version_2:
            parts += ' state="', state, '"'
        parts += ">", content, f"</{name}>"
        return parts

    def _filled_target(self, target: Element, content: Spelt, state: ReviewMark) -> Iterator[Edit]:
        if not self._is_version_2:
            yield target.setting("state", state)
        if target.get("xml:lang") and self._document.language:
            yield target.setting("xml:lang", self._document.language)
        yield target.replacing_content(content)


def _base(declared: str) -> str | None:
    return base_code(declared.replace("_", "-"))


def _translatable_units(parent: Element, *, inherited: bool) -> Iterator[Element]:
    """`translate="no"` holds for all inside an element, unless one of those says otherwise."""
    is_wanted = {"yes": True, "no": False}.get(parent.get("translate").lower(), inherited)
    if parent.name in ("trans-unit", "unit"):
        if is_wanted:
            yield parent
        return
    for child in parent.elements("body", "group", "bin-unit", "trans-unit", "unit"):
        yield from _translatable_units(child, inherited=is_wanted)
