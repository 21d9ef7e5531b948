"""The mark for review in a workbook: conditional formatting that fills the model's cells.

It lies over the cells' own formats, so clearing it brings back all that their author chose.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import groupby, islice

from dragoman.formats import xml
from dragoman.formats.document import MAX_PARTS, Slot
from dragoman.formats.html.tokens import names
from dragoman.formats.office.ooxml import PREFIXES, Package, adding
from dragoman.formats.office.workbook import Workbook, shared_strings_in, without_plain_cells
from dragoman.formats.review import REVIEW_COLOUR, REVIEW_NOTE

_Cell = tuple[int, int]
"""A column and a row."""

_FORMULA = f'ISTEXT("{REVIEW_NOTE}")'  # True anywhere, and tells a reader what the rule is for.
_RANGES_IN_A_RULE = 1000
_ADDRESS = re.compile(r"\$?([A-Z]{1,3})\$?(\d{1,7})")
_AFTER_STYLES = names("tableStyles colors extLst")
_AFTER_RULES = names(
    "dataValidations hyperlinks printOptions pageMargins pageSetup headerFooter rowBreaks"
    " colBreaks customProperties cellWatches ignoredErrors smartTags drawing legacyDrawing"
    " legacyDrawingHF drawingHF picture oleObjects controls webPublishItems tableParts extLst"
)


class CellMarks:
    """Knows which cells show each passage, and which of them have the mark."""

    def __init__(self, package: Package, workbook: Workbook) -> None:
        self._archive = archive = package.archive
        self._workbook = workbook
        self._styles = package.names("styles")[:1]
        self._shared: dict[int, Slot] = {}
        self._own = defaultdict[str, dict[str, Slot]](dict)
        self._marked_strings: set[int] = set()
        self._marked_cells: dict[str, set[_Cell]] = {}
        for name, scanned in workbook.sheets.items():
            if REVIEW_NOTE in scanned:
                self._find_marks(name, scanned)
        for styles in self._styles:
            # Marks are written last, when a refusal would cost the whole translation.
            with archive.reading(styles) as source:
                xml.visit(source, archive.document, PREFIXES, {})
            archive.review_marks[styles] = self._with_style
            archive.review_marks |= {n: partial(self._with_rules, n) for n in workbook.sheets}

    def add_shared(self, index: int, slot: Slot) -> None:
        """Takes the passage of a shared string that some cell shows."""
        if self._styles:
            self._shared[index] = slot
            slot.is_marked = index in self._marked_strings

    def add_own(self, sheet: str, address: str, slot: Slot) -> None:
        """Takes the passage of a cell that holds its text itself."""
        if self._styles and (cell := _cell_at(address)):
            self._own[sheet][address] = slot
            slot.is_marked = cell in self._marked_cells.get(sheet, ())

    def _find_marks(self, name: str, scanned: str) -> None:
        with self._archive.reading(name) as source:
            root = xml.parse(scanned, self._archive.document, PREFIXES)
        rules = [each for each in root.elements("x:conditionalFormatting") if _FORMULA in each.text]
        cells = (cell for rule in rules for cell in _cells_in(rule.get("sqref")))
        marked = self._marked_cells[name] = set(islice(cells, MAX_PARTS))
        self._marked_strings.update(
            index for address, index in shared_strings_in(source) if _cell_at(address) in marked
        )

    def _with_rules(self, name: str, sheet: str) -> str:
        slots = {address: self._shared.get(index) for address, index in shared_strings_in(sheet)}
        slots |= self._own[name]
        cells = [_cell_at(address) for address, slot in slots.items() if slot and slot.in_review]
        ranges = list(_ranges(filter(None, cells)))
        if not ranges:
            return sheet
        root = self._parse(without_plain_cells(sheet))
        x = root.prefix
        priorities = [each.get("priority") for each in root.descendants("x:cfRule")]
        last = max((int(each[:9]) for each in priorities if each.isdecimal()), default=0)
        rules = "".join(
            f'<{x}conditionalFormatting sqref="{" ".join(ranges[at : at + _RANGES_IN_A_RULE])}">'
            f'<{x}cfRule type="expression" dxfId="{self._style_id}" priority="{priority}">'
            f"<{x}formula>{_FORMULA}</{x}formula></{x}cfRule></{x}conditionalFormatting>"
            for priority, at in enumerate(range(0, len(ranges), _RANGES_IN_A_RULE), last + 1)
        )
        return str(xml.edited(sheet, [adding(root, rules, _AFTER_RULES)]))

    @cached_property
    def _style_id(self) -> int:
        styles = self._archive.parse(self._styles[0], PREFIXES).find("x:dxfs")
        return len(list(styles.descendants("x:dxf"))) if styles else 0

    def _with_style(self, styles: str) -> str:
        root = self._parse(styles)
        x = root.prefix
        style = (
            f'<{x}dxf><{x}font><{x}color rgb="FF000000"/></{x}font><{x}fill><{x}patternFill>'
            f'<{x}bgColor rgb="FF{REVIEW_COLOUR}"/></{x}patternFill></{x}fill></{x}dxf>'
        )
        if listed := root.find("x:dxfs"):
            content = listed.replacing_content(listed.inner + style)
            edits = [listed.setting("count", str(self._style_id + 1)), content]
        else:
            edits = [adding(root, f'<{x}dxfs count="1">{style}</{x}dxfs>', _AFTER_STYLES)]
        return str(xml.edited(styles, edits))

    def _parse(self, text: str) -> xml.Element:
        return xml.parse(text, self._archive.document, PREFIXES)


def _cell_at(address: str) -> _Cell | None:
    if not (match := _ADDRESS.fullmatch(address)):
        return None
    column = 0
    for letter in match[1]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return column, int(match[2])


def _letters(column: int) -> str:
    higher, last = divmod(column - 1, 26)
    return (_letters(higher) if higher else "") + chr(ord("A") + last)


def _cells_in(ranges: str) -> Iterator[_Cell]:
    """`ranges` are as in "A1 B2:C5"."""
    for each in ranges.split():
        corners = each.split(":")
        first, last = _cell_at(corners[0]), _cell_at(corners[-1])
        if first and last:
            columns, rows = range(first[0], last[0] + 1), range(first[1], last[1] + 1)
            yield from ((column, row) for column in columns for row in rows)


def _ranges(cells: Iterable[_Cell]) -> Iterator[str]:
    """One for each run of cells down a column."""
    numbered = enumerate(sorted(cells))
    for (column, _), run in groupby(numbered, lambda each: (each[1][0], each[1][1] - each[0])):
        rows = [row for _, (_, row) in run]
        yield ":".join(f"{_letters(column)}{row}" for row in sorted({rows[0], rows[-1]}))
