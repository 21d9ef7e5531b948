"""CSV and TSV. The cells of the chosen columns are replaced where they stand."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import regex

from dragoman.errors import InputError
from dragoman.formats.document import Document, Edit, Format, Joined, splice
from dragoman.formats.readback import Syntax, Writer
from dragoman.text.markup import Piece, text_of
from dragoman.text.words import LETTER

ROWS_SEARCHED = 30  # For the headings, which a title or notes may precede.

_EXCEL_DELIMITER = regex.compile(r'"?sep=([^\r\n])"?(?:\r\n?|\n)', regex.IGNORECASE)
_ROW_END = regex.compile(r"\r\n?|\n|\Z")
_FORMULA_SIGNS = ("=", "+", "-", "@")
_CONSTANTS = {"TRUE", "FALSE", "true", "false", "NULL", "null", "NA", "N/A", "#N/A", "NaN"}
_NO_DELIMITER = "\n"  # For a table of one column, where any sign may be text.


class _Cell(NamedTuple):
    text: str
    start: int
    end: int
    is_quoted: bool


@dataclass(frozen=True, slots=True)
class _Layout:
    delimiter: str
    columns: Sequence[int]
    """Those to translate, counted from 0."""
    headings: Sequence[_Cell] = ()


def read(delimiters: str, source: str, document: Document) -> Joined:
    """`delimiters` are those that the file may have, the likeliest first."""
    declared = _EXCEL_DELIMITER.match(source)
    table = _Table(document, declared.end() if declared else 0)
    layout = table.layout(declared[1] if declared else delimiters)
    return splice(source, table.translated_cells(layout))


CSV = Format(partial(read, ",;\t|"), keeps_byte_order_mark=True)
TSV = Format(partial(read, "\t,;|"), keeps_byte_order_mark=True)


class _Table:
    def __init__(self, document: Document, start: int) -> None:
        self._document = document
        self._source = document.source
        self._start = start

    def layout(self, delimiters: str) -> _Layout:
        """Finds the delimiter and the row of headings."""
        heads = {delimiter: self._head(delimiter) for delimiter in delimiters}
        # The delimiter is the one that gives the most rows of one width.
        ranked = sorted(heads, key=lambda each: _regularity(heads[each]), reverse=True)
        wanted = self._document.options.columns
        found = [
            _Layout(delimiter, columns, row)
            for delimiter in ranked
            for row in heads[delimiter]
            if (columns := _headed_columns(wanted, row))
        ]
        if found:
            # A title may be a heading's word alone, so a row of the usual width goes first.
            width = _regularity(heads[ranked[0]])[1]
            is_regular = 2 * _regularity(heads[ranked[0]])[0] > len(heads[ranked[0]])
            full = [each for each in found if is_regular and _filled(each.headings) == width]
            best = (full or found)[0]
            return best if len(best.headings) > 1 else _Layout(_NO_DELIMITER, [0], best.headings)
        rows = heads[ranked[0]]
        if not rows:
            list(islice(self._rows(ranked[0], self._start), 1))  # Raises, if a quote is the cause.
            return _Layout(ranked[0], [])
        numbers = [str(each).strip() for column in wanted for each in str(column).split(",")]
        if numbers and all(_is_column_number(each, max(map(len, rows))) for each in numbers):
            return _Layout(ranked[0], sorted({int(each) - 1 for each in numbers}))
        raise InputError(_missing_columns(wanted, max(rows, key=_filled)))

    def translated_cells(self, layout: _Layout) -> Iterator[Edit]:
        syntaxes = {
            is_quoted: _CellSyntax([partial(_write, layout.delimiter, is_quoted)])
            for is_quoted in (False, True)
        }
        headings = [cell.text for cell in layout.headings]
        start = layout.headings[0].start if headings else self._start
        for row in self._rows(layout.delimiter, start):
            if [cell.text for cell in row] == headings:
                continue
            if headings and _filled(row[len(headings) :]):
                raise InputError(
                    f"line {self._document.line_at(row[0].start)} has more cells than there are"
                    f" headings. Put quotes around a text with {layout.delimiter!r} in it"
                )
            for column in layout.columns:
                if column < len(row) and _is_text(cell := row[column]):
                    slot = self._document.slot(
                        [cell.text],
                        syntaxes[cell.is_quoted],
                        self._source[cell.start : cell.end],
                        line=self._document.line_at(cell.start),
                        context=headings[column] if headings else "",
                    )
                    yield cell.start, cell.end, slot

    def _head(self, delimiter: str) -> list[list[_Cell]]:
        """The first rows that are not empty, as far as they can be read with a delimiter."""
        rows: list[list[_Cell]] = []
        try:
            for row in islice(filter(_filled, self._rows(delimiter, self._start)), ROWS_SEARCHED):
                rows.append(row)
        except InputError:
            pass
        return rows

    def _rows(self, delimiter: str, position: int) -> Iterator[list[_Cell]]:
        sign = regex.escape(delimiter)
        # Many programs write TSV with no quoting, so there a stray quote is text.
        unquoted = "" if delimiter == "\t" else '(?! *+")'
        quoted = r'(?:[^"]++|"")*+'
        pattern = regex.compile(
            rf' *+(?P<cell>"{quoted}") *(?=[{sign}\r\n]|\Z)|{unquoted}[^{sign}\r\n]*'
        )
        row: list[_Cell] = []
        while position < len(self._source) or row:
            self._document.check_cancelled()
            self._document.check_size(len(row))
            if not (match := pattern.match(self._source, position)):
                raise InputError(
                    f"line {self._document.line_at(position)} has a quoted cell that does not end"
                    " at its closing quote. A quote within a cell must be doubled"
                )
            if match["cell"]:
                row.append(_Cell(match["cell"][1:-1].replace('""', '"'), *match.span("cell"), True))
            else:
                row.append(_Cell(match[0], *match.span(), False))
            position = match.end() + 1
            if end := _ROW_END.match(self._source, match.end()):
                yield row
                row, position = [], end.end()


def _filled(row: Sequence[_Cell]) -> int:
    return sum(bool(cell.text.strip()) for cell in row)


def _regularity(rows: Sequence[Sequence[_Cell]]) -> tuple[int, int]:
    """How many rows have the commonest width above 1, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _is_column_number(name: str, width: int) -> bool:
    return name.isdecimal() and len(name) < 10 and 1 <= int(name) <= width


