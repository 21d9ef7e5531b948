"""GGUF files of Llama's architecture with random weights, which are as fast as trained ones."""

import gguf
import numpy as np

from speed.shapes import HEAD_WIDTH, SHAPES


def write(path, shape_name, tokenizer_file):
    """Writes an F16 model with the tokenizer of another GGUF file. Its output layer is tied."""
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
    fields = gguf.GGUFReader(tokenizer_file).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)

    random = np.random.default_rng(0)
    embedding = (len(fields["tokenizer.ggml.tokens"].data), shape.width)
    for name, size in ({"token_embd.weight": embedding} | shape.matrices()).items():
        writer.add_tensor(
            name, (random.standard_normal(size, np.float32) * 0.02).astype(np.float16)
        )
    norms = [f"blk.{i}.{part}_norm" for i in range(shape.layers) for part in ("attn", "ffn")]
    for name in [*norms, "output_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))
    _finish(writer)


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
