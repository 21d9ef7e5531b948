"""Variants of the GGUF file that llama.cpp's converter made of the tiny Llama."""

import gguf
from blocks import random_blocks, true_values
from chat.tiny import REFERENCES

CONTROL, USER_DEFINED = gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED


def write_gguf(path, changes=None, *, width=32, block_type=None, unpack=False, **split):
    """`changes` replaces metadata, or removes it with None.

    With `block_type` every matrix has random blocks, which `unpack` stores as float32.
    """
    source = gguf.GGUFReader(REFERENCES / "llama.gguf")
    fields = {name: field.contents() for name, field in source.fields.items()}
    old_count = len(fields["tokenizer.ggml.tokens"])
    fields |= changes or {}
    count = len(fields["tokenizer.ggml.tokens"])
    sizes = {32: width, 64: 2 * width, old_count: count}
    for key in ("embedding_length", "feed_forward_length", "vocab_size"):
        fields[f"llama.{key}"] = sizes[fields[f"llama.{key}"]]
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        fields[f"llama.{key}"] = width // 4

    writer = gguf.GGUFWriter(path, fields.pop("general.architecture"), **split)
    for name, value in fields.items():
        if value is not None and not name.startswith("GGUF."):
            kind = gguf.GGUFValueType.get_type(value)
            unsigned = kind == gguf.GGUFValueType.INT32
            writer.add_key_value(name, value, gguf.GGUFValueType.UINT32 if unsigned else kind)
    for seed, tensor in enumerate(source.tensors):
        shape = [sizes[size] for size in tensor.data.shape]
        if len(shape) == 1:
            writer.add_tensor(tensor.name, tensor.data.repeat(width // 32))
        elif block_type is None:
            writer.add_tensor(tensor.name, tensor.data.take(range(shape[0]), axis=0, mode="wrap"))
        else:
            blocks = random_blocks(block_type, *shape, seed)
            if unpack:
                writer.add_tensor(tensor.name, true_values(blocks, block_type))
            else:
                writer.add_tensor(tensor.name, blocks, None, gguf.GGMLQuantizationType[block_type])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def with_tokens(*added):
    """Metadata for the tiny vocabulary followed by these (text, type) pairs."""
    fields = gguf.GGUFReader(REFERENCES / "llama.gguf").fields
    return {
        key: fields[key].contents() + [convert(token[index]) for token in added]
        for index, (key, convert) in enumerate(
            [("tokenizer.ggml.tokens", str), ("tokenizer.ggml.token_type", int)]
        )
    }
