"""From a paragraph's runs of formatted text to a sentence with tags in it, and back.

Editors cut text into runs anywhere, even inside words. Runs that look alike are joined. The
paragraph's own style needs no tags, and each other style becomes a pair of them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeAlias

import regex

from dragoman.formats.document import has_letters
from dragoman.formats.office import code
from dragoman.formats.readback import Writer
from dragoman.text.markup import Piece, Role, Tag, merged
from dragoman.text.spans import Protected
from dragoman.text.words import UNSPACED

Feature: TypeAlias = tuple[str, str]
"""One thing that a reader sees of a style, as a name and a value: `("color", "FF0000")`."""

SUPERSCRIPT: Feature = ("sup", "")
SUBSCRIPT: Feature = ("sub", "")
UNDERLINE = "u"

_MOST_OPEN_RANGES = 16
_ORDINAL_ENDINGS = ("st", "nd", "rd", "th")
_EMPHASIS = frozenset(["b", "i", UNDERLINE])
_WORD_CHARACTER = regex.compile(rf"[\w--[{UNSPACED}]]", regex.VERSION1)
_LAST_WORD = regex.compile(rf"{_WORD_CHARACTER.pattern}+", regex.VERSION1 | regex.REVERSE)
_GAP = regex.compile(r"(?<=\S)( {3,})(?=\S)")  # Typed for a tab, as in "Name:      Date:".


@dataclass(frozen=True, slots=True)
class Style:
    """Character formatting. Two styles are equal if they look alike."""

    features: frozenset[Feature]
    write: Callable[[str], str] = field(compare=False)
    """Gives the XML for a text in this style."""
    write_marked: Callable[[str], str] | None = field(default=None, compare=False)
    """The same with a highlight that asks for review, where the format has one."""


@dataclass(frozen=True, slots=True, eq=False)
class OfficeTag(Tag):
    """Its `markup` is a short form for people, since the XML may run to pages."""

    xml: object = ""
    style: Style | None = None
    """Of an opening tag: the style of the text inside."""
    end_xml: object = ""
    """Of an opening tag: what ends it."""


class Text(NamedTuple):
    text: str
    style: Style


class Group(NamedTuple):
    """Something around text, such as a link or a comment's range."""

    name: str
    xml: object
    items: list[Item]
    end_xml: object


class Edge(NamedTuple):
    """The start or the end of a range, whose other edge may be in another paragraph."""

    name: str
    id: str
    is_start: bool
    tag: OfficeTag
    """What stands for it if it is alone."""


Item: TypeAlias = Text | Group | Edge | OfficeTag


def atom(role: Role, name: str, xml: object, shown: str = "") -> OfficeTag:
    """A tag for something that holds no text of the sentence. `shown` is what a field displays."""
    sample = int(shown) if shown.isdecimal() and len(shown) < 10 else None
    return OfficeTag(role, f"<{name}/>", name, sample, xml)


def edge(name: str, id: str, xml: object, *, is_start: bool) -> Edge:
    return Edge(name, id, is_start, atom(Role.POINT, name, xml))


def nested(
    items: Iterable[Item],
    is_wanted: Callable[[Edge], bool],
    enclose: Callable[[Edge, list[Item], Edge], Item],
) -> list[Item]:
    """Makes one item of each range that has both its edges here, unless it crosses another."""
    result: list[Item] = []
    starts: list[tuple[Edge, int]] = []
    for item in items:
        if isinstance(item, Edge) and is_wanted(item):
            keys = [(start.name, start.id) for start, _ in starts]
            if item.is_start:
                starts.append((item, len(result)))
                del starts[:-_MOST_OPEN_RANGES]
            elif (item.name, item.id) in keys:
                while keys.pop() != (item.name, item.id):
                    continue
                start, position = starts[len(keys)]
                del starts[len(keys) :]
                result[position:] = [enclose(start, result[position + 1 :], item)]
                continue
        result.append(item)
    return result


