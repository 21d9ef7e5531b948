"""The share of a chat model's work that is in no parallel loop, and what it implies for many cores.

python benches/serial_share.py MODEL [MODEL ...]

It needs Linux's perf, and an extension with symbols: `maturin develop --profile profiling`.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from dragoman import ChatModel
from dragoman.cli.bench import generation_rate, prompt_rate

CORES = (8, 16, 64)
RECORD = ["perf", "record", "--quiet", "--event=cpu-clock:u", "--freq=1500"]
STACKS = "--call-graph=dwarf,16384"
ATTACH_SECONDS = 0.5
LOOP = re.compile(r"threads::(Team>?::share|Board)")
TASK = re.compile(r"threads::(Board>?::work|Team>?::\w+::\{)|matmul|attention")


def stacks(work: Callable[[], object]) -> Iterator[tuple[str, str]]:
    """The thread and the call stack of each sample that is taken during `work`."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "perf.data")
        with subprocess.Popen(
            [*RECORD, STACKS, f"--pid={os.getpid()}", f"--output={data}"]
        ) as perf:
            time.sleep(ATTACH_SECONDS)
            work()
            perf.terminate()
        script = ["perf", "script", "--no-inline", f"--input={data}", "--fields=comm,ip,sym"]
        samples = subprocess.check_output(script, text=True).strip().split("\n\n")
    for sample in samples:
        thread, _, stack = sample.partition("\n")
        yield thread.strip(), stack


def kind(thread: str, stack: str) -> str:
    """Whether a sample is of serial work, of parallel work, or of neither: waiting, or Python."""
    loop = LOOP.search(stack)
    if thread == "dragoman-driver" and not loop:
        return "serial"
    # The innermost frames come first.
    return "parallel" if loop and TASK.search(stack, 0, loop.end() + len(">::work")) else "neither"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    for name in parser.parse_args().models:
        with ChatModel(name, threads=2, prompt_threads=2) as model:
            prompt_rate(model, 64)
            cases = {
                "prompt": partial(prompt_rate, model, 512, 1),
                "generation": partial(generation_rate, model, 128),
                "8 chats": partial(generation_rate, model, 64, chats=8),
            }
            for case, work in cases.items():
                counts = Counter(kind(*sample) for sample in stacks(work))
                total = counts["serial"] + counts["parallel"]
                serial = counts["serial"] / total
                gains = [
                    f"{1 / (serial + (1 - serial) / cores):.1f}x on {cores}" for cores in CORES
                ]
                print(f"{name}, {case}: {serial:.1%} of {total} samples;", ", ".join(gains))


if __name__ == "__main__":
    main()
