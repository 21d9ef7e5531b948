"""HTML. Only passages and attribute values are replaced, so markup keeps its spelling."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import webencodings

from dragoman.formats.document import Document, Edit, Format, Joined, has_letters, has_slots, splice
from dragoman.formats.html import text
from dragoman.formats.html.attributes import CHARSET, StartTags
from dragoman.formats.html.elements import Kept, OpenElements, role_of
from dragoman.formats.html.marks import BlockMarks
from dragoman.formats.html.tokens import Token, tokenize
from dragoman.formats.readback import Syntax
from dragoman.text.markup import COMMENT, Piece, Role, Tag, text_of

_HEAD = 64 << 10  # The bytes in which a page may declare its encoding.
_VALUE_ATTRIBUTE = re.compile(r"(?:^|[:.\[]|ng-?)value\]?$")  # Also as Vue or Angular binds it.
_SVG_TEXT = re.compile(r"<(?:desc|foreignObject|text|title)\b", re.IGNORECASE)
_SVG = re.compile(r"<svg\b", re.IGNORECASE)
_write_plainly = text.writer({})

_HEADING_END = re.compile(r"</h[1-6]\b", re.IGNORECASE)


class Reader:
    """Reads a page, or the stretches of HTML in another format, one after another."""

    def __init__(
        self,
        document: Document,
        is_foreign: Callable[[Token], bool] | None = None,
        marks: BlockMarks | None = None,
    ) -> None:
        self._marks = marks
        self._document = document
        self._start_tags = StartTags(document)
        self._is_foreign = is_foreign or self._start_tags.is_foreign
        self.elements = self.new_elements()
        self._usual_syntax = Syntax([_write_plainly], self._parse)

    def new_elements(self) -> OpenElements:
        """An empty stack, for a stretch whose elements do not reach beyond it."""
        return OpenElements(self._document, self._is_foreign)

    def rereader(self, document: Document) -> Reader:
        """A reader for what this one has written."""
        return Reader(document, self._start_tags.was_foreign)

    def read(self, source: str, line_at: Callable[[int], int], masked: str | None = None) -> Joined:
        """`line_at` gives the document's line for an offset into `source`."""
        return splice(source, self._replacements(tokenize(source, masked), line_at))

    def tag(self, item: Token | Kept, line: int | None) -> Tag:
        """What stands in a sentence for anything but text."""
        if isinstance(item, Token):
            name = COMMENT if item.raw.startswith("<!--") else item.name
            return Tag(role_of(item), self._start_tags.rewrite(item, line), name)
        opener = self._start_tags.rewrite(item.opener, line) if item.opener else ""
        if isinstance(opener, str):
            return Tag(item.role, opener + item.rest)
        return Tag(item.role, Joined([opener, item.rest]))

    def _replacements(
        self, tokens: Iterable[Token], line_at: Callable[[int], int]
    ) -> Iterator[Edit]:
        run: list[tuple[str, Piece]] = []  # Since the last break.
        position = 0  # Where the run starts.
        is_label = False  # Of an option with no value.
        for count, (raw, piece, item) in enumerate(self._pieces(tokens, line_at)):
            self._document.check_size(max(len(run), count // 4))
            if isinstance(piece, str) or piece.role is not Role.BREAK:
                run.append((raw, piece))
                continue
            slot_count = len(self._document.slots)
            yield from self._passages(run, position, line_at, is_label)
            if _HEADING_END.match(raw) and len(self._document.slots) > slot_count:
                self._document.note_heading(self._document.slots[-1])
            position += sum(len(each) for each, _ in run)
            markup = piece.markup
            if self._marks and isinstance(item, Token):
                markup = self._marks.follow(item, markup)
            if markup != raw:
                yield position, position + len(raw), markup
            position += len(raw)
            run = []
            is_label = isinstance(item, Token) and _is_option_without_value(item)
        yield from self._passages(run, position, line_at, is_label)

    def _pieces(
        self, tokens: Iterable[Token], line_at: Callable[[int], int | None]
    ) -> Iterator[tuple[str, Piece, Token | Kept]]:
        """Tags and text that is still escaped, each with its spelling and its token."""
        position = 0
        for item in self.elements.group(tokens):
            if isinstance(item, Kept):
                raw = item.opener.raw + item.rest if item.opener else item.rest
            else:
                raw = item.raw
            if isinstance(item, Token) and item.kind == "text":
                for piece in text.around_code(raw, keeps_lines=self.elements.keeps_lines):
                    spelling = str(piece)
                    if spelling.startswith("<?xml"):
                        yield spelling, Tag(Role.BREAK, text.declaring_utf8(spelling)), item
                    else:
                        yield spelling, piece, item
            elif isinstance(item, Kept) and _is_drawing_with_text(item):
                yield raw, self._drawing(item, line_at(position)), item
            else:
                yield raw, self.tag(item, line_at(position)), item
            position += len(raw)

    def _drawing(self, svg: Kept, line: int | None) -> Tag:
        """One tag in the sentence around it, with slots for its own labels."""
        opener = self.tag(Kept(svg.role, svg.opener, ""), line)
        inside = Reader(self._document, self._is_foreign).read(svg.rest, lambda offset: line or 1)
        return Tag(svg.role, Joined([opener.markup, inside]))

    def _passages(
        self,
        run: list[tuple[str, Piece]],
        position: int,
        line_at: Callable[[int], int],
        is_label: bool,
    ) -> Iterator[Edit]:
        pieces = [piece for _, piece in run]
        tag_end = position - len(">")
        for first, last in _labels(pieces):
            spellings = [spelling for spelling, _ in run[first:last]]
            start = position + _outer_space(pieces[first], str.lstrip)
            position += sum(map(len, spellings))
            end = position - _outer_space(pieces[last - 1], str.rstrip)
            escaped = _trimmed(pieces[first:last])
            original = _original(escaped)
            source = text.unescaped(escaped)
            if has_letters(source):
                if is_label and first == 0:
                    yield tag_end, tag_end, _value_attribute(source)
                syntax = self._syntax(escaped)
                spaced = text.with_spacers(source)
                slot = self._document.slot(spaced, syntax, original, line=line_at(start))
                if self._marks:
                    self._marks.add(slot)
                yield start, end, slot
            elif any(isinstance(piece, Tag) for piece in escaped):
                yield start, end, original

    def _syntax(self, escaped: list[Piece]) -> Syntax:
        if references := text.references_in(escaped):
            return Syntax([text.writer(references)], self._parse)
        return self._usual_syntax

    def _parse(self, written: str) -> list[Piece]:
        if "<" not in written and "{" not in written:  # All tags and code start with one.
            return text.unescaped([written])
        pieces = self.rereader(Document())._pieces(tokenize(written), lambda offset: None)
        return text.unescaped(piece for _, piece, _ in pieces)


def _labels(run: list[Piece]) -> Iterator[tuple[int, int]]:
    """Divides a row of links or badges, which only a style sheet keeps apart, into its items."""
    depth = 0
    ends: list[int] = []
    for index, piece in enumerate(run):
        if isinstance(piece, str):
            if depth == 0 and has_letters(text.unescaped([piece])):
                ends = []
                break
        elif piece.role is Role.OPEN:
            depth += 1
        elif piece.role is Role.CLOSE:
            depth = max(depth - 1, 0)
            if depth == 0 and (piece.name == "a" or _starts_label(run[index + 1 : index + 3])):
                ends.append(index + 1)
    return ((first, last) for first, last in pairwise([0, *ends, len(run)]) if first < last)


def _starts_label(pieces: list[Piece]) -> bool:
    match pieces:
        case [Tag(name=name), str(label)]:
            return label[0].isupper() and name not in ("sub", "sup")
    return False


def _outer_space(piece: Piece, strip: Callable[[str, str], str]) -> int:
    return len(piece) - len(strip(piece, text.SPACE)) if isinstance(piece, str) else 0


def _trimmed(pieces: list[Piece]) -> list[Piece]:
    if isinstance(pieces[0], str):
        pieces[0] = pieces[0].lstrip(text.SPACE)
    if isinstance(pieces[-1], str):
        pieces[-1] = pieces[-1].rstrip(text.SPACE)
    return pieces


def _original(escaped: list[Piece]) -> object:
    """The passage as it is spelt. Where its tags hold slots, it follows their translations."""
    return Joined(escaped) if has_slots(escaped) else text_of(escaped)


def _is_drawing_with_text(item: Kept) -> bool:
    if not item.opener or item.opener.name != "svg":
        return False
    return bool(_SVG_TEXT.search(item.rest)) and not _SVG.search(item.rest)


def _is_option_without_value(token: Token) -> bool:
    if token.kind != "start" or token.name != "option":
        return False
    return not any(map(_VALUE_ATTRIBUTE.search, token.attributes))


def _value_attribute(label: list[Piece]) -> str:
    """An option with no value sends its label to the server, which expects the source's."""
    is_plain = all(isinstance(piece, str) for piece in label)
    return f' value="{html.escape(text_of(label))}"' if is_plain else ""


def _read(source: str, document: Document) -> Joined:
    return Reader(document).read(source, document.line_at)


def _declared_encoding(data: bytes) -> str | None:
    head = data[:_HEAD].decode("latin-1")
    labels = [text.xml_encoding(head.lstrip())]
    for token in tokenize(head):
        if token.name == "meta" and "charset" in token.attributes:
            labels.append(token.attributes["charset"].strip())
        elif token.attributes.get("http-equiv", "").lower() == "content-type":
            labels += [label for _, label in CHARSET.findall(token.attributes.get("content", ""))]
    label = next(filter(None, labels), None)
    # Browsers have their own meanings for labels: "iso-8859-1" is Windows-1252.
    if not (encoding := webencodings.lookup(label or "")):
        return label
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return None if encoding.name.startswith("utf-16") else str(encoding.codec_info.name)


HTML = Format(_read, _declared_encoding)
