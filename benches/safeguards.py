"""What the safeguards cost in quality, speed and memory.

python benches/safeguards.py DATA_FOLDER [harm] [labels] [markup] [placing] [scale]
"""

import argparse
import html
import itertools
import json
import operator
import random
import re
import resource
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import known_words
from dragoman import Translator
from sacrebleu import corpus_chrf

PLACEHOLDERS = ["{name}", "%1$s", "%(count)d", "{{user}}", "${item}"]
TAGS = [("<b>", "</b>"), ('<a href="/a?b=1">', "</a>"), ("<em>", "</em>")]
INSERTED = re.compile("|".join(map(re.escape, [*PLACEHOLDERS, *itertools.chain(*TAGS)])))
PLURAL = re.compile(r", ?plural,")
CATALOGUES = {
    "i18next/excalidraw.en.json": {
        "bergamot": "i18next/excalidraw.pt-BR.json",
        "t5-small": "i18next/excalidraw.de-DE.json",
    },
    "arb/gallery_en.arb": {"bergamot": "arb/gallery_pt.arb", "t5-small": "arb/gallery_de.arb"},
}


def load(arguments, name):
    data, threads = arguments.data, 1 if arguments.cpu_time else None
    if name == "t5-small":
        return Translator("google-t5/t5-small", "en", "de", threads=threads), read(data, "deu")
    return Translator(data / "models" / "bergamot-enpt-tiny", threads=threads), read(data, "por")


def now(arguments):
    return time.process_time() if arguments.cpu_time else time.perf_counter()


def read(data, language):
    return (data / "mt" / f"{language}.txt").read_text("utf-8").split("\n")[:1000]


def chrf(texts, references):
    return corpus_chrf(list(map(str, texts)), [references[: len(texts)]]).score


def harm(arguments, name):
    """chrF and speed on plain news, with and without the safeguards."""
    translator, references = load(arguments, name)
    lines = read(arguments.data, "eng")[: arguments.lines]
    seconds, results = {True: [], False: []}, {}
    for raw in [True, False] * arguments.repeats:
        start = now(arguments)
        results[raw] = translator.translate(lines, raw=raw, beam_size=arguments.beam_size)
        seconds[raw].append(now(arguments) - start)
    raw_rate, rate = (len(lines) / min(seconds[raw]) for raw in (True, False))
    paired = statistics.median(map(operator.truediv, seconds[True], seconds[False]))
    print(
        f"{name}: chrF {chrf(results[True], references):.2f} raw,"
        f" {chrf(results[False], references):.2f} guarded;"
        f" {raw_rate:.0f} and {rate:.0f} lines/s at best ({rate / raw_rate:.1%}),"
        f" {paired:.1%} in the median pair of runs; {warned(results[False])}"
    )


def labels(arguments, name):
    """chrF on the strings of two programs, without their ICU plurals."""
    translator, _ = load(arguments, name)
    for english, translations in CATALOGUES.items():
        sources, references = (
            dict(strings(json.loads((arguments.data / "documents" / file).read_text("utf-8"))))
            for file in (english, translations[name])
        )
        keys = [key for key in sources if references.get(key) and not PLURAL.search(sources[key])]
        texts, wanted = [sources[key] for key in keys], [references[key] for key in keys]
        raw, results = (translator.translate(texts, raw=raw) for raw in (True, False))
        print(
            f"{name}, {english}: chrF {chrf(raw, wanted):.2f} raw,"
            f" {chrf(results, wanted):.2f} guarded; {warned(results)}"
        )


def strings(value, path=()):
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("@"):
                yield from strings(inner, (*path, key))


