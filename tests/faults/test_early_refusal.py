"""A model that cannot be used is refused before its weights are downloaded."""

import json
from dataclasses import replace

import pytest
from chat.architectures import MODELS
from chat.gguf_files import write_gguf
from chat.tiny import REFERENCES, Tiny
from dragoman import ChatModel, ModelError, Translator, convert
from dragoman.cli import main
from local_hub import files_of, local_hub
from translation import tiny

PADDING = bytes(48 << 20)  # More than a connection holds that nobody reads.


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with local_hub(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def chat_files(tmp_path):
    return files_of(Tiny("llama").write(tmp_path / "chat"))


@pytest.fixture
def marian_files(tmp_path):
    return files_of(tiny.build("marian", tmp_path / "marian"))


def edited(files, changes):
    """`changes` has, by file, the entries to set in it, or None to delete it."""
    kept = {name: content for name, content in files.items() if name not in changes}
    return kept | {
        name: json.dumps(json.loads(files[name]) | entries).encode()
        for name, entries in changes.items()
        if entries is not None
    }


def assert_refused(hub, files, load, message):
    hub.repositories["a/b"] = files
    for _ in range(2):
        with pytest.raises(ModelError, match=message) as raised:
            load("a/b")
        assert "a/b" in str(raised.value)
    assert not [name for name in hub.sent if name.endswith((".safetensors", ".gguf"))]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config.json": {"model_type": "rwkv"}}, "rwkv"),
        ({"config.json": {"quantization_config": {"quant_method": "awq"}}}, "quantiz"),
        ({"config.json": {"rope_scaling": {"rope_type": "spiral"}}}, "spiral"),
        ({"config.json": None}, r"config\.json"),
        ({"tokenizer.json": None}, "no tokenizer"),
        ({"tokenizer.json": {"model": {"type": "Unigram", "vocab": []}}}, "Unigram"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_chat_checkpoint(hub, chat_files, changes, message):
    assert_refused(hub, edited(chat_files, changes), ChatModel, message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config.json": {"model_type": "pegasus"}}, "pegasus"),
        ({"config.json": {"activation_function": "mish"}}, "mish"),
        ({"target.spm": None}, r"lacks target\.spm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_translation_checkpoint(hub, marian_files, changes, message):
    assert_refused(hub, edited(marian_files, changes), Translator, message)


def test_a_translation_model_cannot_chat(hub, marian_files):
    assert_refused(hub, marian_files, ChatModel, "Open it with Translator")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"general.architecture": "rwkv6"}, "rwkv6"),
        ({"tokenizer.ggml.pre": "unheard-of"}, "unheard-of"),
        ({"tokenizer.ggml.model": "t5"}, "vocabulary type 't5'"),
        # A header that takes many reads.
        ({"general.description": "x" * 3_000_000, "llama.rope.scaling.type": "spiral"}, "spiral"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_gguf_file(hub, tmp_path, changes, message):
    content = write_gguf(tmp_path / "m.gguf", changes).read_bytes()
    assert_refused(hub, {"m.gguf": content + PADDING}, ChatModel, message)


def test_a_file_that_is_not_gguf(hub):
    assert_refused(hub, {"m.gguf": b"<html>" + PADDING}, ChatModel, "GGUF")


def test_a_gguf_file_that_ends_in_its_header(hub):
    hub.repositories["a/b"] = {"m.gguf": (REFERENCES / "llama.gguf").read_bytes()[:500]}
    with pytest.raises(ModelError, match="header"):
        ChatModel("a/b")


def test_every_command_refuses_early(hub, chat_files, capsys):
    hub.repositories["a/b"] = edited(chat_files, {"config.json": {"model_type": "rwkv"}})
    for command in (["info"], ["models", "fetch"], ["bench"]):
        assert main([*command, "a/b"]) == 1
        assert "rwkv" in capsys.readouterr().err
    assert "model.safetensors" not in hub.sent


def test_a_model_is_listed_as_cached_only_with_its_weights(hub, chat_files, capsys):
    def cached_after(*command):
        assert main([*command, "a/b"]) == 0
        capsys.readouterr()
        assert main(["models", "--json"]) == 0
        return [row["model"] for row in json.loads(capsys.readouterr().out)]

    hub.repositories["a/b"] = chat_files
    assert cached_after("info") == []
    assert cached_after("models", "remove") == []
    assert cached_after("models", "fetch") == ["a/b"]


def test_sound_models_of_every_form_pass(hub, chat_files, tmp_path):
    (split := tmp_path / "split").mkdir()
    write_gguf(split / "m.gguf", split_max_tensors=8)
    hub.repositories["a/split"] = files_of(split)
    hub.repositories["a/chat"] = chat_files
    hub.repositories["a/adapter"] = {"lora.gguf": (REFERENCES / "lora-llama.gguf").read_bytes()}
    assert ChatModel("a/split").complete("Hi", max_tokens=1).tokens
    assert ChatModel("a/chat").complete("Hi", max_tokens=1).tokens
    assert main(["models", "fetch", "a/adapter"]) == 0

    converted = convert(tiny.build("marian", tmp_path / "marian"), tmp_path / "marian.gguf")
    hub.repositories["a/converted"] = {"marian.gguf": converted.read_bytes()}
    assert Translator("a/converted").translate("a", raw=True, max_tokens=2).segments


def test_a_bergamot_model_on_the_hub_passes(hub, bergamot_folder, bergamot):
    hub.repositories["a/b"] = files_of(bergamot_folder)
    assert Translator("a/b").translate("Good morning.") == bergamot.translate("Good morning.")


@pytest.mark.parametrize("form", ["safetensors", "gguf"])
def test_info_tells_the_needs_of_a_model_before_its_weights(form, hub, tmp_path, capsys):
    def info():
        assert main(["info", "a/b", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    (folder := tmp_path / "model").mkdir()
    if form == "gguf":
        weights = write_gguf(folder / "m.gguf", width=256, block_type="Q4_K")
    else:
        weights = replace(MODELS["llama"], dtype="F32").write(folder) / "model.safetensors"
    hub.repositories["a/b"] = files_of(folder)
    before = info()
    assert not list((tmp_path / "hub").rglob(weights.name))
    assert before["download_bytes"] == weights.stat().st_size
    assert before["runs"] == "in memory"

    with ChatModel("a/b") as model:
        assert before["weight_bytes"] == pytest.approx(model.info["weight_bytes"], rel=0.1)
    after = info()
    assert "path" in after
    for name in ("architecture", "context_size", "cache_bytes", "tool_call_format"):
        assert before[name] == after[name]


def test_info_names_what_keeps_a_model_from_running(hub, chat_files, capsys):
    hub.repositories["a/b"] = edited(chat_files, {"config.json": {"model_type": "rwkv"}})
    assert main(["info", "a/b"]) != 0
    assert "rwkv" in capsys.readouterr().err
