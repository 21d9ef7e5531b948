"""Which checkpoints open as what, and what is refused."""

import json

import numpy as np
import pytest
from dragoman import ChatModel, Embedder, ModelError, Reranker, Translator
from dragoman.cli import main
from local_hub import local_hub
from retrieval.cases import REFERENCES

PACKAGE = "sentence_transformers.models"


def modules(*more):
    listed = [(f"{PACKAGE}.Transformer", ""), *more]
    return [{"type": kind, "path": path} for kind, path in listed]


POOLING = (f"{PACKAGE}.Pooling", "1_Pooling")


@pytest.mark.parametrize(
    ("name", "file", "change", "cause"),
    [
        ("bert", "config.json", {"position_embedding_type": "alibi"}, "position_embedding_type"),
        ("bert", "config.json", {"is_decoder": True}, "is_decoder"),
        ("bert", "config.json", {"num_hidden_layers": 1}, "beyond the 1 layers"),
        ("bert", "1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("bert", "1_Pooling/config.json", None, "1_Pooling"),
        ("bert", "modules.json", modules(POOLING, (f"{PACKAGE}.LayerNorm", "2")), "LayerNorm"),
        ("bert", "modules.json", modules(("custom.Pooling", "1_Pooling")), "custom.Pooling"),
        ("bert", "modules.json", modules((POOLING[0], "../bert")), "not in its folder"),
        ("bert", "sentence_bert_config.json", {"query_length": 8}, "query_length"),
        ("bert", "config_sentence_transformers.json", {"default_prompt_name": "x"}, "'x'"),
        ("qwen3", "config.json", {"use_bidirectional_attention": True}, "use_bidirectional"),
        ("qwen3", "config.json", {"auto_map": {"AutoModel": "custom.Model"}}, "auto_map"),
        ("gemma3", "modules.json", None, "modules.json"),
        ("gemma3", "2_Dense/config.json", {"use_residual": True}, "use_residual"),
        ("gemma3", "2_Dense/config.json", {"activation_function": "torch.nn.Mish"}, "Mish"),
        ("gemma3", "3_Dense/model.safetensors", None, "3_Dense"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(altered, name, file, change, cause):
    with pytest.raises(ModelError, match=cause):
        Embedder(altered(name, {file: change}))


@pytest.mark.parametrize(
    ("kind", "name", "advice"),
    [
        (Embedder, "bert-reranker", "with Reranker"),
        (Reranker, "bert", "with Embedder"),
        (ChatModel, "xlm-roberta", "with Embedder"),
        (ChatModel, "gemma3.gguf", "with Embedder"),
        (ChatModel, "xlm-roberta-reranker.gguf", "with Reranker"),
        (Translator, "bert", "with Embedder"),
    ],
)
def test_the_wrong_class_names_the_right_one(kind, name, advice):
    with pytest.raises(ModelError, match=advice):
        kind(REFERENCES / name)


@pytest.mark.parametrize("name", ["qwen3.gguf", "qwen3"])
def test_a_causal_embedder_still_opens_as_a_chat_model(name, altered):
    is_folder = name == "qwen3"
    path = (
        altered(name, {"config.json": {"tie_word_embeddings": True}})
        if is_folder
        else REFERENCES / name
    )
    with ChatModel(path, precision="float32") as chat:
        vector = chat.embed("a", pooling="last")
    np.testing.assert_allclose(vector, np.load(REFERENCES / "qwen3/expected.npy")[0, 3], atol=2e-5)


def test_a_chat_model_is_no_embedder(altered):
    folder = altered("qwen3", {"config.json": {"tie_word_embeddings": True}, "modules.json": None})
    with pytest.raises(ModelError, match="with ChatModel"):
        Embedder(folder)


def test_a_plain_encoder_is_pooled_by_its_mean(altered):
    with Embedder(altered("xlm-roberta", {"modules.json": None}), precision="float32") as model:
        expected = np.load(REFERENCES / "xlm-roberta/expected.npy")[0, 3]
        np.testing.assert_allclose(model.embed("a"), expected, atol=2e-5)


def test_a_checkpoint_may_ask_for_lower_case(altered):
    with Embedder(altered("bert", {"sentence_bert_config.json": {"do_lower_case": True}})) as model:
        assert np.array_equal(model.embed("The Ferry"), model.embed("the ferry"))


def repository(name):
    folder = REFERENCES / name
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with local_hub(monkeypatch, tmp_path) as server:
        server.repositories["tiny/gemma3"] = repository("gemma3")
        server.repositories["tiny/gguf"] = {"bert.gguf": (REFERENCES / "bert.gguf").read_bytes()}
        yield server


@pytest.mark.parametrize(("name", "local"), [("tiny/gemma3", "gemma3"), ("tiny/gguf", "bert.gguf")])
def test_a_download_brings_all_that_the_model_needs(hub, name, local):
    with Embedder(name) as fetched, Embedder(REFERENCES / local) as own:
        assert np.array_equal(fetched.embed("a"), own.embed("a"))


@pytest.mark.parametrize("kind", [ChatModel, Reranker])
def test_a_refusal_comes_before_the_weights(hub, kind):
    with pytest.raises(ModelError, match="with Embedder"):
        kind("tiny/gemma3")
    assert "model.safetensors" not in hub.sent


def test_a_cache_that_transformers_filled_is_completed(hub):
    from huggingface_hub import hf_hub_download

    hub.repositories["tiny/roberta"] = repository("roberta")
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        hf_hub_download("tiny/roberta", name)
    with Embedder("tiny/roberta") as model:
        assert model.info["head"]["pooling"] == ["cls"]


def test_info_needs_no_weights(hub, capsys):
    assert main(["info", "tiny/gemma3", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["task"], facts["context_size"]) == ("embedding", 48)
    assert "model.safetensors" not in hub.sent


def test_info_gives_a_reranker_no_cache_or_prompts(capsys):
    assert main(["info", str(REFERENCES / "bert-reranker"), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert not facts.keys() & {"cache_tokens", "cache_bytes", "prompts"}
    assert facts["needed_bytes"] == facts["weight_bytes"]


def test_info_describes_them(capsys):
    assert main(["info", str(REFERENCES / "bert-heads"), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["task"], facts["dimensions"], facts["context_size"]) == ("embedding", 20, 48)
    assert facts["prompts"]["document"] == "Text: "
    assert main(["info", str(REFERENCES / "xlm-roberta-reranker.gguf")]) == 0
    assert "reranking" in capsys.readouterr().out
