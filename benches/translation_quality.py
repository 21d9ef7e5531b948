"""Prints what each precision costs in chrF, on the news sentences of the test data.

python benches/translation_quality.py DATA_FOLDER [--models t5 bergamot flan-t5 bart]
"""

import argparse
from itertools import groupby
from pathlib import Path
from statistics import fmean

from dragoman import Translator
from sacrebleu import corpus_chrf
from speed import corpus

T5_TARGETS = {"German": "deu", "French": "fra", "Romanian": "ron"}
LEAD_SENTENCES = 3
ARTICLE_SENTENCES = 6


def t5(data, **options):
    sources = corpus.lines(data / "mt/eng.txt", 500)
    with Translator("google-t5/t5-small", source_prefix="", **options) as translator:
        yield from in_three_languages(translator, data, sources, beam_size=1)
        yield from in_three_languages(translator, data, sources, beam_size=4)


def in_three_languages(translator, data, sources, beam_size):
    """One language alone is too noisy to judge a precision by."""
    scores = []
    for language, code in T5_TARGETS.items():
        prompts = [f"translate English to {language}: {source}" for source in sources]
        results = translator.translate(prompts, raw=True, beam_size=beam_size)
        scores.append(corpus.chrf(results, data / f"mt/{code}.txt"))
        yield f"beam {beam_size}, {language}", scores[-1]
    yield f"beam {beam_size}, mean", fmean(scores)


def bergamot(data, **options):
    with Translator(data / "models/bergamot-enpt-tiny", **options) as translator:
        results = translator.translate(corpus.lines(data / "mt/eng.txt", 1000), raw=True)
    engine = data / "models/bergamot-enpt-tiny.expected.txt"
    yield "Portuguese", corpus.chrf(results, data / "mt/por.txt")
    yield "against its own engine", corpus.chrf(results, engine)


def flan_t5(data, **options):
    sources = corpus.lines(data / "mt/eng.txt", 200)
    with Translator("google/flan-t5-base", source_prefix="", **options) as translator:
        yield from in_three_languages(translator, data, sources, beam_size=1)


def bart(data, **options):
    """The articles have no summaries, so their first sentences stand in."""
    sentences = corpus.lines(data / "mt/eng.txt", 1000)
    documents = corpus.lines(data / "mt/document_ids.txt", 1000)
    by_document = groupby(zip(documents, sentences, strict=True), key=lambda pair: pair[0])
    articles = [[sentence for _, sentence in rows] for _, rows in by_document]
    sources = [" ".join(article[:ARTICLE_SENTENCES]) for article in articles]
    leads = [" ".join(article[:LEAD_SENTENCES]) for article in articles]
    with Translator("facebook/bart-large-cnn", **options) as translator:
        summaries = translator.translate(sources, raw=True, beam_size=1)
        scores = translator.score(sources, leads)
    yield "against the leads", corpus_chrf(list(map(str, summaries)), [leads]).score
    yield "log-probability of the leads", fmean(scores)


MODELS = {"t5": t5, "bergamot": bergamot, "flan-t5": flan_t5, "bart": bart}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
parser.add_argument("--precisions", nargs="+", default=["float32", "int8", "int4"])
parser.add_argument("--threads", type=int)
arguments = parser.parse_args()

for model in arguments.models:
    for precision in arguments.precisions:
        measures = MODELS[model](arguments.data, precision=precision, threads=arguments.threads)
        for name, value in measures:
            print(f"{model} {precision}, {name}: {value:.3f}", flush=True)
