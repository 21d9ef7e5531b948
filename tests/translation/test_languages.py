import json
import re

import pytest
from dragoman import InputError, Translator
from dragoman.cli.jobs import _android_qualifier
from dragoman.text.languages import parse
from translation import tiny


def source_tag(translator, source):
    result = translator.translate("a", source=source, raw=True, max_tokens=2, beam_size=1)
    return translator.pieces(result.segments[0].source_tokens)[0]


@pytest.mark.parametrize(
    ("name", "code", "spellings"),
    [
        ("nllb", "deu_Latn", ["de", "DE", "deu", "ger", "deu_latn", "de-AT", "de_DE", " german "]),
        ("nllb", "por_Latn", ["pt", "pt-BR", "pt_br", "pb", "Portuguese", "Brazilian Portuguese"]),
        ("nllb", "zho_Hans", ["zh", "zh-CN", "zh-hans", "cmn", "Chinese", "Mandarin"]),
        ("nllb", "zho_Hant", ["zh-TW", "zh-Hant", "zh_HK", "zt", "Traditional Chinese"]),
        ("nllb", "arb_Arab", ["ar", "ara", "Arabic"]),
        ("nllb", "pes_Arab", ["fa", "fa-IR", "Persian", "Farsi"]),
        ("nllb", "prs_Arab", ["prs", "fa-AF", "Dari"]),
        ("nllb", "nob_Latn", ["no", "nb", "Norwegian"]),
        ("nllb", "kor_Hang", ["ko", "ko-KR", "Korean"]),
        ("nllb", "pbt_Arab", ["ps", "Pashto"]),
        ("nllb", "heb_Hebr", ["he", "iw"]),
        ("nllb", "ell_Grek", ["el", "Greek"]),
        ("nllb", "tgl_Latn", ["tl", "fil", "Tagalog"]),
        ("nllb", "kas_Deva", ["ks-Deva"]),
        ("nllb", "aka_Latn", ["ak", "Akan"]),
        ("nllb", "twi_Latn", ["tw", "Twi"]),
        ("m2m100", "zh", ["zho_Hans", "zh-Hant"]),
        ("m2m100", "ns", ["nso", "Northern Sotho"]),
        ("m2m100", "no", ["nb", "nob_Latn"]),
        ("mbart50", "zh_CN", ["zh", "zho_Hans"]),
        ("mbart50", "pt_XX", ["pt", "pt-BR", "por"]),
    ],
)
def test_usual_spellings_select_the_same_language(exact, name, code, spellings):
    assert {source_tag(exact(name), spelling) for spelling in [code, *spellings]} == {code}


@pytest.mark.parametrize(("name", "count"), [("nllb", 202), ("m2m100", 100), ("mbart50", 52)])
def test_each_listed_language_selects_a_different_tag(exact, name, count):
    languages = exact(name).languages
    assert {"de", "en", "zh"} <= set(languages)
    assert len({source_tag(exact(name), code) for code in languages}) == len(languages) == count


@pytest.mark.parametrize(
    ("name", "sources", "targets"),
    [
        ("t5", ["en"], ["de", "fr"]),
        ("madlad", [], ["de", "fr", "zh", "zh-Hant"]),
        ("marian", ["en"], ["de"]),
        ("marian-big", ["en"], ["af", "de", "nl"]),
        ("bart", [], []),
        ("indictrans2", ["en"], ["hi", "ta", "ur"]),
        ("indictrans2-distilled", ["hi", "ta", "ur"], ["en"]),
    ],
)
def test_languages_come_from_the_model_files(exact, name, sources, targets):
    assert (exact(name).source_languages, exact(name).target_languages) == (sources, targets)


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("nllb", "deu_Latin", "Did you mean deu_Latn"),
        ("nllb", "Germen", "Did you mean deu_Latn"),
        ("nllb", "sr-Latn", "Did you mean srp_Cyrl"),
        ("nllb", "xx", "no target language 'xx'"),
        ("nllb", "", "no target language ''"),
        ("nllb", 7, "no target language 7"),
        ("m2m100", "zh-Hant", r"Did you mean zh\b"),
        ("t5", "es", "It has: de, fr"),
        ("marian", "fr", "It has: de"),
        ("indictrans2", "en", "It has: hi, ta, ur"),
        ("bart", "Germen", "Did you mean de"),
    ],
)
def test_an_unknown_language_lists_near_matches(checkpoint, exact, name, target, message):
    with pytest.raises(InputError, match=message):
        Translator(checkpoint(name), "en", target)
    with pytest.raises(InputError, match=message):
        exact(name).translate("a", target=target)


