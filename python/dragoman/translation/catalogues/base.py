"""What the catalogues of translation models have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from dragoman._hub import ModelFiles
from dragoman.text.languages import LanguageSet


class Details(NamedTuple):
    """What a publisher says of a model. None is unknown."""

    size: int | None = None
    """The bytes of its weights."""
    licence: str | None = None
    comet: float | None = None
    """COMET-22 on FLORES+."""


@dataclass(frozen=True)
class ListedModel(ABC):
    """A published model, which may not be on this machine yet."""

    name: str
    """What `Translator` takes to load this very model."""
    sources: Sequence[str]
    targets: Sequence[str]

    @abstractmethod
    def is_cached(self) -> bool:
        """Whether `fetch` would open no connection."""

    @abstractmethod
    def fetch(self) -> ModelFiles:
        """Its files, which are downloaded unless they are cached."""

    @abstractmethod
    def details(self) -> Details:
        """Its size, licence and score, as far as they can be learnt."""


def from_source(models: Sequence[ListedModel], source: str) -> list[ListedModel]:
    """The models that read a language, given in any spelling."""
    return [model for model in models if LanguageSet("source", model.sources).find(source)]


def into_target(models: Sequence[ListedModel], target: str) -> list[ListedModel]:
    """The models that write a language, given in any spelling."""
    codes = {code for model in models for code in model.targets}
    fitting = {code for code in codes if LanguageSet("target", [code]).find(target)}
    return [model for model in models if fitting.intersection(model.targets)]


def find_direct(models: Sequence[ListedModel], source: str, target: str) -> ListedModel | None:
    """The model whose languages are the closest to a pair, in any spelling."""
    by_source: dict[str, dict[str, ListedModel]] = {}
    for model in into_target(models, target):
        for read, written in product(model.sources, model.targets):
            by_source.setdefault(read, {}).setdefault(written, model)

    by_target = by_source.get(LanguageSet("source", by_source).find(source) or "", {})
    return by_target.get(LanguageSet("target", by_target).find(target) or "")
