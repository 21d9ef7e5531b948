"""DrawingML: the text of slides, and of shapes, charts and SmartArt in all three formats."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from dragoman.formats import xml
from dragoman.formats.document import Document
from dragoman.formats.html.tokens import names
from dragoman.formats.office.ooxml import feature_of, with_highlight
from dragoman.formats.office.reader import PartReader
from dragoman.formats.office.runs import SUBSCRIPT, SUPERSCRIPT, Item, Style, Text, atom
from dragoman.formats.review import REVIEW_COLOUR
from dragoman.formats.xml import Element
from dragoman.text.markup import Role

DRAWING_PARTS = ("chart", "chartshapes", "diagramData", "diagramDrawing")

_UNSEEN = names("altLang baseline bmk dirty err kern lang noProof smtClean smtId")
_LEVELS = [f"a:lvl{level}pPr" for level in range(1, 10)]
_DESCRIBED = ("p:cNvPr", "pic:cNvPr", "wp:docPr", "xdr:cNvPr")
_AFTER_HIGHLIGHT = names(
    "uLnTx uLn uFillTx uFill latin ea cs sym hlinkClick hlinkMouseOver rtl extLst"
)
_OPPOSITE = {"l": "r", "r": "l"}


class DrawingReader(PartReader):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._drawing_styles: dict[tuple[str, str], Style] = {}
        self.handlers |= {
            "a:p": self._drawing_paragraph,
            "c:strCache": self._labels,
            "c:strLit": self._labels,
            "c:multiLvlStrCache": self._labels,
            "c:tx": self._series_name,
            "m:oMath": self.skip,
            **dict.fromkeys(["a:rPr", "a:defRPr", "a:endParaRPr"], self._mark_language),
            **dict.fromkeys(_DESCRIBED, self._description),
        }
        if self.is_turned:
            self.handlers |= dict.fromkeys(["a:pPr", *_LEVELS], self._turn_paragraph)
            self.handlers["a:tblPr"] = self._turn

    def _drawing_paragraph(self, paragraph: Element) -> None:
        content = []
        for child in paragraph.elements():
            if child.name in ("a:pPr", "a:endParaRPr"):
                self.visit(child)
            else:
                content.append(child)
        if not content:
            return
        if self.is_turned and self.is_rtl and not paragraph.find("a:pPr"):
            self.insert(paragraph.inner_start, f'<{paragraph.prefix}pPr rtl="1"/>')
        span = content[0].start, content[-1].end
        self.passage(paragraph.source, span, self._drawing_items(content))

    def _drawing_items(self, content: list[Element]) -> Iterator[Item]:
        for child in content:
            if child.name == "a:r":
                text = "".join(each.text for each in child.elements("a:t"))
                yield Text(text, self._drawing_style(child))
            elif child.name == "a:br":
                yield atom(Role.BREAK, "br", self.spelling(child))
            else:
                name = "field" if child.name == "a:fld" else "math"
                yield atom(Role.WORD, name, self.spelling(child), child.text)

    def _drawing_style(self, run: Element) -> Style:
        prefix = run.prefix
        start = run.start_tag if run.children else f"<{prefix}r>"
        properties = run.find("a:rPr")
        spelt = str(self.spelling(properties)) if properties else ""
        if (start, spelt) in self._drawing_styles:
            return self._drawing_styles[start, spelt]
        features = set()
        if properties:
            features |= set(map(feature_of, properties.elements()))
            features |= {each for each in properties.attributes.items() if each[0] not in _UNSEEN}
            if (baseline := properties.get("baseline", "0")) not in ("0", "0%"):
                features.add(SUBSCRIPT if baseline.startswith("-") else SUPERSCRIPT)
        write = partial(_run, prefix, start, spelt)
        style = Style(frozenset(features), write, partial(_marked_run, prefix, start, spelt))
        self._drawing_styles[start, spelt] = style
        return style

    def _labels(self, cache: Element) -> None:
        """A chart shows its own copy of the cells that name its series and categories."""
        for value in cache.descendants("c:v"):
            self.translate_text(value)

    def _series_name(self, name: Element) -> None:
        for value in name.elements("c:v"):
            self.translate_text(value)
        self.visit_children(name)

    def _description(self, shape: Element) -> None:
        self.translate_attributes(shape, "descr", "title")

    def _mark_language(self, properties: Element) -> None:
        if self.document.language and properties.get("lang"):
            self.edits.append(properties.setting("lang", self.document.language))

    def _turn(self, properties: Element) -> None:
        self.edits.append(properties.setting("rtl", "1" if self.is_rtl else "0"))
        self.visit_children(properties)

    def _turn_paragraph(self, properties: Element) -> None:
        """Unlike Word's, this alignment does not follow the direction."""
        if alignment := _OPPOSITE.get(properties.get("algn")):
            self.edits.append(properties.setting("algn", alignment))
        self._turn(properties)


def _run(a: str, start: str, properties: str, text: str) -> str:
    """`a` is the file's prefix for DrawingML."""
    return f"{start}{properties}<{a}t>{xml.escape(text)}</{a}t></{a}r>"


def _marked_run(a: str, start: str, properties: str, text: str) -> str:
    highlight = f'<{a}highlight><{a}srgbClr val="{REVIEW_COLOUR}"/></{a}highlight>'
    marked = with_highlight(properties or f"<{a}rPr/>", highlight, _AFTER_HIGHLIGHT)
    return _run(a, start, marked, text)
