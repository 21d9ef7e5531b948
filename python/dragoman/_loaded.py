"""What `ChatModel`, `Embedder` and `Reranker` share: they each own one model of the core."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Self

    from dragoman import _native
    from dragoman._hub import ModelName


class LoadedModel:
    name: str
    _core: _native.Model
    # The arguments with which the model was made.
    _source: ModelName
    _load_options: dict[str, Any]

    @property
    def info(self) -> _native.LoadedInfo:
        """The model's architecture and sizes, and how it was loaded."""
        return self._core.info

    def close(self) -> None:
        """Cancels all calls and frees the weights."""
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the model's name and options, and loads the weights again."""
        load: Callable[..., object] = type(self)
        return partial(load, self._source, **self._load_options), ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
