"""Word's properties of runs and paragraphs: what they look like, their language and direction."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import regex

from dragoman.formats import xml
from dragoman.formats.document import Document, Edit
from dragoman.formats.html.tokens import names
from dragoman.formats.office import highlights
from dragoman.formats.office.drawing import DrawingReader
from dragoman.formats.office.ooxml import adding, feature_of, with_highlight
from dragoman.formats.office.runs import SUBSCRIPT, SUPERSCRIPT, Feature, Style
from dragoman.formats.xml import Element

_UNSEEN = names("w:bCs w:cs w:iCs w:kern w:lang w:noProof w:rtl w:szCs w:webHidden")
_FORMER_PROPERTIES = ("w:rPrChange", "w:pPrChange", "w:sectPrChange", "w:tblPrChange")
_SCRIPTS = {"superscript": SUPERSCRIPT, "subscript": SUBSCRIPT}
_KERNING = regex.compile(r"-?1?\d")  # Under a point, as converters from PDF set on each letter.
_LANGUAGE_ATTRIBUTES = {
    "western": ["val"],
    "asian": ["val", "eastAsia"],
    "complex": ["val", "bidi"],
}

# Word refuses properties that are out of order. These follow the one that is added.
_AFTER_LANGUAGE = names("eastAsianLayout specVanish oMath rPrChange")
_AFTER_RTL = _AFTER_LANGUAGE | names("cs em lang")
_AFTER_HIGHLIGHT = _AFTER_RTL | names("u effect bdr shd fitText vertAlign rtl")
_DIRECTION_MARKS = {
    "w:pPr": (
        "bidi",
        names(
            "adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents"
            " suppressOverlap jc textDirection textAlignment textboxTightWrap"
            " outlineLvl divId cnfStyle rPr sectPr pPrChange"
        ),
    ),
    "w:sectPr": ("bidi", names("rtlGutter docGrid printerSettings sectPrChange")),
    "w:tblPr": (
        "bidiVisual",
        names(
            "tblStyleRowBandSize tblStyleColBandSize tblW jc tblCellSpacing tblInd"
            " tblBorders shd tblLayout tblCellMar tblLook tblCaption tblDescription"
            " tblPrChange"
        ),
    ),
}
# In a right-to-left run, Word would show such words in reverse order.
_LATIN_WORDS = regex.compile(r"(\p{Latin}(?:[^\p{Bidi_Class=R}\p{Bidi_Class=AL}]*[\p{Latin}\d])?)")


class StyleReader(DrawingReader):
    """Updates the language and the direction wherever properties state them."""

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._styles: dict[str, tuple[Style, str]] = {}
        self.handlers |= dict.fromkeys(_FORMER_PROPERTIES, self.skip)
        if document.language:
            self.handlers["w:lang"] = self._language
            self.handlers["w:rPrDefault"] = self._default_language
        if self.script == "complex":
            self.handlers["w:rPr"] = self._complex_script
        if self.is_turned:
            self.handlers |= dict.fromkeys(["w:rtl", "w:bidi", "w:bidiVisual"], self.remove)

    def style_of(self, run: Element) -> tuple[Style, str]:
        """A run's style, and the XML of its properties, whose edits are noted."""
        properties = run.find("w:rPr")
        first_edit = len(self.edits)
        if properties:
            self.visit(properties)
        key = properties.raw if properties else run.prefix
        if key not in self._styles:
            spelt = ""
            features: frozenset[Feature] = frozenset()
            if properties:
                spelt = str(self.edited(run.source, properties.start, properties.end, first_edit))
                features = frozenset(filter(None, map(_feature, properties.elements())))
            write_marked = partial(self._marked_run, run.prefix, spelt)
            style = Style(features, self._writer(run.prefix, spelt), write_marked)
            self._styles[key] = style, spelt
        return self._styles[key]

    def mark_rtl(self, properties: Element) -> None:
        """Makes a paragraph, a table or a section run from right to left."""
        name, followers = _DIRECTION_MARKS[properties.name]
        self.edits.append(adding(properties, f"<{properties.prefix}{name}/>", followers))

    def _writer(self, w: str, properties: str) -> Callable[[str], str]:
        """`w` is the file's prefix for Word's elements."""
        if not self.is_rtl:
            return partial(_run, w, properties)
        plain = xml.parse(properties or f"<{w}rPr/>", self.document)
        edits: list[Edit] = [(each.start, each.end, "") for each in plain.elements(f"{w}rtl")]
        ltr = str(plain.edited(edits))
        rtl = str(plain.edited([*edits, adding(plain, f"<{w}rtl/>", _AFTER_RTL)]))

        def write(text: str) -> str:
            parts = enumerate(_LATIN_WORDS.split(text))
            return "".join(
                _run(w, ltr if index % 2 else rtl, part) for index, part in parts if part
            )

        return write

    def _marked_run(self, w: str, properties: str, text: str) -> str:
        highlight = f'<{w}highlight {w}val="{highlights.COLOUR_NAME}"/>'
        marked = with_highlight(properties or f"<{w}rPr/>", highlight, _AFTER_HIGHLIGHT)
        return self._writer(w, marked)(text)

    def _language(self, mark: Element) -> None:
        for name in _LANGUAGE_ATTRIBUTES[self.script]:
            self.edits.append(mark.setting(mark.prefix + name, self.document.language))

    def _default_language(self, defaults: Element) -> None:
        self.visit_children(defaults)
        properties = defaults.find("w:rPr")
        if properties and properties.find("w:lang"):
            return
        w = defaults.prefix
        stated = (f'{w}{n}="{self.document.language}"' for n in _LANGUAGE_ATTRIBUTES[self.script])
        mark = f"<{w}lang {' '.join(stated)}/>"
        if properties:
            self.edits.append(adding(properties, mark, _AFTER_LANGUAGE))
        else:
            self.edits.append(defaults.replacing_content(f"<{w}rPr>{mark}</{w}rPr>"))

    def _complex_script(self, properties: Element) -> None:
        """Arabic, Hebrew, Thai and Indic text takes its weight and size from twin properties."""
        for western in properties.elements("w:b", "w:i", "w:sz"):
            for twin in properties.elements(f"{western.name}Cs"):
                self.remove(twin)
            w = western.prefix
            value = xml.escape_attribute(western.get("w:val", "1"))
            self.insert(western.end, f'<{w}{western.name[2:]}Cs {w}val="{value}"/>')
        self.visit_children(properties)


def _run(w: str, properties: str, text: str) -> str:
    return f'<{w}r>{properties}<{w}t xml:space="preserve">{xml.escape(text)}</{w}t></{w}r>'


def _feature(element: Element) -> Feature | None:
    """None for a property that makes no difference to a reader."""
    value = element.get("w:val")
    if element.name in _UNSEEN or (element.name == "w:spacing" and _KERNING.fullmatch(value)):
        return None
    if element.name == "w:rFonts":
        font = element.get("w:asciiTheme") or element.get("w:ascii")
        return ("font", font) if font else None
    if element.name == "w:rStyle":
        return "span", value
    if element.name == "w:vertAlign" and value in _SCRIPTS:
        return _SCRIPTS[value]
    return feature_of(element)
