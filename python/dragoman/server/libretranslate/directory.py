"""Which translator serves a pair of languages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dragoman.errors import InputError
from dragoman.server.entries import TranslatorEntry
from dragoman.text.languages import LanguageSet, parse

_PIVOT = ["en"]


class Route(NamedTuple):
    models: Sequence[TranslatorEntry]
    """One, or two through English. Empty where the text is in the target language already."""
    source: str
    target: str


@dataclass(frozen=True)
class _Offer:
    model: TranslatorEntry
    sources: LanguageSet
    targets: list[str]

    @classmethod
    def of(cls, model: TranslatorEntry) -> _Offer:
        sources = _tags(model.source_languages, model.source)
        targets = _tags(model.target_languages, model.target)
        if not sources and len(targets) > 1:
            sources = targets  # As MADLAD-400, which is told only what to write.
        if not (sources and targets):
            raise InputError(
                f"{model.name} does not name its languages. Give them, as in en:de={model.name}."
            )
        return cls(model, LanguageSet("source", sources), targets)


class Directory:
    """The first translator given for a pair serves it. Failing one, two go through English."""

    def __init__(self, models: Iterable[TranslatorEntry]) -> None:
        offers = list(map(_Offer.of, models))
        tags = sorted({tag for offer in offers for tag in (*offer.sources.codes, *offer.targets)})
        self._languages = LanguageSet("source", tags)
        self._routes = {tag: _routes_from(tag, offers) for tag in tags}
        self.targets = {tag: LanguageSet("target", self._routes[tag]) for tag in tags}
        """For each language, those that it can be translated to, with itself."""

    def sources_for(self, target: str) -> list[str]:
        if sources := [tag for tag, targets in self.targets.items() if targets.find(target)]:
            return sources
        raise InputError(f"No model here writes {target!r}. /languages lists those that do.")

    def route(self, source: str, target: str) -> Route:
        if (read := self._languages.find(source)) is None:
            raise InputError(f"No model here reads {source!r}. /languages lists those that do.")
        if (written := self.targets[read].find(target)) is None:
            raise InputError(
                f"No model here translates {source!r} to {target!r}. /languages lists the pairs."
            )
        return Route(self._routes[read][written], read, written)


def _routes_from(source: str, offers: Sequence[_Offer]) -> dict[str, Sequence[TranslatorEntry]]:
    readers = [offer for offer in offers if offer.sources.find(source)]
    chains = [[reader] for reader in readers]
    chains += [
        [first, last]
        for first in readers
        for last in offers
        if first.targets == last.sources.codes == _PIVOT
    ]
    routes: dict[str, Sequence[TranslatorEntry]] = {source: []}
    for chain in sorted(chains, key=lambda chain: source not in chain[0].sources.codes):
        for target in chain[-1].targets:
            routes.setdefault(target, [offer.model for offer in chain])
    return routes


def _tags(listed: Sequence[str], chosen: str | None) -> list[str]:
    """A translator that was made for one language is offered for that one, with its region."""
    language = parse(chosen) if chosen else None
    if language is None:
        return list(listed)
    script = language.script if language.script != language.usual_script else None
    return ["-".join(filter(None, [language.subtag, script or language.region]))]
