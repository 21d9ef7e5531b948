"""Documents through the safeguards: read into passages, translated, checked and written again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from dragoman._streams import Cancellation
from dragoman.formats import read_document
from dragoman.formats.document import Document, ReadingCancelledError, Slot, slots_in
from dragoman.formats.options import FormatOptions
from dragoman.text.markup import Piece, Role, Tag, text_of
from dragoman.text.warnings import WarningKind
from dragoman.translation import assembly
from dragoman.translation.assembly import Part
from dragoman.translation.batches import Batches
from dragoman.translation.results import Segment, Translation, TranslationWarning
from dragoman.translation.safeguards.passage import Passage
from dragoman.translation.safeguards.stage import Stage

Prepare = Callable[[Document], None]
"""Sees a document before the model does, and may give any of its slots their translations."""

_IN_PARTS = (
    WarningKind.MARKUP,
    "The translation broke the markup, so the text between the tags was translated in parts.",
)
_KEPT = (
    WarningKind.MARKUP,
    "The translation would have changed the file's structure, so the source was kept.",
)


@dataclass(frozen=True, slots=True)
class DocumentTranslator:
    """Translates documents of one format, for one call."""

    stages: Sequence[Stage]
    format: str
    language: str | None
    """The target, as a BCP 47 tag."""
    cancellation: Cancellation
    options: FormatOptions

    def translate(
        self,
        texts: Sequence[str | bytes],
        advance: Callable[[float], None] = lambda fraction: None,
        prepare: Prepare | None = None,
    ) -> list[Translation]:
        """`advance` is told the share that is done. A cancelled document has no text."""
        try:
            return self._translate(texts, advance, prepare)
        except ReadingCancelledError:
            return [_cancelled(text) for text in texts]
        except BaseException:
            self.cancellation.cancel()  # The model may have started on the first passages.
            raise

    def _translate(
        self,
        texts: Sequence[str | bytes],
        advance: Callable[[float], None],
        prepare: Prepare | None,
    ) -> list[Translation]:
        batches = Batches(self.stages, self.cancellation)
        documents = [self._read(text, None if prepare else batches.add) for text in texts]
        if prepare:
            for document in documents:
                prepare(document)
        open_slots = [[slot for slot in each.slots if not slot.is_settled] for each in documents]
        slots = list(chain.from_iterable(open_slots))
        parts: dict[Slot, list[Part]] = {}
        if prepare or len(documents) != 1:
            translated = batches.translate(slots if prepare else ())
        else:
            translated = batches.translate(meanwhile=documents[0].write_ahead)
        for slot, own in self._fill(translated, slots):
            parts[slot] = own
            advance(len(parts) / len(slots))
        return [
            _result(document, own, [parts[slot] for slot in own if slot in parts])
            for document, own in zip(documents, open_slots, strict=True)
        ]

    def _read(self, text: str | bytes, on_slot: Callable[[Slot], None] | None) -> Document:
        source = self.stages[0].engine.source
        return read_document(
            text, self.format, self.language, source, self.cancellation, self.options, on_slot
        )

    def _fill(
        self, translated: Iterable[tuple[Slot, Passage]], slots: Sequence[Slot]
    ) -> Iterator[tuple[Slot, list[Part]]]:
        """Gives the slots their translations as they come.

        Those that hold one another wait for the end, and go in order. So the outer one is read back
        with the inner's translation, and its segments do not depend on which was done first.
        """
        outer = [slot for slot in slots if slot.holds_slots]
        nested = {*outer, *(inner for slot in outer for inner in slots_in(slot.source))}
        late: dict[Slot, Passage] = {}

        def early() -> Iterator[tuple[Slot, Passage]]:
            for slot, passage in translated:
                if slot in nested:
                    late[slot] = passage
                else:
                    yield slot, passage

        yield from self._fill_or_retry(early())
        yield from self._fill_or_retry((slot, late[slot]) for slot in slots if slot in late)

    def _fill_or_retry(
        self, translated: Iterable[tuple[Slot, Passage]]
    ) -> Iterator[tuple[Slot, list[Part]]]:
        """A retry translates the text between each two tags on its own, so that no tag can move."""
        refused = []
        for slot, passage in translated:
            if self.cancellation.cancelled:
                return
            if slot.fill(passage.pieces()):
                yield slot, _parts(passage)
            else:
                refused.append(slot)
        for slot, passage in Batches(self.stages, self.cancellation, _pinned).translate(refused):
            parts = _parts(passage)
            if parts and slot.fill(map(_unpinned, passage.pieces())):
                parts[0].problems.append(_IN_PARTS)
                yield slot, parts
            else:
                yield slot, [_kept(slot, parts)]


@dataclass(frozen=True, slots=True, eq=False)
class _Pin(Tag):
    """Stands for the tag that is its `markup`, and ends the sentence."""


def _pinned(slot: Slot) -> list[Piece]:
    return [_Pin(Role.BREAK, each) if isinstance(each, Tag) else each for each in slot.source]


def _unpinned(piece: Piece) -> Piece:
    return piece.markup if isinstance(piece, _Pin) and isinstance(piece.markup, Tag) else piece


def _parts(passage: Passage) -> list[Part]:
    return [sentence.part for sentence in passage.sentences]


def _kept(slot: Slot, attempt: Sequence[Part]) -> Part:
    """A passage that stays in the source language."""
    source = text_of(slot.source)
    spent = assembly.summed("", attempt)
    segment = Segment(source, 0, len(source), source, finish_reason=spent.finish_reason)
    return Part(segment, [_KEPT], spent.usage)


def _result(
    document: Document, slots: Sequence[Slot], parts_by_slot: Sequence[Sequence[Part]]
) -> Translation:
    parts = [part for each in parts_by_slot for part in each]
    is_cut_short = len(parts_by_slot) < len(slots)
    if is_cut_short or any(part.segment.finish_reason == "cancelled" for part in parts):
        return _cancelled(document.source)
    warnings = []
    for slot, own_parts in zip(slots, parts_by_slot, strict=True):
        if slot.caution and own_parts:
            own_parts[0].problems.append((slot.caution_kind, slot.caution))
        for segment, problems, _ in own_parts:
            for kind, message in problems:
                warnings.append(TranslationWarning(kind, message, segment).at(slot.place))
                slot.doubtful = True
        slot.problems = tuple(problem for part in own_parts for problem in part.problems)
    output = document.output()
    if isinstance(output, str):
        return replace(assembly.summed(output, parts), warnings=warnings)
    sentences = "".join(f"{part.segment.text}\n" for part in parts)
    return replace(assembly.summed(sentences, parts), warnings=warnings, data=output)


def _cancelled(source: str | bytes) -> Translation:
    text = source if isinstance(source, str) else ""
    return assembly.assemble(text, [assembly.unfinished(text, 0)])
