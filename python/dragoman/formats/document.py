"""What a format is, and what it reads a file into: fixed text around slots for translations."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, SupportsBytes, TypeAlias, cast

from dragoman._streams import Cancellation
from dragoman.errors import InputError
from dragoman.formats.options import NO_OPTIONS, FormatOptions
from dragoman.formats.readback import VERBATIM, Syntax, Writer, as_written
from dragoman.text.lines import lines_of
from dragoman.text.markup import Piece, Tag
from dragoman.text.places import Place
from dragoman.text.warnings import WarningKind
from dragoman.text.words import LETTER

# A document within these limits needs under 1 GB.
MAX_TEXT = 8_000_000  # Characters to translate.
MAX_PASSAGE = 1_000_000
MAX_PARTS = 1_000_000
_PARTS_IN_A_PASSAGE = 3  # What a passage weighs, besides its text and tags.


@dataclass(frozen=True, slots=True)
class Format:
    """All that a format's module provides."""

    read: Callable[[str, Document], object]
    """Makes a slot for each passage, and returns an object whose `str()` is the whole file.

    Raises `InputError` if the source is malformed.
    """
    declared_encoding: Callable[[bytes], str | None] = lambda data: None
    """The label of the encoding that a file's bytes declare for themselves, if they do."""
    marks_review: bool = False
    """Whether it has a way to mark the slots that need review."""
    keeps_byte_order_mark: bool = False
    """Whether its readers need the mark to tell UTF-8, so that a file which has one keeps it."""
    is_bilingual: bool = False
    """Whether a file holds sources and translations. Its reader calls `add_existing`."""
    holds_all_languages: bool = False
    """Whether translating only adds to a file, so that the output may be the input."""
    generated_lines: tuple[str, ...] = ()
    """How the lines start that tools make of the source, and that an update takes from there."""


class ReadingCancelledError(Exception):
    """Ends the reading of a document whose call was cancelled."""


class Joined(list[object]):
    """Strings and slots, joined only when `str()` is taken, and so after translation."""

    __slots__ = ()

    def __str__(self) -> str:
        return "".join(map(str, self))


@dataclass(slots=True, eq=False)
class Slot:
    """A passage to translate. Its `str()` is the translation as the document must hold it."""

    source: list[Piece]
    syntax: Syntax
    original: object
    """How the document spells `source`, which stands unless a translation takes its place."""
    place: Place
    context: str
    """What the file says about the passage: a description, or the heading above it."""
    translation: list[Piece] | None = None
    """None until one is accepted, and so where the source is kept."""
    doubtful: bool = False
    """Whether the passage has warnings."""
    problems: tuple[tuple[WarningKind, str], ...] = ()
    """The kind and message of each warning that the model's translation got."""
    caution: str = ""
    """A warning of the format's own about the passage."""
    caution_kind: WarningKind = WarningKind.MARKUP
    kept: str | None = None
    """An earlier translation as the document spells it, which stands as it is."""
    in_review: bool = False
    """Whether a person is to read it even if it has no warnings."""
    is_marked: bool | None = None
    """Whether an archive marks it for review. None where it cannot."""
    length: int = field(init=False)
    """The characters of the source, without its tags."""
    holds_slots: bool = field(init=False)
    """Whether its tags may have translated text of their own, as an image has a label."""
    _write: Writer | None = None
    _written: str | None = None

    def __post_init__(self) -> None:
        self.length = sum([len(piece) for piece in self.source if isinstance(piece, str)])
        self.holds_slots = has_slots(self.source)

    @property
    def needs_review(self) -> bool:
        return self.doubtful or self.in_review

    @property
    def is_settled(self) -> bool:
        """Whether it has a translation, and so has no need of the model."""
        return self.translation is not None or self.kept is not None

    def fill(self, pieces: Iterable[Piece]) -> bool:
        """Takes a translation, unless no way to write it keeps the structure of the source."""
        translation = as_written(pieces)
        self._written = None
        if translation != as_written(self.source):
            self._write = self.syntax.writer_for(self.source, translation)
            if self._write is None:
                return False
            if not self.holds_slots:  # Now, since the model idles while the file is written.
                self._written = self._write(translation)
        self.translation = translation
        self.caution = self.caution or self.syntax.caution_for(translation)
        return True

    def __str__(self) -> str:
        if self.kept is not None:
            return self.kept
        if self._written is not None:
            return self._written
        if self._write is not None and self.translation is not None:
            return self._write(self.translation)
        if self.original is not None:
            return str(self.original)
        return self.syntax.writers[0](as_written(self.source))


@dataclass(slots=True, eq=False)
class Message:
    """A string of a catalogue, in any number of slots. Its `str()` is the translation."""

    source: str
    place: Place
    content: object
    slots: list[Slot] = field(default_factory=list)
    plural_source: str = ""
    """For a form of a plural: the form of the source that the model reads."""
    is_added: bool = False
    """Whether it is a form of a plural that the file lacks."""
    is_existing: bool = False
    """Whether `content` is a translation that the file already has."""
    is_marked: bool = False
    """Whether the file marks that translation for review."""
    kept: str | None = None
    """An earlier translation, which stands as it is."""

    def keep(self, translation: str) -> None:
        self.kept = translation
        for slot in self.slots:
            slot.kept = ""

    def __str__(self) -> str:
        return str(self.content) if self.kept is None else self.kept


Unit: TypeAlias = Slot | Message
"""What a person corrects as one, and what an update or a memory keeps as one."""


