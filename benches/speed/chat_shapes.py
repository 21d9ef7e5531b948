"""The tensors and metadata of the benchmarked chat models, and the useful work that follows."""

from dataclasses import dataclass, field
from math import inf, prod

from speed.random_weights import stored_bytes


@dataclass(frozen=True)
class Attention:
    heads: int
    key_heads: int
    head_width: int
    window: float = inf

    def tensors(self, width):
        queries = self.heads * self.head_width
        keys = self.key_heads * self.head_width
        return {
            "attn_q.weight": (queries, width),
            "attn_k.weight": (keys, width),
            "attn_v.weight": (keys, width),
            "attn_output.weight": (width, queries),
        }

    def head_norms(self):
        return _norms(self.head_width, "attn_q", "attn_k")

    def metadata(self):
        return {
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.key_heads,
            "attention.key_length": self.head_width,
            "attention.value_length": self.head_width,
            "rope.dimension_count": self.head_width,
        }


@dataclass(frozen=True)
class ChatShape:
    architecture: str
    width: int
    metadata: dict
    """By GGUF key, without the architecture's name."""
    layers: list
    """Each layer's tensors, by GGUF name."""
    attention: list
    """The `Attention` of each layer that has one."""
    vocabulary: str | None = None
    """llama.cpp's name for it, or "smollm2"."""
    vocabulary_size: int | None = None
    """If it has more tokens than that vocabulary."""
    others: dict = field(default_factory=lambda: {"output_norm.weight": ("width",)})
    """Tensors outside the layers, beside the embedding. "width" and "tokens" stand for sizes."""
    state_values: int = 0
    """In all recurrent layers together."""

    def tensors(self, tokens):
        sizes = {"width": self.width, "tokens": tokens}
        outer = {"token_embd.weight": ("tokens", "width")} | self.others
        outer = {name: tuple(sizes.get(n, n) for n in shape) for name, shape in outer.items()}
        return outer | self._layer_tensors()

    def matrices(self):
        return {name: shape for name, shape in self._layer_tensors().items() if len(shape) > 1}

    def active_weights(self):
        """Those of the layers that one token is multiplied by."""
        experts = self.metadata.get("expert_used_count")
        return sum(
            experts * prod(shape[1:]) if "_exps" in name else prod(shape)
            for name, shape in self.matrices().items()
        )

    def share_read(self, tokens, file_type):
        """Of all bytes, those that one step reads: not idle experts, nor tables of embeddings."""
        tensors = self.tensors(tokens)
        sizes = stored_bytes(tensors, file_type)
        output = "output.weight" if "output.weight" in tensors else "token_embd.weight"
        read = 0
        for name, size in sizes.items():
            if "_exps" in name:
                read += size * self.metadata["expert_used_count"] / self.metadata["expert_count"]
            elif "token_embd" not in name or name == output:
                read += size
        return read / sum(sizes.values())

    def multiplies(self, position):
        """For one token, without the output layer."""
        attended = sum(
            2 * layer.heads * layer.head_width * min(position, layer.window)
            for layer in self.attention
        )
        # A delta net reads its state twice and updates it once.
        return self.active_weights() + attended + 3 * self.state_values

    def cached_values(self, position):
        return sum(
            2 * layer.key_heads * layer.head_width * min(position, layer.window)
            for layer in self.attention
        )

    def _layer_tensors(self):
        return {
            f"blk.{index}.{name}": shape
            for index, layer in enumerate(self.layers)
            for name, shape in layer.items()
        }


def _norms(width, *names):
    return {f"{name}_norm.weight": (width,) for name in names}


def _mlp(width, hidden):
    return {
        "ffn_gate.weight": (hidden, width),
        "ffn_up.weight": (hidden, width),
        "ffn_down.weight": (width, hidden),
    }


