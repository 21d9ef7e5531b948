"""Limits how many long texts are translated at once."""

import asyncio
import math
from contextlib import AbstractAsyncContextManager, nullcontext

SHORT_CHARACTERS = 4_000
_TEXTS_AT_ONCE_BY_SIZE = {32_000: 8, 256_000: 2, math.inf: 1}


class LongTextQueues:
    """Makes a long text wait for its turn.

    Parsing takes memory, and keeps the interpreter from short requests. Each range of sizes has a
    queue, so a text waits only behind those of about its own size, and a short one never does.
    """

    def __init__(self) -> None:
        self._queues = {
            size: asyncio.Semaphore(count) for size, count in _TEXTS_AT_ONCE_BY_SIZE.items()
        }

    def turn(self, characters: int) -> AbstractAsyncContextManager[None]:
        if characters <= SHORT_CHARACTERS:
            return nullcontext()
        return next(queue for size, queue in self._queues.items() if characters <= size)
