"""Random tensors of the sizes and types that trained ones have, made without quantizing."""

import re
from functools import cache
from math import prod

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

FILE_TYPES = {"F16": Type.F16, "Q8_0": Type.Q8_0, "Q4_K_M": Type.Q4_K, "Q5_K_M": Type.Q5_K}

_DEVIATION = 0.02
_POOL_BLOCKS = 1 << 16
_NEVER_QUANTIZED = r"ffn_gate_inp|ssm_conv1d|shortconv\.conv"
_SENSITIVE = (r"attn_v\.|attn_qkv\.", "ffn_down")


def tensor_types(shapes, file_type):
    """The type that llama-quantize gives each tensor of a file."""
    types = dict.fromkeys(shapes, FILE_TYPES[file_type])
    if file_type.endswith("_K_M"):
        output = "output.weight" if "output.weight" in shapes else "token_embd.weight"
        types |= {name: Type.Q6_K for name in shapes if name in (output, f"per_layer_{output}")}
        for pattern in _SENSITIVE:
            names = [name for name in shapes if re.search(pattern, name)]
            types |= dict.fromkeys(_given_more_bits(names), Type.Q6_K)
    for name, shape in shapes.items():
        if len(shape) == 1 or re.search(_NEVER_QUANTIZED, name):
            types[name] = Type.F32
        elif name == "per_layer_model_proj.weight":
            types[name] = Type.BF16
    return types


def stored_bytes(shapes, file_type):
    """The size of each tensor of a file."""
    sizes = {}
    for name, kind in tensor_types(shapes, file_type).items():
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        sizes[name] = prod(shapes[name]) // block_values * block_bytes
    return sizes


def _given_more_bits(names):
    """The first and last eighths, and every third between."""
    start, end = len(names) // 8, 7 * len(names) // 8
    return [*names[:start], *names[start + 2 : end : 3], *names[end:]]


def tensor(model, name, shape, kind, random):
    """A tensor of `model` as it is stored: floats, or rows of bytes."""
    if len(shape) == 1:
        return _vector(model, name, shape[0], random).astype(np.float32)
    deviation = _DEVIATION
    if "conv1d" in name or "conv.conv" in name:
        deviation = 0.5
    elif name == "token_embd.weight" and "expert_count" in model.metadata:
        deviation = 4.0  # Or all tokens would choose the same experts.
    if kind in (Type.F32, Type.F16, Type.BF16):
        return gguf.quantize(random.standard_normal(shape, np.float32) * deviation, kind)
    count = prod(shape) // gguf.GGML_QUANT_SIZES[kind][0]
    chosen = random.integers(0, _POOL_BLOCKS, count)
    return _pool(kind, deviation).take(chosen, axis=0).reshape(*shape[:-1], -1)


def _vector(model, name, size, random):
    if name.endswith("ssm_a"):
        return -np.geomspace(0.002, 2, size)  # Some heads remember for hundreds of tokens.
    if name.endswith(".bias"):
        return random.uniform(-1, 1, size)
    if name == "rope_freqs.weight":
        return np.where(np.arange(size) < size // 4, 1, 1e30)
    gain = 1.0
    if model.architecture == "gemma4" and re.search("k_norm|post_", name):
        gain = 0.1  # Its scores are not scaled, and each block's output is normalized.
    if model.architecture == "gemma4" and name == "output_norm.weight":
        gain = np.resize([1, -1], size)  # Or each token would predict itself.
    return gain * random.uniform(0.9, 1.1, size)


@cache
def _pool(kind, deviation):
    """Random blocks whose values have a mean of zero and the given deviation."""
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = np.random.default_rng(0).integers(0, 256, (_POOL_BLOCKS, size), np.uint8)
    halves = blocks.view(np.float16)
    if kind in (Type.Q4_K, Type.Q5_K):
        # Each sub-block's minimum is set equal to its scale, which centres its values.
        blocks[:, 4:8] |= 0xA0
        blocks[:, 8:12] = blocks[:, 4:8]
        blocks[:, 12:16] = blocks[:, 12:16] % 16 * 0x11
        scales = halves[:, :2]
        scales[:] = (1, 7.5 if kind == Type.Q4_K else 15.5)
    else:
        blocks[blocks == 0x80] = 0  # Quantizers never write -128.
        scales = halves[:, -1:] if kind == Type.Q6_K else halves[:, :1]
        scales[:] = 1
    factor = deviation / gguf.dequantize(blocks[:1024], kind).std()
    scales[:] = scales.astype(np.float32) * factor
    return blocks
