"""Compares perplexity with llama.cpp's on the same GGUF files. Fails if ours is 0.5% higher.

python benches/perplexity.py --llama-perplexity PATH --text eng.txt MODEL.gguf...
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from dragoman import ChatModel, Prompt

CONTEXT = 512
ALLOWED_EXCESS = 0.005


def ours(file, text, **options):
    """As llama-perplexity: whole windows, of which only the second halves are scored."""
    losses = []
    with ChatModel(file, context_size=CONTEXT, **options) as model:
        start = model.tokenize(Prompt(""))
        content = text.read_bytes().decode().removesuffix("\n")
        tokens = start + model.tokenize(content, control_tokens=False)
        for begin in range(0, len(tokens) - CONTEXT + 1, CONTEXT):
            window = start + tokens[begin + len(start) : begin + CONTEXT]
            rows = model.logits(window[:-1])[CONTEXT // 2 :]
            rows = rows - rows.max(axis=1, keepdims=True)
            chosen = rows[np.arange(len(rows)), window[CONTEXT // 2 + 1 :]]
            losses.append(np.log(np.exp(rows).sum(axis=1)) - chosen)
    return float(np.exp(np.mean(losses, dtype=np.float64)))


def theirs(binary, file, text, threads):
    command = [binary, "-m", file, "-f", text, "-c", str(CONTEXT), "-t", str(threads)]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    return float(re.search(r"PPL = ([\d.]+)", finished.stdout + finished.stderr)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path, help="GGUF files")
    parser.add_argument("--llama-perplexity", required=True, type=Path, help="the peer's binary")
    parser.add_argument("--text", required=True, type=Path)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()

    print("| File | Dragoman | llama.cpp | Difference |\n|---|---|---|---|")
    excesses = []
    for file in arguments.files:
        own = ours(file, arguments.text, threads=arguments.threads)
        peer = theirs(arguments.llama_perplexity, file, arguments.text, arguments.threads)
        excesses.append(own / peer - 1)
        print(f"| {file.name} | {own:.3f} | {peer:.3f} | {excesses[-1]:+.2%} |", flush=True)
    return int(max(excesses) > ALLOWED_EXCESS)


if __name__ == "__main__":
    sys.exit(main())