@dataclass(slots=True)
class Document:
    """What a format reads a text into. The `str()` of `content` is the translated text."""

    source: str = ""
    language: str | None = None
    """The target, as a BCP 47 tag, for formats that declare their language."""
    source_language: str | None = None
    """The language that is translated, if it is known."""
    cancellation: Cancellation = field(default_factory=Cancellation)
    options: FormatOptions = NO_OPTIONS
    data: bytes | None = None
    """The file, if it is an archive. `source` is then empty, and `content` has `bytes()`."""
    content: object = ""
    slots: list[Slot] = field(default_factory=list)
    """A slot that is part of another's tag, as an image's label is, comes before it."""
    units: list[Unit] = field(default_factory=list)
    """The messages, and the slots that are in none."""
    heading: str = ""
    """The last heading that was read, which is the context of passages that have no other."""
    part: str | None = None
    """Where in an archive the passages are that are now being read."""
    on_slot: Callable[[Slot], None] | None = None
    """Is given each slot as it is made. All earlier ones then have their final context."""
    write_ahead: Callable[[], bool] = lambda: False
    """Does a piece of the work of `output` that no open slot bears on. False if there is none."""
    _line_starts: list[int] = field(default_factory=list)
    _parts: int = 0
    _characters: int = 0

    def slot(
        self,
        source: Iterable[Piece],
        syntax: Syntax = VERBATIM,
        original: object = None,
        *,
        line: int | None = None,
        key: str | None = None,
        context: str = "",
    ) -> Slot:
        """Adds a passage."""
        self.check_cancelled()
        place = Place(line, key, self.part)
        slot = Slot(list(source), syntax, original, place, context or self.heading)
        self._parts += _PARTS_IN_A_PASSAGE + len(slot.source)
        self._characters += slot.length
        self.check_size(self._parts)
        if slot.length > MAX_PASSAGE:
            raise InputError(f"it has a passage of more than {MAX_PASSAGE:,} characters; divide it")
        if self._characters > MAX_TEXT:
            raise InputError(f"it has more than {MAX_TEXT:,} characters to translate; divide it")
        self.slots.append(slot)
        self.units.append(slot)
        if self.on_slot:
            self.on_slot(slot)
        return slot

    def note_heading(self, slot: Slot | None) -> None:
        """Makes a passage the context of those that follow, in place of the heading before it."""
        if slot is not None:
            slot.context = ""
        self.heading = "" if slot is None else visible_text(slot.source)

    def output(self) -> str | bytes:
        """The file, with the translations that the slots have."""
        return (
            str(self.content) if self.data is None else bytes(cast("SupportsBytes", self.content))
        )

    def add_message(self, source: str, place: Place, make: Callable[[], object]) -> Message:
        """Adds a message, whose content and slots `make` makes."""
        first_slot = len(self.slots)
        first_unit = len(self.units)
        content = make()
        message = Message(source, place, content, self.slots[first_slot:])
        self.units[first_unit:] = [message]
        return message

    def add_existing(
        self,
        key: str | None,
        source: str,
        translation: str,
        *,
        needs_review: bool = False,
        line: int | None = None,
    ) -> None:
        """Notes a translation that a bilingual file has, for an update or a memory to take."""
        place = Place(line, key)
        self.units.append(
            Message(source, place, translation, is_existing=True, is_marked=needs_review)
        )

    def line_at(self, offset: int) -> int:
        """The number of the line that holds an offset into `source`."""
        if not self._line_starts:
            self._line_starts += accumulate(map(len, lines_of(self.source)[:-1]), initial=0)
        return bisect_right(self._line_starts, offset)

    def check_cancelled(self) -> None:
        """For a reader to call in any long loop that makes no slots."""
        if self.cancellation.cancelled:
            raise ReadingCancelledError

    def check_size(self, parts: int) -> None:
        """For a reader to call with the number of lines, tags or tokens that it holds at once."""
        if parts > MAX_PARTS:
            raise InputError("it has too many passages, tags or lines; divide it")


def free_gradually(items: list[Any]) -> None:
    """Empties a list. Freeing a long one at once would keep all other threads waiting."""
    while items:
        items.pop()


def has_letters(pieces: Iterable[Piece]) -> bool:
    """Whether a passage has anything to translate."""
    return any(isinstance(piece, str) and LETTER.search(piece) for piece in pieces)


def has_slots(pieces: Iterable[Piece]) -> bool:
    """Whether the markup of any tag is more than a fixed string."""
    return any(isinstance(each, Tag) and not isinstance(each.markup, str) for each in pieces)


def slots_in(parts: Iterable[object]) -> Iterator[Slot]:
    """Those among pieces or joined parts, and in the markup of their tags."""
    for part in parts:
        if isinstance(part, Slot):
            yield part
        elif isinstance(part, Tag):
            yield from slots_in([part.markup])
        elif isinstance(part, Joined):
            yield from slots_in(part)


def visible_text(pieces: Iterable[Piece]) -> str:
    """A passage's words, without its tags."""
    return " ".join("".join(piece for piece in pieces if isinstance(piece, str)).split())


Edit: TypeAlias = tuple[int, int, object]
"""The start and end of a range of the source, and the string or slot that takes its place."""


def splice(text: str, replacements: Iterable[Edit]) -> Joined:
    """`text` with ranges replaced. They come in order."""
    parts = Joined()
    position = 0
    for start, end, replacement in replacements:
        parts += text[position:start], replacement
        position = end
    parts.append(text[position:])
    return parts
