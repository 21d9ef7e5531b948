"""OpenDocument text: the body with its notes, comments and frames, headers and footers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from dragoman.errors import InputError
from dragoman.formats import xml
from dragoman.formats.archive import Archive, archive_format
from dragoman.formats.document import Document, Joined
from dragoman.formats.html.tokens import names
from dragoman.formats.office import highlights
from dragoman.formats.office.reader import PartReader
from dragoman.formats.office.runs import (
    SUBSCRIPT,
    SUPERSCRIPT,
    UNDERLINE,
    Feature,
    Group,
    Item,
    Style,
    Text,
    atom,
    edge,
)
from dragoman.formats.review import REVIEW_COLOUR
from dragoman.formats.xml import Element
from dragoman.text.languages import parse
from dragoman.text.markup import Role

_NAMESPACES = {
    **{name: name for name in ("manifest", "office", "style", "table", "text")},
    "drawing": "draw",
    "svg-compatible": "svg",
    "xsl-fo-compatible": "fo",
}
_PREFIXES = {
    "http://purl.org/dc/elements/1.1/": "dc",
    **{f"urn:oasis:names:tc:opendocument:xmlns:{n}:1.0": p for n, p in _NAMESPACES.items()},
}
_STRUCTURE = names(
    "p h list-item table table-row table-cell a note annotation frame image tab line-break"
    " bookmark bookmark-start bookmark-end change change-start change-end"
)
_REVIEW_STYLE = "MachineTranslation"
_REVIEW_STYLE_XML = (
    '<style:style xmlns:style="urn:oasis:names:tc:opendocument:xmlns:style:1.0"'
    ' xmlns:fo="urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0"'
    f' style:name="{_REVIEW_STYLE}" style:family="text">'
    f'<style:text-properties fo:background-color="#{REVIEW_COLOUR}"/></style:style>'
)
_TEXTS = ("svg:title", "svg:desc", "text:index-title-template")
_GROUPS = {"text:a": "link", "text:meta": "span", "text:ruby": "ruby"}
_REFERENCES = names("text:bookmark-ref text:reference-ref")
_RANGE_IDS = ("text:name", "text:id", "text:change-id", "office:name")
_ROLES = {"text:tab": Role.BREAK, "text:line-break": Role.BREAK, "text:note": Role.POINT}
_FEATURE_NAMES = {
    "fo:font-weight": "b",
    "fo:font-style": "i",
    "style:text-underline-style": UNDERLINE,
}
# For LibreOffice, "start" is the left whatever the direction.
_OPPOSITE = {"start": "right", "left": "right", "end": "left", "right": "left"}
_UNSEEN = re.compile(r"rsid|language|country|script|-asian$|-complex$")
_WHITE_SPACE = re.compile(r"[ \t\r\n]+")
_FURTHER_SPACES = re.compile(r"(?<= ) +")


class _OdtReader(PartReader):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._features: dict[str, frozenset[Feature]] = {}
        self._prefixes: dict[str, str] = {}
        self._is_line_start = True
        self._follows_space = True
        self.handlers |= {
            xml.ROOT: self._root,
            "text:p": self._paragraph,
            "text:h": self._paragraph,
            "text:tracked-changes": self.skip,
            "table:table-cell": self._cell,
            "office:automatic-styles": self._automatic_styles,
            **dict.fromkeys(_TEXTS, self.translate_text),
            **dict.fromkeys(_REFERENCES, self._reference),
        }
        if document.language:
            self.handlers["style:text-properties"] = self._text_properties
            self.handlers["dc:language"] = self._language
        if self.is_turned:
            kinds = ("paragraph", "page-layout", "table", "section")
            self.handlers |= {f"style:{kind}-properties": self._turn for kind in kinds}
            self.handlers["style:default-style"] = self._turn_default

    def _root(self, root: Element) -> None:
        for spelt, namespace in re.findall(
            r"""xmlns:([^\s=]+)\s*=\s*["']([^"']*)""", root.start_tag
        ):
            self._prefixes[_PREFIXES.get(namespace, "")] = spelt

    def _automatic_styles(self, styles: Element) -> None:
        """Many of them differ only in the editing session that made them."""
        for style in styles.elements("style:style"):
            self._features[style.get("style:name")] = frozenset(_declared_features(style))
        self.visit_children(styles)
        self.can_highlight = True
        if _REVIEW_STYLE not in self._features:
            start, end, added = styles.replacing_content(_REVIEW_STYLE_XML)
            if not styles.is_self_closing:
                start = end
            as_it_is = styles.source[start:end]
            style_xml = highlights.IfHighlighted(self.document.slots, str(added), as_it_is)
            self.edits.append((start, end, style_xml))

    def _cell(self, cell: Element) -> None:
        if not cell.get("table:formula") and cell.get("office:value-type", "string") == "string":
            self.visit_children(cell)

    def _reference(self, field: Element) -> None:
        """One that repeats a heading is translated on its own, as the heading is."""
        if field.get("text:reference-format") == "text":
            self.translate_text(field)

    def _paragraph(self, paragraph: Element) -> None:
        if not paragraph.children:
            return
        outer = self._is_line_start, self._follows_space
        self._is_line_start = self._follows_space = True
        span = paragraph.inner_start, paragraph.inner_end
        items = self._items(paragraph, (), paragraph.prefix)
        slot = self.passage(paragraph.source, span, items, style=self._features_of(paragraph))
        if paragraph.name == "text:h":
            self.document.note_heading(slot)
        self._is_line_start, self._follows_space = outer

    def _items(self, parent: Element, spans: Sequence[Element], prefix: str) -> Iterator[Item]:
        """`spans` are the elements that style the parent's content, from the outermost."""
        start = "".join(span.start_tag for span in spans)
        end = "".join(span.end_tag for span in reversed(spans))
        features = frozenset().union(*map(self._features_of, spans))
        mark = f'<{prefix}span {prefix}style-name="{_REVIEW_STYLE}">'
        write = partial(_write, start, end, prefix)
        write_marked = partial(_write, start + mark, f"</{prefix}span>{end}", prefix)
        style = Style(features, write, write_marked)
        for child in parent.children:
            if isinstance(child, str):
                yield Text(self._collapsed(child), style)
            elif child.name == "text:span":
                yield from self._items(child, [*spans, child], prefix)
            elif child.name == "text:s" and (spaces := self._spaces(child)):
                yield Text(spaces, style)
            elif name := _GROUPS.get(child.name):
                holder = child.find("text:ruby-base") or child
                opening = child.source[child.start : holder.inner_start]
                items = list(self._items(holder, spans, prefix))
                yield Group(name, opening, items, child.source[holder.inner_end : child.end])
            elif child.name != "text:soft-page-break":
                yield self._atom(child, start, end)

    def _atom(self, element: Element, start: str, end: str) -> Item:
        name = element.name.rpartition(":")[2]
        spelling = Joined([start, self.spelling(element), end])
        range_id = next(filter(None, map(element.get, _RANGE_IDS)), "")
        kind, _, side = name.rpartition("-")
        if side in ("start", "end"):
            return edge(kind, range_id, spelling, is_start=side == "start")
        if name == "annotation":
            return edge(name, range_id, spelling, is_start=True)
        is_field = element.name.startswith("text:") and bool(element.children)
        role = _ROLES.get(element.name, Role.WORD if is_field else Role.POINT)
        if role is not Role.POINT or element.name.startswith(("draw:", "text:note")):
            self._is_line_start = self._follows_space = False
        return atom(role, name, spelling, element.text if role is Role.WORD else "")

    def _collapsed(self, text: str) -> str:
        """Text as it is shown: white space in a row counts once, even across elements."""
        text = _WHITE_SPACE.sub(" ", text)
        if self._follows_space:
            text = text.removeprefix(" ")
        if text:
            self._is_line_start = False
            self._follows_space = text.endswith(" ")
        return text

    def _spaces(self, element: Element) -> str:
        """Nothing where the element must stay one, as it must at the start of a paragraph."""
        self._follows_space = False
        count = element.get("text:c", "1")
        is_text = not self._is_line_start and count.isdecimal() and len(count) <= 2
        return " " * int(count) if is_text else ""

    def _features_of(self, styled: Element) -> frozenset[Feature]:
        name = styled.get("text:style-name")
        return self._features.get(name, frozenset([("span", name)]))

    def _language(self, element: Element) -> None:
        self.edits.append(element.replacing_content(self.document.language))

    def _text_properties(self, properties: Element) -> None:
        language = parse(self.document.language or "")
        prefix, suffix = ("fo", "") if self.script == "western" else ("style", f"-{self.script}")
        stated = properties.get("fo:language") or properties.get(f"{prefix}:language{suffix}")
        if language and stated not in ("", "none", "zxx"):  # The last two mark code.
            self._set(properties, f"{prefix}:language{suffix}", language.subtag)
            self._set(properties, f"{prefix}:country{suffix}", language.region or "none")
            self._set(properties, f"{prefix}:script{suffix}", language.script)
            self._set(properties, f"style:rfc-language-tag{suffix}", None)
        if not suffix:
            return
        # Asian and complex scripts take their weight and size from twin properties.
        for name in ("font-weight", "font-style", "font-size"):
            if value := properties.get(f"fo:{name}"):
                self._set(properties, f"style:{name}{suffix}", value)

    def _turn(self, properties: Element) -> None:
        stated = properties.get("style:writing-mode")
        is_page = properties.name == "style:page-layout-properties"
        if stated.startswith(("lr", "rl")) or (is_page and not stated):
            self._set(properties, "style:writing-mode", "rl-tb" if self.is_rtl else "lr-tb")
        if alignment := _OPPOSITE.get(properties.get("fo:text-align")):
            self._set(properties, "fo:text-align", alignment)

    def _turn_default(self, style: Element) -> None:
        self.visit_children(style)
        properties = style.find("style:paragraph-properties")
        if self.is_rtl and properties and not properties.get("fo:text-align"):
            self._set(properties, "fo:text-align", "right")

    def _set(self, element: Element, name: str, value: str | None) -> None:
        prefix, _, local = name.partition(":")
        if spelt := self._prefixes.get(prefix):
            self.edits.append(element.setting(f"{spelt}:{local}", value))


