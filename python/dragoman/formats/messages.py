"""The messages of a program, whatever file holds them: from one string to its slots.

A format of catalogues undoes its own escapes, calls `add_message` or `add_plural`, and escapes
the `str()` of what it gets.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import accumulate

from dragoman.errors import InputError
from dragoman.formats import icu, icu_syntax, inline, plurals, rst
from dragoman.formats.document import Document, Message, Slot, has_letters
from dragoman.formats.html.attributes import direction_of
from dragoman.formats.message_syntax import PRINTF, Dialect, syntax_of
from dragoman.formats.plurals import PluralForm
from dragoman.text import spans
from dragoman.text.markup import (
    Piece,
    Role,
    Tag,
    TagSpan,
    between,
    merged,
    text_of,
    without_overlaps,
)
from dragoman.text.places import Place
from dragoman.text.spans import Protected
from dragoman.text.words import LETTER

MAX_LENGTH = 1_000_000
MAX_ICU_LENGTH = 50_000  # Of a message with choices, which grows as they are expanded.

_ACCELERATOR = re.compile(r"(?<!\w)[&_](?=[^\W\d_])(?!\w*[;_(])|(?<=\w)&(?=[a-z]+\b(?!;))")
_MOST_WORDS_OF_A_MENU = 5
_ICU_ARGUMENT = re.compile(r"(?<![{$%])\{\s*\w+\s*[,}]")
_DOUBLED_APOSTROPHE = re.compile(r"\w''\w|''\{")
_NAMED_COUNT = re.compile(r"\W+(?:count|n)\b.*", re.IGNORECASE)
_BARE_COUNTS = ("%s", "%1$s", "%1")
_DIRECTION_KEY = re.compile(r"(?:^|[^a-z])dir(?:ection)?$|[a-z]Dir(?:ection)?$")
_NUMERIC_NAME = re.compile(r"(?:\b|_)(?:count|num)|[a-z]Count")
# What programs read in messages, beyond what is protected in any text.
_PROGRAM_TEXT = re.compile(
    r"""
        (?P<separator>
            ;; | \((?:\*[\w.]*[ ;,]{0,2}){1,30}\)                # Qt's filters: Photos (*.png);;
          | \|(?:\ ?\[\d+,\ ?[\d*]+\])?                          # plurals of Vue and Laravel
          | ::\Z                                                 # reST's literal blocks
        )
      | (?<![%$])@(?:\.\w+)?:(?:\([\w.-]+\)|\w+(?:[.-]\w+)*)     # Vue's linked messages
      | %(?:\d\d?\$)?\#@\w+@ | %arg\b                            # Apple's substitutions
      | \{'[^'{}]{1,50}'\}                                       # Vue's literals: {'@'}
      | (?<![\w'])'(?:\{\w[^{}']{0,100}\}|[{}<\#]{1,3})'(?!')    # quoted in ICU, live elsewhere
    """,
    re.VERBOSE,
)
# A link of Markdown, or Apple's `^[a word](inflect: true)`.
_LINK = re.compile(r"(\^?\[)[^\[\]\n]{1,500}(\]\([^()\n]{1,2000}\))")
_PLAIN = re.compile(r"[\w .,!?/-]*")  # Most messages. All markup that is sought has another sign.
_NUMBERED_ARGUMENT = re.compile(r"\$[\d$]")
_LINE_END = re.compile(r"(?<=[\w,]) ?(\r?\n[ \t]*)(?=(\w))")
_SHORTEST_WRAPPED_LINE = 25
_SHORTEST_FULL_LINE = 55  # A line as long as this was wrapped, even if a capital starts the next.
IN_PARTS = "The message has too many choices to be translated as whole sentences."
_MALFORMED = "The message looks like an ICU choice but is malformed, so check its translation."

_syntax_of = cache(syntax_of)


@dataclass(frozen=True, slots=True)
class Entry:
    """What a catalogue says about a message."""

    line: int
    key: str | None = None
    context: str = ""
    printf: bool = False
    """Whether it is known to be a format string of C's kind."""
    numbered_arguments: bool = False
    """Whether `$1` is an argument in it, and no price."""
    message_format: bool = False
    """Whether Java's `MessageFormat` may read it, which drops an apostrophe that is not doubled."""


def add_message(document: Document, message: str, entry: Entry) -> Message:
    """Makes the slots of a message. The `str()` of the result is its translation."""
    make = partial(_message_content, document, message, entry)
    return document.add_message(message, Place(entry.line, entry.key), make)


def add_plural(
    document: Document, sources: Mapping[str, str], category: str, form: PluralForm, entry: Entry
) -> Message:
    """As `add_message`, for one form of a plural. `sources` has the source's texts by category."""
    source = sources.get(category, sources["other"])
    make = partial(_plural_content, document, sources, category, form, entry)
    message = document.add_message(source, Place(entry.line, entry.key), make)
    message.plural_source = str(message)
    message.is_added = category not in sources
    return message


def _message_content(document: Document, message: str, entry: Entry) -> object:
    if not LETTER.search(message) or spans.is_date_pattern(message):
        return message
    if message in ("ltr", "rtl") and _DIRECTION_KEY.search(entry.key or ""):
        return direction_of(document.language) if document.language else message
    has_choice = icu_syntax.has_choice(message)
    check_length(message, MAX_ICU_LENGTH if has_choice else MAX_LENGTH, entry)
    if not has_choice:
        return _add_text(document, [message], entry)
    if (nodes := icu_syntax.parse(message)) is None:
        slot = _add_text(document, [message], entry)
        slot.caution = _MALFORMED
        return slot
    dialect = Dialect(icu=True, choice=True, doubles_apostrophes="''" in nodes or _doubles(message))

    def add_branch(pieces: list[Piece], is_whole: bool) -> Slot:
        slot = _add_slot(document, pieces, entry, dialect, original=None)
        if not is_whole and has_letters(pieces):
            slot.caution = IN_PARTS
        return slot

    return icu.rewrite(nodes, document.language, add_branch)


def _plural_content(
    document: Document, sources: Mapping[str, str], category: str, form: PluralForm, entry: Entry
) -> object:
    if any(map(icu_syntax.has_choice, sources.values())):
        return _message_content(document, sources.get(category, sources["other"]), entry)
    check_length(max(sources.values(), key=len), MAX_LENGTH, entry)
    parts = _around_counts(tuple(sources.items()))
    chosen, sample = plurals.source_for(category, form, parts, lambda part: isinstance(part, Tag))
    pieces = [replace(part, sample=sample) if isinstance(part, Tag) else part for part in chosen]
    return _add_text(document, list(merged(pieces)), entry)


def shows_count(message: str) -> bool:
    return len(message) <= MAX_LENGTH and _count(message) is not None


def check_length(message: str, limit: int, entry: Entry) -> None:
    if len(message) > limit:
        raise InputError(
            f"the message at line {entry.line} has over {limit:,} characters; divide it"
        )


def _count(message: str) -> Tag | None:
    """The placeholder that most likely holds the number which a plural depends on."""
    words = [span.tag for span in spans.find(message) if span.tag.role is Role.WORD]
    placeholders = [tag for tag in words if str(tag)[0] in "%{" and str(tag) != "%%"]
    named = [tag for tag in placeholders if _NAMED_COUNT.fullmatch(str(tag))]
    numeric = [tag for tag in placeholders if tag.sample or _NUMERIC_NAME.search(str(tag))]
    only = placeholders if len(placeholders) == 1 and str(placeholders[0]) in _BARE_COUNTS else []
    return next(iter(named or numeric or only), None)


@lru_cache(maxsize=1)  # Each form of a plural asks in turn.
def _around_counts(sources: tuple[tuple[str, str], ...]) -> Mapping[str, list[Piece]]:
    count = _count(dict(sources)["other"])
    return {name: list(_around(text, count)) for name, text in sources}


def _around(message: str, count: Tag | None) -> Iterator[Piece]:
    """A message, with a tag for the first placeholder that is spelt as `count` is."""
    same = [span for span in spans.find(message) if count and str(span.tag) == str(count)]
    return between(message, same[:1], 0, len(message))


def _doubles(message: str) -> bool:
    return _DOUBLED_APOSTROPHE.search(message) is not None


def _add_text(document: Document, pieces: list[Piece], entry: Entry) -> Slot:
    """Adds a message without choices."""
    message = text_of(pieces)
    pieces, accelerator = _without_accelerator(pieces)
    doubles = "''" in message if entry.message_format else not entry.printf and _doubles(message)
    dialect = Dialect(
        printf=entry.printf or any(span[0] != "%%" for span in _printf_directives(message)),
        icu=not entry.printf and _ICU_ARGUMENT.search(message) is not None,
        doubles_apostrophes=doubles,
        curls_apostrophes=entry.message_format and not doubles,
        numbered_arguments=entry.numbered_arguments,
        accelerator=accelerator,
    )
    return _add_slot(document, pieces, entry, dialect, original=message)


def _printf_directives(message: str) -> Iterator[re.Match[str]]:
    """Those that no prose would hold by chance, as "100%ige" and "a%20b" do."""
    for match in PRINTF.finditer(message):
        if (
            not message[max(match.start() - 1, 0) : match.start()].isalnum()
            and match[0][-1] in "sdif@"
        ):
            yield match


def _without_accelerator(pieces: list[Piece]) -> tuple[list[Piece], str]:
    """A menu's `&Open` or `_Open` is translated without its sign, which then goes on a letter."""
    message = text_of(pieces)
    signs = list(_ACCELERATOR.finditer(message))
    is_menu = message.lstrip("&_")[:1].isupper() and len(message.split()) <= _MOST_WORDS_OF_A_MENU
    if len(signs) != 1 or not is_menu:
        return pieces, ""
    start, end = signs[0].span()
    if any(span.start <= start < span.end for span in spans.find(message)):
        return pieces, ""
    plain = [_ACCELERATOR.sub("", each) if isinstance(each, str) else each for each in pieces]
    return plain, message[start : end + 1]


def _add_slot(
    document: Document, pieces: list[Piece], entry: Entry, dialect: Dialect, original: str | None
) -> Slot:
    source = list(_marked(pieces, entry))
    if dialect.doubles_apostrophes:
        source = [each.replace("''", "'") if isinstance(each, str) else each for each in source]
    return document.slot(
        source, _syntax_of(dialect), original, line=entry.line, key=entry.key, context=entry.context
    )


def _marked(pieces: Sequence[Piece], entry: Entry) -> Iterator[Piece]:
    """The pieces, with tags for what a program reads and for line ends within a sentence."""
    message = text_of(pieces)
    if len(pieces) == 1 and _PLAIN.fullmatch(message) and isinstance(pieces[0], str):
        yield message
        return
    starts = accumulate((len(str(piece)) for piece in pieces), initial=0)
    given = [
        TagSpan(start, start + len(str(piece)), piece)
        for start, piece in zip(starts, pieces, strict=False)
        if isinstance(piece, Tag)
    ]
    given += inline.find(message)
    markup = [*rst.find(message), *_links(message)]
    found = [*_program_text(message, entry), *_wrapped_line_ends(message)]
    if not (given or markup or found):
        yield message
        return
    # The safeguards will find these again. Here they keep `<a title='{name}'>` in one piece.
    protected = spans.find(message) if found or "<" in message else []
    elements = [span for span in protected if message[span.start] == "<"]
    exact = {span[:2] for span in protected}
    # A bar or a line end may be part of a placeholder. Anything else found here encloses one.
    weak = [span for span in found if span.tag.role is Role.CUT or message[span.start] == "|"]
    strong = set(found) - set(weak)
    wider = [span for span in found if span in strong and span[:2] not in exact]
    ranked = [*markup, *elements, *given, *wider, *protected, *weak]
    own = {span.tag for span in (*markup, *given, *found)}
    chosen = [span for span in without_overlaps(ranked, len(message)) if span.tag in own]
    for piece in between(message, chosen, 0, len(message)):
        if isinstance(piece, Tag) and piece.role is Role.CUT:
            yield " "
        yield piece


def _program_text(message: str, entry: Entry) -> Iterator[TagSpan]:
    for match in _PROGRAM_TEXT.finditer(message):
        role = Role.BREAK if match["separator"] else Role.WORD
        yield TagSpan(*match.span(), Tag(role, match[0]))
    if entry.numbered_arguments:
        for match in _NUMBERED_ARGUMENT.finditer(message):
            yield TagSpan(*match.span(), Tag(Role.WORD, match[0]))
    if entry.printf:
        for match in PRINTF.finditer(message):
            is_ordered = match[0] != "%%" and not re.search("[($]", match[0])
            yield TagSpan(*match.span(), Protected(Role.WORD, match[0], ordered=is_ordered))


def _links(message: str) -> Iterator[TagSpan]:
    for match in _LINK.finditer(message):
        yield TagSpan(*match.span(1), Tag(Role.OPEN, match[1], "link"))
        yield TagSpan(*match.span(2), Tag(Role.CLOSE, match[2], "link"))


def _wrapped_line_ends(message: str) -> Iterator[TagSpan]:
    """Those in mid-sentence. The sentence is translated whole, and wrapped where the model says."""
    for match in _LINE_END.finditer(message):
        length = match.start() - message.rfind("\n", 0, match.start())
        if length > (_SHORTEST_WRAPPED_LINE if match[2].islower() else _SHORTEST_FULL_LINE):
            yield TagSpan(*match.span(), Tag(Role.CUT, match[0]))
