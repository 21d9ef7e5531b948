"""The memory that a model will take, known before it is loaded."""

from __future__ import annotations

import math
from typing import NamedTuple

from dragoman._hub import ModelFiles, locate
from dragoman.chat.options import LoadOptions
from dragoman.retrieval.settings import read_settings

SERVER_BYTES = 256 << 20
"""The interpreter, its libraries, the language identifier and requests of usual sizes."""

_CACHE_TOKENS = 8192
_TOKENIZER_BYTES_PER_TOKEN = 1024
_WORKSPACE_BYTES_PER_DIMENSION = 64 << 10
_ENCODER_BYTES_PER_VALUE = 64
_FIREFOX_CACHE_BYTES = 32 << 20
_FIREFOX_OTHER_BYTES = 24 << 20


class Footprint(NamedTuple):
    """The most memory that a loaded model takes."""

    weight_bytes: int
    cache_bytes: int
    """The cap that the model has to be loaded with."""
    other_bytes: int
    """Its tokenizer, and the activations and logits of a step."""
    context_size: int
    """What that cache holds."""

    @property
    def total(self) -> int:
        return self.weight_bytes + self.cache_bytes + self.other_bytes


def footprint(files: ModelFiles, options: LoadOptions, budget: int) -> Footprint:
    """Unless the options size the cache, it takes at most half of what the budget leaves."""
    info, preview = files.info, files.preview
    weight_bytes = preview["weight_bytes"] or 0
    sequence_bytes = preview["cache_bytes"]
    if options.get("precision") == "float32":
        weight_bytes = 4 * info["parameters"]
        sequence_bytes *= 2
    if draft := options.get("draft"):
        draft_options: LoadOptions = {"precision": options.get("precision", "auto")}
        weight_bytes += footprint(locate(draft), draft_options, budget).weight_bytes
    other_bytes = (
        info["vocabulary_size"] * _TOKENIZER_BYTES_PER_TOKEN
        + info["width"] * _WORKSPACE_BYTES_PER_DIMENSION
    )

    context_size = options.get("context_size")
    sequences = math.ceil((context_size or _CACHE_TOKENS) / preview["cache_tokens"])
    cache_bytes = sequences * sequence_bytes
    if (spare := budget - weight_bytes - other_bytes) > 0 and not context_size:
        cache_bytes = min(cache_bytes, spare // 2)
    cache_bytes = options.get("cache_bytes") or cache_bytes
    cached_tokens = preview["cache_tokens"] * cache_bytes // max(sequence_bytes, 1)
    context_size = context_size or min(info["context_size"], cached_tokens)
    return Footprint(weight_bytes, cache_bytes, other_bytes, context_size)


def retrieval_footprint(files: ModelFiles, options: LoadOptions) -> Footprint:
    """An encoder has no cache, but holds the activations of a whole text at once."""
    size = footprint(files, options, 0)
    context_size = read_settings(files).context_size(files.info["context_size"])
    activation_bytes = context_size * files.info["width"] * _ENCODER_BYTES_PER_VALUE
    return Footprint(size.weight_bytes, 0, size.other_bytes + activation_bytes, context_size)


def firefox_footprint(file_bytes: int, options: LoadOptions) -> Footprint:
    """Before its download, only the size of its int8 weights is known."""
    scale = 4 if options.get("precision") == "float32" else 1
    other_bytes = _FIREFOX_OTHER_BYTES + file_bytes
    return Footprint(scale * file_bytes, _FIREFOX_CACHE_BYTES, other_bytes, context_size=0)
