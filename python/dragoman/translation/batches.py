"""Keeping the model busy with a document's passages while Python reads, checks and writes.

Work is measured as a weight: the characters of the passages, and some more for each passage.
"""

from __future__ import annotations

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

from dragoman._streams import Cancellation
from dragoman.formats.document import Slot
from dragoman.text.markup import Piece
from dragoman.translation import pipeline
from dragoman.translation.safeguards.passage import Passage
from dragoman.translation.safeguards.stage import Stage

_WEIGHT_OF_A_PASSAGE = 20
_SMALL_BATCH = 250
_LARGEST_BATCH = 6_000
_RUNNING_PER_THREAD = 2_000  # About as many sentences as the core runs at once.
_MOST_UNDER_WAY = 100_000
_SAVED_FOR_LAST = 4  # Passages.
_PAUSE_PER_BATCH = 50e-6  # Seconds.
_LONGEST_PAUSE = 0.02
_SLOW_ANSWER = 0.05


class _Batch:
    """Passages that are on their way through the stages."""

    def __init__(self, slots: Sequence[Slot], steps: Iterator[list[Passage]]) -> None:
        self._steps = steps
        self._passages = dict(zip(slots, next(steps), strict=True))
        self.weight = sum(map(_weight, slots))
        """Of the passages that are not finished."""
        self._note_unanswered()

    def is_answered(self) -> bool:
        """Whether the model has done all that the next step needs, but for any scoring."""
        while self._unanswered and self._unanswered[-1].is_answered():
            self._unanswered.pop()
        return not self._unanswered

    def step(self) -> list[tuple[Slot, Passage]]:
        """Checks the model's answers, and returns the passages that this finishes."""
        finished = []
        if next(self._steps):
            finished = [(slot, each) for slot, each in self._passages.items() if each.is_finished]
        for slot, _ in finished:
            del self._passages[slot]
            self.weight -= _weight(slot)
        self._note_unanswered()
        return finished

    def _note_unanswered(self) -> None:
        sentences = (each for passage in self._passages.values() for each in passage.sentences)
        self._unanswered = [each for each in sentences if not each.is_finished]


class Batches:
    """The passages of one call, in batches that take turns.

    Python does the first that it can of: giving the model more passages, checking its answers,
    which may give it retries, and handing on what is finished.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        cancellation: Cancellation,
        source_of: Callable[[Slot], Sequence[Piece]] = attrgetter("source"),
    ) -> None:
        self._stages = stages
        self._cancellation = cancellation
        self._source_of = source_of
        threads = max(stage.engine.model.info["threads"] for stage in stages)
        self._enough_running: int = _RUNNING_PER_THREAD * threads
        self._waiting: deque[Slot] = deque()
        self._running: list[_Batch] = []
        self._answered: deque[_Batch] = deque()
        self._finished: deque[tuple[Slot, Passage]] = deque()
        self._added_weight = 0
        self._started_weight = 0
        self._given_weight = 0
        self._failure: Exception | None = None

    def add(self, slot: Slot) -> None:
        """Takes a slot from a reader, which may still change it. The earlier ones may start."""
        is_full = self._added_weight - self._started_weight >= self._batch_weight()
        if is_full and not self._failure:
            try:
                if self._has_room():
                    self._start()
            except Exception as error:  # The reader would blame the file.
                self._failure = error
        self._waiting.append(slot)
        self._added_weight += _weight(slot)

    def translate(
        self, slots: Iterable[Slot] = (), meanwhile: Callable[[], bool] = lambda: False
    ) -> Iterator[tuple[Slot, Passage]]:
        """The slots that were added and these, each as soon as it is done, until a cancel.

        `meanwhile` does a piece of other work, and says whether there was any.
        """
        if self._failure:
            raise self._failure
        self._waiting += slots
        self._save_the_longest()
        while not self._cancellation.cancelled:
            if self._waiting and self._has_room():
                self._start()
            elif self._answered or self._find_answered():
                self._step(self._answered.popleft())
            elif self._finished:
                self._given_weight += _weight(self._finished[0][0])
                yield self._finished.popleft()
            elif not self._running:
                return
            elif not meanwhile():
                self._wait()

    def _batch_weight(self) -> int:
        """The model idles before the first batch and after the last, so both are a small share."""
        started = self._started_weight
        return min(max(started // 24, min(started // 2 + 1, _SMALL_BATCH)), _LARGEST_BATCH)

    def _has_room(self) -> bool:
        """With more than the model can run at once, too many answers would come at the very end."""
        if self._started_weight - self._given_weight >= _MOST_UNDER_WAY:
            return False
        enough = max(self._enough_running, self._started_weight // 4)
        if sum(each.weight for each in self._running) >= enough:
            self._find_answered()
        return sum(each.weight for each in self._running) < enough

    def _save_the_longest(self) -> None:
        """Ends on passages that take the model long and Python not, while the rest is checked."""
        longest = heapq.nlargest(_SAVED_FOR_LAST, self._waiting, _weight)
        self._waiting = deque([*(each for each in self._waiting if each not in longest), *longest])

    def _start(self) -> None:
        slots: list[Slot] = []
        end = self._started_weight + self._batch_weight()
        while self._waiting and self._started_weight < end:
            slots.append(self._waiting.popleft())
            self._started_weight += _weight(slots[-1])
        for stage in self._stages:
            stage.batcher.forget_oldest()
        sources = list(map(self._source_of, slots))
        contexts = [slot.context for slot in slots]
        steps = pipeline.in_steps(self._stages, sources, (), self._cancellation, contexts)
        self._running.append(_Batch(slots, steps))

    def _find_answered(self) -> bool:
        answered = [each for each in self._running if each.is_answered()]
        for batch in answered:
            self._running.remove(batch)
        self._answered += answered
        return bool(answered)

    def _step(self, batch: _Batch) -> None:
        self._finished += batch.step()
        if batch.weight:
            self._running.append(batch)

    def _wait(self) -> None:
        """The core can wait for only one job, so with several this looks, ever less often."""
        if len(self._running) == 1 and not self._waiting:
            self._step(self._running.pop())
            return
        deadline = time.monotonic() + _SLOW_ANSWER
        pause = _PAUSE_PER_BATCH * len(self._running)
        while not (self._find_answered() or self._cancellation.cancelled):
            # Beside a slow model Python's time is nothing, and full steps are what counts.
            if self._enough_running < _MOST_UNDER_WAY and time.monotonic() > deadline:
                self._enough_running = _MOST_UNDER_WAY
                return
            time.sleep(pause)
            pause = min(1.1 * pause, _LONGEST_PAUSE)


def _weight(slot: Slot) -> int:
    return slot.length + _WEIGHT_OF_A_PASSAGE