def _llama(layers, width, hidden, key_heads, vocabulary=None):
    attention = Attention(width // 64, key_heads, 64)
    layer = attention.tensors(width) | _mlp(width, hidden) | _norms(width, "attn", "ffn")
    metadata = attention.metadata() | {"feed_forward_length": hidden, "rope.freq_base": 5e5}
    return ChatShape("llama", width, metadata, [layer] * layers, [attention] * layers, vocabulary)


def _qwen35():
    """Qwen3.5-0.8B, without its multi-token layer."""
    width, hidden, heads, head_width = 1024, 3584, 16, 128
    inner = heads * head_width
    attention = Attention(8, 2, 256)
    common = _mlp(width, hidden) | _norms(width, "attn", "post_attention")
    gated_queries = {"attn_q.weight": (2 * attention.heads * attention.head_width, width)}
    attending = common | attention.tensors(width) | attention.head_norms() | gated_queries
    recurrent = common | {
        "attn_qkv.weight": (3 * inner, width),
        "attn_gate.weight": (inner, width),
        "ssm_alpha.weight": (heads, width),
        "ssm_beta.weight": (heads, width),
        "ssm_conv1d.weight": (3 * inner, 4),
        "ssm_a": (heads,),
        "ssm_dt.bias": (heads,),
        "ssm_norm.weight": (head_width,),
        "ssm_out.weight": (width, inner),
    }
    metadata = attention.metadata() | {
        "feed_forward_length": hidden,
        "full_attention_interval": 4,
        "rope.freq_base": 1e7,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": head_width,
        "ssm.group_count": heads,
        "ssm.time_step_rank": heads,
        "ssm.inner_size": inner,
    }
    return ChatShape(
        "qwen35",
        width,
        metadata,
        layers=[recurrent, recurrent, recurrent, attending] * 6,
        attention=[attention] * 6,
        vocabulary="qwen35",
        vocabulary_size=248_320,
        state_values=18 * inner * head_width,
    )


def _qwen3_moe():
    """8 of the 48 layers of Qwen3-30B-A3B."""
    width, experts, hidden = 2048, 128, 768
    attention = Attention(32, 4, 128)
    layer = attention.tensors(width) | attention.head_norms() | _norms(width, "attn", "ffn")
    layer["ffn_gate_inp.weight"] = (experts, width)
    for name, shape in _mlp(width, hidden).items():
        layer[name.replace(".", "_exps.")] = (experts, *shape)
    metadata = attention.metadata() | {
        "feed_forward_length": 6144,
        "expert_count": experts,
        "expert_used_count": 8,
        "expert_feed_forward_length": hidden,
        "rope.freq_base": 1e6,
    }
    others = {"output_norm.weight": ("width",), "output.weight": ("tokens", "width")}
    return ChatShape(
        "qwen3moe", width, metadata, [layer] * 8, [attention] * 8, "qwen2", others=others
    )


def _gemma4():
    """Gemma 4 E2B."""
    width, per_layer, first_sharing = 1536, 256, 15
    local, full = Attention(8, 1, 256, window=512), Attention(8, 1, 512)
    pattern = [local, local, local, local, full] * 7
    hidden = [6144 if index < first_sharing else 12288 for index in range(len(pattern))]
    layers = []
    for index, attention in enumerate(pattern):
        layer = attention.tensors(width) | attention.head_norms() | _mlp(width, hidden[index])
        layer |= _norms(width, "attn", "post_attention", "ffn", "post_ffw", "post")
        layer["inp_gate.weight"] = (per_layer, width)
        layer["proj.weight"] = (width, per_layer)
        layer["layer_output_scale.weight"] = (1,)
        if index >= first_sharing:
            del layer["attn_k.weight"], layer["attn_v.weight"], layer["attn_k_norm.weight"]
        layers.append(layer)
    metadata = full.metadata() | {
        "feed_forward_length": hidden,
        "embedding_length_per_layer_input": per_layer,
        "attention.key_length_swa": local.head_width,
        "attention.value_length_swa": local.head_width,
        "attention.shared_kv_layers": len(pattern) - first_sharing,
        "attention.sliding_window": local.window,
        "attention.sliding_window_pattern": [attention is local for attention in pattern],
        "rope.dimension_count_swa": local.head_width,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
        "final_logit_softcapping": 30.0,
    }
    others = {
        "output_norm.weight": ("width",),
        "rope_freqs.weight": (full.head_width // 2,),
        "per_layer_token_embd.weight": ("tokens", per_layer * len(pattern)),
        "per_layer_model_proj.weight": (per_layer * len(pattern), "width"),
        "per_layer_proj_norm.weight": (per_layer,),
    }
    return ChatShape("gemma4", width, metadata, layers, pattern, "gemma-4", others=others)


def _lfm2():
    """LFM2.5-1.2B."""
    width, hidden = 2048, 8192
    attention = Attention(32, 8, 64)
    attends = [index in (2, 5, 8, 10, 12, 14) for index in range(16)]
    common = _mlp(width, hidden) | _norms(width, "attn", "ffn")
    attending = common | attention.tensors(width) | attention.head_norms()
    convolving = common | {
        "shortconv.in_proj.weight": (3 * width, width),
        "shortconv.conv.weight": (width, 3),
        "shortconv.out_proj.weight": (width, width),
    }
    metadata = {
        "feed_forward_length": hidden,
        "attention.head_count": attention.heads,
        "attention.head_count_kv": [attention.key_heads if each else 0 for each in attends],
        "rope.freq_base": 1e6,
        "shortconv.l_cache": 3,
    }
    return ChatShape(
        "lfm2",
        width,
        metadata,
        layers=[attending if each else convolving for each in attends],
        attention=[attention] * sum(attends),
        vocabulary="smollm2",
        vocabulary_size=65_536,
        others={"token_embd_norm.weight": ("width",)},
    )


SHAPES = {
    "1b": _llama(16, 2048, hidden=8192, key_heads=8, vocabulary="smollm2"),  # Llama-3.2-1B
    "smollm2": _llama(30, 576, hidden=1536, key_heads=3),
    "layer": _llama(1, 1024, hidden=2048, key_heads=4),
    "thin": _llama(1, 256, hidden=256, key_heads=1, vocabulary="qwen2"),
    "qwen35": _qwen35(),
    "qwen3-moe": _qwen3_moe(),
    "gemma4": _gemma4(),
    "lfm2": _lfm2(),
}
