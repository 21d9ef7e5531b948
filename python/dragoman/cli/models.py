"""`dragoman models`: lists the models for a pair or in the cache, and fetches or removes them."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from typing import Any

from dragoman._hub import CachedRepository, cached_repositories, locate, packed_weights
from dragoman.errors import InputError, ModelError
from dragoman.text.languages import LanguageSet, require
from dragoman.translation.catalogues import firefox, is_catalogue, is_firefox_model, opus, route
from dragoman.translation.catalogues.base import Details, ListedModel, from_source, into_target
from dragoman.translation.catalogues.firefox_model import FirefoxModel, cached_models
from dragoman.translation.catalogues.routing import check_pair, plan

Row = dict[str, Any]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "action",
        nargs="?",
        choices=["list", "fetch", "remove"],
        default="list",
        help="default: list the models for the languages, or else those in the cache",
    )
    add("models", metavar="MODEL", nargs="*", help="as the list names it, or firefox, or opus-mt")
    add("--from", dest="source", metavar="LANGUAGE")
    add("--to", dest="target", metavar="LANGUAGE")
    add("--json", action="store_true", help="print the list as JSON")


def run(arguments: argparse.Namespace) -> int:
    source, target = arguments.source, arguments.target
    if arguments.action == "fetch":
        for model in arguments.models or [None]:
            _fetch(model, source, target)
    elif arguments.action == "remove":
        if source or target or not arguments.models:
            raise InputError("Name the models to remove, as `dragoman models` lists them.")
        _remove(arguments.models)
    elif arguments.models:
        raise InputError("list takes no model. Give --from, --to or neither.")
    else:
        rows = _published(source, target) if source or target else _cached()
        print(json.dumps(rows, indent=2) if arguments.json else _table(rows))
    return 0


def _fetch(model: str | None, source: str | None, target: str | None) -> None:
    if model is None and not (source and target):
        raise InputError("Name a model to fetch, or both languages with --from and --to.")
    if model is None or is_catalogue(model) or is_firefox_model(model):
        fetched = [leg.files for leg in route(model, source, target)]
    else:
        fetched = [locate(model)]
    for files in fetched:
        print(f"{files.name}: {files.folder}")


def _remove(names: Sequence[str]) -> None:
    cached = {model.name: model for model in _all_cached(cached_repositories())}
    for name in names:
        if name not in cached:
            raise InputError(f"{name} is not in the cache. `dragoman models` lists what is.")
    for name in dict.fromkeys(names):
        cached[name].remove()
        print(f"Removed {name}")


def _all_cached(repositories: Sequence[CachedRepository]) -> list[FirefoxModel | CachedRepository]:
    return [*cached_models(), *repositories, *packed_weights()]


def _cached() -> list[Row]:
    fetched = [repository for repository in cached_repositories() if repository.has_weights]
    return [{"model": model.name, "size": model.size_on_disk} for model in _all_cached(fetched)]


def _published(source: str | None, target: str | None) -> list[Row]:
    """For a pair, the route of each catalogue. For one language, every model of it."""
    for role, language in [("source", source), ("target", target)]:
        if language:
            require(language, role)
    firefox_models = _firefox_models()
    catalogues = [firefox_models or [], opus.models()]

    if not (source and target):
        models = [model for catalogue in catalogues for model in catalogue]
        if source:
            models = from_source(models, source)
        if target:
            models = into_target(models, target)
        # The Hub would have to be asked once for each of its models.
        return [
            _row(model, model.details() if is_firefox_model(model.name) else Details())
            for model in models
        ]

    check_pair(source, target)
    default = [step.model for step in plan(catalogues, source, target)]
    others = [step.model for each in catalogues for step in plan([each], source, target)]
    return [
        _row(model, model.details()) | {"default": bool(firefox_models) and model in default}
        for model in {model.name: model for model in (*default, *others)}.values()
    ]


def _firefox_models() -> Sequence[ListedModel] | None:
    try:
        return firefox.current_models()
    except ModelError as error:
        remembered = firefox.remembered_models()
        effect = "This list may be out of date." if remembered else "This list lacks its models."
        print(f"dragoman: warning: {error} {effect}", file=sys.stderr)
        return remembered


def _row(model: ListedModel, details: Details) -> Row:
    return {
        "model": model.name,
        "from": LanguageSet("source", model.sources).tags,
        "to": LanguageSet("target", model.targets).tags,
        "size": details.size,
        "licence": details.licence,
        "comet22": details.comet,
        "cached": model.is_cached(),
    }


def _table(rows: list[Row]) -> str:
    if not rows:
        return "No models."
    lines = [list(rows[0]), *([_cell(*item) for item in row.items()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(column: str, value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int() if column == "size":
            return f"{value / 1e6:,.0f} MB"
        case float():
            return f"{value:.3f}"
        case list():
            return " ".join(value)
    return str(value)
