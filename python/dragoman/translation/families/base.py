"""What a family of models expects around the words of a sentence."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from dragoman._hub import ModelFiles
from dragoman.errors import ModelError
from dragoman.text.languages import LanguageSet
from dragoman.translation.tokenizers import UNKNOWN, Tokenizer


class Direction(NamedTuple):
    """Two languages by the model's own codes. None where it names none and none was given."""

    source: str | None
    target: str | None


class Family:
    """Tokenizers, languages and control tokens. The defaults suit a model without tags."""

    beam_size = 4
    """Where the checkpoint names none."""
    segment_size = 200
    """Longer sentences are cut, since models trained on sentences drop parts of longer inputs."""
    markers: Sequence[str] = ("X{}", "XY{}", "{}X")
    """Words that the model copies, to stand in for protected text. The best comes first."""
    least_score: float | None = None
    """A sentence with a lower mean log-probability is seldom a translation. None if not known."""
    decodes_incrementally = True
    """Whether more tokens only ever append to the text."""

    sources = LanguageSet("source", [])
    targets = LanguageSet("target", [])
    tags: Mapping[str, int] = {}
    """The ids of the language tokens in the target vocabulary."""
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer

    def __init__(self, files: ModelFiles) -> None:
        self.files = files
        self.config = files.json("config.json")
        self.tokenizer_config = files.json("tokenizer_config.json")
        self._generation = self.config | files.json("generation_config.json")

    def settings(self, direction: Direction) -> dict[str, Any]:
        """The checkpoint's decoding settings, under the names that transformers gives them."""
        return self._generation

    def prepare(self, text: str, direction: Direction) -> tuple[list[int], Sequence[str]]:
        """The encoder's ids, and what `finish` must put back into the translation."""
        return self.frame(self.source_tokenizer.encode(text), direction), ()

    def frame(self, tokens: list[int], direction: Direction) -> list[int]:
        """Adds the control tokens of a source sentence."""
        return [*tokens, self.source_end]

    def start(self, direction: Direction) -> list[int]:
        """The decoder's first token, and those that it is forced to write next."""
        forced = self._generation.get("forced_bos_token_id")
        return [self.token_setting("decoder_start_token_id"), *([] if forced is None else [forced])]

    def encode_target(self, text: str, direction: Direction) -> list[int]:
        return self.target_tokenizer.encode(text)

    def finish(self, tokens: Sequence[int], direction: Direction, kept: Sequence[str]) -> str:
        """The text of the decoder's tokens."""
        words = self._words
        return self.target_tokenizer.decode([token for token in tokens if token in words]).strip()

    def has_unknown(self, tokens: Iterable[int]) -> bool:
        """Whether `finish` leaves out a token that stands for something."""
        return not self._expected.issuperset(tokens)

    def token_setting(self, name: str) -> int:
        token = self._generation.get(name)
        if not isinstance(token, int):
            raise ModelError(f"{self.files.name} lacks {name}. Add it to its config.json.")
        return token

    @cached_property
    def source_end(self) -> int:
        return self.source_tokenizer.ids["</s>"]

    @cached_property
    def end_tokens(self) -> list[int]:
        end = self._generation.get("eos_token_id")
        if end is None:
            return [self.target_tokenizer.ids["</s>"]]
        return end if isinstance(end, list) else [end]

    @cached_property
    def pieces(self) -> dict[int, str]:
        """The target vocabulary by id."""
        ids = {**self.target_tokenizer.ids, **self.tags}
        return {token: piece for piece, token in ids.items()}

    @cached_property
    def source_spellings(self) -> dict[int, str]:
        """By id, the text of each piece of a SentencePiece vocabulary."""
        return _spellings(self.source_tokenizer.ids)

    @cached_property
    def target_spellings(self) -> dict[int, str]:
        is_shared = self.target_tokenizer is self.source_tokenizer
        return self.source_spellings if is_shared else _spellings(self.target_tokenizer.ids)

    @cached_property
    def _silent(self) -> set[int]:
        ids = self.target_tokenizer.ids
        control = (ids[piece] for piece in ("<s>", "</s>", "<pad>") if piece in ids)
        return {*control, *self.end_tokens, *self.tags.values()}

    @cached_property
    def _words(self) -> set[int]:
        ids = self.target_tokenizer.ids
        blanks = [UNKNOWN, "<mask>", *(f"<extra_id_{number}>" for number in range(100))]
        return set(ids.values()) - self._silent - {ids.get(piece) for piece in blanks}

    @cached_property
    def _expected(self) -> set[int]:
        return self._words | self._silent


def _spellings(ids: Mapping[str, int]) -> dict[int, str]:
    silent = ("<s>", "</s>", "<pad>", UNKNOWN)
    return {token: piece.replace("▁", " ") for piece, token in ids.items() if piece not in silent}