def with_plain_ordinals(items: Sequence[Item]) -> list[Item]:
    """Lowers the "th" of an English 4th, which Word raises, so that the model reads it."""
    plain: list[Item] = []
    for item in items:
        before = plain[-1] if plain else None
        if isinstance(item, Group):
            plain.append(item._replace(items=with_plain_ordinals(item.items)))
        elif isinstance(item, Text) and isinstance(before, Text) and _is_ordinal(before, item):
            plain.append(Text(item.text, before.style))
        else:
            plain.append(item)
    return plain


def _is_ordinal(number: Text, ending: Text) -> bool:
    is_raised = SUPERSCRIPT in ending.style.features
    return is_raised and number.text[-1:].isdecimal() and ending.text.rstrip() in _ORDINAL_ENDINGS


class Sentence(NamedTuple):
    """A paragraph's pieces, and the writers for them and for their translation."""

    pieces: list[Piece]
    write: Writer
    write_marked: Writer


def sentence(items: Sequence[Item]) -> Sentence:
    """`items` have words."""
    joined = items if len(items) == 1 and isinstance(items[0], Text) else _joined(items)
    style = _main_style(joined)
    pieces = list(merged(_pieces(joined, style)))
    return Sentence(pieces, partial(_write, style), partial(_write, style, is_marked=True))


@dataclass(frozen=True, slots=True)
class Untranslated:
    """Items that stay as they are. Their `str()` follows any slots inside them."""

    items: list[Item]

    def __str__(self) -> str:
        return "".join(map(_spelling, self.items))


def _spelling(item: Item) -> str:
    if isinstance(item, Text):
        return item.style.write(item.text)
    if isinstance(item, Group):
        return f"{item.xml}{Untranslated(item.items)}{item.end_xml}"
    return str(item.tag.xml if isinstance(item, Edge) else item.xml)


def text_in(items: Iterable[Item]) -> str:
    return "".join([each.text for each in texts_in(items)])


def texts_in(items: Iterable[Item]) -> Iterator[Text]:
    for item in items:
        if isinstance(item, Text):
            yield item
        elif isinstance(item, Group):
            yield from texts_in(item.items)


def _joined(items: Iterable[Item]) -> list[Item]:
    """With a group for each range, and one text for neighbours that look alike."""
    grouped = nested(items, lambda each: each.tag.role is Role.POINT, _range)
    settled = [_settled(item) for item in grouped if not isinstance(item, Text) or item.text]
    if any(map(_is_point, settled)):
        settled = list(_with_whole_words(settled))
    joined: list[Item] = []
    for style, alike in groupby(settled, lambda item: isinstance(item, Text) and item.style):
        neighbours = list(alike)
        joined += [_one_text(list(texts_in(neighbours)))] if style else neighbours
    return joined


def _range(start: Edge, items: list[Item], end: Edge) -> Group:
    return Group(start.name, start.tag.xml, items, end.tag.xml)


def _settled(item: Item) -> Item:
    """Makes a single tag of what has no text to hold."""
    if isinstance(item, Edge):
        return item.tag
    if not isinstance(item, Group):
        return item
    group = item._replace(items=_joined(item.items))
    tags = [each for each in group.items if isinstance(each, OfficeTag)]
    if len(tags) < len(group.items):
        return group
    roles = {tag.role for tag in tags}
    role = next((each for each in (Role.BREAK, Role.WORD) if each in roles), Role.POINT)
    return atom(role, group.name, Untranslated([group]))


def _is_point(item: Item) -> bool:
    return isinstance(item, OfficeTag) and item.role is Role.POINT


def _with_whole_words(items: Iterable[Item]) -> Iterator[Item]:
    """Moves a bookmark or a tracked deletion that is inside a word to the start of the word."""
    word: list[Item] = []
    points: list[Item] = []
    for item in items:
        if word and _is_point(item):
            points.append(item)
            continue
        text = text_in([item])
        if not _WORD_CHARACTER.match(text):
            yield from word
            word = []
        yield from points
        points = []
        last_word = _LAST_WORD.match(text)
        if not last_word or last_word.start() > 0:
            yield from word
            word = []
        if last_word and last_word.start() > 0 and isinstance(item, Text):
            yield item._replace(text=text[: last_word.start()])
            word.append(item._replace(text=last_word[0]))
        elif last_word:
            word.append(item)
        else:
            yield item
    yield from word
    yield from points


