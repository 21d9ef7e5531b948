"""What an embedding model and a reranker share: an encoder that gives a vector for each input."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from dragoman import _native
from dragoman._hub import ModelFiles, ModelName, locate
from dragoman._loaded import LoadedModel
from dragoman._options import pick
from dragoman._streams import Cancellation
from dragoman.errors import ContextOverflowError, InputError, ModelError
from dragoman.retrieval.options import RerankerOptions
from dragoman.retrieval.settings import read_settings
from dragoman.retrieval.tokenizer import load_tokenizer
from dragoman.templates.values import check_text

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The core holds a request for each input of a job, so a large corpus goes in several.
_INPUTS_PER_JOB = 2048
# Enough to keep the threads busy while some thousands more are tokenized.
_FIRST_INPUTS = 256


class EncoderModel(LoadedModel):
    """Safe from any thread. Calls are batched together, which changes no result."""

    _task: ClassVar[_native.Task]

    def __init__(self, model: ModelName, options: Mapping[str, Any]) -> None:
        # Without its list of modules, an embedding model would pass for a plain encoder.
        telling = "modules.json" if self._task == "embedding" else None
        files = locate(model, check=self.check, needs=telling)
        files.require(self._task)
        self.name = files.name
        self._source = model
        self._load_options = dict(options)
        self._truncates = checked_flag("truncate", options.get("truncate"), default=False)
        self._settings = read_settings(files)
        self._tokenizer = load_tokenizer(files)

        load = pick(options, RerankerOptions.__optional_keys__ - {"truncate"})
        load.setdefault("context_size", self._settings.context_size(files.info["context_size"]))
        self._core = _native.Model(files.path, pooled=True, **load)
        self._context_size = self._core.info["context_size"]
        head = self._core.info["head"]
        assert head is not None
        self._head = head

    @classmethod
    def check(cls, files: ModelFiles) -> None:
        """Refuses a model of no use here. Reads no weights, so it can precede their download."""
        files.require(cls._task)
        read_settings(files)
        load_tokenizer(files)

    def _encode(self, prompt: str, text: str, wanted: int | None = None) -> list[int]:
        """The ids of a prompt and a text. Past `wanted` of them, the rest may be left out."""
        if self._settings.lowercases:
            prompt, text = prompt.lower(), text.lower()
        if wanted is None:
            return self._tokenizer.encode(prompt, text)
        return self._tokenizer.encode_start(prompt, text, wanted)

    def _overflow(self, what: str) -> ContextOverflowError:
        return ContextOverflowError(
            f"{what} has more than the {self._context_size} tokens that the model reads. "
            "Split it, or set truncate to leave out its end."
        )

    def _run(self, inputs: Iterable[_native.Input], stop: Cancellation) -> NDArray[np.float32]:
        """A row for each input. The first ones run while the others are made."""
        inputs = iter(inputs)
        first = list(islice(inputs, _FIRST_INPUTS))
        if not first:
            return np.empty((0, self._head["dimensions"]), np.float32)
        running = self._start(first, stop)
        try:
            rest = list(inputs)
        except BaseException:
            running.cancel()
            raise

        rows = np.empty((len(first) + len(rest), self._head["dimensions"]), np.float32)
        filled = 0
        for start in range(0, len(rest), _INPUTS_PER_JOB):
            # The next job is queued before the wait, so that the threads never run dry.
            queued = self._start(rest[start : start + _INPUTS_PER_JOB], stop)
            filled += _collect(running, rows[filled:])
            running = queued
        _collect(running, rows[filled:])
        if not np.isfinite(rows).all():
            raise ModelError("The model gave numbers that are not finite. Download it again.")
        return rows

    def _start(self, inputs: list[_native.Input], stop: Cancellation) -> _native.Job:
        inputs[0]["group"] = f"retrieval {id(stop)}"  # A call's jobs take their turns as one.
        job = self._core.summarize(inputs)
        stop.watch(job)
        return job


def _collect(job: _native.Job, rows: NDArray[np.float32]) -> int:
    """Waits for a job, writes its vectors to the first rows, and returns their number."""
    vectors = [outcome.values for outcome in job.wait()]
    np.concatenate(vectors, out=rows[: len(vectors)])
    return len(vectors)


def until_cancelled(texts: Sequence[str], stop: Cancellation) -> Iterator[tuple[int, str]]:
    """Enumerates them. Tokenizing a corpus takes too long for a cancelled call to wait."""
    for index, text in enumerate(texts):
        if stop.cancelled:
            raise ModelError("the call was cancelled")
        yield index, text


def checked_texts(texts: str | Iterable[str]) -> list[str]:
    """A string is one text."""
    if isinstance(texts, bytes | bytearray | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"Expected a string or a list of strings, not {type(texts).__name__}.")
    listed = [texts] if isinstance(texts, str) else list(texts)
    for index, text in enumerate(listed):
        checked_text(text, f"texts[{index}]")
    return listed


def checked_text(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{name} must be a string, not {type(text).__name__}.")
    return check_text(text, name)


def checked_flag(name: str, value: object, *, default: bool) -> bool:
    if not isinstance(value, bool | np.bool_ | None):
        raise InputError(f"{name} is True or False, not {value!r}.")
    return default if value is None else bool(value)
