"""Android's string resources: `res/values/strings.xml`. Texts are replaced where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from dragoman.errors import InputError
from dragoman.formats import android_text, plurals, xml
from dragoman.formats.android_text import AndroidText
from dragoman.formats.document import Document, Edit, Format, Joined
from dragoman.formats.entries import (
    Spelt,
    add_form,
    plural_categories,
    says_to_keep,
    space_before,
)
from dragoman.formats.messages import Entry, add_message
from dragoman.formats.review import REVIEW_NOTE, ReviewMark
from dragoman.formats.xml import Element

_PREFIXES = {
    "urn:oasis:names:tc:xliff:document:1.2": "xliff",
    "http://schemas.android.com/tools": "tools",
}
_REFERENCE = re.compile(r"\s*[@?]")


def read(source: str, document: Document) -> Joined:
    root = xml.parse(source, document, _PREFIXES)
    if root.name != "resources":
        raise InputError(
            f"its root is <{root.name.rpartition(':')[2]}>, not the <resources> of Android's"
            " strings. If it is XLIFF or XHTML, name the format"
        )
    return xml.edited(source, _Reader(document).resources(root))


ANDROID = Format(read, xml.declared_encoding, marks_review=True)


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document = document

    def resources(self, root: Element) -> Iterator[Edit]:
        if root.get("translatable") == "false":
            return
        if (
            root.get("tools:locale")
            and "tools:locale" in root.start_tag
            and self._document.language
        ):
            yield root.setting("tools:locale", self._document.language.partition("-")[0])
        notes: list[str] = []
        for element in root.elements():
            if element.name == xml.COMMENT:
                notes.append(element.text.strip())
                continue
            note = next((each for each in reversed(notes) if each != REVIEW_NOTE), "")
            if _is_translatable(element) and not says_to_keep(note):
                first_slot = len(self._document.slots)
                yield from self._resource(element, note)
                if REVIEW_NOTE not in notes:
                    mark = f"<!-- {REVIEW_NOTE} -->{self._space_before(element)}"
                    slots = self._document.slots[first_slot:]
                    yield element.start, element.start, ReviewMark(slots, mark)
            notes = []

    def _resource(self, element: Element, note: str) -> Iterator[Edit]:
        product = element.get("product")
        entry = Entry(
            line=self._document.line_at(element.start),
            key=element.get("name") + (f"[{product}]" if product else ""),
            context=element.get("translation_description") or note,
        )
        kind = element.get("type") if element.name == "item" else element.name
        if kind == "string":
            yield from self._string(element, entry)
        elif kind == "string-array":
            for index, item in enumerate(element.elements("item")):
                yield from self._string(item, replace(entry, key=f"{entry.key}[{index}]"))
        elif kind == "plurals":
            yield from self._plurals(element, entry)

    def _string(self, element: Element, entry: Entry) -> Iterator[Edit]:
        if not (_is_translatable(element) and element.children) or _is_reference(element):
            return
        text = AndroidText(element, entry.line)
        message = add_message(self._document, text.message, entry)
        if element.name == "string" and not element.get("formatted"):
            flag = Spelt(message, _formatted_attribute, text.message)
            end_of_tag = element.inner_start - len(">")
            yield end_of_tag, end_of_tag, flag
        yield element.replacing_content(Spelt(message, text.spell, text.message, element.inner))

    def _plurals(self, element: Element, entry: Entry) -> Iterator[Edit]:
        """The forms that the source lacks go before `other`."""
        items = {item.get("quantity"): item for item in element.elements("item")}
        is_regular = "other" in items and items.keys() <= set(plurals.CATEGORIES)
        if not is_regular or any(map(_is_reference, items.values())):
            for category, item in items.items():
                yield from self._string(item, replace(entry, key=f"{entry.key}[{category}]"))
            return
        plural = AndroidText(items["other"], entry.line)
        texts = {
            category: AndroidText(item, entry.line, plural) for category, item in items.items()
        }
        sources = {category: text.message for category, text in texts.items()}
        for category in plural_categories(self._document, sources):
            message = add_form(self._document, sources, category, entry)
            if category in items:
                item = items[category]
                text = texts[category]
                yield item.replacing_content(Spelt(message, text.spell, text.message, item.inner))
            else:
                other = items["other"]
                content = Spelt(message, plural.spell)
                added = [f'<item quantity="{category}">', content, "</item>"]
                yield other.start, other.start, Joined([*added, self._space_before(other)])

    def _space_before(self, element: Element) -> str:
        return space_before(self._document.source, element.start)


def _is_translatable(element: Element) -> bool:
    return element.get("translatable").strip().lower() != "false"


def _is_reference(element: Element) -> bool:
    """As in `@string/name`."""
    return not element.elements() and _REFERENCE.match(element.text) is not None


def _formatted_attribute(text: str) -> str:
    """Android's compiler rejects two bare percent signs, unless it is told that they are text."""
    is_plain = text.count("%") > 1 and not android_text.DIRECTIVE.search(text)
    return ' formatted="false"' if is_plain else ""
