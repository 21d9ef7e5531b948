"""Excel: the text of cells, comments, headers, footers and shapes. Formulas stay as they are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from dragoman.formats import xml
from dragoman.formats.archive import Archive, archive_format
from dragoman.formats.document import Document, Joined, Slot, has_letters
from dragoman.formats.office.cell_marks import CellMarks
from dragoman.formats.office.drawing import DRAWING_PARTS, DrawingReader
from dragoman.formats.office.ooxml import PREFIXES, STRUCTURE, Package, feature_of
from dragoman.formats.office.reader import PartReader
from dragoman.formats.office.runs import SUBSCRIPT, SUPERSCRIPT, Style, Text, text_in
from dragoman.formats.office.workbook import FirstCells, Workbook, escape, survey, unescape
from dragoman.formats.readback import Syntax, Writer, escaping
from dragoman.formats.xml import Element
from dragoman.formats.xml_text import attribute_edits
from dragoman.text.markup import Piece, Role, Tag, text_of

_SOUGHT = "A formula, list, filter or pivot table depends on this text, so the source was kept."
_FORMULA_STARTS = ("=", "+", "-", "@")
_SCRIPTS = {"superscript": SUPERSCRIPT, "subscript": SUBSCRIPT}
_HEADERS = [f"x:{pages}{end}" for pages in ("odd", "even", "first") for end in ("Header", "Footer")]
_HEADER_CODE = re.compile(r'(&&|&"[^"]*"|&\d+ ?|&K[0-9A-Fa-f+-]{6}|&P[+-]\d+|&.)')
_HEADER_FIELDS = "ADFNPTZ"

# Excel takes a file with a longer text for damaged.
_LONGEST_CELL = 32_767
_LONGEST_MESSAGE = 255
_LONGEST_TITLE = 32


@dataclass(frozen=True)
class _Limited(Syntax):
    """Refuses a translation that is too long, or that Excel would take for a formula."""

    longest: int = _LONGEST_CELL

    def writer_for(self, source: Sequence[Piece], translation: Sequence[Piece]) -> Writer | None:
        old, new = _words(source), _words(translation)
        is_formula = new.lstrip().startswith(_FORMULA_STARTS) and new.lstrip()[0] != old.lstrip()[0]
        if is_formula or len(new) > self.longest:
            return None
        return super().writer_for(source, translation)


class _Labels:
    """The headings of tables. A table and its cell must agree, and no two columns may."""

    def __init__(self, sources: set[str]) -> None:
        self.slots: dict[str, Slot] = {}
        self._sources = sources

    @cached_property
    def translations(self) -> dict[str, str]:
        taken = {source.lower() for source in self._sources}
        translations = {}
        for source, slot in self.slots.items():
            wanted = label = str(slot)
            count = 1
            while label.lower() in taken and label.lower() != source.lower():
                count += 1
                label = f"{wanted}{count}"  # As Excel tells two columns apart.
            taken.add(label.lower())
            translations[source] = label
        return translations


@dataclass(frozen=True, slots=True)
class _Label:
    labels: _Labels
    source: str
    is_attribute: bool

    def __str__(self) -> str:
        text = escape(self.labels.translations[self.source])
        if self.is_attribute:
            return xml.escape_attribute(text.replace("\n", "_x000a_"))
        return xml.escape(text)


class _SheetReader(PartReader):
    """Reads sheets, and the parts that hold their strings, comments and tables."""

    def __init__(
        self,
        workbook: Workbook,
        first_cells: FirstCells,
        labels: _Labels,
        marks: CellMarks,
        document: Document,
    ) -> None:
        super().__init__(document)
        self._workbook = workbook
        self._first_cells = first_cells
        self._labels = labels
        self._marks = marks
        self._part_name = document.part or ""
        self._place = self._part_name
        self._shared_strings = 0
        self.handlers |= {
            "x:si": self._shared_string,
            "x:c": self._cell,
            "x:comment": self._comment,
            "tc:threadedComment": self._threaded_comment,
            "x:tableColumn": self._table_column,
            "x:dataValidation": self._validation,
            "x:hyperlink": lambda link: self._messages(link, _LONGEST_MESSAGE, "tooltip"),
            **dict.fromkeys(_HEADERS, self._header),
        }
        if self.is_turned:
            self.handlers["x:sheetView"] = self._turn

    def place(self, paragraph: int) -> str:
        return self._place

    def _shared_string(self, string: Element) -> None:
        cell = self._first_cells.of(self._shared_strings)
        self._place = cell or self._part_name
        if (slot := self._cell_text(string)) and cell:
            self._marks.add_shared(self._shared_strings, slot)
        self._shared_strings += 1

    def _cell(self, cell: Element) -> None:
        string = cell.find("x:v" if cell.get("t") == "str" else "x:is")
        if string and not cell.find("x:f"):
            sheet = self._workbook.sheet_names.get(self._part_name, self._part_name)
            self._place = f"{sheet}!{cell.get('r')}"
            if slot := self._cell_text(string):
                self._marks.add_own(self._part_name, cell.get("r"), slot)

    def _cell_text(self, string: Element) -> Slot | None:
        """The slot whose translation the cell will show, if there is one."""
        texts = list(_texts(string))
        text = text_in(texts)
        is_label = text in self._workbook.table_labels
        if not has_letters([text]):
            return None
        if not (is_label or self._workbook.is_sought(text)):
            return self._rich_text(string, texts)
        self.document.part = self._place
        slot = self.document.slot([text], _Limited([text_of], longest=_LONGEST_MESSAGE))
        self.document.part = self._part_name
        if self._workbook.is_sought(text):
            slot.caution = _SOUGHT
            return None
        self._labels.slots.setdefault(text, slot)
        label = _Label(self._labels, text, is_attribute=False)
        x = string.prefix
        wrapped = Joined([f'<{x}t xml:space="preserve">', label, f"</{x}t>"])
        self.edits.append(string.replacing_content(label if string.name == "x:v" else wrapped))
        return slot

    def _rich_text(self, string: Element, texts: Iterable[Text]) -> Slot | None:
        """The readings of Japanese words go with the source."""
        span = string.inner_start, string.inner_end
        return self.passage(string.source, span, texts, lambda write: _Limited([write]))

    def _comment(self, comment: Element) -> None:
        self._place = f"{self._part_name}, cell {comment.get('ref')}"
        for text in comment.elements("x:text"):
            self._rich_text(text, _texts(text))

    def _threaded_comment(self, comment: Element) -> None:
        """A mention of a person is found by its offset into the text."""
        if (holder := comment.find("tc:text")) is None or not has_letters([holder.text]):
            return
        mentions = {}
        pieces: list[Piece] = []
        units = holder.text.encode("utf-16-le")
        position = 0
        for mention in comment.descendants("tc:mention"):
            start, length = (2 * _number(mention.get(name)) for name in ("startIndex", "length"))
            if start >= position:
                tag = Tag(Role.WORD, _from_units(units[start : start + length]), "mention")
                pieces += _from_units(units[position:start]), tag
                mentions[tag] = mention
                position = start + length
        pieces.append(_from_units(units[position:]))
        syntax = Syntax([lambda translation: xml.escape(text_of(translation))])
        slot = self.document.slot(filter(None, pieces), syntax, holder.inner)
        self.edits.append(holder.replacing_content(slot))
        for tag, mention in mentions.items():
            self.edits.append(mention.setting("startIndex", _Offset(slot, tag)))

    def _table_column(self, column: Element) -> None:
        for name in ("name", "totalsRowLabel"):
            if (source := unescape(column.get(name))) in self._labels.slots:
                label = _Label(self._labels, source, is_attribute=True)
                self.edits.append(column.setting(name, label))

    def _validation(self, validation: Element) -> None:
        self._messages(validation, _LONGEST_TITLE, "promptTitle", "errorTitle")
        self._messages(validation, _LONGEST_MESSAGE, "prompt", "error")

    def _messages(self, element: Element, longest: int, *names: str) -> None:
        syntax = _Limited([escaping(xml.escape_attribute)], longest=longest)
        self.edits += attribute_edits(self.document, element, *names, syntax=syntax)

    def _header(self, header: Element) -> None:
        pieces = list(_header_pieces(header.text))
        if has_letters(pieces):
            codes = sum(len(str(piece)) for piece in pieces if isinstance(piece, Tag))
            syntax = _Limited([_write_header], longest=_LONGEST_MESSAGE - codes)
            slot = self.document.slot(pieces, syntax, header.inner)
            self.edits.append(header.replacing_content(slot))

    def _turn(self, view: Element) -> None:
        self.edits.append(view.setting("rightToLeft", "1" if self.is_rtl else None))


@dataclass(frozen=True, slots=True)
class _Offset:
    """Where a tag is in a passage's translation, in UTF-16 units."""

    slot: Slot
    tag: Tag

    def __str__(self) -> str:
        pieces = self.slot.translation or self.slot.source
        return str(len(text_of(pieces[: pieces.index(self.tag)]).encode("utf-16-le")) // 2)


def _number(spelt: str) -> int:
    return int(spelt) if spelt.isdecimal() and len(spelt) < 10 else 0


def _from_units(units: bytes) -> str:
    return units.decode("utf-16-le", "replace")


def _words(pieces: Sequence[Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _texts(string: Element) -> Iterator[Text]:
    """A string is a bare value, one text, or runs."""
    if string.name == "x:v":
        yield Text(unescape(string.text), Style(frozenset(), lambda text: xml.escape(escape(text))))
    x = string.prefix
    runs = string.elements("x:r")
    for holder in [string, *runs]:
        properties = holder.find("x:rPr")
        start = f"<{x}r>{properties.raw if properties else ''}" if runs else ""
        features = frozenset(
            _SCRIPTS.get(each.get("val")) or feature_of(each)
            for each in (properties.elements() if properties else ())
        )
        style = Style(features, partial(_write_run, x, start))
        yield from (Text(unescape(text.text), style) for text in holder.elements("x:t"))


def _write_run(x: str, start: str, text: str) -> str:
    written = f'<{x}t xml:space="preserve">{xml.escape(escape(text))}</{x}t>'
    return f"{start}{written}</{x}r>" if start else written


def _header_pieces(header: str) -> Iterator[Piece]:
    """Codes such as `&P` stand for a field, and the others start a section or a style."""
    for index, part in enumerate(_HEADER_CODE.split(header)):
        if part == "&&":
            yield "&"
        elif index % 2:
            yield Tag(Role.WORD if part[1] in _HEADER_FIELDS else Role.BREAK, part)
        elif part:
            yield part


def _write_header(pieces: Sequence[Piece]) -> str:
    return xml.escape(escaping(lambda text: text.replace("&", "&&"))(pieces))


def _read(archive: Archive) -> None:
    package = Package(archive, "XLSX", "spreadsheetml|ms-excel")
    workbook = survey(package)
    archive.shares_slots = bool(workbook.table_labels)
    labels = _Labels(workbook.table_labels)
    marks = CellMarks(package, workbook)
    reader = partial(_SheetReader, workbook, FirstCells(archive, workbook), labels, marks)
    package.read(reader, "sharedStrings")
    for name, scanned in workbook.sheets.items():
        with archive.reading(name) as source:
            if edits := reader(archive.document).read(scanned, PREFIXES):
                archive.replace(name, source, xml.edited(source, edits))
    package.read(reader, "table", "comments", "threadedcomments")
    package.read(DrawingReader, "drawing", *DRAWING_PARTS)


XLSX = archive_format(_read, STRUCTURE, marks_review=True)
