"""Tags that are placed from the attention of a model that was trained to align."""

import random
import shutil

import numpy as np
import pytest
from dragoman import Translator, _native
from dragoman.translation.engine import Engine
from dragoman.translation.safeguards.attention import _token_ends
from sentencepiece import SentencePieceProcessor

WEIGHTS = "model.enpt.intgemm.alphas.bin"
# Portuguese puts these words in another order.
LINKS = [
    ("She bought a <b>red</b> car yesterday.", "<b>vermelho</b>"),
    ("She bought a red <b>car</b> yesterday.", "<b>carro</b>"),
    ("We visited the <b>Italian</b> government last year.", "<b>italiano</b>"),
    ("They closed two <b>train stations</b> in winter.", "<b>estações de trem</b>"),
]


@pytest.fixture
def scored(monkeypatch):
    """The sources that the model was asked to score against."""
    sources = []
    score = Engine.start_scoring

    def record(self, questions, targets):
        sources.extend(questions)
        return score(self, questions, targets)

    monkeypatch.setattr(Engine, "start_scoring", record)
    return sources


@pytest.mark.parametrize("options", [{}, {"beam_size": 4}, {"n_best": 2}])
@pytest.mark.parametrize(("source", "expected"), LINKS[:3])
def test_a_clear_case_needs_no_scoring(bergamot, scored, source, expected, options):
    assert expected in bergamot.translate(source, **options).text
    assert not scored


def test_a_prefix_has_no_attention_and_is_scored(bergamot, scored):
    source, expected = LINKS[0]
    assert expected in bergamot.translate(source, target_prefix="Ela comprou um carro").text
    assert scored


def test_a_head_that_was_not_trained_is_not_believed(bergamot_folder, tmp_path, scored):
    folder = shutil.copytree(bergamot_folder, tmp_path / "model", copy_function=shutil.copyfile)
    weights = (folder / WEIGHTS).read_bytes()
    (folder / WEIGHTS).write_bytes(
        weights.replace(b"alignment-layer: last", b"alignment-layer:    1")
    )
    with Translator(folder) as translator:
        assert translator.info["aligns"]
        for source, expected in LINKS:
            scored.clear()
            assert expected in translator.translate(source, format="html").text
            assert scored


@pytest.mark.parametrize("options", [{"precision": "float32"}, {}, {"cache_bits": 8}])
@pytest.mark.parametrize("beam_size", [1, 3])
def test_the_core_aligns_those_who_ask_and_changes_nothing(bergamot_folder, options, beam_size):
    vocabulary = SentencePieceProcessor(model_file=str(bergamot_folder / "vocab.enpt.spm"))
    end = vocabulary.eos_id()
    source = [
        *vocabulary.encode("The dog saw a red car, and then it ran back to the old house."),
        end,
    ]
    model = _native.Model(bergamot_folder / WEIGHTS, **options)
    inputs = [{"prompt": [end], "source": source, "align": align} for align in (True, False)]
    decoding = {"beam_size": beam_size, "n_best": beam_size, "end_tokens": [end], "logprobs": 0}
    aligned, plain = model.generate(inputs, decoding).wait()
    (alone,) = model.generate(inputs[:1], decoding).wait()

    for own, other, again in zip(
        aligned.hypotheses, plain.hypotheses, alone.hypotheses, strict=True
    ):
        assert (own.tokens, own.logprobs, b"") == (other.tokens, other.logprobs, other.alignment)
        assert own.alignment == again.alignment
        weights = np.frombuffer(own.alignment, np.float32).reshape(len(own.tokens), len(source))
        np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-5)
        origins = {
            vocabulary.decode([token]): vocabulary.decode([source[row.argmax()]])
            for token, row in zip(own.tokens, weights, strict=True)
        }
        assert [origins[word] for word in ("carro", "vermelho", "casa")] == ["car", "red", "house"]


def test_tokens_find_their_words_in_a_text_that_was_repaired():
    generator = random.Random(0)
    spellings = dict(enumerate([" alpha", " beta", " gamma", " delta", " omega"]))
    for _ in range(100):
        tokens = generator.sample(list(spellings), generator.randint(1, 5))
        words = [spellings[token].strip() for token in tokens]
        written = [generator.choice(["{}", "«\u00a0{}", "— {}"]).format(word) for word in words]
        text = " ".join(written) + generator.choice(["", ".", "…"])
        ends = _token_ends(spellings, tokens, text)
        assert ends == [text.index(word) + len(word) for word in words]
