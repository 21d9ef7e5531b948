"""The page on which a person reads sources and translations side by side."""

from __future__ import annotations

import os
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dragoman.formats import inline
from dragoman.formats.document import Slot
from dragoman.formats.readback import as_written
from dragoman.text.markup import Piece, Role
from dragoman.translation.files import ends

if TYPE_CHECKING:
    from dragoman.formats.document import Document
    from dragoman.translation.reuse.passages import Passage

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>Translation report</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { margin: 2em }
table { border-collapse: collapse; table-layout: fixed; width: 100% }
th { background: Canvas; position: sticky; text-align: start; top: 0 }
th:first-child, th:last-child { width: 17% }
th, td { border-bottom: 1px solid #8884; padding: .4em .6em; vertical-align: top }
td { overflow-wrap: anywhere; white-space: pre-wrap }
td:first-child, td:last-child { font-size: 85% }
.doubtful { background: #f902 }
</style>
<h1>Translation report</h1>
"""
_COLUMNS = "<tr><th>Place</th><th>Source</th><th>Translation</th><th>Notes</th></tr>"
# Left out, a tab or a field would join its neighbours: "Round 1" on page 8 would read "Round 18".
_SIGNS = {Role.BREAK: "\n", Role.WORD: "[…]"}


class _Row(NamedTuple):
    is_doubtful: bool
    markup: str


class ReportPage:
    """One report for several files: give it to each as `report=`, and then call `write`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.file_count = 0
        self._rows: list[_Row] = []
        self._notes: list[str] = []

    def write(self) -> None:
        """Writes the page, with the doubtful passages of all files first."""
        doubtful = [row.markup for row in self._rows if row.is_doubtful]
        others = [row.markup for row in self._rows if not row.is_doubtful]
        summary = f"<p>Passages: {len(self._rows):,}. Doubtful: {len(doubtful):,}.</p>\n"
        table = [f"<table>\n<thead>{_COLUMNS}</thead>\n", *doubtful, *others, "</table>\n"]
        ends.write(self.path, [_HEAD, summary, *self._notes, *table])

    def add(
        self, name: str, document: Document, passages: Sequence[Passage], notes: Sequence[str]
    ) -> None:
        """Takes the passages of one file. `translate_file` calls this."""
        self.file_count += 1
        self._notes += (f'<p class="doubtful">{_text(f"{name}: {each}")}</p>\n' for each in notes)
        shown = (each for each in passages if (each.slots or each.is_existing) and each.translation)
        self._rows += (_row(name, document, passage) for passage in shown)


def _row(name: str, document: Document, passage: Passage) -> _Row:
    warnings = [message for _, message in passage.problems]
    if passage.earlier_warnings:
        warnings.append(f"Earlier warnings: {', '.join(passage.earlier_warnings)}.")
    place = "\n".join(filter(None, [name, str(passage.unit.place)]))
    notes = "\n".join([passage.origin.value.capitalize(), *warnings])
    source, translation = _texts(passage)
    cells = [
        f"<td>{_text(place)}</td>",
        _cell(source, document.source_language),
        _cell(translation, document.language),
        f"<td>{_text(notes)}</td>",
    ]
    start = '<tr class="doubtful">' if warnings else "<tr>"
    return _Row(bool(warnings), f"{start}{''.join(cells)}</tr>\n")


def _texts(passage: Passage) -> tuple[str, str]:
    """Its source and its translation, as the page shows them."""
    unit = passage.unit
    if passage.is_in_archive and isinstance(unit, Slot):
        return _with_signs(unit.source), _with_signs(unit.translation or unit.source)
    return passage.source, passage.translation


def _with_signs(pieces: Sequence[Piece]) -> str:
    parts = (
        piece if isinstance(piece, str) else _SIGNS.get(piece.role, "")
        for piece in as_written(pieces)
    )
    return "".join(parts).strip("\n")


def _cell(text: str, language: str | None) -> str:
    return f'<td lang="{_text(language or "")}" dir="auto">{_text(inline.write(text, str))}</td>'


def _text(text: str) -> str:
    """A file's name may hold bytes that are no characters."""
    return escape(text.encode(errors="replace").decode())
