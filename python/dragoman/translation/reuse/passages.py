"""A document's units, with what an update, a memory and a report need to know of each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dragoman.formats.document import Document, Message, Slot, Unit
from dragoman.formats.readback import as_written
from dragoman.text.markup import Piece, Role, Tag
from dragoman.text.warnings import WarningKind
from dragoman.translation.reuse import fingerprints
from dragoman.translation.reuse.record import Entry, Origin, digest

Problem = tuple[WarningKind, str]

_LONGEST_KEY = 60
_DIGEST = re.compile(r"…[\w+/-]+(?=\t|$)")
_SPACE = re.compile(r"[ \t\r\n]+")
# The tags that are a part of what a passage says. Formatting is not.
_SIGNS = {Role.WORD: "\ufffc", Role.CUT: "\v", Role.BREAK: "\f"}


@dataclass(slots=True, eq=False)
class Passage:
    """A unit of the source, from before its translation to after it."""

    unit: Unit
    key: str | None
    """Its name in a catalogue, made unique and short."""
    source: str
    """As the file spells it. In an archive, its words."""
    source_digest: str
    spelling_digest: str
    is_in_archive: bool
    origin: Origin = Origin.MODEL
    is_reused: bool = False
    """Whether it got its translation without the model."""
    notes: list[Problem] = field(default_factory=list)
    """The warnings that do not come from this call's model."""
    earlier_warnings: list[str] = field(default_factory=list)
    """The kinds of those that an earlier call has given for this translation."""

    @property
    def slots(self) -> list[Slot]:
        return self.unit.slots if isinstance(self.unit, Message) else [self.unit]

    @property
    def is_existing(self) -> bool:
        """Whether the source file itself has its translation."""
        return isinstance(self.unit, Message) and self.unit.is_existing

    @property
    def is_named_by_source(self) -> bool:
        """Whether its key is its source, after any context, so that the two change together."""
        return bool(self.source) and (self.unit.place.key or "").endswith(self.source)

    @property
    def is_open(self) -> bool:
        """Whether it is yet to get a translation."""
        return not (self.is_reused or self.is_existing)

    @property
    def is_marked(self) -> bool:
        """Whether it is written with a mark for review, if its format has one."""
        if self.is_in_archive:
            return any(slot.in_review and slot.is_marked is not None for slot in self.slots)
        return any(slot.needs_review for slot in self.slots)

    @property
    def problems(self) -> list[Problem]:
        return [*self.notes, *(each for slot in self.slots for each in slot.problems)]

    @property
    def translation(self) -> str:
        """Spelt as `source` is."""
        if isinstance(self.unit, Slot) and self.is_in_archive:
            return words_of(self.unit.translation or self.unit.source)
        return str(self.unit)

    def keep(self, translation: str) -> None:
        """Has a translation written as it is spelt."""
        if isinstance(self.unit, Message):
            self.unit.keep(translation)
        else:
            self.unit.kept = translation

    def reuse(self, origin: Origin) -> None:
        """Notes that it has been given a translation."""
        self.origin = origin
        self.is_reused = True

    def mark_for_review(self) -> None:
        for slot in self.slots:
            slot.in_review = True

    def warn(self, kind: WarningKind, message: str) -> None:
        self.notes.append((kind, message))
        for slot in self.slots:
            slot.doubtful = True

    def entry(self) -> Entry:
        """Its line in the record, once it is translated."""
        unit = self.unit
        order = []
        if self.key is not None:
            written = [fingerprints.exact(str(unit))]
        elif isinstance(unit, Message):
            written = [fingerprints.sketched(str(unit))]
        else:
            pieces = unit.translation or unit.source
            written = [fingerprints.sketched(words_of(each)) for each in stretches_of(pieces)]
            indices = {tag: index for index, tag in enumerate(tags_of(unit.source))}
            order = [indices[tag] for tag in tags_of(pieces) if tag in indices]
        return Entry(
            key=self.key,
            source=self.source_digest,
            spelling="" if self.spelling_digest == self.source_digest else self.spelling_digest,
            written=written,
            tags=[] if order == sorted(order) else order,
            origin=self.origin,
            review=self.is_marked,
            warnings=sorted({*self.earlier_warnings, *(kind.value for kind, _ in self.problems)}),
        )


def passages_of(document: Document) -> list[Passage]:
    """Call it before any slot is filled, since a tag may spell another slot's translation."""
    return [
        _passage(document, unit, key)
        for unit, key in zip(document.units, keys_of(document), strict=True)
    ]


def _passage(document: Document, unit: Unit, key: str | None) -> Passage:
    is_in_archive = document.data is not None
    if isinstance(unit, Message):
        identity = digest(unit.source + unit.plural_source.removeprefix(unit.source))
        origin = Origin.EXISTING if unit.is_existing else Origin.MODEL
        return Passage(unit, key, unit.source, identity, identity, is_in_archive, origin)
    source = words_of(unit.source) if is_in_archive else str(unit)
    identity = digest(source if key is not None else _wording(unit.source))
    spelling = digest(f"{source}{document.options.line_width or ''}")
    return Passage(unit, key, source, identity, spelling, is_in_archive)


def keys_of(document: Document) -> Iterator[str | None]:
    """A key that comes again, as for each form of a plural in a PO file, gets a number."""
    counts = Counter[str]()
    for unit in document.units:
        key = unit.place.key
        if key is None or document.data is not None:
            yield None
            continue
        if len(key) > _LONGEST_KEY:
            key = f"{key[: _LONGEST_KEY // 2]}…{digest(key)}"
        counts[key] += 1
        yield key if counts[key] == 1 else f"{key}\t{counts[key]}"


def without_digest(key: str) -> str:
    """What a person can read of a key from `keys_of`."""
    return _DIGEST.sub("", key)


def stretches_of(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """A passage, divided where it passes to the next subtitle.

    Which subtitles make one passage depends on the language, but the stretches stay the same.
    """
    stretches: list[list[Piece]] = [[]]
    for piece in as_written(pieces):
        if isinstance(piece, Tag) and piece.role is Role.CUT:
            stretches.append([])
        else:
            stretches[-1].append(piece)
    return stretches


def tags_of(pieces: Iterable[Piece]) -> list[Tag]:
    return [piece for piece in as_written(pieces) if isinstance(piece, Tag)]


def words_of(pieces: Iterable[Piece]) -> str:
    """The text without its tags."""
    return "".join(piece for piece in as_written(pieces) if isinstance(piece, str))


def _wording(pieces: Sequence[Piece]) -> str:
    parts = (
        piece if isinstance(piece, str) else _SIGNS.get(piece.role, "")
        for piece in as_written(pieces)
    )
    return _SPACE.sub(" ", "".join(parts)).strip(" ")
