"""Decoding options beyond those that test_families.py compares token by token."""

from collections import Counter

import pytest
from dragoman import ContextOverflowError, InputError, Translator, WarningKind
from translation import tiny

SENTENCE = "The train leaves at noon."
SAMPLING = [
    pytest.param(name, options, odds, id=f"{name} {options}")
    for name in tiny.NAMES
    for options, odds in tiny.expected(name)["sampling"]
]


@pytest.mark.parametrize(("name", "options", "odds"), SAMPLING)
def test_sampling_draws_from_the_distribution_of_generate(exact, name, options, odds):
    translator, draws = exact(name), 600
    results = (
        translator.translate(SENTENCE, raw=True, max_tokens=3, seed=seed, **options)
        for seed in range(draws)
    )
    counts = Counter(str(result.segments[0].tokens[0]) for result in results)
    assert counts.keys() <= odds.keys()
    # Pearson's statistic, whose mean is the number of tokens and whose variance is about twice it.
    likely = {token: draws * odd for token, odd in odds.items() if draws * odd > 2}
    statistic = sum((counts[token] - mean) ** 2 / mean for token, mean in likely.items())
    assert statistic < len(likely) + 5 * (2 * len(likely)) ** 0.5


def test_a_seed_repeats_a_draw_wherever_it_stands(exact):
    options = {"raw": True, "temperature": 1.5, "max_tokens": 12}
    alone = exact("marian").translate(SENTENCE, seed=1, **options)
    assert exact("marian").translate(["Other", SENTENCE], seed=1, **options)[1] == alone
    assert exact("marian").translate(SENTENCE, seed=2, **options).text != alone.text


def test_sampling_gives_n_best_different_draws(exact):
    options = {"raw": True, "top_k": 20, "seed": 3, "n_best": 4, "max_tokens": 12}
    result = exact("marian").translate(SENTENCE, **options)
    choices = [result, *result.alternatives]
    assert len(set(map(str, choices))) == 4
    assert sorted((each.score for each in choices), reverse=True) == [
        each.score for each in choices
    ]
    assert exact("marian").translate(SENTENCE, **options) == result


def test_neutral_sampling_options_leave_the_search_alone(exact):
    result = exact("marian").translate(SENTENCE, raw=True, top_k=0, top_p=1.0, seed=1)
    assert result == exact("marian").translate(SENTENCE, raw=True)


def test_n_best_widens_the_default_beam(exact):
    result = exact("marian").translate(SENTENCE, raw=True, n_best=7, max_tokens=20)
    assert result == exact("marian").translate(
        SENTENCE, raw=True, n_best=7, beam_size=7, max_tokens=20
    )
    assert len(result.alternatives) == 6


@pytest.mark.parametrize(("name", "beam_size"), [("m2m100", 5), ("t5", 4), ("marian", 4)])
def test_the_beam_comes_from_the_checkpoint_or_is_four(exact, name, beam_size):
    sentences = [SENTENCE[:length] for length in range(5, 25)]

    def translate(**options):
        return exact(name).translate(sentences, raw=True, max_tokens=10, **options)

    assert translate() == translate(beam_size=beam_size) != translate(beam_size=beam_size - 1)


def test_generation_config_outranks_config(altered, exact):
    folder = altered("m2m100", generation_config={"num_beams": 1, "no_repeat_ngram_size": 1})
    result = Translator(folder, "en", "de", precision="float32").translate(SENTENCE, raw=True)
    assert result == exact("m2m100").translate(
        SENTENCE, raw=True, beam_size=1, no_repeat_ngram_size=1
    )


def test_a_small_max_length_in_the_checkpoint_cuts_nothing(exact):
    assert (
        len(exact("marian-big").translate(SENTENCE, raw=True, min_tokens=15).segments[0].tokens)
        > 15
    )


