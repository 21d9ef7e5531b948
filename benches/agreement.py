"""Compares logits with llama.cpp's on the same GGUF files.

python benches/agreement.py --llama-perplexity PATH --avx2 FOLDER --text eng.txt LLAMA.gguf OTHER...

Both sides round their activations, so they never agree exactly, and some models amplify that more
than others. How much shows in llama.cpp's distance from its own AVX2 build. The first file sets the
standard: the script fails if, measured by that, another is over a tenth further from llama.cpp.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from dragoman import ChatModel, Prompt

ALLOWED_FACTOR = 1.1


def theirs(binary, file, text, context, threads, ggml_folder=None):
    """The tokens of the text's first window, and the log probabilities after its second half."""
    with tempfile.NamedTemporaryFile() as saved:
        work = ["-c", context, "-b", context, "--chunks", 1, "--kl-divergence-base", saved.name]
        command = [binary, "-m", file, "-f", text, "-t", threads, *work]
        libraries = {"LD_LIBRARY_PATH": str(ggml_folder)} if ggml_folder else {}
        environment = os.environ | libraries
        subprocess.run(list(map(str, command)), capture_output=True, check=True, env=environment)
        data = np.fromfile(saved.name, np.uint8, offset=len("_logits_"))
    integers = data.view(np.int32)
    vocabulary = integers[1]
    tokens = integers[3 : 3 + context].tolist()
    # A row is a step and a minimum in float32, then a 16-bit number of steps for each token.
    rows = integers[3 + context :].reshape(context - 1 - context // 2, -1)
    step, minimum = rows[:, :1].view(np.float32), rows[:, 1:2].view(np.float32)
    return tokens, minimum + step * rows[:, 2:].view(np.uint16)[:, :vocabulary]


def ours(file, tokens, **options):
    with ChatModel(file, context_size=len(tokens), **options) as model:
        start = model.tokenize(Prompt(""))
        rows = model.logits(start + tokens[len(start) : -1])[len(tokens) // 2 :]
    rows = rows - rows.max(axis=1, keepdims=True)
    return rows - np.log(np.exp(rows).sum(axis=1, keepdims=True))


def excess(own, peer):
    """The peer stores no log probabilities below its lowest, so ours are raised to that."""
    return peer - np.maximum(own, peer.min(axis=1, keepdims=True))


def relative_error(own, peer):
    return np.sqrt(excess(own, peer).var(axis=1).mean() / peer.var(axis=1).mean())


def divergence(own, peer):
    return (np.exp(peer) * excess(own, peer)).sum(axis=1).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("files", nargs="+", type=Path, help="GGUF files")
    add("--llama-perplexity", required=True, type=Path, help="the peer's binary")
    add("--avx2", required=True, type=Path, metavar="FOLDER", help="with an AVX2 libggml-cpu")
    add("--text", required=True, type=Path)
    add("--context", type=int, default=768, help="in tokens; let it pass the models' windows")
    add("--threads", type=int, default=2)
    arguments = parser.parse_args()

    print("| File | Ours from llama.cpp | Its AVX2 build from it | Ratio | KL divergence |")
    print("|---|---|---|---|---|")
    ratios = []
    for file in arguments.files:
        run = arguments.llama_perplexity, file, arguments.text, arguments.context, arguments.threads
        tokens, peer = theirs(*run)
        _, second_build = theirs(*run, arguments.avx2)
        own = ours(file, tokens, threads=arguments.threads)
        distance, floor = relative_error(own, peer), relative_error(second_build, peer)
        ratios.append(distance / floor)
        cells = f"{distance:.2%} | {floor:.2%} | {ratios[-1]:.2f}"
        print(f"| {file.name} | {cells} | {divergence(own, peer):.5f} |", flush=True)
    return int(max(ratios) > ALLOWED_FACTOR * ratios[0])


if __name__ == "__main__":
    sys.exit(main())
