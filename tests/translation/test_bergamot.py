"""A published Bergamot model, as it is and in the other forms that such models take."""

import gzip
import json
import re
import shutil
import struct
import sys

import numpy as np
import pytest
from dragoman import InputError, ModelError, Translator
from sacrebleu import corpus_chrf
from sentencepiece import SentencePieceProcessor
from translation import marian_binary
from translation.marian_binary import read_items, write_items
from translation.tiny import lines

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SENTENCES = ["The train leaves at noon.", "The harbour closes in winter."]
WEIGHTS = "model.enpt.intgemm.alphas.bin"


def test_bergamot_agrees_with_its_own_engine(data, bergamot):
    expected = (
        (data / "models" / "bergamot-enpt-tiny.expected.txt").read_bytes().decode().split("\n")
    )
    results = bergamot.translate(lines(data, "eng")[:300], raw=True)
    assert corpus_chrf(list(map(str, results)), [expected[:300]]).score >= 95


def test_bergamot_knows_its_direction(bergamot):
    assert (bergamot.source_languages, bergamot.target_languages) == (["en"], ["pt"])
    assert bergamot.translate(SENTENCES, target="pt-BR") == bergamot.translate(
        SENTENCES, beam_size=1
    )
    with pytest.raises(InputError, match="It has: en"):
        bergamot.translate("Olá", source="pt")


@pytest.mark.parametrize(("suffix", "library"), [(".gz", gzip), (".zst", zstd)])
def test_packed_bergamot_files_give_the_same_result(
    bergamot, bergamot_folder, tmp_path, suffix, library
):
    for file in bergamot_folder.iterdir():
        (tmp_path / f"{file.name}{suffix}").write_bytes(library.compress(file.read_bytes(), 1))
    assert Translator(tmp_path).translate(SENTENCES) == bergamot.translate(SENTENCES)

    for file in sorted(tmp_path.iterdir()):
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(ModelError, match=re.escape(file.name)):
            Translator(tmp_path)
        file.write_bytes(whole)


def renamed(folder, copy, pair):
    for file in folder.iterdir():
        (copy / file.name.replace("enpt", pair)).symlink_to(file)
    return copy


@pytest.mark.parametrize(
    ("pair", "sources", "targets"),
    [
        ("enzh_hant", ["en"], ["zh-Hant"]),
        ("zh_hanten", ["zh-Hant"], ["en"]),
        ("enzh-Hant", ["en"], ["zh-Hant"]),
        ("hbsen", ["bs", "hr", "sr", "sr-Latn"], ["en"]),
        ("enckb", ["en"], ["ckb"]),
        ("en-de", ["en"], ["de"]),
        ("csuk", ["cs"], ["uk"]),
    ],
)
def test_the_name_of_the_weights_gives_the_languages(
    bergamot, bergamot_folder, tmp_path, pair, sources, targets
):
    translator = Translator(renamed(bergamot_folder, tmp_path, pair))
    assert (translator.source_languages, translator.target_languages) == (sources, targets)
    assert translator.translate(SENTENCES, raw=True) == bergamot.translate(SENTENCES, raw=True)
    with pytest.raises(InputError, match="no target language 'fr'"):
        translator.translate("Hello", target="fr")


def test_the_files_of_a_longer_pair_are_not_mistaken(bergamot, bergamot_folder, tmp_path):
    renamed(bergamot_folder, tmp_path, "enzh")
    for name in ("vocab.enzh_hant.spm", "lex.50.50.enzh_hant.s2t.bin"):
        (tmp_path / name).write_bytes(b"of another model")
    assert Translator(tmp_path).translate(SENTENCES, raw=True) == bergamot.translate(
        SENTENCES, raw=True
    )


@pytest.mark.parametrize("names", [["vocab.pten.spm"], ["srcvocab.enpt.spm", "trgvocab.enpt.spm"]])
def test_a_bergamot_model_finds_its_files_among_those_of_others(
    bergamot, bergamot_folder, tmp_path, names
):
    shutil.copytree(
        bergamot_folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.spm")
    )
    tmp_path.chmod(0o700)
    weights = tmp_path / WEIGHTS
    with pytest.raises(ModelError, match="no vocabulary beside it"):
        Translator(weights)
    for name in names:
        shutil.copy(bergamot_folder / "vocab.enpt.spm", tmp_path / name)
    for name in ("model.pten.bin", "lex.50.50.pten.s2t.bin", "vocab.ende.spm", "srcvocab.enja.spm"):
        (tmp_path / name).write_bytes(b"of another model")
    assert Translator(weights).translate(SENTENCES) == bergamot.translate(SENTENCES)


def test_a_file_that_is_no_model_is_not_taken_for_one(tmp_path):
    (tmp_path / "notes.txt").write_text("Buy milk, and some more bread.")
    with pytest.raises(ModelError, match="neither a GGUF nor a Marian file"):
        Translator(tmp_path / "notes.txt")


def test_the_shortlist_can_be_left_out(bergamot_folder):
    # The two output layers are rounded differently, which would outweigh the missing words.
    full, short = (
        Translator(bergamot_folder, shortlist=shortlist, precision="float32").translate(
            SENTENCES[0]
        )
        for shortlist in (False, True)
    )
    assert full.text == short.text
    assert full.score < short.score


def test_each_side_may_have_its_own_embedding(bergamot_folder, tmp_path):
    vocabulary = bergamot_folder / "vocab.enpt.spm"
    for side in ("src", "trg"):
        shutil.copy(vocabulary, tmp_path / f"{side}vocab.enpt.spm")
    items = read_items(bergamot_folder / WEIGHTS)
    kind, shape, content = items["decoder_Wemb"] = items.pop("Wemb")

    # Only the encoder takes one word for another.
    house, car = SentencePieceProcessor(model_file=str(vocabulary)).encode("house car")
    rows = np.frombuffer(content, np.int8).reshape(-1, 256).copy()
    rows[house] = rows[car]
    items["encoder_Wemb"] = kind, shape, rows.tobytes()
    kind, _, settings = items["special:model.yml"]
    settings = settings.replace(b"tied-embeddings-all: true", b"tied-embeddings-all: false")
    settings = settings.replace(b"tied-embeddings: false", b"tied-embeddings: true")
    items["special:model.yml"] = kind, struct.pack("<i", len(settings)), settings
    write_items(tmp_path / WEIGHTS, items)

    expected = Translator(bergamot_folder, shortlist=False).translate("The car is red.")
    assert Translator(tmp_path).translate("The house is red.").text == expected.text


@pytest.mark.parametrize("name", marian_binary.SHAPES)
def test_the_other_published_shapes_agree_with_the_bergamot_engine(name, tmp_path):
    expected = json.loads((marian_binary.REFERENCES / "expected.json").read_bytes())[name]
    translator = Translator(marian_binary.build(name, tmp_path), precision="float32")
    for sentence, text in zip(marian_binary.SENTENCES, expected, strict=True):
        # These weights never end a sentence, so each side stops at its own limit.
        assert translator.translate(sentence, raw=True).text[: len(text)] == text
