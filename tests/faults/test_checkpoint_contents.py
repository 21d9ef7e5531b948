"""Nothing in a checkpoint is ignored, mistaken for something else, or counted twice."""

import json
import math
import pickle
import subprocess
import sys
import zipfile
from collections import OrderedDict
from io import BytesIO
from types import ModuleType

import gguf
import numpy as np
import pytest
from chat.architectures import MODELS
from chat.gguf_files import write_gguf
from chat.tiny import PROMPT, REFERENCES, Tiny, seeded
from dragoman import ChatModel, ModelError, Translator, _native
from safetensors.numpy import load_file, save_file
from translation import tiny

WINDOW = {"sliding_window": 8}
GEMMA = {"head_dim": 8, "query_pre_attn_scalar": 8, **WINDOW}


def logits(path):
    with ChatModel(path, precision="float32", threads=1) as model:
        return model.logits(PROMPT)


@pytest.mark.parametrize(
    ("model_type", "base", "setting"),
    [
        ("gemma3_text", GEMMA, {"use_bidirectional_attention": True}),
        ("gemma2", GEMMA, {"use_bidirectional_attention": True}),
        ("llama", {}, {"is_causal": False}),
        ("llama", {}, {"hidden_act": "gelu"}),
        ("mistral", WINDOW, {"layer_types": ["sliding_attention", "full_attention"]}),
        ("qwen3", {"head_dim": 8}, {"layer_types": ["linear_attention", "full_attention"]}),
        ("llama", {}, {"quantization_config": {"quant_method": "gptq", "bits": 4}}),
    ],
    ids=lambda value: next(iter(value), "") if isinstance(value, dict) else value,
)
def test_a_setting_is_honoured_or_refused_by_name(model_type, base, setting, tmp_path):
    without = logits(Tiny(model_type, base).write(tmp_path / "without"))
    try:
        is_honoured = not np.allclose(
            logits(Tiny(model_type, base | setting).write(tmp_path)), without
        )
        refusal = ""
    except ModelError as error:
        is_honoured, refusal = False, str(error).replace(str(tmp_path), "")
    assert is_honoured or next(iter(setting)) in refusal


def test_mistral_slides_only_the_layers_that_its_config_names(tmp_path):
    full = Tiny("mistral", WINDOW | {"layer_types": ["full_attention"] * 2}).write(tmp_path / "a")
    unbounded = Tiny("mistral", {"sliding_window": None}).write(tmp_path / "b")
    assert np.array_equal(logits(full), logits(unbounded))


@pytest.mark.parametrize(
    "name", ["self_attn.sinks", "mlp.gate_proj.weight_scale", "post_mlp_layernorm.weight"]
)
def test_an_unused_tensor_in_a_layer_is_refused(name, tmp_path):
    model = Tiny("llama")
    extra = {f"model.layers.1.{name}": seeded(name, (32,))}
    with pytest.raises(ModelError, match=name):
        ChatModel(model.write(tmp_path, model.weights() | extra))


@pytest.mark.parametrize(
    "name", ["lm_head.weight_scale", "model.embed_tokens.bias", "model.norm.weight_offset"]
)
def test_an_unused_tensor_beside_a_weight_outside_the_layers_is_refused(name, tmp_path):
    model = Tiny("llama")
    with pytest.raises(ModelError, match=name):
        ChatModel(model.write(tmp_path, model.weights() | {name: seeded(name, (32,))}))


def test_modules_for_other_tasks_are_no_unused_tensors(tmp_path):
    model = Tiny("llama")
    names = ["model.visual.norm.weight", "mtp.norm.weight", "v_head.bias", "lm_head.input_scale"]
    others = {name: seeded(name, (32,)) for name in names}
    with_others = model.write(tmp_path / "with", model.weights() | others)
    assert np.array_equal(logits(with_others), logits(model.write(tmp_path / "without")))


def test_the_rotary_table_that_old_checkpoints_store_is_no_unused_tensor(tmp_path):
    model = Tiny("llama")
    table = {"model.layers.0.self_attn.rotary_emb.inv_freq": 1e4 ** -(np.arange(4) / 4)}
    with_table = model.write(tmp_path / "old", model.weights() | table)
    assert np.array_equal(logits(with_table), logits(model.write(tmp_path / "new")))


def test_a_layer_beyond_the_count_in_gguf_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"blk\.1\.|layers\.1\."):
        ChatModel(write_gguf(tmp_path / "short.gguf", {"llama.block_count": 1}))


def with_tensors(name, folder, extra):
    weights = tiny.build(name, folder) / "model.safetensors"
    save_file(load_file(weights) | extra, weights, {"format": "pt"})
    return folder


def test_an_unused_tensor_in_a_translation_model_is_refused(tmp_path):
    name = "model.decoder.layers.0.adapter.weight"
    with pytest.raises(ModelError, match=r"adapter\.weight"):
        Translator(with_tensors("marian", tmp_path / "model", {name: seeded(name, (32, 32))}))