def _declared_features(style: Element) -> Iterator[Feature]:
    if parent := style.get("style:parent-style-name"):
        yield "span", parent
    for properties in style.elements("style:text-properties"):
        for name, value in properties.attributes.items():
            if name == "style:text-position" and not value.startswith("0"):
                yield SUBSCRIPT if value.startswith(("sub", "-")) else SUPERSCRIPT
            elif not _UNSEEN.search(name):
                yield _FEATURE_NAMES.get(name, name.rpartition(":")[2]), value


def _write(start: str, end: str, prefix: str, text: str) -> str:
    def as_element(spaces: re.Match[str]) -> str:
        return f'<{prefix}s {prefix}c="{len(spaces[0])}"/>'

    return start + _FURTHER_SPACES.sub(as_element, xml.escape(text)) + end


def _read(archive: Archive) -> None:
    manifest = archive.parse("META-INF/manifest.xml", _PREFIXES)
    if any(manifest.descendants("manifest:encryption-data")):
        raise InputError("it has a password; save it again without one")
    media_types = {
        entry.get("manifest:full-path"): entry.get("manifest:media-type")
        for entry in manifest.elements("manifest:file-entry")
    }
    if "opendocument.text" not in media_types.get("/", "opendocument.text"):
        raise InputError("it is an OpenDocument file, but not ODT; check its suffix")
    charts = [f"{path}content.xml" for path, kind in media_types.items() if kind.endswith(".chart")]
    optional = [name for name in ("styles.xml", "meta.xml", *charts) if name in archive]
    for name in ("content.xml", *optional):
        archive.edit(name, lambda source: _OdtReader(archive.document).read(source, _PREFIXES))


ODT = archive_format(_read, _STRUCTURE, marks_review=True)
