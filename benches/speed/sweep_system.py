"""Sections of the wide sweep about processes: starting one, and sharing cores with another."""

import subprocess
import sys
from contextlib import contextmanager
from functools import partial

from dragoman import ChatModel
from dragoman.cli.bench import generation_rate, prompt_rate

from speed.process import run, timed
from speed.report import rate
from speed.setting import T5
from speed.sweep_translation import load, sentence_rate, sentences


def startup(setting):
    """From the start of a process to its end, the best of three."""

    def best(*command):
        return min(timed(run, command)[1] for _ in range(3))

    python = partial(best, sys.executable, "-c")
    seconds = python("import dragoman") - python("pass")
    yield "import, less Python's own start", f"{seconds * 1e3:.0f} ms (target: under 150)"
    seconds = python(f"import dragoman; dragoman.Translator({T5!r}, 'en', 'de').translate('Hi.')")
    yield "T5-small's first translation", f"{seconds:.2f} s (target: under 1)"
    for file_type in ("Q4_K_M", "Q8_0"):
        file = str(setting.gguf("1b", file_type))
        model = f"dragoman.ChatModel({file!r}, threads={setting.threads})"
        ours = python(f"import dragoman; {model}.complete('Hi', max_tokens=1)")
        one_token = ["-p", 0, "-n", 1, "-r", 1, "--no-warmup"]
        peer = best(*setting.llama().command("llama-bench", file, *one_token))
        yield (
            f"1B {file_type}'s first token",
            f"{ours:.2f} s, {ours / peer:.2f} times llama.cpp's (target: at most 2)",
        )


def contention(setting):
    """Beside a busy process (target: at most 3x slower). Needs no more cores than threads."""
    chat = ChatModel(setting.gguf("smollm2", "Q8_0"), threads=setting.threads)
    with chat, load(setting, "t5") as t5, load(setting, "bergamot") as bergamot:
        cases = {
            "SmolLM2, prompt": partial(prompt_rate, chat, setting.scaled(512)),
            "SmolLM2, generation": partial(generation_rate, chat, setting.scaled(128)),
            "T5-small, batch": partial(sentence_rate, t5, sentences(setting, 100)),
            "T5-small, single calls": partial(sentence_rate, t5, sentences(setting, 20), True),
            "Bergamot, single calls": partial(
                sentence_rate, bergamot, sentences(setting, 100), True
            ),
        }
        for name, measure in cases.items():
            alone = measure()
            with _busy_process():
                beside = measure()
            yield name, f"{rate(alone)}/s alone, {rate(beside)} beside it: {alone / beside:.2f}x"


@contextmanager
def _busy_process():
    command = [sys.executable, "-uc", "print()\nwhile True: pass"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


SECTIONS = [startup, contention]
