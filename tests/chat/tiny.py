"""Tiny checkpoints with seeded weights, in the layouts of the real ones."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

REFERENCES = Path(__file__).parent / "references"

# Ids 0 to 255 are the bytes.
CONTROL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<s>", "<|eot_id|>")
END_OF_TEXT, IM_START, IM_END, START, EOT = range(256, 261)
MERGED = b"\xfe\xff"  # The converter wants one merge. UTF-8 never holds these bytes.
FIRST_EXTRA = 262
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

PROMPT = np.random.RandomState(0).randint(0, 256, 48).tolist()
POSITIONS = [0, 1, 8, 16, 31, 47]
"""Those of `PROMPT` whose logits are kept as references."""

DEFAULTS = {
    "vocab_size": FIRST_EXTRA,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "bos_token_id": START,
    "eos_token_id": IM_END,
    "pad_token_id": END_OF_TEXT,
}
CLASSES = {
    "llama": "Llama",
    "mistral": "Mistral",
    "qwen2": "Qwen2",
    "qwen3": "Qwen3",
    "qwen3_moe": "Qwen3Moe",
    "gemma2": "Gemma2",
    "gemma3_text": "Gemma3",
    "phi3": "Phi3",
    "smollm3": "SmolLM3",
    "granite": "Granite",
    "cohere2": "Cohere2",
}
TIED_BY_DEFAULT = ("gemma2", "gemma3_text", "smollm3", "cohere2")


@dataclass(frozen=True)
class Tiny:
    model_type: str
    settings: dict = field(default_factory=dict)
    dtype: str = "F32"
    shards: int = 1
    gguf: bool = True
    """Whether GGUF can express it."""
    wrapped: bool = False
    """As the text half of a model that also reads images."""

    @property
    def config(self):
        names = {"architectures": [f"{CLASSES[self.model_type]}ForCausalLM"]}
        return {"model_type": self.model_type, **names, **DEFAULTS, **self.settings}

    def weights(self):
        gain = 0 if self.model_type.startswith("gemma") else 1
        return {
            name: seeded(name, shape) + (gain if name.endswith("norm.weight") else 0)
            for name, shape in shapes(self.config).items()
        }

    def write(self, folder, weights=None):
        config, weights = self.config, weights or self.weights()
        if self.wrapped:
            config = {
                "model_type": "gemma3",
                "architectures": ["Gemma3ForConditionalGeneration"],
                "text_config": config,
            }
            weights = {f"language_model.{name}": values for name, values in weights.items()}
            weights["vision_tower.vision_model.post_layernorm.weight"] = np.ones(8)
        write_json(folder / "config.json", config)
        write_tokenizer(folder)
        if self.shards == 1:
            write_safetensors(folder / "model.safetensors", weights, self.dtype)
            return folder
        files = [f"model-{n + 1:05}-of-{self.shards:05}.safetensors" for n in range(self.shards)]
        places = {name: files[n % self.shards] for n, name in enumerate(weights)}
        for file in files:
            shard = {name: weights[name] for name in weights if places[name] == file}
            write_safetensors(folder / file, shard, self.dtype)
        write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})
        return folder


def seeded(name, shape):
    """Multiples of 1/64 below 1/2, which float16 and bfloat16 hold exactly, also with 1 added."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.randint(-24, 25, shape).astype(np.float32) / 64


def shapes(config):
    kind, width = config["model_type"], config["hidden_size"]
    table = (config["vocab_size"], width)
    found = {"model.embed_tokens.weight": table, "model.norm.weight": (width,)}
    if not config.get("tie_word_embeddings", kind in TIED_BY_DEFAULT):
        found["lm_head.weight"] = table
    for layer in range(config["num_hidden_layers"]):
        for name, shape in (_attention(config) | _feed_forward(config, layer)).items():
            found[f"model.layers.{layer}.{name}.weight"] = shape
            if len(shape) == 2 and _has_bias(config, name):
                found[f"model.layers.{layer}.{name}.bias"] = shape[:1]
    return found


