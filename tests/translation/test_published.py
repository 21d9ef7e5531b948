"""Published weights and tokenizers, against their references."""

import json
import shutil

import numpy as np
import pytest
from dragoman import Translator
from dragoman._hub import ModelFiles, locate
from dragoman.translation.families import open_family
from dragoman.translation.families.base import Direction
from safetensors.numpy import load_file, save_file
from translation.tiny import REFERENCES, digest, lines

EXPECTED = json.loads((REFERENCES / "published.json").read_bytes())
SENTENCES = ["The train leaves at noon.", "The harbour closes in winter."]


def family_of(data, name):
    """Most of these tokenizers come without weights, so no Translator can open them."""
    if "/" in name:
        return open_family(locate(name))
    if name.startswith("bergamot"):
        return open_family(locate(data / "models" / name))
    return open_family(ModelFiles(name, data / "tokenizers" / name))


@pytest.mark.parametrize("name", EXPECTED["token_ids"])
def test_token_ids_equal_those_of_the_reference_tokenizers(data, name):
    family = family_of(data, name)
    for side, tokenizer in [
        ("source", family.source_tokenizer),
        ("target", family.target_tokenizer),
    ]:
        expected = EXPECTED["token_ids"][name][side]
        found = {code: digest(list(map(tokenizer.encode, lines(data, code)))) for code in expected}
        assert found == expected


def test_published_files_name_their_languages(data):
    chinese = family_of(data, "opus-mt-zh-en")
    assert (chinese.sources.tags, chinese.targets.tags) == (["zh"], ["en"])
    # Its vocabulary has the tags of both languages, which the model does not expect.
    assert chinese.frame([], Direction("zho", "eng")) == [0]
    assert family_of(data, "opus-mt-tc-big-fr-en").frame([], Direction("fr", "en")) == [43311]

    indic = family_of(data, "indictrans2-en-indic")
    assert (indic.sources.tags, len(indic.targets.tags)) == (["en"], 25)
    assert [indic.targets.find(name) for name in ("Odia", "Konkani", "ne", "sd", "Urdu")] == [
        *("ory_Orya", "gom_Deva", "npi_Deva", "snd_Arab", "urd_Arab")
    ]


@pytest.mark.parametrize("beam_size", [1, 4])
def test_t5_small_equals_transformers(data, beam_size):
    with Translator("google-t5/t5-small", "en", "de", precision="float32") as translator:
        results = translator.translate(lines(data, "eng")[:100], raw=True, beam_size=beam_size)
    pairs = zip(results, EXPECTED["t5_small"][str(beam_size)].split(), strict=True)
    assert sum(digest(result.text) == expected for result, expected in pairs) >= 98


def test_t5_in_half_precision_gives_the_same_words(tmp_path):
    folder = shutil.copytree(locate("google-t5/t5-small").path, tmp_path / "half")
    tensors = load_file(folder / "model.safetensors")
    halves = {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
    save_file(halves, folder / "model.safetensors")
    full, half = (
        Translator(model, "en", "de", precision="float32").translate(SENTENCES, beam_size=1)
        for model in ("google-t5/t5-small", folder)
    )
    assert list(map(str, half)) == list(map(str, full))


@pytest.mark.parametrize("precision", ["float32", "int8", "int4"])
def test_a_result_depends_on_neither_batch_nor_threads(data, bergamot_folder, precision):
    sentence = "Total: €12.40"
    others = [line[: 5 + 11 * (index % 7)] for index, line in enumerate(lines(data, "eng")[:62])]
    for model, beam_size in [("google-t5/t5-small", 1), (bergamot_folder, 1), (bergamot_folder, 3)]:
        target = "pt" if model == bergamot_folder else "de"
        one, four = (
            Translator(model, "en", target, precision=precision, threads=n) for n in (1, 4)
        )
        options = {"beam_size": beam_size, "max_tokens": 12}
        forward = one.translate([sentence, *others], **options)
        backward = four.translate([*reversed(others), sentence], **options)
        assert forward == backward[::-1]
        assert (
            forward[0] == one.translate(sentence, **options) == four.translate(sentence, **options)
        )
