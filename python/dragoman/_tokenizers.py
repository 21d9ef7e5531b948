"""One way into the `tokenizers` library, before and after its version 1."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dragoman.errors import ModelError

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer


def compile_tokenizer(description: str) -> CompiledTokenizer:
    """Builds a tokenizer from the text of a tokenizer.json."""
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_str(description)
        # Python 3.10 and transformers hold the library below version 1, which has no such step.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # type: ignore[return-value]
    except Exception as error:  # Before version 1 the library raises the bare class.
        raise ModelError(f"the model's tokenizer is damaged or unsupported: {error}") from error