def markup(arguments, name):
    """chrF on the remaining words, with a placeholder and a pair of tags in each of 200 lines."""
    translator, references = load(arguments, name)
    lines, generator = read(arguments.data, "eng")[:200], random.Random(0)
    pages = []
    for line in lines:
        words = html.escape(line, quote=False).split()
        first = generator.randrange(len(words))
        last = min(first + generator.randrange(3), len(words) - 1)
        opening, closing = generator.choice(TAGS)
        words[first] = opening + words[first]
        words[last] += closing
        words.insert(generator.randrange(len(words)), generator.choice(PLACEHOLDERS))
        pages.append(" ".join(words))
    plain = translator.translate(lines, beam_size=arguments.beam_size)
    results = translator.translate(pages, format="html", beam_size=arguments.beam_size)
    whole = sum(
        Counter(INSERTED.findall(page)) == Counter(INSERTED.findall(result.text))
        for page, result in zip(pages, results, strict=True)
    )
    words = [html.unescape(INSERTED.sub("", result.text)) for result in results]
    print(
        f"{name}: all markup survives in {whole} of {len(pages)} lines;"
        f" chrF {chrf(plain, references):.2f} without, {chrf(words, references):.2f} with;"
        f" {warned(results)}"
    )


def placing(arguments, name):
    """How many links end up around the right words: as they are placed, and by scoring alone."""
    translator, references = load(arguments, name)
    lines = read(arguments.data, "eng")
    known = known_words.lexicon(lines, references)
    cases = list(known_words.cases(lines[: arguments.lines], known, arguments.seed))
    pages = [case.page for case in cases]
    translators = {"placed": translator}
    if name == "bergamot":
        translators["scored"] = without_aligning_head(arguments)
    for method, translator in translators.items():
        start = now(arguments)
        results = translator.translate(pages, format="html", beam_size=arguments.beam_size)
        rate = len(pages) / (now(arguments) - start)
        verdicts = Counter(
            (case.kind, known_words.is_right(case, result.text, known))
            for case, result in zip(cases, results, strict=True)
        )
        shares = [
            f"{kind} {verdicts[kind, True]} of {verdicts[kind, True] + verdicts[kind, False]}"
            for kind in sorted({case.kind for case in cases})
        ]
        print(f"{name}, {method}: {', '.join(shares)}; {rate:.0f} lines/s")


def without_aligning_head(arguments):
    """Bergamot tiny, from a copy whose settings name no layer for guided alignment."""
    with tempfile.TemporaryDirectory() as folder:
        for file in (arguments.data / "models" / "bergamot-enpt-tiny").iterdir():
            content = file.read_bytes().replace(
                b"guided-alignment-layer", b"guided-alignment-unset"
            )
            Path(folder, file.name).write_bytes(content)
        return Translator(folder, threads=1 if arguments.cpu_time else None)


def scale(arguments, name):
    """Time and peak memory for files of two sizes, each in a fresh process."""
    for count in (10_000, 100_000) if name == "bergamot" else ():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, peak = pool.submit(translate_lines, arguments, name, count).result()
        print(f"{name}: {count:,} lines in {seconds:.1f} s, peak memory {peak / 1024:.0f} MB")


def translate_lines(arguments, name, count):
    translator, lines = load(arguments, name)[0], read(arguments.data, "eng")
    names = sorted({word for line in lines for word in line.split() if word.istitle()})
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in.txt")
        with source.open("w", encoding="utf-8") as file:
            for number in range(count):  # Each round differs, since repeats would cost nothing.
                print(f"{names[number // 1000 * 7]}: {lines[number % 1000]}", file=file)
        start = now(arguments)
        translator.translate_file(source, Path(folder, "out.txt"))
    return now(arguments) - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def warned(results):
    kinds = Counter(warning.kind.value for result in results for warning in result.warnings)
    return "warnings: " + (
        ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()) or "none"
    )


def main():
    parts = {part.__name__: part for part in (harm, labels, markup, placing, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--models", nargs="+", default=["bergamot", "t5-small"])
    parser.add_argument("--beam-size", type=int, help="default: each model's")
    parser.add_argument("--lines", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of where the links are")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="on one thread; for a busy machine")
    arguments = parser.parse_intermixed_args()
    for part, name in itertools.product(arguments.parts, arguments.models):
        parts[part](arguments, name)


if __name__ == "__main__":
    main()
