"""Walks JSON Schemas, and writes their references out where they are used."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

DEFINITIONS = ("$defs", "definitions")

_HOLD_SCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"}
    | {"unevaluatedItems", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "not"}
    | {"if", "then", "else"}
)
_HOLD_SCHEMAS_BY_NAME = frozenset({"properties", "patternProperties", "dependentSchemas"})

# References that each use the next twice would double the schema with every level.
_FREE_CHARACTERS = 10_000
_MOST_GROWTH = 4
_DEEPEST_EXPANSION = 24


def map_children(schema: dict[str, Any], change: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """A copy of a schema with `change` applied to the schemas directly in it, but definitions."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_SCHEMAS:
            copy[keyword] = changed(value)
        elif keyword in _HOLD_SCHEMAS_BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: changed(item) for name, item in value.items()}
    return copy


def children(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The schemas directly in a schema, but definitions."""
    found: list[dict[str, Any]] = []
    map_children(schema, found.append)
    return found


def resolve(root: dict[str, Any], reference: Any) -> dict[str, Any] | None:
    """The schema that a JSON Pointer such as "#/$defs/Name" leads to, if there is one."""
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        return None
    target: Any = root
    for step in _steps(reference):
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(step)
    return target if isinstance(target, dict) else None


def _steps(reference: str) -> list[str]:
    return [
        step.replace("~1", "/").replace("~0", "~") for step in unquote(reference).split("/")[1:]
    ]


def inlined(root: dict[str, Any]) -> dict[str, Any]:
    """The schema with its references written out. Those that stay keep their definitions.

    A reference stays if it is recursive, or once the schema has grown to several times its size.
    """
    characters_left = _FREE_CHARACTERS + _MOST_GROWTH * len(str(root))
    staying: list[Any] = []

    def expand(schema: dict[str, Any], open_references: tuple[str, ...], depth: int) -> Any:
        nonlocal characters_left
        expanded = map_children(schema, lambda child: expand(child, open_references, depth + 1))
        for keyword in DEFINITIONS:
            expanded.pop(keyword, None)
        if "$ref" not in schema:
            return expanded
        reference = schema["$ref"]
        target = resolve(root, reference)
        is_too_much = characters_left <= 0 or depth >= _DEEPEST_EXPANSION
        if target is None or reference in open_references or is_too_much:
            staying.append(reference)
            return expanded
        characters_left -= len(str(target))
        del expanded["$ref"]
        return merged(expand(target, (*open_references, reference), depth + 1), expanded)

    schema: dict[str, Any] = expand(root, ("#",), 0)
    for reference in staying:  # The list grows meanwhile.
        steps = _steps(reference) if resolve(root, reference) is not None else []
        if len(steps) == 2 and steps[0] in DEFINITIONS and isinstance(root[steps[0]], dict):
            keyword, name = steps
            if name not in schema.setdefault(keyword, {}):
                schema[keyword][name] = expand(root[keyword][name], ("#", reference), 0)
    return schema


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """One schema with the properties of both. For any other keyword, the second wins."""
    schema = first | second
    if all(isinstance(each.get("properties"), dict) for each in (first, second)):
        schema["properties"] = first["properties"] | second["properties"]
    if all(isinstance(each.get("required"), list) for each in (first, second)):
        further = [name for name in second["required"] if name not in first["required"]]
        schema["required"] = first["required"] + further
    return schema
