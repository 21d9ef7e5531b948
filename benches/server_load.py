"""Loads `dragoman serve` with concurrent clients, and compares it with a batch in one process.

python benches/server_load.py DATA_FOLDER [--work translate chat] [--seconds 60] [--clients 32]

Exits with 1 unless every reply equals the serial one, memory levels off, and the server does at
least 85% of the batch's work per CPU second.
"""

import argparse
import http.client
import itertools
import json
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from dragoman import ChatModel, Translator

LEAST_SHARE = 0.85
MOST_GROWTH = 0.05  # From the third quarter of the run to the last.
PROBE_SECONDS = 0.25


class Translating:
    """One sentence per request."""

    path, count = "/translate", 256

    def __init__(self, arguments):
        self.model, self.target = arguments.translator, arguments.target

    def request(self, line):
        return {"q": line, "source": "en", "target": self.target}

    def read(self, response):
        return json.load(response)["translatedText"]

    @contextmanager
    def batch(self):
        with Translator(self.model, "en", self.target) as translator:
            yield lambda lines: list(map(str, translator.translate(lines)))


class Chatting:
    """Streamed replies of 48 tokens, which is the server's costliest way to answer."""

    path, count = "/v1/chat/completions", 64

    def __init__(self, arguments):
        self.model = arguments.chat_model
        self.options = {"max_tokens": 48, "temperature": 0, "ignore_eos": True}

    def request(self, line):
        return {"messages": [{"role": "user", "content": line}], "stream": True, **self.options}

    def read(self, response):
        *events, _done, _ = response.read().split(b"\n\n")
        deltas = (json.loads(event[6:])["choices"][0]["delta"] for event in events)
        return "".join(delta.get("content", "") for delta in deltas)

    @contextmanager
    def batch(self):
        with ChatModel(self.model) as model, ThreadPoolExecutor(self.count) as threads:

            def answer(line):
                return model.chat(self.request(line)["messages"], **self.options).content

            yield lambda lines: list(threads.map(answer, lines))


@contextmanager
def serving(model):
    command = [sys.executable, "-m", "dragoman", "serve", model, "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            ports = (re.search(r"Serving on .*:(\d+)", line) for line in process.stderr)
            port = int(next(filter(None, ports))[1])
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield process, lambda: closing(http.client.HTTPConnection("127.0.0.1", port))
        finally:
            process.terminate()
            process.wait()


def batch_rate(work, lines, seconds):
    """The replies, and how many are made per CPU second."""
    with work.batch() as answer:
        replies = answer(lines)
        start, end, done = time.process_time(), time.monotonic() + seconds, 0
        while time.monotonic() < end:
            done += len(answer(lines))
        return replies, done / (time.process_time() - start)


def measure(work, lines, clients, seconds):
    def ask(connection, line):
        connection.request("POST", work.path, json.dumps(work.request(line)))
        return work.read(connection.getresponse())

    def client(_):
        matches = []
        with connect() as connection:
            while time.monotonic() < end:
                index = next(turns) % len(lines)
                matches.append(ask(connection, lines[index]) == serial[index])
        return matches

    batched, rate = batch_rate(work, lines, seconds / 3)
    with serving(work.model) as (process, connect), ThreadPoolExecutor(clients) as threads:
        with connect() as connection:
            serial = [ask(connection, line) for line in lines]
        turns, memory, waits = itertools.count(), [], []
        start, end = sum(process.cpu_times()[:2]), time.monotonic() + seconds
        running = threads.map(client, range(clients))
        with connect() as connection:
            for path in itertools.cycle(["/health", "/languages"]):
                if (asked := time.monotonic()) > end:
                    break
                connection.request("GET", path)
                connection.getresponse().read()
                waits.append(time.monotonic() - asked)
                memory.append(process.memory_info().rss / 2**20)
                time.sleep(PROBE_SECONDS)
        matches = list(itertools.chain.from_iterable(running))
        served = len(matches) / (sum(process.cpu_times()[:2]) - start)

    peaks = [max(memory[: len(memory) * quarter // 4]) for quarter in range(1, 5)]
    print(f"{work.model}, {clients} clients, {seconds} s")
    print(f"  equal to the serial reply: {sum(matches)} of {len(matches)}")
    print(f"  serial replies equal the batch's: {serial == batched}")
    print(f"  peak MiB after each quarter: {', '.join(f'{peak:.0f}' for peak in peaks)}")
    print(f"  requests per CPU second: {served:.2f}; in a batch {rate:.2f}: {served / rate:.0%}")
    print(f"  slowest /health or /languages: {1000 * max(waits):.0f} ms", flush=True)
    is_level = peaks[3] <= peaks[2] * (1 + MOST_GROWTH)
    return all(matches) and serial == batched and is_level and served >= LEAST_SHARE * rate


def main():
    kinds = {"translate": Translating, "chat": Chatting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", nargs="+", choices=kinds, default=list(kinds))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--lines", type=int, help="how many different requests there are")
    parser.add_argument("--translator", default="google-t5/t5-small")
    parser.add_argument("--target", default="de")
    parser.add_argument("--chat-model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    lines = (arguments.data / "mt/eng.txt").read_text(encoding="utf-8").split("\n")
    works = [kinds[name](arguments) for name in arguments.work]
    passed = [
        measure(work, lines[: arguments.lines or work.count], arguments.clients, arguments.seconds)
        for work in works
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