@pytest.mark.parametrize(
    ("name", "languages", "message"),
    [
        ("marian-big", {}, "needs a target language. It has: af, de, nl"),
        ("t5", {}, "needs a target language. It has: de, fr"),
        ("nllb", {"target": "de"}, "needs a source language"),
        ("madlad", {"source": "en"}, "needs a target language"),
    ],
)
def test_a_missing_language_is_never_guessed(checkpoint, name, languages, message):
    with pytest.raises(InputError, match=message):
        Translator(checkpoint(name), **languages).translate("The train leaves at noon.")


def test_languages_of_a_call_outrank_those_of_the_translator(checkpoint, exact):
    other = Translator(checkpoint("nllb"), "fr", "ja", precision="float32")
    assert other.translate("a", source="en", target="de") == exact("nllb").translate("a")


def test_a_model_tuned_for_one_target_needs_none(altered, exact):
    german = tiny.expected("mbart50")["prompt"][1]
    folder = altered("mbart50", config={"forced_bos_token_id": german})
    assert Translator(folder, "en", precision="float32").translate("a") == exact(
        "mbart50"
    ).translate("a")


@pytest.mark.parametrize("group", ["ROMANCE", "gem", "mul"])
def test_a_model_for_a_group_of_sources_takes_any(altered, group):
    translator = Translator(altered("marian", tokenizer_config={"source_lang": group}), "pt")
    assert translator.source_languages == []


def test_variants_of_one_language_are_separate_targets(altered):
    folder = altered("marian-big", tokenizer_config={"target_lang": "pt"})
    text = (
        (folder / "vocab.json").read_bytes().replace(b"deu<<", b"por<<").replace(b"nld<<", b"pob<<")
    )
    (folder / "vocab.json").write_bytes(text)
    for target, tag in [("pt", ">>por<<"), ("pt-PT", ">>por<<"), ("pt-BR", ">>pob<<")]:
        result = Translator(folder, target=target).translate("a", raw=True, max_tokens=2)
        assert result.segments[0].source_tokens[0] == json.loads(text)[tag]


@pytest.mark.parametrize(
    ("tags", "target", "wanted"),
    [
        ("mol ron", "ro", "ron"),
        ("mol ron", "Romanian", "ron"),
        ("mol ron", "mol", "mol"),
        ("mo ro", "ron", "ro"),
        ("hbs_Cyrl hbs srp_Cyrl", "sr", "srp_Cyrl"),
        ("hbs cnr srp_Latn", "sr-Latn", "srp_Latn"),
        ("bos_Cyrl bos_Latn", "bs", "bos_Latn"),
    ],
)
def test_a_language_takes_its_own_tag_before_one_that_it_replaced(altered, tags, target, wanted):
    folder = altered("marian-big", tokenizer_config={"target_lang": "mul"})
    text = (folder / "vocab.json").read_text("utf-8")
    for old, new in zip(re.findall(r">>\w+<<", text), tags.split(), strict=False):
        text = text.replace(old, f">>{new}<<")
    (folder / "vocab.json").write_text(text, "utf-8")
    result = Translator(folder, target=target).translate("a", raw=True, max_tokens=2)
    assert result.segments[0].source_tokens[0] == json.loads(text)[f">>{wanted}<<"]


@pytest.mark.parametrize(
    ("spelling", "tag", "android"),
    [
        ("pt_BR", "pt-BR", "pt-rBR"),
        ("es-419", "es-419", "b+es+419"),
        ("zh-Hant", "zh-Hant", "b+zh+Hant"),
        ("zh-Hant-TW", "zh-TW", "zh-rTW"),
        ("zh-Hans-HK", "zh-Hans-HK", "b+zh+Hans+HK"),
        ("sr-Cyrl-RS", "sr-RS", "sr-rRS"),
        ("sr-Latn-RS", "sr-Latn-RS", "b+sr+Latn+RS"),
    ],
)
def test_a_tag_keeps_a_script_that_its_region_does_not_imply(spelling, tag, android):
    assert parse(spelling).tag == tag
    assert _android_qualifier(spelling) == android
