"""Keeping the model busy with a document's passages while Python reads, checks and writes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from dragoman._streams import Cancellation
from dragoman.formats.document import Slot
from dragoman.text.markup import Piece
from dragoman.translation import pipeline
from dragoman.translation.safeguards.passage import Passage
from dragoman.translation.safeguards.stage import Stage

_SMALL_BATCH = 8  # Passages.
_LARGEST_BATCH = 64
_CHARACTERS_IN_A_BATCH = 25_000
_PASSAGES_UNDER_WAY = 512
_CHARACTERS_UNDER_WAY = 100_000


class _Batch(NamedTuple):
    slots: dict[int, Slot]
    """Those that are not finished, by their index among the passages."""
    steps: Iterator[list[Passage]]


class Batches:
    """The passages of one call. The model gets work first, and its results are checked after."""

    def __init__(
        self,
        stages: Sequence[Stage],
        cancellation: Cancellation,
        source_of: Callable[[Slot], Sequence[Piece]] = attrgetter("source"),
    ) -> None:
        self._stages = stages
        self._cancellation = cancellation
        self._source_of = source_of
        self._waiting: deque[Slot] = deque()
        self._running: deque[_Batch] = deque()
        self._started = 0
        self._passages = 0
        self._characters = 0
        self._failure: Exception | None = None

    def add(self, slot: Slot) -> None:
        """Takes a slot from a reader, which may still change it. The earlier ones may start."""
        if len(self._waiting) >= self._size and self._has_room and not self._failure:
            try:
                self._start()
            except Exception as error:  # The reader would blame the file.
                self._failure = error
        self._waiting.append(slot)

    def translate(self, slots: Iterable[Slot] = ()) -> Iterator[tuple[Slot, Passage]]:
        """The slots that were added and these, each as soon as it is done, until a cancel."""
        if self._failure:
            raise self._failure
        self._waiting += slots
        while (self._waiting or self._running) and not self._cancellation.cancelled:
            if self._waiting and self._has_room:
                self._start()
            else:
                yield from self._step()

    @property
    def _size(self) -> int:
        """The model idles before the first batch and after the last, so both are a small share."""
        size = max(self._started // 16, min(self._started // 3 + 1, _SMALL_BATCH))
        return min(size, _LARGEST_BATCH)

    @property
    def _has_room(self) -> bool:
        return self._passages < _PASSAGES_UNDER_WAY and self._characters < _CHARACTERS_UNDER_WAY

    def _start(self) -> None:
        slots: list[Slot] = []
        size = self._size
        characters = 0
        while self._waiting and len(slots) < size and characters < _CHARACTERS_IN_A_BATCH:
            slots.append(self._waiting.popleft())
            characters += slots[-1].length
        self._started += len(slots)
        self._passages += len(slots)
        self._characters += characters
        for stage in self._stages:
            stage.batcher.forget_oldest()
        sources = list(map(self._source_of, slots))
        contexts = [slot.context for slot in slots]
        steps = pipeline.in_steps(self._stages, sources, (), self._cancellation, contexts)
        next(steps)
        self._running.append(_Batch(dict(enumerate(slots)), steps))

    def _step(self) -> Iterator[tuple[Slot, Passage]]:
        """Waits for the oldest batch. One that needs the model again goes to the back."""
        batch = self._running.popleft()
        for index, passage in enumerate(next(batch.steps)):
            if index in batch.slots and passage.is_finished:
                slot = batch.slots.pop(index)
                self._passages -= 1
                self._characters -= slot.length
                yield slot, passage
        if batch.slots:
            self._running.append(batch)
