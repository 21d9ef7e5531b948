"""What depends on a workbook's text, and so limits what can be translated."""

from __future__ import annotations

import html
import posixpath
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import regex

from dragoman.formats import xml
from dragoman.formats.archive import Archive
from dragoman.formats.document import has_letters
from dragoman.formats.office.ooxml import PREFIXES, Package
from dragoman.formats.xml import Element

# A sheet may have millions of cells with no text of their own. They are scanned, not parsed.
_CELL = regex.compile(r"<((?:\w+:)?c)(\s[^<>]*?)?(?:/>|>(?:[^<]+|<(?!/?\1[\s/>]))*+</\1\s*>)")
_ROWS = re.compile(r"<((?:\w+:)?sheetData)>")
_SHARED_STRING = re.compile(
    r"""<(?:\w+:)?c (?=[^<>]*?\st\s*=\s*["']s["']) (?=[^<>]*?\sr\s*=\s*["'](\w+)|)
        \s[^<>]*> \s* <(?:\w+:)?v>(\d{1,9})<""",
    re.VERBOSE,
)
_TYPES_OF_TEXT = ("inlineStr", "'str'", '"str"')
_OWN_TEXT = re.compile(r"""["'](?:inlineStr["']|str["'][^>]*>\s*<(?:\w+:)?v[\s>])""")
_FILTER = re.compile(r"<(?:\w+:)?(?:filter|customFilter)\s[^<>]*/>")
_FORMULA = re.compile(
    r"<(?:\w+:)?(?:f|formula[12]?|definedName|\w+Formula)(?:\s[^<>]*)?(?<!/)>([^<]+)"
)
_STRING = regex.compile(r'(search\(|find\()?"((?:[^"]|"")*+)"')
_COLUMN = regex.compile(r"\[@?((?:'.|[^\[\]'])++)\]")
_ESCAPED_CHARACTER = re.compile(r"_x([0-9A-Fa-f]{4})_")
_TO_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(slots=True)
class Workbook:
    sheet_names: dict[str, str] = field(default_factory=dict)
    """By the name of the sheet's part."""
    sheets: dict[str, str] = field(default_factory=dict)
    """The XML of each sheet, with spaces in the place of cells that hold no text."""
    sought: set[str] = field(default_factory=set)
    """The texts that formulas, lists, filters and pivot tables name, in lower case."""
    patterns: set[str] = field(default_factory=set)
    """Those that are sought with wildcards, or as a part of a cell."""
    has_indirect: bool = False
    """Whether a formula reads a name from a cell."""
    table_labels: set[str] = field(default_factory=set)
    """The headings and total labels that tables repeat."""

    def is_sought(self, text: str) -> bool:
        lower = text.lower()
        return lower in self.sought or any(fnmatchcase(lower, each) for each in self.patterns)


class FirstCells:
    """Finds the first cell that shows a shared string. It scans a sheet only once it must."""

    def __init__(self, archive: Archive, workbook: Workbook) -> None:
        self._archive = archive
        self._workbook = workbook
        self._unscanned = deque(workbook.sheets)
        self._cells: dict[int, str] = {}

    def of(self, index: int) -> str | None:
        while index not in self._cells and self._unscanned:
            name = self._unscanned.popleft()
            sheet = self._workbook.sheet_names.get(name, name)
            for address, shown in shared_strings_in(self._archive.text(name)):
                if shown not in self._cells:
                    self._cells[shown] = f"{sheet}!{address}" if address else sheet
        return self._cells.get(index)


def survey(package: Package) -> Workbook:
    workbook = Workbook()
    archive = package.archive
    names_of_ranges: list[str] = []
    for name in package.names("main"):
        root = archive.parse(name, PREFIXES)
        names_of_ranges += (
            each.get("name") for each in root.descendants("x:sheet", "x:definedName")
        )
        _note_formulas(workbook, root.source)
        workbook.sheet_names |= _sheet_names(package, name, root)
    for name in package.names("worksheet"):
        with archive.reading(name) as source:
            _note_formulas(workbook, source)
            workbook.sheets[name] = without_plain_cells(source)
            for match in _FILTER.finditer(workbook.sheets[name]):
                workbook.sought.add(xml.parse(match[0], archive.document).get("val").lower())
        archive.document.check_cancelled()
    for name in package.names("table", "pivotCacheDefinition"):
        root = archive.parse(name, PREFIXES)
        _note_formulas(workbook, root.source)
        for column in root.descendants("x:tableColumn"):
            labels = column.get("name"), column.get("totalsRowLabel")
            workbook.table_labels.update(map(unescape, labels))
        for each in root.descendants("x:cacheField", "x:filter", "x:customFilter"):
            workbook.sought.add(unescape(each.get("name") or each.get("val")).lower())
    if workbook.has_indirect:
        workbook.sought.update(map(str.lower, names_of_ranges))
    return workbook


def unescape(text: str) -> str:
    """Excel writes `_x000D_` for a character that XML would not keep."""

    def character(match: re.Match[str]) -> str:
        code = int(match[1], 16)
        return match[0] if 0xD800 <= code <= 0xDFFF else chr(code)

    return _ESCAPED_CHARACTER.sub(character, text)


def escape(text: str) -> str:
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _sheet_names(package: Package, name: str, root: Element) -> dict[str, str]:
    folder, file = posixpath.split(name)
    relationships_part = posixpath.join(folder, "_rels", f"{file}.rels")
    if relationships_part not in package.archive:
        return {}
    relationships = package.archive.parse(relationships_part, PREFIXES)
    parts = {
        each.get("Id"): posixpath.normpath(posixpath.join(folder, each.get("Target"))).lstrip("/")
        for each in relationships.elements("Relationship")
    }
    sheets = root.descendants("x:sheet")
    return {parts.get(sheet.get("r:id"), ""): sheet.get("name") for sheet in sheets}


def shared_strings_in(sheet: str) -> Iterator[tuple[str, int]]:
    """The address of each cell that shows a shared string, if it states one, and the index."""
    return ((address, int(index)) for address, index in _SHARED_STRING.findall(sheet))


def without_plain_cells(source: str) -> str:
    """With spaces in the place of the cells that hold no text of their own."""
    start = _ROWS.search(source)
    end = source.rfind(f"</{start[1]}>") if start else -1
    if not start or end < start.end() or any(each in source for each in _TYPES_OF_TEXT):
        return _CELL.sub(_if_it_has_text, source)
    return source[: start.end()] + " " * (end - start.end()) + source[end:]


def _if_it_has_text(cell: regex.Match[str]) -> str:
    return cell[0] if _OWN_TEXT.search(cell[0]) else " " * len(cell[0])


def _note_formulas(workbook: Workbook, source: str) -> None:
    for spelt in set(_FORMULA.findall(source)):
        formula = html.unescape(spelt).lower()
        workbook.has_indirect |= "indirect(" in formula
        for search, string in _STRING.findall(formula):
            text = string.replace('""', '"').lstrip("<>=")  # As in COUNTIF(A:A, "<>done").
            workbook.sought.add(text)
            if (search or "*" in text) and has_letters([text]):
                pattern = text.replace("[", "[[]")
                workbook.patterns.add(f"*{pattern}*" if search else pattern)
            if formula == f'"{string}"':  # The choices of a drop-down list.
                workbook.sought.update(map(str.strip, text.split(",")))
        columns = _COLUMN.findall(_STRING.sub("", formula))
        workbook.sought.update(re.sub("'(.)", r"\1", column) for column in columns)
