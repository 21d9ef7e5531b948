"""GGUF files of Llama's architecture with random weights, which are as fast as trained ones."""

import gguf
import numpy as np

from speed.shapes import HEAD_WIDTH, SHAPES

_BARE_VOCABULARY = 512


def write(path, shape_name, tokenizer_file=None):
    """An F16 model with a tied output layer, and the tokenizer of another GGUF file or none."""
    shape = SHAPES[shape_name]
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    writer.add_block_count(shape.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.width // HEAD_WIDTH)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_rope_dimension_count(HEAD_WIDTH)
    writer.add_rope_freq_base(500_000.0)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    if tokenizer_file:
        reader = gguf.GGUFReader(tokenizer_file)
        _copy_fields(reader, writer, "tokenizer.")
        tokens = len(reader.fields["tokenizer.ggml.tokens"].data)
    else:
        writer.add_tokenizer_model("none")
        tokens = _BARE_VOCABULARY
    writer.add_vocab_size(tokens)

    random = np.random.default_rng(0)
    for name, size in ({"token_embd.weight": (tokens, shape.width)} | shape.matrices()).items():
        weights = random.standard_normal(size, np.float32) * 0.02
        writer.add_tensor(name, weights.astype(np.float16))
    norms = [f"blk.{i}.{part}_norm" for i in range(shape.layers) for part in ("attn", "ffn")]
    for name in [*norms, "output_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))
    _finish(writer)


def write_importance(path, shape_name):
    """An importance matrix that weighs all columns alike. The smallest types need one."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["uniform"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 512)
    for name, (_, columns) in SHAPES[shape_name].matrices().items():
        writer.add_tensor(f"{name}.in_sum2", np.ones((1, columns), np.float32))
        writer.add_tensor(f"{name}.counts", np.ones((1, 1), np.float32))
    _finish(writer)


def stack(path, layer_file, layers, block_type):
    """Repeats the one layer of a model. Quantizing many would take minutes for some types."""
    reader, writer = gguf.GGUFReader(layer_file), gguf.GGUFWriter(path, "llama")
    found = {
        each.tensor_type.name for each in reader.tensors if each.name in SHAPES["layer"].matrices()
    }
    if found != {block_type}:
        raise ValueError(f"Asked for {block_type}, llama-quantize wrote {found}.")
    _copy_fields(reader, writer, ("llama.", "tokenizer.", "general.file", "general.quantization"))
    writer.kv_data[0].pop("llama.block_count")
    writer.add_block_count(layers)
    for tensor in reader.tensors:
        for name in dict.fromkeys(
            tensor.name.replace("blk.0.", f"blk.{i}.") for i in range(layers)
        ):
            writer.add_tensor(name, tensor.data, raw_dtype=tensor.tensor_type)
    _finish(writer)


def _copy_fields(reader, writer, prefixes):
    for name, field in reader.fields.items():
        if name.startswith(prefixes):
            writer.add_key_value(name, field.contents(), *field.types)


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
