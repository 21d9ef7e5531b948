"""What the machine can read. On a shared host that changes by the minute, so each round asks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from speed.process import timed

_BYTES = 1 << 30


def memory_rate(threads, seconds=1.0):
    """Bytes per second, with each thread scanning its own part of more than any cache holds."""
    parts = np.array_split(np.ones(_BYTES // 4, np.int32), threads)
    passes = spent = 0
    with ThreadPoolExecutor(threads) as pool:
        while spent < seconds:
            spent += timed(lambda: list(pool.map(np.max, parts)))[1]
            passes += 1
    return passes * _BYTES / spent