def _attention(config):
    kind, width = config["model_type"], config["hidden_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = (head * config[f"num_{part}_heads"] for part in ("attention", "key_value"))
    rows = {"q": queries, "k": keys, "v": keys}
    if kind == "phi3":
        rows = {"qkv": sum(rows.values())}
    found = {f"self_attn.{name}_proj": (count, width) for name, count in rows.items()}
    found |= {"self_attn.o_proj": (width, queries), "input_layernorm": (width,)}
    if kind in ("qwen3", "qwen3_moe", "gemma3_text"):
        found |= {"self_attn.q_norm": (head,), "self_attn.k_norm": (head,)}
    return found


def _feed_forward(config, layer):
    kind, width = config["model_type"], config["hidden_size"]

    def gated(prefix, inner):
        ups = {"gate_up": 2 * inner} if kind == "phi3" else {"gate": inner, "up": inner}
        found = {f"{prefix}.{name}_proj": (rows, width) for name, rows in ups.items()}
        return found | {f"{prefix}.down_proj": (width, inner)}

    norms = [] if kind == "cohere2" else ["post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] if kind.startswith("gemma") else []
    found = {f"{name}_layernorm": (width,) for name in norms}
    if kind != "qwen3_moe" or layer in config.get("mlp_only_layers", ()):
        return found | gated("mlp", config["intermediate_size"])
    for expert in range(config["num_experts"]):
        found |= gated(f"mlp.experts.{expert}", config["moe_intermediate_size"])
    return found | {"mlp.gate": (config["num_experts"], width)}


def _has_bias(config, name):
    if config["model_type"] == "qwen2":
        return name.endswith(("q_proj", "k_proj", "v_proj"))
    return config.get("attention_bias" if name.startswith("self_attn") else "mlp_bias", False)


@dataclass(frozen=True)
class TinyAdapter:
    base: str
    targets: tuple
    rank: int = 4
    alpha: int = 2
    rslora: bool = False
    dora: bool = False

    def write(self, folder, base):
        config = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "r": self.rank,
            "lora_alpha": self.alpha,
            "use_rslora": self.rslora,
            "use_dora": self.dora,
            "target_modules": self.targets,
        }
        weights = {}
        for name, shape in shapes(base.config).items():
            module = name.removesuffix(".weight")
            if module.rpartition(".")[2] in self.targets:
                for part, size in (("A", (self.rank, shape[1])), ("B", (shape[0], self.rank))):
                    key = f"base_model.model.{module}.lora_{part}.weight"
                    weights[key] = seeded(key, size)
                if self.dora:
                    weights[f"base_model.model.{module}.lora_magnitude_vector"] = np.ones(shape[0])
        write_json(folder / "adapter_config.json", config)
        write_safetensors(folder / "adapter_model.safetensors", weights, "F32")
        return folder


def byte_level(data):
    """Bytes as a byte-level vocabulary spells them."""
    hidden = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in data)


def write_tokenizer(folder, extra=(), **settings):
    """The bytes, `CONTROL`, `MERGED`, then a token for each of the byte strings `extra`."""
    pieces = [*byte_level(range(256)), *CONTROL, *map(byte_level, (MERGED, *extra))]
    vocab = {piece: id for id, piece in enumerate(pieces)}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    to_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    description = {
        "added_tokens": [
            {"id": id, "content": text, "special": True, **flags}
            for id, text in enumerate(CONTROL, 256)
        ],
        "pre_tokenizer": to_bytes,
        "decoder": to_bytes,
        "model": {"type": "BPE", "vocab": vocab, "merges": [" ".join(byte_level(MERGED))]},
    }
    write_json(folder / "tokenizer.json", description)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": CHATML}
    config |= {"bos_token": "<s>", "eos_token": "<|im_end|>"}
    write_json(folder / "tokenizer_config.json", config | settings)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def write_safetensors(path, weights, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in weights.items():
        stored = values.astype("<f2" if dtype == "F16" else "<f4")
        if dtype == "BF16":
            stored = (stored.view("<u4") >> 16).astype("<u2")
        span = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": span}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
