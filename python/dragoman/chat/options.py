"""The options of loading a chat model and of one call, and their form for the core."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, cast

from dragoman._hub import ModelName, locate
from dragoman._options import pick
from dragoman.errors import InputError
from dragoman.templates import ChatTemplate, OutputOptions, PromptOptions

if TYPE_CHECKING:
    from dragoman import _native

Pooling: TypeAlias = Literal["mean", "last"]
Adapters: TypeAlias = (
    ModelName | Sequence[ModelName | tuple[ModelName, float]] | Mapping[ModelName, float]
)
"""LoRA adapters, each a PEFT folder, Hugging Face id or GGUF file, optionally with its scale."""


class LoadOptions(TypedDict, total=False):
    precision: Literal["auto", "float32", "int8", "int4"]
    threads: int | None
    prompt_threads: int | None
    cpus: str | None
    priority: Literal["low", "normal", "high"]
    context_size: int | None
    cache_bits: Literal[8, 16] | None
    cache_bytes: int | None
    adapters: Adapters | None
    template: ChatTemplate | str | None


class SamplingOptions(TypedDict, total=False):
    """None leaves an option at the checkpoint's default."""

    max_tokens: int | None
    min_tokens: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    mirostat_tau: float | None
    mirostat_eta: float | None
    seed: int | None
    repetition_penalty: float | None
    penalty_window: int | None
    presence_penalty: float | None
    frequency_penalty: float | None
    no_repeat_ngram_size: int | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_breakers: Sequence[str] | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None
    speculate: bool | None


class CompletionOptions(SamplingOptions, OutputOptions, total=False):
    pass


class ChatOptions(SamplingOptions, PromptOptions, total=False):
    trim: bool


class SessionOptions(LoadOptions, ChatOptions, total=False):
    pass


_IMPLY_SAMPLING = ("top_k", "top_p", "min_p", "typical_p", "mirostat_tau")


def find_adapters(adapters: Adapters) -> list[tuple[str, float]]:
    """Each adapter's place on this machine, and its scale."""
    listed = [adapters] if isinstance(adapters, str | os.PathLike) else adapters
    if isinstance(listed, Mapping):
        listed = list(listed.items())
    try:
        pairs = [each if isinstance(each, tuple | list) else (each, 1.0) for each in listed]
        scaled = [(name, float(scale)) for name, scale in pairs]
    except (TypeError, ValueError) as error:
        raise InputError(f"adapters is a list of paths or (path, scale): {adapters!r}") from error
    return [(str(locate(name).path), scale) for name, scale in scaled]


def decoding(
    options: Mapping[str, Any], defaults: Mapping[str, Any], constraint: Mapping[str, Any]
) -> _native.Decoding:
    """The caller's sampling options over the checkpoint's, with what the prompt requires.

    The core checks the values.
    """
    given = pick(options, SamplingOptions.__optional_keys__)
    # Whoever asks for top_p wants sampling, even from a checkpoint that is greedy by default.
    implied = {"temperature": 1.0} if any(given.get(name) for name in _IMPLY_SAMPLING) else {}
    merged = {**implied, **defaults, **given, **constraint}

    stop = given.get("stop", ())
    if not isinstance(stop, Sequence):
        raise InputError(f"stop is a string or a list of strings, not {stop!r}.")
    merged["stop"] = [*([stop] if isinstance(stop, str) else stop), *constraint.get("stop", ())]
    if isinstance(bias := merged.get("logit_bias"), Mapping):
        merged["logit_bias"] = list(bias.items())
    return cast("_native.Decoding", merged)
