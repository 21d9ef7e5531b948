"""Bulk work runs in a batch for each thread, and gives what one thread gives."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from dragoman import DragomanError, Translator
from translation import tiny

WORDS = ["the", "a", "house", "cat", "is", "small", "and", "we", "see", "it", "today"]


def texts(seed, count):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS, k=generator.randint(1, 9))) for _ in range(count)]


@pytest.fixture
def load(checkpoint):
    arguments = tiny.expected("marian")["arguments"]
    return lambda **options: Translator(checkpoint("marian"), **arguments, **options)


def outputs(translator, sources, beam_size):
    results = translator.translate(sources, raw=True, beam_size=beam_size, max_tokens=20)
    return [(result.text, list(result.segments[0].logprobs)) for result in results]


@pytest.mark.parametrize("beam_size", [1, 3])
@pytest.mark.parametrize("options", [{}, {"cache_bytes": 150_000}])
def test_any_number_of_lanes_gives_the_same_bits(load, beam_size, options):
    sources = texts(0, 300)
    expected = outputs(load(threads=1), sources, beam_size)
    for threads in (2, 5):
        assert outputs(load(threads=threads, **options), sources, beam_size) == expected


def test_other_callers_and_models_get_their_turns(load):
    alone, *translators = load(threads=1), load(threads=2), load(threads=2)
    generator = random.Random(1)
    calls = [(texts(seed, generator.choice([1, 40, 400])), 1 + seed % 2) for seed in range(12)]
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(outputs, generator.choice(translators), *call) for call in calls]
    assert [each.result() for each in futures] == [outputs(alone, *call) for call in calls]


def test_closing_ends_the_lanes(load):
    translator = load(threads=2)
    results = translator.translate_iter(texts(2, 20_000), raw=True, max_tokens=20)
    for _ in range(600):
        next(results)
    translator.close()
    with pytest.raises(DragomanError, match="closed"):
        list(results)
