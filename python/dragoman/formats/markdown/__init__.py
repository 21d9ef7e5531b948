"""Markdown and MDX. Only the text of blocks is replaced; all else is copied."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import regex
from markdown_it.token import Token

from dragoman.formats import html
from dragoman.formats.document import (
    Document,
    Edit,
    Format,
    Joined,
    Slot,
    free_gradually,
    has_letters,
    splice,
)
from dragoman.formats.html.tokens import TEMPLATE_CODE, tokenize
from dragoman.formats.markdown import front_matter, patterns
from dragoman.formats.markdown.anchors import Anchor, Anchors
from dragoman.formats.markdown.dialect import Parser
from dragoman.formats.markdown.pieces import Inline, InlineReader, masked_expressions
from dragoman.formats.markdown.writing import Spelling
from dragoman.formats.readback import Syntax, Writer
from dragoman.text.lines import lines_of
from dragoman.text.markup import Piece, text_of

Range = tuple[int, int]

_TASK_BOX = re.compile(r"\[[ xX]\]\s+")
_TRAILING_ATTRIBUTES = regex.compile(rf"\s(?:{patterns.ATTRIBUTES}|\{{/\* #[\w-]+ \*/\}})\Z")
_COMMENT_DEFINITION = re.compile(r"\]: ?(?:#|<>)\s")  # [//]: # "A comment"
_PLAIN_WORDS = regex.compile(r"[\p{L}\p{M} '’-]+")
# In these, no dialect finds syntax: no number or keyword starts them, and they hold no address.
_PLAIN_SENTENCES = regex.compile(r"\p{Lu}(?:[\p{L}\d,?!'’()-]|[.:](?![^ ])|\ (?=[\p{L}\d(]))*+")
_HEADING_ID = re.compile(r"[{:\s](?:#|id=)")
_DOCUSAURUS_IMPORT = re.compile(
    r"""^import .{1,200}['"]@(?:docusaurus|site|theme)/""", re.MULTILINE
)


@dataclass(frozen=True, slots=True)
class _Frame:
    """A block's syntax around its text, in which a translation is read back."""

    before: str = ""
    after: str = ""


_ADDED_TITLE = Syntax(
    [lambda pieces: f' "{text_of(pieces)}"'],
    lambda written: [written[2:-1]] if _PLAIN_WORDS.fullmatch(written[2:-1]) else [],
)
_HEADING = _Frame("# ")
_CELL = _Frame("| |\n|-|\n| ", " |")
_FIRST_CELL = _Frame("| |\n|-|\n", " |")  # Of a row that does not start with a bar.
_USUAL_FRAMES = (_Frame(), _HEADING, _CELL, _FIRST_CELL)


@dataclass(frozen=True, slots=True)
class _Placed:
    """A block's text as it stands in the file."""

    text: object
    line_break: str
    """The line end, and the indent or quotation marks that continue the block."""
    is_cell: bool = False

    def __str__(self) -> str:
        text = str(self.text).replace("\n", self.line_break)
        return text.replace("|", "\\|") if self.is_cell else text