def _headed_columns(wanted: Sequence[str | int], row: Sequence[_Cell]) -> list[int]:
    """The wanted columns, if the row has the heading of each that is named."""
    headings = [cell.text for cell in row]
    loose = list(map(_loosely, headings))
    names: list[str | int] = []
    for each in wanted:  # The command line gives "title,body" as one.
        is_list = isinstance(each, str) and _loosely(each) not in loose
        names += str(each).split(",") if is_list else [each]
    columns: set[int] = set()
    is_headed = False
    for name in names:
        exact = [i for i, heading in enumerate(headings) if heading == name]
        alike = [i for i, heading in enumerate(loose) if heading == _loosely(str(name))]
        if isinstance(name, str) and alike and name.strip() and not name.strip().isdecimal():
            columns.update(exact or alike)
            is_headed = True
        elif _is_column_number(str(name).strip(), len(row)):
            columns.add(int(name) - 1)
        elif exact:  # A year, say.
            columns.update(exact)
            is_headed = True
        else:
            return []
    return sorted(columns) if is_headed else []


def _loosely(heading: str) -> str:
    return " ".join(unicodedata.normalize("NFC", heading).casefold().replace("_", " ").split())


def _missing_columns(wanted: Sequence[str | int], row: Sequence[_Cell]) -> str:
    headings = ", ".join(repr(cell.text[:60]) for cell in row[:30])
    if not wanted:
        return f"name the columns to translate, with --columns or columns=. It has {headings}"
    return f"it has no column {' or no '.join(map(repr, wanted))}. It has {headings}"


def _is_text(cell: _Cell) -> bool:
    is_constant = cell.text.startswith("=") or cell.text in _CONSTANTS
    return not is_constant and LETTER.search(cell.text) is not None


def _write(delimiter: str, is_quoted: bool, pieces: Sequence[Piece]) -> str:
    text = text_of(pieces)
    # A spreadsheet of another country may divide the cells at another sign.
    signs = "\t\r\n" if delimiter == "\t" else f'{delimiter},;"\t\r\n'
    needs_quotes = any(sign in text for sign in signs) or text.lstrip().startswith('"')
    return '"' + text.replace('"', '""') + '"' if is_quoted or needs_quotes else text


class _CellSyntax(Syntax):
    """Refuses a translation that a spreadsheet would run as a formula, or a shop show as a tag."""

    def writer_for(self, source: Sequence[Piece], translation: Sequence[Piece]) -> Writer | None:
        before, after = text_of(source), text_of(translation)
        start = after.lstrip()[:1]
        if start in _FORMULA_SIGNS and not before.lstrip().startswith(start):
            return None
        if after.count("<") > before.count("<"):
            return None
        return Syntax.writer_for(self, source, translation)