@pytest.mark.parametrize("name", ["t5", "marian", "m2m100"])
@pytest.mark.parametrize("beam_size", [1, 4])
def test_output_ended_by_a_limit_is_flagged(exact, name, beam_size):
    result = exact(name).translate(
        SENTENCE, raw=True, beam_size=beam_size, min_tokens=5, max_tokens=5
    )
    assert result.finish_reason == "length"
    (warning,) = (each for each in result.warnings if each.kind is WarningKind.LENGTH)
    assert warning.segment is result.segments[0]


def test_max_tokens_stops_at_the_last_position(exact):
    result = exact("marian-pytorch").translate(SENTENCE, raw=True, min_tokens=47, max_tokens=10**6)
    assert (result.finish_reason, len(result.segments[0].tokens)) == ("length", 47)


def test_raw_input_past_the_limit_is_refused_with_both_sizes(exact):
    with pytest.raises(ContextOverflowError, match=r"\d{3} tokens.* at most 128"):
        exact("marian").translate("red boats and " * 30, raw=True)


def test_an_unknown_token_is_flagged_and_not_shown(exact):
    all_but_unknown = [[token] for token in range(2, 94)]
    options = {"banned": all_but_unknown, "min_tokens": 2, "beam_size": 1}
    result = exact("marian").translate(SENTENCE, raw=True, **options)
    assert result.text == ""
    assert WarningKind.UNKNOWN_TOKEN in [warning.kind for warning in result.warnings]


def test_each_text_may_have_its_own_target_prefix(t5_small):
    texts = ["The train is late. We wait.", "The train is late.", "Thank you."]
    results = t5_small.translate(texts, target_prefix=["Die Bahn", None, "Besten"])
    assert results[0].text.startswith("Die Bahn ")
    assert results[0].text.count("Die Bahn") == 1
    assert results[1].text.startswith("Der Zug ")
    assert results[2].text.startswith("Besten Dank")


@pytest.mark.parametrize("beam_size", [1, 4])
def test_token_log_probabilities_are_those_of_score(t5_small, beam_size):
    result = t5_small.translate(SENTENCE, beam_size=beam_size)
    (segment,) = result.segments
    score = t5_small.score(SENTENCE, result.text)
    assert segment.tokens == score.tokens
    assert segment.logprobs == pytest.approx(score.logprobs, abs=0.05)
    assert result.score == segment.score == pytest.approx(score, abs=0.02)
    assert t5_small.pieces(segment.tokens)[:2] == ["▁Der", "▁Zug"]


@pytest.mark.parametrize(
    "options",
    [
        *({"beam_size": value} for value in (0, -1, 2.5, "4", True, 10**9, 10**30)),
        *({"max_tokens": value} for value in (0, -5, 1.5)),
        *({"temperature": value} for value in (-1, float("nan"), "hot")),
        *({"top_p": value} for value in (0, 1.1)),
        {"n_best": 0},
        {"n_best": 3, "beam_size": 2},
        {"n_best": 10**9, "temperature": 1},
        {"top_k": -1},
        {"seed": "x", "temperature": 1},
        {"beam_size": 4, "temperature": 1},
        {"length_penalty": float("inf")},
        {"repetition_penalty": 0},
        {"no_repeat_ngram_size": -1},
        {"min_tokens": -1},
        {"banned": [[10**6]]},
        {"banned": 3},
        {"target_prefix": 3},
        {"target_prefix": ["a", "b", "c"]},
    ],
    ids=str,
)
def test_values_out_of_range_are_refused_by_name(exact, options):
    for call in (exact("marian").translate, exact("marian").stream):
        for text in (SENTENCE, ""):
            with pytest.raises(InputError, match=next(iter(options))):
                call(text, **options)


@pytest.mark.parametrize("name", ["num_beams", "beamsize"])
def test_an_unknown_option_suggests_the_right_one(exact, name):
    with pytest.raises(InputError, match="Did you mean 'beam_size'"):
        exact("marian").translate(SENTENCE, **{name: 2})