class _Reader:
    def __init__(self, source: str, first_line: int, document: Document, *, is_mdx: bool) -> None:
        self._source = source.replace("\0", "\ufffd")
        self._first_line = first_line
        self._document = document
        self._parser = Parser(document, is_mdx=is_mdx)
        self._line_starts = list[int]()
        self._html = html.Reader(document)
        self._inlines = InlineReader(self._parser, document, self._html)
        self._anchors = Anchors(document.source)
        self._syntaxes: dict[tuple[Spelling, _Frame, str], Syntax] = {}
        self._cell_end = 0

    def replacements(self) -> Iterator[Edit]:
        tokens = self._parser.blocks(self._source)
        try:
            yield from self._replacements_in(tokens)
        finally:
            free_gradually(tokens)

    def _replacements_in(self, tokens: Sequence[Token]) -> Iterator[Edit]:
        self._line_starts += accumulate(map(len, lines_of(self._source)), initial=0)
        for index, token in enumerate(tokens):
            self._document.check_cancelled()
            if not (token.map and token.content.strip()):
                continue
            if token.type in ("html_block", "jsx_block"):
                yield from self._html_block(token, token.map[0])
            elif token.type == "shortcodes":
                yield self._arguments(token.content, token.map[0])
            elif token.type == "fence" and "title=" in token.info:
                yield self._arguments(token.markup + token.info, token.map[0])
            elif token.type == "link_definition":
                yield from self._link_definition(token.map[0])
            elif token.type == "implied_title":
                if self._html.elements.translates and self._document.source_language in (
                    "en",
                    None,
                ):
                    yield self._implied_title(token.content, token.map[0])
            elif token.type == "inline":
                self._html.elements.imply_ends("p")
                if self._html.elements.translates:
                    yield from self._block(tokens, index, token.map[0])

    def _block(self, tokens: Sequence[Token], index: int, line: int) -> Iterator[Edit]:
        token = tokens[index]
        text = token.content
        opener = tokens[index - 1]
        following = [each.type for each in tokens[index + 1 : index + 3]]
        if "before" in token.meta:
            frame = _Frame(token.meta["before"], token.meta["after"])
            ((start, _),) = self._locate(text + frame.after, line)
            yield from self._passage(text, [(start, start + len(text))], line, frame)
        elif opener.tag in ("th", "td"):
            yield from self._cell(text, line)
        elif opener.type == "heading_open":
            frame = _HEADING if opener.markup.startswith("#") else _Frame()
            yield from self._heading(text, line, frame)
        elif following == ["paragraph_close", "definition"]:  # Each line is a term.
            for number, term in enumerate(text.split("\n"), line):
                yield from self._paragraph(term.strip(" \t"), number)
        else:
            yield from self._paragraph(text, line)

    def _paragraph(self, text: str, line: int) -> Iterator[Edit]:
        if box := _TASK_BOX.match(text):
            line += box[0].count("\n")
            text = text[box.end() :]
        text, ranges, _ = self._without_attributes(text, line)
        yield from self._passage(text, ranges, line, _Frame())

    def _heading(self, text: str, line: int, frame: _Frame) -> Iterator[Edit]:
        text, ranges, attributes = self._without_attributes(text, line)
        self._document.heading = ""
        markup = ""
        if not _HEADING_ID.search(attributes):
            tokens = self._parser.inlines(text)
            markup = self._anchors.markup(tokens, has_attributes=bool(attributes))
        for start, end, passage in self._passage(text, ranges, line, frame):
            yield start, end, passage
            if isinstance(passage, Slot):
                yield end, end, Anchor(passage, markup)
        self._document.heading = text

    def _cell(self, text: str, line: int) -> Iterator[Edit]:
        spelt = text.replace("|", "\\|")
        line_start, line_end = self._line_starts[line : line + 2]
        start = self._source.index(spelt, max(line_start, self._cell_end), line_end)
        is_first = self._cell_end <= line_start and "|" not in self._source[line_start:start]
        self._cell_end = start + len(spelt)
        yield from self._passage(
            text, [(start, self._cell_end)], line, _FIRST_CELL if is_first else _CELL
        )

    def _without_attributes(self, text: str, line: int) -> tuple[str, list[Range], str]:
        """A block's text, where its lines are, and the attributes that follow it."""
        ranges = self._locate(text, line)
        match = _TRAILING_ATTRIBUTES.search(text) if text.endswith("}") else None
        if not match or match[0][0] == "\n":
            return text, ranges, ""
        bare = text[: match.start()].rstrip(" \t")
        start, end = ranges[-1]
        ranges[-1] = start, max(start, end - (len(text) - len(bare)))
        return bare, ranges, match[0]

    def _passage(
        self, text: str, ranges: Sequence[Range], line: int, frame: _Frame
    ) -> Iterator[Edit]:
        start, end = ranges[0][0], ranges[-1][1]
        line += self._first_line
        is_cell = frame in (_CELL, _FIRST_CELL)
        line_break = self._line_break(ranges)
        inline = self._inlines.read(self._parser.inlines(text), line)
        original: object = self._source[start:end]
        if inline.has_slots:
            original = _Placed(inline.spelt, line_break, is_cell)
        if has_letters(inline.pieces):
            syntax = self._syntax(inline, frame, line_break)
            yield start, end, self._document.slot(inline.pieces, syntax, original, line=line)
        elif inline.has_slots:
            yield start, end, original

    def _syntax(self, inline: Inline, frame: _Frame, line_break: str) -> Syntax:
        """Most passages share theirs, which saves memory."""
        spelling = self._inlines.spelling(inline)
        key = spelling, frame, line_break
        if key not in self._syntaxes:
            is_cell = frame in (_CELL, _FIRST_CELL)
            writers = [partial(_place, write, line_break, is_cell) for write in spelling.writers()]
            self._syntaxes[key] = Syntax(writers, partial(self._reread, frame, line_break))
        return self._syntaxes[key]

    def _reread(self, frame: _Frame, line_break: str, written: str) -> list[Piece]:
        """The pieces of a passage, or none if it is no longer the whole text of one block."""
        if frame in _USUAL_FRAMES and _PLAIN_SENTENCES.fullmatch(written):
            return [written]
        written = written.replace(line_break, "\n")
        tokens = self._parser.trial_blocks(frame.before + written + frame.after)
        texts = [token.content for token in tokens if token.type == "inline" and token.content]
        expected = written.replace("\\|", "|") if frame in (_CELL, _FIRST_CELL) else written
        if texts != [expected] or (not frame.before and _TASK_BOX.match(written)):
            return []
        return self._inlines.reread(expected)

    def _link_definition(self, line: int) -> Iterator[Edit]:
        start, end = self._line_starts[line : line + 2]
        text = self._source[start:end]
        if self._html.elements.translates and not _COMMENT_DEFINITION.search(text):
            yield start, end, self._inlines.with_title(text, self._first_line + line)

    def _implied_title(self, title: str, line: int) -> Edit:
        """Writes out the title that MkDocs would make of a box's English type."""
        start, end = self._line_starts[line : line + 2]
        end = start + len(self._source[start:end].rstrip())
        slot = self._document.slot([title], _ADDED_TITLE, "", line=self._first_line + line)
        return end, end, slot

    def _arguments(self, text: str, line: int) -> Edit:
        ranges = self._locate(text, line)
        start, end = ranges[0][0], ranges[-1][1]
        raw = self._source[start:end]
        return start, end, self._inlines.with_arguments(raw, self._first_line + line)

    def _html_block(self, token: Token, first: int) -> Iterator[Edit]:
        ranges = self._locate(token.content.rstrip(), first)
        start, end = ranges[0][0], ranges[-1][1]
        text = self._source[start:end]
        is_quoted = text.count(">") != token.content.count(">")
        if is_quoted:
            text = token.content.strip()
        line_starts = [0, *accumulate(map(len, lines_of(text)))]
        masked = masked_expressions(text) if token.type == "jsx_block" else text
        # Its first tag may be all that makes it a block of HTML, so that tag stays in front.
        opener = next(tokenize(text, masked))
        if opener.kind == "text" and not TEMPLATE_CODE.match(text):
            return  # A tag that goes on past a blank line.
        split = len(opener.raw) if opener.kind != "text" else 0
        if not (text.startswith("<!") or text[split:].lstrip(" \t").startswith(("\r", "\n"))):
            split = 0
        parts = Joined()
        for left, right in (0, split), (split, len(text)):
            line_at = partial(_line_at, line_starts, self._first_line + first, left)
            parts += self._html.read(text[left:right], line_at, masked[left:right])
        yield start, end, _Placed(parts, self._line_break(ranges)) if is_quoted else parts

    def _locate(self, text: str, first: int) -> list[Range]:
        """Where the lines of a block's text are. Each is the last of its kind in its line."""
        ranges = []
        for number, line in enumerate(text.split("\n"), first):
            bare = line.strip(" \t")
            found = self._source.rindex(bare, *self._line_starts[number : number + 2])
            ranges.append((found, found + len(bare)))
        return ranges

    def _line_break(self, ranges: Sequence[Range]) -> str:
        if len(ranges) == 1:
            return "\n"
        between = self._source[ranges[0][1] : ranges[1][0]]
        return between.lstrip(" \t")


def _place(write: Writer, line_break: str, is_cell: bool, pieces: Sequence[Piece]) -> str:
    return str(_Placed(re.sub(r"\n[ \t]+", "\n", write(pieces)), line_break, is_cell))


def _line_at(line_starts: Sequence[int], first_line: int, shift: int, offset: int) -> int:
    return first_line + bisect_right(line_starts, shift + offset) - 1


def _read(source: str, document: Document, *, is_mdx: bool) -> Joined:
    length = front_matter.length(source)
    matter, body = source[:length], source[length:]
    head = splice(matter, front_matter.replacements(matter, document))
    is_mdx = is_mdx or _DOCUSAURUS_IMPORT.search(body.partition("```")[0]) is not None
    reader = _Reader(body, max(len(lines_of(matter)), 1), document, is_mdx=is_mdx)
    return Joined([head, splice(body, reader.replacements())])


MARKDOWN = Format(partial(_read, is_mdx=False))
MDX = Format(partial(_read, is_mdx=True))