@pytest.mark.parametrize("name", ["marian", "marian-big", "marian-separate"])
def test_a_tied_marian_model_ignores_a_stale_output_layer(name, tmp_path):
    def scores(folder):
        with Translator(folder, precision="float32", **tiny.expected(name)["arguments"]) as model:
            return model.score("The train leaves.", "Der Zug fährt.").logprobs

    config = json.loads((tiny.REFERENCES / name / "config.json").read_bytes())
    shape = (config.get("decoder_vocab_size", config["vocab_size"]), config["d_model"])
    stale = with_tensors(name, tmp_path / "stale", {"lm_head.weight": seeded("stale", shape)})
    assert scores(stale) == scores(tiny.build(name, tmp_path / "sound"))


def test_granite_may_count_its_key_heads_by_layer(tmp_path):
    source = gguf.GGUFReader(REFERENCES / "granite.gguf")
    writer = gguf.GGUFWriter(tmp_path / "granite.gguf", "granite")
    for key, field in source.fields.items():
        if key == "granite.attention.head_count_kv":
            writer.add_array(
                key, [field.contents()] * source.fields["granite.block_count"].contents()
            )
        elif not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in source.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert np.array_equal(logits(tmp_path / "granite.gguf"), logits(REFERENCES / "granite.gguf"))


def write_pytorch(path, tensors, monkeypatch):
    """Writes a file as `torch.save` does: an array under several names is stored once."""
    torch, utils = ModuleType("torch"), ModuleType("torch._utils")
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    utils._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    for module in (torch, utils):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    storages = {str(id(values)): values for values in tensors.values()}

    class Tensor:
        def __init__(self, values):
            self.values = values

        def __reduce__(self):
            strides = tuple(stride // 4 for stride in self.values.strides)
            layout = (0, self.values.shape, strides, False, OrderedDict())
            return utils._rebuild_tensor_v2, (self.values, *layout)

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray):
                return "storage", torch.FloatStorage, str(id(value)), "cpu", value.size
            return None

    index = BytesIO()
    Pickler(index, 2).dump(OrderedDict((name, Tensor(each)) for name, each in tensors.items()))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", index.getvalue())
        for key, values in storages.items():
            archive.writestr(f"archive/data/{key}", values.tobytes())


def peak_memory_of_loading(folder):
    code = (
        "import sys; from dragoman import _native; _native.Model(sys.argv[1], threads=1);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return 1024 * int(subprocess.check_output([sys.executable, "-c", code, folder]))


def test_a_table_under_four_names_is_read_and_counted_once(tmp_path, monkeypatch):
    table_shape = [300_000, 32]
    shapes = tiny.expected("nllb")["shapes"] | {"model.shared.weight": table_shape}
    once = tiny.build("nllb", tmp_path / "once", shapes, 0)
    config = json.loads((once / "config.json").read_bytes()) | {"vocab_size": table_shape[0]}
    tied = tmp_path / "tied"
    tied.mkdir()
    for folder in (once, tied):
        (folder / "config.json").write_text(json.dumps(config))
    tensors = load_file(once / "model.safetensors")
    table = tensors["model.shared.weight"]
    aliases = ("model.encoder.embed_tokens", "model.decoder.embed_tokens", "lm_head")
    write_pytorch(once / "pytorch_model.bin", tensors, monkeypatch)
    (once / "model.safetensors").unlink()
    tensors |= {f"{name}.weight": table for name in aliases}
    write_pytorch(tied / "pytorch_model.bin", tensors, monkeypatch)

    assert _native.inspect(tied)["parameters"] == sum(map(math.prod, shapes.values()))
    assert _native.Model(tied).info["weight_bytes"] == _native.Model(once).info["weight_bytes"]
    if sys.platform == "linux":
        assert peak_memory_of_loading(tied) < peak_memory_of_loading(once) + table.nbytes / 2


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("llama", {"rope_theta": 0}, "rope_theta"),
        ("llama", {"rms_norm_eps": -1}, "rms_norm_eps"),
        ("llama", {"rope_scaling": {"rope_type": "yarn", "factor": 0}}, "factor"),
        ("granite", {"logits_scaling": 0}, "logits_scaling"),
        ("qwen35", {"output_gate_type": "sigmoid"}, "output_gate_type"),
        ("glm4-moe-lite", {"scoring_func": "sqrtsoftplus"}, "scoring_func"),
        (
            "llama",
            {"model_type": "mistral3", "text_config": {"model_type": "mistral4"}},
            "mistral4",
        ),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(name, changes, named):
    with pytest.raises(ModelError, match=named):
        _native.check_config(json.dumps(MODELS[name].config | changes))


def test_yarns_attn_factor_multiplies_its_usual_magnitude(tmp_path):
    def logits(name, **rope):
        scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
        folder = Tiny("qwen3", {"head_dim": 8, "rope_scaling": scaling | rope}).write(
            tmp_path / name
        )
        with ChatModel(folder, precision="float32") as model:
            return model.logits(PROMPT)

    cancelled = logits("relative", attn_factor=1 / (1 + 0.1 * math.log(4)))
    np.testing.assert_allclose(cancelled, logits("absolute", attention_factor=1.0), atol=1e-4)
    assert np.abs(cancelled - logits("usual")).max() > 0.01