def _one_text(texts: Sequence[Text]) -> Item:
    text = text_in(texts)
    style = max(texts, key=lambda each: len(each.text)).style
    is_underlined = any(name == UNDERLINE for name, _ in style.features)
    if is_underlined and len(text) > 1 and text.isspace():
        return atom(Role.WORD, "blank", style.write(text))  # As forms have.
    return Text(text, style)


def _main_style(items: Sequence[Item]) -> Style | None:
    """The style that all others add to, or else that of most of the text."""
    texts = [item for item in items if isinstance(item, Text)] or list(texts_in(items))
    if len(texts) < 2:
        return texts[0].style if texts else None
    texts = [each for each in texts if has_letters([each.text])] or texts
    lengths = Counter[Style]()
    for each in sorted(texts, key=lambda each: -len(each.text)):
        lengths[each.style] += len(each.text)
    plainest = min(lengths, key=lambda style: len(style.features))
    if all(plainest.features <= style.features for style in lengths):
        return plainest
    return lengths.most_common(1)[0][0]


def _pieces(items: Sequence[Item], main: Style | None) -> Iterator[Piece]:
    current = main
    held: list[Piece] = []  # They are inside the current style only if it goes on after them.
    for item in items:
        if isinstance(item, Group):
            style = _main_style(item.items)
            held.append(_opening(item.name, style, item.xml, item.end_xml))
            held += _pieces(item.items, style)
            held.append(_closing(item.name))
        elif isinstance(item, OfficeTag):
            held.append(item)
        elif isinstance(item, Text) and item.text.isspace():
            held.append(item.text)
        elif isinstance(item, Text):
            text = item.text.removeprefix(" ").removesuffix(" ")  # Tags go next to their words.
            if item.text.startswith(" "):
                held.append(" ")
            has_break = any(isinstance(each, Tag) and each.role is Role.BREAK for each in held)
            is_change = has_break or item.style != current
            if is_change and current != main:
                yield _closing(_name(current, main))
            yield from held
            if is_change and item.style != main:
                yield _opening(_name(item.style, main), item.style)
            yield from _words(text, item.style, main)
            held = [" "] if item.text.endswith(" ") else []
            current = item.style
    if current != main:
        yield _closing(_name(current, main))
    yield from held


def _words(text: str, style: Style, main: Style | None) -> Iterator[Piece]:
    look = code.look_of(style.features)
    if main and look > code.look_of(main.features) and code.is_inline_code(text, look):
        yield Protected(Role.WORD, text)
        return
    for index, part in enumerate(_GAP.split(text)):
        yield Tag(Role.BREAK, part, "gap") if index % 2 else part


def _name(style: Style | None, main: Style | None) -> str:
    """What sets a style apart, such as "b+i"."""
    own = style.features if style else frozenset()
    usual = main.features if main else frozenset()
    for script in (SUPERSCRIPT, SUBSCRIPT):
        if script in own - usual:
            return script[0]
    differences = {name for name, _ in own ^ usual}
    return "+".join(sorted(differences & _EMPHASIS or differences))


def _opening(name: str, style: Style | None, xml: object = "", end_xml: object = "") -> OfficeTag:
    return OfficeTag(Role.OPEN, f"<{name}>", name, None, xml, style, end_xml)


def _closing(name: str) -> OfficeTag:
    return OfficeTag(Role.CLOSE, f"</{name}>", name)


def _write(main: Style | None, pieces: Sequence[Piece], *, is_marked: bool = False) -> str:
    around = [_opening("", main)]
    parts: list[object] = []
    for piece in merged(each if isinstance(each, OfficeTag) else str(each) for each in pieces):
        if not isinstance(piece, OfficeTag):
            style = around[-1].style
            assert style, "where there is text, there is a style"
            write = style.write_marked if is_marked and style.write_marked else style.write
            parts.append(write(str(piece)))
        elif piece.role is Role.CLOSE:
            parts.append(around.pop().end_xml)
        else:
            parts.append(piece.xml)
            if piece.role is Role.OPEN:
                around.append(piece)
    return "".join(map(str, parts))
