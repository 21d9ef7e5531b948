"""Keyword options, which a `TypedDict` names for type checkers alone."""

from collections.abc import Collection, Mapping
from typing import Any

from dragoman.errors import InputError


def check_names(
    options: Mapping[str, object], known: Collection[str], renamed: Mapping[str, str] | None = None
) -> None:
    """`renamed` has our names for those that other libraries use."""
    for name in options:
        if name not in known:
            import difflib

            close = difflib.get_close_matches((renamed or {}).get(name, name), known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Use: {', '.join(sorted(known))}."
            raise InputError(f"There is no option {name!r} here. {advice}")


def pick(options: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Those of the named options that are set."""
    return {name: value for name, value in options.items() if name in names and value is not None}
