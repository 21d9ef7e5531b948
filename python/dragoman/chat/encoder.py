"""Ordinary text to tokens, by the `tokenizers` library, with no way to reach a chat's markup."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from dragoman._tokenizers import compile_tokenizer

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

Merge = str | Sequence[str]


class Encoder:
    """Compiled on first use, since a model that is given ids needs none. Safe from any thread.

    The library matches added tokens everywhere or nowhere, so it is told of none. It sees a secret
    separator in their place, and treats the text around them as it always would.
    """

    def __init__(self, description: dict[str, Any], markup: Collection[str]) -> None:
        """Takes over `description`, a parsed tokenizer.json."""
        model = description["model"]
        vocab = model["vocab"]
        self._separator = os.urandom(16).hex()
        self._separator_id = max(vocab.values()) + 1

        hidden = {text for text in markup if text in vocab} - {model.get("unk_token")}
        # Renaming them keeps the ids dense, which the library wants.
        for number, text in enumerate(hidden):
            vocab[f"{self._separator}{number}"] = vocab.pop(text)
        vocab[self._separator] = self._separator_id
        if "merges" in model:
            model["merges"] = list(_usable(model["merges"], vocab, hidden))

        separator = {"id": self._separator_id, "content": self._separator, "special": True}
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        description |= {"added_tokens": [separator | flags], "truncation": None, "padding": None}
        # As text it takes a tenth of the memory of its objects.
        self._library: str | CompiledTokenizer = json.dumps(description)
        self._lock = threading.Lock()

    def compile(self) -> CompiledTokenizer:
        with self._lock:
            if isinstance(self._library, str):
                self._library = compile_tokenizer(self._library)
            return self._library

    def encode(self, stretches: Sequence[str], between: Iterable[int]) -> list[int]:
        """The ids of the stretches of one text, with one of `between` after each but the last."""
        ids = self.compile().encode(self._separator.join(stretches), add_special_tokens=False).ids
        separator, replacements = self._separator_id, iter(between)
        return [next(replacements) if id == separator else id for id in ids]

    def frame(self) -> tuple[list[int], list[int]]:
        """The tokens that the description puts before and after a document."""
        ids = self.compile().encode(self._separator).ids
        middle = ids.index(self._separator_id)
        return ids[:middle], ids[middle + 1 :]


def _usable(merges: Iterable[Merge], vocab: Collection[str], hidden: set[str]) -> Iterator[Merge]:
    """The merges that neither join nor make a hidden piece."""
    for merge in merges:
        left, right = merge.split(" ") if isinstance(merge, str) else merge
        if left in vocab and right in vocab and left + right in vocab:
            yield merge
        elif hidden.isdisjoint((left, right, left + right)) and left != "#version:":
            raise ValueError(f"the merge {merge!r} has a piece that is not in the vocabulary")
