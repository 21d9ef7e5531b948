"""Jinja as transformers sets it up for chat templates, on minijinja."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from dragoman.errors import TemplateError
from dragoman.templates import marks
from dragoman.templates.values import to_json

FUEL = 20_000_000
"""Instructions per rendering: enough for thousands of turns, and an endless loop ends quickly."""

_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")
_TAG = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)
_ITERABLE_TEST = re.compile(r"\sis\s+(?:not\s+)?(?:iterable|sequence)\b")
_HUGE_INTEGER = re.compile(r"[0-9]{38}")


class Jinja:
    """One compiled template."""

    def __init__(self, source: str, defaults: Mapping[str, Any]) -> None:
        import minijinja

        self._defaults = {"tools": None, "documents": None, **defaults}
        self._failure = minijinja.TemplateError
        self._environment = minijinja.Environment(
            trim_blocks=True,
            lstrip_blocks=True,
            debug=False,
            fuel=FUEL,
            filters={"tojson": _tojson, "indent": _indent},
            tests={"iterable": _is_iterable, "sequence": _is_iterable},
            globals={"raise_exception": _raise_exception},
        )
        try:
            self._environment.add_template("template", _adapted(source))
        except self._failure as error:
            raise TemplateError(
                f"the chat template is malformed at line {error.line}: {error.detail}"
            ) from None

    def render(self, variables: Mapping[str, Any], now: datetime | None = None) -> str:
        """`variables` are JSON values."""
        # Written as literals, the values become the engine's own. Python's dicts would show their
        # methods as keys (a schema's `items`), and let a template change them.
        values = {**self._defaults, **variables}
        names = ", ".join(values)
        program = (
            f"{{% set null = none %}}{{% set {names} = {_literal(list(values.values()))} %}}"
            "{% set null = undefined %}{% extends 'template' %}"
        )
        try:
            return self._environment.render_str(
                program, strftime_now=(now or datetime.now()).strftime
            )
        except self._failure as error:
            cause = error.message.rpartition(" (in ")[0]
            raise TemplateError(f"the chat template failed at line {error.line}: {cause}") from None
        except (TypeError, ValueError, AttributeError) as error:  # From one of the filters below.
            raise TemplateError(f"the chat template failed: {error}") from None


def _adapted(source: str) -> str:
    source = _GENERATION_TAG.sub(r"\1with\2", re.sub(r"\r\n?", "\n", source))
    # In Jinja2 the undefined is iterable and none is not, but a test in Python sees None for both.
    return _TAG.sub(lambda tag: _ITERABLE_TEST.sub(r"|default([])\g<0>", tag[0]), source)


def _literal(value: Any) -> str:
    text = to_json(value)
    if _HUGE_INTEGER.search(text):  # The engine's integers have 128 bits; longer ones become text.
        return to_json(json.loads(text, parse_int=lambda n: int(n) if len(n) < 38 else n))
    return text


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    text = json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
    return marks.revive(text) if ensure_ascii else text


def _indent(text: str, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    """Unlike minijinja's own, it keeps a final newline."""
    margin = width if isinstance(width, str) else " " * width
    head, newline, rest = text.partition("\n")
    rest = textwrap.indent(rest, margin, lambda line: blank or line != "\n")
    return (margin if first else "") + head + newline + rest


def _is_iterable(value: Any) -> bool:
    return isinstance(value, str | list | tuple | dict)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(marks.strip(str(message)))
