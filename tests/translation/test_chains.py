"""Chains of translators, and picking OPUS-MT models by name."""

import json
import pickle

import pytest
from dragoman import InputError, ModelError, Translator, WarningKind
from local_hub import local_hub

TEXT = "Good morning.  The train leaves at noon.\n"
OPTIONS = {"raw": True, "max_tokens": 12}


@pytest.fixture
def hub(monkeypatch, tmp_path, checkpoint):
    with local_hub(monkeypatch, tmp_path) as server:
        for name, original in [
            ("de-en", "marian"),
            ("tc-big-en-fr", "marian-separate"),
            ("de-nl", "marian"),
            ("en-nl", "marian"),
        ]:
            files = {file.name: file.read_bytes() for file in checkpoint(original).iterdir()}
            settings = json.loads(files["tokenizer_config.json"])
            settings["source_lang"], settings["target_lang"] = name.split("-")[-2:]
            files["tokenizer_config.json"] = json.dumps(settings).encode()
            server.repositories[f"Helsinki-NLP/opus-mt-{name}"] = files
        yield server


@pytest.fixture(scope="module")
def onward(checkpoint):
    return Translator(checkpoint("m2m100"), target="fr", precision="float32")


def test_a_direct_model_is_picked_by_name(hub):
    assert Translator(source="German", target="nld").name == "Helsinki-NLP/opus-mt-de-nl"


def test_a_pair_without_a_model_goes_through_english(hub):
    translator = Translator(source="de", target="fr")
    assert translator.name == "Helsinki-NLP/opus-mt-de-en + Helsinki-NLP/opus-mt-tc-big-en-fr"
    assert (translator.source_languages, translator.target_languages) == (["de"], ["fr"])
    hub.requests.clear()

    english = Translator(source="de", target="en").translate(TEXT, **OPTIONS).text
    french = Translator(source="en", target="fr").translate(english, **OPTIONS).text
    assert Translator(source="de", target="fr").translate(TEXT, **OPTIONS).text == french
    assert hub.requests == []


def test_cached_halves_do_not_hide_a_direct_model(hub):
    Translator(source="de", target="en")
    Translator(source="en", target="nl")
    assert Translator(source="de", target="nl").name == "Helsinki-NLP/opus-mt-de-nl"


@pytest.mark.parametrize(
    ("languages", "error", "message"),
    [
        ({"source": "fi", "target": "fr"}, ModelError, "multilingual model"),
        ({"source": "de", "target": "deu"}, InputError, "both 'de'"),
        ({"source": "de", "target": "Frensh"}, InputError, "Did you mean fr"),
        ({"target": "fr"}, InputError, "both languages"),
    ],
)
def test_a_pair_that_cannot_be_served_says_why(hub, languages, error, message):
    with pytest.raises(error, match=message):
        Translator(**languages)


def test_a_chain_feeds_each_segment_to_the_next_model(t5_small, onward):
    chain = t5_small.then(onward)
    result, halfway = chain.translate(TEXT, max_tokens=12), t5_small.translate(TEXT, max_tokens=12)
    finals = onward.translate(list(map(str, halfway.segments)), source="de", max_tokens=12)
    assert result.text == f"{finals[0]}  {finals[1]}\n"
    assert [each.source for each in result.segments] == [each.source for each in halfway.segments]
    assert result.usage.prompt_tokens == sum(
        each.usage.prompt_tokens for each in [halfway, *finals]
    )

    stream = chain.stream(TEXT, max_tokens=12)
    assert "".join(stream) == stream.result.text == result.text


def test_a_chain_reports_the_warnings_of_every_hop(exact, onward):
    result = exact("marian").then(onward).translate(TEXT, raw=True, min_tokens=5, max_tokens=5)
    assert [each.kind for each in result.warnings].count(WarningKind.LENGTH) == 2
    assert all(each.segment is result.segments[0] for each in result.warnings)


def test_options_for_the_output_apply_to_the_last_hop(exact, onward):
    chain = exact("marian").then(onward)
    options = {"target": "ja", "target_prefix": "Der Zug", "n_best": 2, **OPTIONS}
    german = exact("marian").translate(TEXT, **OPTIONS).text
    result, expected = (
        chain.translate(TEXT, **options),
        onward.translate(german, source="de", **options),
    )
    assert (result.text, result.alternatives[0].text) == (
        expected.text,
        expected.alternatives[0].text,
    )
    assert pickle.loads(pickle.dumps(chain)).translate(TEXT, **options) == result


def test_the_languages_of_a_chain_must_meet(exact):
    with pytest.raises(InputError, match="no source language 'de'"):
        exact("t5").then(exact("marian"))
    with pytest.raises(InputError, match="writes 'de', but the second reads 'en'"):
        exact("t5").then(exact("nllb"))
