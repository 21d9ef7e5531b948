import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from dragoman import InputError, ModelError
from dragoman._hub import locate
from huggingface_hub import constants
from local_hub import COMMIT, local_hub

SIDE_FILES = {"config.json": b'{"model_type": "t5"}', "spiece.model": b"pieces"}
CLUTTER = {"README.md": b"", "tf_model.h5": b"", "onnx/config.json": b"", "modeling.py": b""}
GGUF_FILES = [
    "m-Q4_K_M.gguf",
    "m-IQ4_K_M.gguf",
    "m.f16.gguf",
    "m.bf16.gguf",
    "mmproj-f16.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with local_hub(monkeypatch, tmp_path) as server:
        yield server


def downloaded(hub):
    return {path.split("/", 5)[5] for path in hub.requests if "/resolve/" in path}


def shards(checkpoint):
    parts = {f"{number}-{checkpoint}": bytes([number]) for number in (1, 2)}
    index = {"weight_map": {f"tensor {name}": name for name in parts}}
    return parts | {f"{checkpoint}.index.json": json.dumps(index).encode()}


def folder_of(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ({"model.safetensors": b"1"}, {"pytorch_model.bin": b"2", "m.gguf": b"3"}),
        (shards("model.safetensors"), {"pytorch_model.bin": b"2"}),
        ({"pytorch_model.bin": b"1"}, {"rust_model.ot": b"2"}),
        (shards("pytorch_model.bin"), {}),
    ],
)
def test_only_the_needed_files_are_downloaded_and_only_once(hub, wanted, others):
    hub.repositories["a/b"] = SIDE_FILES | CLUTTER | wanted | others
    files = locate("a/b")
    assert downloaded(hub) == {*SIDE_FILES, *wanted}
    assert {path.name for path in files.path.iterdir()} == {*SIDE_FILES, *wanted}
    assert files.json("config.json") == {"model_type": "t5"}

    hub.requests.clear()
    assert locate("a/b").path == locate(f"a/b@{COMMIT}").path == files.path
    assert hub.requests == []


@pytest.mark.parametrize(
    ("selector", "wanted"),
    [
        ("", GGUF_FILES[:1]),
        (":q4_k_m", GGUF_FILES[:1]),
        (":F16", ["m.f16.gguf"]),
        (":m.bf16.gguf", ["m.bf16.gguf"]),
        (":Q8_0", GGUF_FILES[-2:]),
        (f":{GGUF_FILES[-1]}", GGUF_FILES[-2:]),
    ],
)
def test_a_gguf_file_is_chosen_by_name_or_type(hub, tmp_path, selector, wanted):
    hub.repositories["a/b"] = SIDE_FILES | {name: name.encode() for name in GGUF_FILES}
    for _ in range(2):
        assert locate(f"a/b{selector}").path.read_text() == wanted[0]
    assert downloaded(hub) == set(wanted)
    assert sum(path.startswith("/api/") for path in hub.requests) == 1

    folder = folder_of(tmp_path / "local", hub.repositories["a/b"])
    assert locate(f"{folder}{selector}").path == folder / wanted[0]


def test_an_interrupted_download_is_completed_later(hub):
    files = SIDE_FILES | shards("model.safetensors")
    hub.repositories["a/b"] = files | {"2-model.safetensors": None}
    with pytest.raises(ModelError, match="could not be downloaded"):
        locate("a/b")
    hub.repositories["a/b"] = files
    assert (locate("a/b").path / "2-model.safetensors").read_bytes() == b"\2"


def test_weights_that_were_cached_without_a_tokenizer_get_one(hub):
    hub.repositories["a/b"] = SIDE_FILES | {"model.safetensors": b"1"}
    (locate("a/b").path / "spiece.model").unlink()
    assert locate("a/b").read("spiece.model") == b"pieces"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("a/missing", "Check the spelling"),
        ("gated/b", "Accept its terms"),
        ("a/b@v9", "no branch, tag or commit 'v9'"),
        ("a/b:Q2_K", r"no single file for 'Q2_K'.*m-Q4_K_M\.gguf"),
        ("a/onnx", "holds no safetensors"),
        ("a/part:Q8_0", "lacks Q8_0/m-Q8_0-00002-of-00002.gguf"),
    ],
)
def test_hub_failures_say_what_to_do(hub, model, message):
    hub.repositories["a/b"] = hub.repositories["gated/b"] = dict.fromkeys(GGUF_FILES, b"")
    hub.repositories["a/part"] = dict.fromkeys(GGUF_FILES[:-1], b"")
    hub.repositories["a/onnx"] = CLUTTER
    with pytest.raises(ModelError, match=message):
        locate(model)


def test_offline_mode_is_a_model_error(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="not in the cache"):
        locate("a/b")
    assert hub.requests == []


@pytest.mark.parametrize("model", ["./a", "/a/b", "a/b.gguf", "a/b/c", "a b", "a\0", Path("a/b")])
def test_a_missing_path_is_not_sought_on_the_hub(hub, model):
    with pytest.raises(ModelError, match="no file or folder"):
        locate(model)
    assert hub.requests == []


@pytest.mark.parametrize("model", ["", None, 7, b"a/b"])
def test_a_model_is_a_string_or_a_path(model):
    with pytest.raises(InputError):
        locate(model)


def test_a_cached_model_imports_no_http_client(hub):
    hub.repositories["a/b"] = SIDE_FILES | {"model.safetensors": b"1"}
    locate("a/b")
    code = "import sys, dragoman._hub as hub; hub.locate('a/b'); print(*sys.modules)"
    settings = os.environ | {"HF_HUB_CACHE": constants.HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    modules = subprocess.check_output([sys.executable, "-c", code], env=settings, text=True).split()
    assert not [name for name in modules if name.startswith(("httpx", "huggingface_hub.hf_api"))]


def test_a_file_of_a_checkpoint_stands_for_its_folder(tmp_path):
    folder_of(tmp_path, SIDE_FILES | {"model.safetensors": b""})
    assert locate(tmp_path / "model.safetensors").path == locate(str(tmp_path)).path == tmp_path


def test_a_folder_with_several_marian_models_needs_a_choice(tmp_path):
    folder_of(tmp_path, {"model.ende.bin": b"", "model.deen.bin.gz": b""})
    with pytest.raises(ModelError, match=r"model\.deen\.bin\.gz, model\.ende\.bin"):
        locate(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_side_files_are_read_as_editors_save_them(tmp_path, encoding):
    side_files = {"config.json": '{"a": "ä"}\r\n'.encode(encoding), "v.spm.gz": gzip.compress(b"v")}
    files = locate(folder_of(tmp_path, side_files | {"model.safetensors": b""}))
    assert files.json("config.json") == {"a": "ä"}
    assert files.read("v.spm.gz") == b"v"
    assert files.json("tokenizer.json") == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"{", "Expecting"), (b"[]", "not a JSON object"), (b"version https://git-lfs", "git lfs")],
)
def test_a_damaged_side_file_is_named(tmp_path, content, message):
    files = locate(folder_of(tmp_path, {"config.json": content, "model.safetensors": b""}))
    with pytest.raises(ModelError, match=rf"config\.json.*{message}"):
        files.json("config.json")
