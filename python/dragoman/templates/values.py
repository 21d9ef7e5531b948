"""JSON values from callers: checked once, then safe to walk and to write."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from dragoman.errors import InputError

MAX_DEPTH = 64


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def from_json(text: str) -> Any:
    """Raises `ValueError` also for a number that would become infinite or NaN as a float."""
    return json.loads(
        text,
        parse_int=lambda number: int(_finite(number)),
        parse_float=lambda number: float(_finite(number)),
        parse_constant=_finite,
    )


def _finite(number: str) -> str:
    if not math.isfinite(float(number)):
        shown = number if len(number) <= 30 else f"{number[:30]}..."
        raise ValueError(f"the number {shown} is out of range")
    return number


def check_text(text: str, what: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"{what} holds a lone surrogate, which is not text") from None
    return text


def plain(value: Any, what: str, depth: int = 0) -> Any:
    """A copy of `value` made of JSON's types alone. Errors call it `what`."""
    if depth > MAX_DEPTH:
        raise InputError(f"{what} is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, str):
        return check_text(value, what)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {plain(str(key), what): plain(item, what, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, what, depth + 1) for item in value]
    if hasattr(value, "model_dump"):  # Such as the messages of OpenAI's client.
        return plain(value.model_dump(mode="json", exclude_none=True), what, depth + 1)
    raise InputError(f"{what} holds a {type(value).__name__}, which JSON cannot express")


def json_object(text: str, what: str) -> dict[str, Any]:
    """Reads the arguments of a call."""
    try:
        value = from_json(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{what} is not a JSON object")
    return dict(plain(value, what))
