"""What the machine can read. On a shared host that changes by the minute, so each round asks."""

import ctypes
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from speed.process import timed

_BYTES = 1 << 30
_LINE_BYTES = 64
_STREAMS = (1, 2, 4, 8, 16)
_PREFETCHED_LINES = (0, 8, 32)


def memory_rate(threads, seconds=1.0):
    """Bytes per second, with each thread reading its own part of more than any cache holds.

    Processors differ in how many streams and how much prefetching suit them, so each is tried.
    """
    scan = _built_scan()
    lines = np.ones((_BYTES // _LINE_BYTES, _LINE_BYTES), np.uint8)
    parts = np.array_split(lines, threads)
    with ThreadPoolExecutor(threads) as pool:

        def rate(setting, seconds):
            def read(part):
                scan(part.ctypes.data, len(part), *setting)

            passes = spent = 0
            while spent < seconds:
                spent += timed(lambda: list(pool.map(read, parts)))[1]
                passes += 1
            return passes * _BYTES / spent

        best = max(product(_STREAMS, _PREFETCHED_LINES), key=lambda each: rate(each, seconds / 20))
        return rate(
            best, seconds
        )  # Again, since the best of many short trials is also the luckiest.


def _built_scan():
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "scan.so")
        options = ["-O", "--edition=2024", "--crate-type=cdylib", "-Ctarget-cpu=native"]
        source = Path(__file__).with_name("scan.rs")
        subprocess.run(["rustc", *options, "-o", library, source], check=True)
        scan = ctypes.CDLL(library).scan
    scan.argtypes = [ctypes.c_void_p, *[ctypes.c_size_t] * 3]
    return scan
