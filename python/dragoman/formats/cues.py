"""What subtitle formats share: from cues to whole sentences, and back into the cues' lines."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

from dragoman.errors import InputError
from dragoman.formats.document import Document, Edit
from dragoman.formats.readback import Syntax, Writer
from dragoman.formats.wrapping import HIDDEN, Stop, stops_between, width_of, wrap
from dragoman.text.markup import Piece, Role, Tag, text_of

_NEW_SPEAKER = re.compile(r"[-–—♪\[(]|>>|[A-Z][A-Z .]+:")

# A sentence that runs on is translated whole, within these bounds.
_MOST_CUES = 4
_LONGEST_PAUSE = 1.5
_USUAL_LINES = 2

# Far more than a screen shows.
MAX_CUE_LINES = 100
MAX_CUE_LENGTH = 10_000


class CueMarkup(Protocol):
    """How a format spells the text of a cue."""

    def line_end(self, source: str) -> str:
        """What to write between two lines of a cue."""

    def visible(self, text: str) -> str:
        """The text at its own length, with `HIDDEN` for each character that takes no room."""

    def read(self, text: str, document: Document) -> Iterator[Piece]:
        """The words and tags of a text without line ends."""

    def write(self, pieces: Sequence[Piece]) -> str:
        """The reverse of `read`."""

    def keeps_structure(
        self, source: Sequence[Piece], translation: Sequence[Piece], write: Writer
    ) -> bool:
        """Whether a translation can be written. `write` gives a passage with its line ends."""


@dataclass(slots=True)
class Line:
    number: int
    start: int
    raw: str
    stands_apart: bool = False
    """Whether its markup sets it off from the line above."""
    words: str = ""
    """What a viewer sees of it."""

    @property
    def end(self) -> int:
        return self.start + len(self.raw)


@dataclass(slots=True)
class Cue:
    begins: float
    ends: float
    lines: list[Line] = field(default_factory=list)
    voice: object = None
    """A sentence runs on only into a cue that has the same."""

    def add(self, line: Line) -> None:
        self.lines.append(line)
        check_size(line.number, len(self.lines), line.end - self.lines[0].start)


_Block = list[Line]
"""Lines of one cue that are wrapped again together."""


def check_size(line: int, line_count: int, length: int) -> None:
    if line_count > MAX_CUE_LINES or length > MAX_CUE_LENGTH:
        raise InputError(
            f"the cue at line {line} has more than {MAX_CUE_LINES} lines or"
            f" {MAX_CUE_LENGTH:,} characters; divide it"
        )


def translated_cues(document: Document, cues: list[Cue], markup: CueMarkup) -> Iterator[Edit]:
    """A slot for each passage, with the range of the source that it replaces."""
    source = document.source
    usual_line_end = markup.line_end(source)
    line_counts = {line.start: len(cue.lines) for cue in cues for line in cue.lines}
    passages = list(_passages(cues, markup))
    for index, blocks in enumerate(passages):
        gaps = [source[before[-1].end : after[0].start] for before, after in pairwise(blocks)]
        pieces: list[Piece] = []
        for block, gap in zip(blocks, ["", *gaps], strict=True):
            if gap:
                pieces += " ", Tag(Role.CUT, gap)
            pieces += markup.read(" ".join(line.raw for line in block), document)
        shapes = [
            _Shape(
                len(block),
                max(_USUAL_LINES - line_counts[block[0].start], 0),
                source[block[0].end : block[1].start] if block[1:] else usual_line_end,
                stops_between([line.words for line in block]),
            )
            for block in blocks
        ]
        layout = _Layout(markup, shapes, document.options.line_width)
        first, last = blocks[0][0], blocks[-1][-1]
        fits = all(layout.fits(line.raw) for block in blocks for line in block)
        original = source[first.start : last.end] if fits else None
        syntax = _CueSyntax([layout.write], layout=layout)
        context = _neighbours(passages, index)
        slot = document.slot(pieces, syntax, original, line=first.number, context=context)
        yield first.start, last.end, slot


def _neighbours(passages: Sequence[list[_Block]], index: int) -> str:
    """What is said just before and after a passage."""
    return "\n".join(
        f"{label} subtitle: " + " ".join(line.words for block in passages[at] for line in block)
        for label, at in (("Previous", index - 1), ("Next", index + 1))
        if 0 <= at < len(passages)
    )


def seconds(parts: Sequence[str]) -> float:
    hours, minutes, seconds, fraction = parts
    return float(hours) * 3600 + float(minutes) * 60 + float(f"{seconds}.{fraction}")


def _passages(cues: list[Cue], markup: CueMarkup) -> Iterator[list[_Block]]:
    """What is translated as one: usually a sentence, in a block for each of its cues."""
    blocks: list[_Block] = []
    cue_count = 0
    previous = Cue(0.0, 0.0)
    for cue in cues:
        is_close = abs(cue.begins - previous.ends) <= _LONGEST_PAUSE and cue.voice == previous.voice
        previous = cue
        for line in cue.lines:
            line.words = _words(line.raw, markup)
            starts_cue = line is cue.lines[0]
            if not blocks:
                continues = False
            elif starts_cue:
                continues = is_close and cue_count < _MOST_CUES and _runs_on(blocks[-1][-1], line)
            else:
                continues = _is_wrapped(blocks[-1][-1], line)
            if not continues:
                if blocks:
                    yield blocks
                blocks = [[line]]
                cue_count = 1
            elif starts_cue or blocks[-1][-1].raw[-1] + line.raw[0] in ("><", "}{"):
                blocks.append([line])
                cue_count += starts_cue
            else:
                blocks[-1].append(line)
    if blocks:
        yield blocks


def _runs_on(before: Line, line: Line) -> bool:
    """Whether the first line of a cue continues the sentence of the cue before."""
    last = before.words[-1:]
    return line.words[:1].islower() and (last.isalnum() or last == ",")


def _is_wrapped(before: Line, line: Line) -> bool:
    """Whether a line continues the one above it in its cue."""
    is_new_speaker = _NEW_SPEAKER.match(line.words) or line.stands_apart
    return bool(line.words and before.words) and not is_new_speaker


def _words(raw: str, markup: CueMarkup) -> str:
    shown = html.unescape(markup.visible(raw).replace(HIDDEN, ""))
    return unicodedata.normalize("NFC", shown.strip())


@dataclass(frozen=True, slots=True)
class _Shape:
    """Of a block."""

    line_count: int
    spare_lines: int
    """How many more its cue has room for."""
    line_end: str
    stops: Sequence[Stop]


@dataclass(frozen=True, slots=True)
class _Layout:
    """Puts a passage into the lines of its blocks."""

    markup: CueMarkup
    shapes: Sequence[_Shape]
    width: int | None

    def fits(self, line: str) -> bool:
        return self.width is None or width_of(self.markup.visible(line)) <= self.width

    def write(self, pieces: Sequence[Piece]) -> str:
        return "".join(
            shape.line_end.join(lines) + gap for shape, lines, gap in self._blocks(pieces)
        )

    def caution(self, pieces: Sequence[Piece]) -> str:
        if self.width is None:
            return ""
        for shape, lines, _ in self._blocks(pieces):
            if not all(map(self.fits, lines)):
                return f"A word is longer than the {self.width} characters that a line may have."
            if len(lines) > shape.line_count + shape.spare_lines:
                return f"The text needs {len(lines)} lines of {self.width} characters; shorten it."
        return ""

    def _blocks(self, pieces: Sequence[Piece]) -> Iterator[tuple[_Shape, list[str], str]]:
        """The lines of each, and what stands between it and the next."""
        cuts = [
            i for i, each in enumerate(pieces) if isinstance(each, Tag) and each.role is Role.CUT
        ]
        for shape, start, end in zip(self.shapes, [-1, *cuts], [*cuts, len(pieces)], strict=True):
            words = re.split("[ \r\n]", self.markup.write(pieces[start + 1 : end]))
            # A cue with no text is malformed, and a model may give nothing.
            text = " ".join(filter(None, words)).strip() or "…"
            lines = wrap(text, self.markup.visible(text), shape.line_count, self.width, shape.stops)
            yield shape, lines, text_of(pieces[end : end + 1])


@dataclass(frozen=True, slots=True)
class _CueSyntax(Syntax):
    layout: _Layout = field(kw_only=True)

    def writer_for(self, source: Sequence[Piece], translation: Sequence[Piece]) -> Writer | None:
        write = Syntax.writer_for(self, source, translation)
        if write is None or not self.layout.markup.keeps_structure(source, translation, write):
            return None
        return write

    def caution_for(self, translation: Sequence[Piece]) -> str:
        return self.layout.caution(translation)
