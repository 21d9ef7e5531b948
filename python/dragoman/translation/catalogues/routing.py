"""Which published models translate a pair of languages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from dragoman.errors import InputError, ModelError
from dragoman.text.languages import require
from dragoman.translation.catalogues import firefox, opus
from dragoman.translation.catalogues.base import ListedModel, find_direct, into_target

FIREFOX, OPUS_MT = "firefox", "opus-mt"
CATALOGUES = (FIREFOX, OPUS_MT)

_PIVOT = "en"
_TITLES = {FIREFOX: "Firefox has no", OPUS_MT: "OPUS-MT has no", None: "There is no published"}

Catalogue: TypeAlias = Sequence[ListedModel]


class Step(NamedTuple):
    """One model of a route, with the languages that it is to translate."""

    model: ListedModel
    source: str
    target: str


def find_route(catalogue: str | None, source: str | None, target: str | None) -> list[Step]:
    """One model, or two that go through English, from the named catalogue or else from both.

    The registry is not asked about a route that is wholly cached.
    """
    source, target = check_pair(source, target)
    if catalogue != OPUS_MT and (remembered := firefox.remembered_models()):
        steps = plan(_catalogues(catalogue, remembered), source, target)
        if steps and all(step.model.is_cached() for step in steps):
            return steps

    current = [] if catalogue == OPUS_MT else firefox.current_models()
    if steps := plan(_catalogues(catalogue, current), source, target):
        return steps
    raise _no_route(catalogue, f"from {source!r} to {target!r}")


def find_sources(catalogue: str | None, target: str) -> list[str]:
    """The languages from which there is a route to `target`."""
    require(target, "target")
    known = [] if catalogue == OPUS_MT else firefox.remembered_models() or firefox.current_models()
    models = [model for each in _catalogues(catalogue, known) for model in each]
    sources = {source for model in into_target(models, target) for source in model.sources}
    if _PIVOT in sources:
        sources |= {source for model in into_target(models, _PIVOT) for source in model.sources}
    if not sources:
        raise _no_route(catalogue, f"to {target!r}")
    return sorted(sources)


def check_pair(source: str | None, target: str | None) -> tuple[str, str]:
    """Refuses a pair that lacks a language, or has the same one twice."""
    if source is None or target is None:
        raise InputError('Give a model, or both languages: Translator(source="de", target="fr").')
    start = require(source, "source").base
    if start == require(target, "target").base:
        raise InputError(f"The source and the target are both {start!r}.")
    return source, target


def plan(catalogues: Sequence[Catalogue], source: str, target: str) -> list[Step]:
    """The route that needs the fewest of `catalogues`, taken in order. Empty if there is none."""
    into_english = out_of_english = None
    for models in catalogues:
        if direct := find_direct(models, source, target):
            return [Step(direct, source, target)]
        into_english = into_english or find_direct(models, source, _PIVOT)
        out_of_english = out_of_english or find_direct(models, _PIVOT, target)
        if into_english and out_of_english:
            return [Step(into_english, source, _PIVOT), Step(out_of_english, _PIVOT, target)]
    return []


def _catalogues(name: str | None, firefox_models: Catalogue) -> list[Catalogue]:
    return [firefox_models] if name == FIREFOX else [firefox_models, opus.models()]


def _no_route(catalogue: str | None, languages: str) -> ModelError:
    other = {FIREFOX: f'"{OPUS_MT}", or ', OPUS_MT: f'"{FIREFOX}", or ', None: ""}[catalogue]
    return ModelError(
        f"{_TITLES[catalogue]} model {languages}, directly or through English. Try {other}a "
        'multilingual model, such as "facebook/m2m100_418M" or "facebook/nllb-200-distilled-600M".'
    )
