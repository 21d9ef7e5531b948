"""Prints what each precision costs in chrF, against the human translations of the test data.

python benches/translation_quality.py DATA_FOLDER [--precisions float32 int8 int4]
"""

import argparse
from pathlib import Path

from dragoman import Translator
from speed import corpus

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--precisions", nargs="+", default=["float32", "int8", "int4"])
arguments = parser.parse_args()


def lines(name, count):
    return corpus.lines(arguments.data / name, count)


def chrf(results, name):
    return corpus.chrf(results, arguments.data / name)


for precision in arguments.precisions:
    with Translator("google-t5/t5-small", "en", "de", precision=precision) as translator:
        for beam_size in (1, 4):
            results = translator.translate(lines("mt/eng.txt", 500), raw=True, beam_size=beam_size)
            print(
                f"T5-small {precision} beam {beam_size}: {chrf(results, 'mt/deu.txt'):.2f}",
                flush=True,
            )
    with Translator(
        arguments.data / "models/bergamot-enpt-tiny", precision=precision
    ) as translator:
        results = translator.translate(lines("mt/eng.txt", 1000), raw=True)
        agreement = chrf(results, "models/bergamot-enpt-tiny.expected.txt")
        score = chrf(results, "mt/por.txt")
        print(f"Bergamot {precision}: {score:.2f}; {agreement:.2f} against its own engine")
