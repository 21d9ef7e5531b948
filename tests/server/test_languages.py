"""Which model serves which language code."""

import json

import pytest
from server.process import serving
from translation import tiny

PAIRS = ["en-zh", "en-zt", "en-pb", "fr-en"]


@pytest.fixture(scope="module")
def polyglot(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    for pair in PAIRS:
        languages = dict(zip(["source_lang", "target_lang"], pair.split("-"), strict=True))
        folder = tiny.build("marian", root / pair)
        (folder / "tokenizer_config.json").write_text(json.dumps(languages))
    unnamed = tiny.build("mt5", root / "unnamed")
    with serving(*(root / pair for pair in PAIRS), f"it:es={unnamed}") as server:
        server.root = root
        yield server


def translate(server, source, target, q="the house"):
    return server.http.post("/translate", json={"q": q, "source": source, "target": target})


@pytest.mark.parametrize(
    ("source", "targets", "models"),
    [
        ("en", ["zh", "zh-Hans", "zh-hans", "zh-CN"], ["en-zh"]),
        ("en", ["zt", "zh-Hant", "zh-TW"], ["en-zt"]),
        ("en-US", ["pb", "pt-BR", "pt"], ["en-pb"]),
        ("fr", ["zt", "zh-Hant"], ["fr-en", "en-zt"]),
        ("it", ["es"], ["unnamed"]),
    ],
)
def test_aliases_reach_the_same_model(polyglot, source, targets, models):
    name = " + ".join(str(polyglot.root / model) for model in models)
    answers = set()
    for target in targets:
        before = polyglot.metric("dragoman_tokens_total", model=name)
        answers.add(translate(polyglot, source, target).json()["translatedText"])
        assert polyglot.metric("dragoman_tokens_total", model=name) > before
    assert len(answers) == 1


def test_every_listed_pair_is_accepted(polyglot):
    listed = {each["code"]: each["targets"] for each in polyglot.http.get("/languages").json()}
    assert list(listed) == ["en", "es", "fr", "it", "pt-BR", "zh", "zh-Hant"]
    assert listed["fr"] == ["en", "fr", "pt-BR", "zh", "zh-Hant"]
    for source, targets in listed.items():
        for target in targets:
            assert translate(polyglot, source, target).status_code == 200


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Esta casa é muito bonita, e o jardim também não é pequeno.", "pt-BR"),
        ("这座房子非常漂亮，花园也很大。", "zh"),
        ("La maison est très belle, et le jardin est grand.", "fr"),
    ],
)
def test_detected_codes_are_accepted(polyglot, text, language):
    assert polyglot.http.post("/detect", data={"q": text}).json()[0]["language"] == language
    assert translate(polyglot, language, language, text).json()["translatedText"] == text


@pytest.mark.parametrize("pair", [("en", "xx"), ("xx", "en"), ("auto", "xx")])
def test_an_unknown_code_is_named(polyglot, pair):
    response = translate(polyglot, *pair)
    assert response.status_code == 400
    assert "'xx'" in response.json()["error"]
