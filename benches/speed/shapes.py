"""The sizes of the benchmarked models, and the useful work that follows from them."""

from dataclasses import dataclass
from math import prod

HEAD_WIDTH = 64


@dataclass(frozen=True)
class LlamaShape:
    layers: int
    width: int
    hidden: int
    key_heads: int

    def matrices(self):
        """Rows and columns of each layer's weights, by GGUF name."""
        keys = self.key_heads * HEAD_WIDTH
        layer = {
            "attn_q": (self.width, self.width),
            "attn_k": (keys, self.width),
            "attn_v": (keys, self.width),
            "attn_output": (self.width, self.width),
            "ffn_gate": (self.hidden, self.width),
            "ffn_up": (self.hidden, self.width),
            "ffn_down": (self.width, self.hidden),
        }
        return {
            f"blk.{index}.{name}.weight": size
            for index in range(self.layers)
            for name, size in layer.items()
        }

    def multiplies(self, position):
        """For one token, without the output layer."""
        return sum(map(prod, self.matrices().values())) + self.layers * 2 * self.width * position

    def cached_values(self, position):
        return self.layers * 2 * self.key_heads * HEAD_WIDTH * position


SHAPES = {
    "1b": LlamaShape(layers=16, width=2048, hidden=8192, key_heads=8),  # Llama-3.2-1B
    "smollm2": LlamaShape(layers=30, width=576, hidden=1536, key_heads=3),
    "layer": LlamaShape(layers=1, width=1024, hidden=2048, key_heads=4),
    "thin": LlamaShape(layers=1, width=256, hidden=256, key_heads=1),
}


@dataclass(frozen=True)
class TranslationShape:
    """Attention over such short sentences is left out: it adds about one percent."""

    width: int
    hidden: int
    outputs: int
    encoder_layers: int = 6
    decoder_layers: int = 6
    decoder_squares: int = 6
    """Square matrices that a decoder layer applies to each target token."""

    @property
    def source_weights(self):
        encoder = self.encoder_layers * self.width * (4 * self.width + 2 * self.hidden)
        return encoder + self.decoder_layers * 2 * self.width**2

    @property
    def target_weights(self):
        layer = self.width * (self.decoder_squares * self.width + 2 * self.hidden)
        return self.decoder_layers * layer

    def multiplies(self, source_tokens, target_tokens):
        step = self.target_weights + self.width * self.outputs
        return source_tokens * self.source_weights + target_tokens * step

    def bytes_read(self, sentences, steps):
        """One sentence at a time, with 8-bit layers and an output layer screened in 4 bits."""
        step = self.target_weights + self.width * self.outputs / 2
        return sentences * self.source_weights + steps * step


TRANSLATION_SHAPES = {
    "t5": TranslationShape(512, 2048, 32128),
    "opus": TranslationShape(512, 2048, 65001),
    # A sentence's shortlist has roughly a thousand words.
    "bergamot": TranslationShape(256, 1536, 1000, decoder_layers=2, decoder_squares=4),
}
