"""A block's inline tokens as the text and tags of a passage."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import regex
from markdown_it.token import Token

from dragoman.formats import html
from dragoman.formats.document import Document, Joined, has_letters, has_slots, splice
from dragoman.formats.html import tokens as html_tokens
from dragoman.formats.html.elements import Kept
from dragoman.formats.html.text import code_tag
from dragoman.formats.markdown import patterns, writing
from dragoman.formats.markdown.dialect import Parser
from dragoman.formats.readback import Syntax
from dragoman.text.markup import Piece, Role, Tag, text_of

_ADDRESS = re.compile(
    r"(\b(?:https?://|www\.)(?:[!#-'*-;=?-Z^_a-z~]|\([\w%-]*\))+(?<![.,;:!?'*_~]))"
)
_EXPRESSION = regex.compile(patterns.EXPRESSION)
_READ_ARGUMENT = re.compile(r'(?<=[\s{])(?:alt|caption|label|summary|title)="([^"\\{}\n]*)"')
# Plain words only. Some generators take options in a title, such as ":size=50" or "width=50".
_TITLE_TEXT = r"""[^"\\`{}<>&|=\[\]\n]+"""
_LINK_TITLE = regex.compile(rf"""\s"(?!:)(?P<title>{_TITLE_TEXT})"\s*+\)?\Z""")
_TITLE_SYNTAX = Syntax([text_of], lambda title: [title] if re.fullmatch(_TITLE_TEXT, title) else [])
_ROLES = {"point": Role.POINT, "attributes": Role.POINT, "hardbreak": Role.BREAK}


@dataclass(slots=True)
class Inline:
    """The text of a block, parsed."""

    pieces: list[Piece] = field(default_factory=list)
    spelt: Joined = field(default_factory=Joined)
    """The same as Markdown. It follows the translations of the slots in its tags."""
    unescaped: Counter[str] = field(default_factory=Counter)
    """The signs that could be syntax, but that its text writes plainly."""
    characters: set[str] = field(default_factory=set)
    """All that its text writes plainly."""
    escapes: dict[str, str] = field(default_factory=dict)
    """How it spells the characters that it escapes."""

    @property
    def has_slots(self) -> bool:
        return has_slots(self.pieces)

    def add(self, piece: Piece, spelling: str | None = None) -> None:
        self.pieces.append(piece)
        self.spelt.append(piece if spelling is None else spelling)


@dataclass(slots=True)
class _Markdown(html_tokens.Token):
    """A token of Markdown among those of HTML, to which it is text."""

    token: Token = field(kw_only=True)


class InlineReader:
    """Reads the text of blocks. Image labels and attributes get slots of their own."""

    def __init__(self, parser: Parser, document: Document, html_reader: html.Reader) -> None:
        self._parser = parser
        self._document = document
        self._html = html_reader

    def read(self, tokens: Sequence[Token], line: int | None) -> Inline:
        inline = Inline()
        for item in self._html.new_elements().group(_as_html(tokens)):
            if isinstance(item, Kept) or not isinstance(item, _Markdown):
                inline.add(self._html.tag(item, line))
            else:
                self._add(inline, item.token, item.raw, line)
        return inline

    def reread(self, written: str) -> list[Piece]:
        """The pieces of a text that was written for the document."""
        scratch = Document()
        reader = InlineReader(self._parser, scratch, self._html.rereader(scratch))
        return reader.read(self._parser.inlines(written), None).pieces

    def spelling(self, inline: Inline) -> writing.Spelling:
        escapes = {
            key: each for key, each in inline.escapes.items() if key not in inline.characters
        }
        return writing.Spelling.of(inline.unescaped, escapes, is_mdx=self._parser.is_mdx)

    def with_arguments(self, raw: str, line: int | None) -> object:
        """Shortcodes or a fence's first line, with slots for the arguments that people read."""
        syntax = Syntax([text_of], _parse_argument)
        slots = [
            (*match.span(1), self._document.slot([match[1]], syntax, match[1], line=line))
            for match in _READ_ARGUMENT.finditer(raw)
            if has_letters([match[1]]) and not _is_file_name(match[1], raw)
        ]
        return splice(raw, slots) if slots else raw

    def _add(self, inline: Inline, token: Token, raw: str, line: int | None) -> None:
        previous = inline.pieces[-1] if inline.pieces else None
        if token.type == "text":
            _add_text(inline, token.content)
        elif token.type == "text_special":
            inline.add(token.content.replace("\n", " "), raw)
            if raw != token.content:
                inline.escapes[token.content] = raw
        elif token.type == "softbreak":
            inline.add(" ", "\n")
        elif token.type == "attributes" and isinstance(previous, Tag):
            # They belong to what they touch.
            is_plain = isinstance(previous.markup, str)
            markup = f"{previous}{raw}" if is_plain else Joined([previous.markup, raw])
            inline.pieces[-1] = inline.spelt[-1] = replace(previous, markup=markup)
        elif token.type == "image":
            label = self._label(token, line)
            tail = self.with_title(token.meta["tail"], line)
            is_kept = isinstance(label, str) and isinstance(tail, str)
            inline.add(Tag(Role.POINT, raw if is_kept else Joined(["![", label, tail])))
        elif token.type == "link_close" and token.markup != "autolink":
            inline.add(Tag(Role.CLOSE, self.with_title(raw, line), token.tag))
        elif token.type == "template":
            inline.add(code_tag(raw))
        elif token.type == "shortcodes":
            inline.add(Tag(Role.WORD, self.with_arguments(raw, line)))
        elif token.nesting and token.markup != "autolink":
            inline.add(Tag(Role.OPEN if token.nesting > 0 else Role.CLOSE, raw, token.tag))
        else:
            inline.add(Tag(_ROLES.get(token.type, Role.WORD), raw))

    def with_title(self, tail: str, line: int | None) -> object:
        """The end of a link, an image or a link's definition, with a slot for its title."""
        match = _LINK_TITLE.search(tail)
        if not (match and has_letters([match["title"]])):
            return tail
        slot = self._document.slot([match["title"]], _TITLE_SYNTAX, match["title"], line=line)
        return splice(tail, [(*match.span("title"), slot)])

    def _label(self, image: Token, line: int | None) -> object:
        label = self.read(image.children or [], line)
        if not has_letters(label.pieces):
            return label.spelt if label.has_slots else image.content
        del label.unescaped["["], label.unescaped["]"]
        syntax = Syntax(self.spelling(label).writers(), self.reread)
        return self._document.slot(label.pieces, syntax, label.spelt, line=line)


def masked_expressions(jsx: str) -> str:
    """JSX with filler in the place of its JavaScript."""
    return _EXPRESSION.sub(html_tokens.mask, jsx)


def _as_html(tokens: Sequence[Token]) -> Iterator[html_tokens.Token]:
    remaining = iter(tokens)
    for token in remaining:
        if token.type == "html_inline":
            tag, *rest = html_tokens.tokenize(token.content, masked_expressions(token.content))
            yield html_tokens.Token("other", token.content) if rest or tag.kind == "text" else tag
            continue
        if token.markup == "autolink":
            token = next(each for each in remaining if each.type == "link_close")
        yield _Markdown("text", _spelling(token), token=token)


def _spelling(token: Token) -> str:
    if token.type == "text":
        return token.content
    if token.type == "softbreak":
        return "\n"
    if token.type == "hardbreak":
        return "\\\n" if "raw" in token.meta else "  \n"
    if token.type in ("link_open", "link_close") and token.markup != "autolink":
        return str(token.meta.get("tail", "["))
    return str(token.meta.get("raw") or token.markup or token.content)


def _add_text(inline: Inline, text: str) -> None:
    """An address becomes a tag, since an escape inside it would break its link."""
    for index, part in enumerate(_ADDRESS.split(text)):
        if index % 2:
            inline.add(Tag(Role.WORD, part))
        elif part:
            inline.add(part)
            inline.unescaped.update(writing.risky_signs(part))
            inline.characters.update(part)


def _is_file_name(argument: str, raw: str) -> bool:
    """A block of code is titled with one more often than with a single word."""
    return " " not in argument and not raw.startswith("{{")


def _parse_argument(written: str) -> list[Piece]:
    """Generators disagree on escapes in quoted arguments, so what needs one is refused."""
    return [] if re.search(r'["`\\{}\n]', written) else [written]
