"""Rewrites the parameters of tools so that a template shows the model all of them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from dragoman.templates.tools.outline import notation, outline, says_nothing
from dragoman.templates.tools.references import DEFINITIONS, children, inlined, map_children, merged
from dragoman.templates.values import to_json

Definition = dict[str, Any]
"""A tool in OpenAI's shape."""

_WORD = re.compile(r"[^\W_]+")
_UNIONS = ("anyOf", "oneOf")
_KEPT = ("properties", "required", "items", *DEFINITIONS)


def spelled_out(tool: Definition) -> Definition:
    """The tool with its references inlined, and the notation of each date in its description."""
    return _with_parameters(tool, _with_notations(inlined(tool["function"]["parameters"])))


def for_signatures(tool: Definition, render: Callable[[Definition], str]) -> Definition:
    """The tool for a template that turns schemas into signatures, and so knows few keywords.

    Where the rendering lacks some of a parameter, that gets its outline as its description.
    """
    parameters = _simplified(tool["function"]["parameters"])
    tool = _with_parameters(tool, parameters)
    bare = _with_parameters(tool, {"type": "object", "properties": {}})
    shown = _words(render(tool)) - _words(render(bare))
    lost = (_words(" ".join(_facts(parameters))) - shown).keys()

    def is_affected(schema: Any) -> bool:
        return not lost.isdisjoint(_words(" ".join(_facts(schema))))

    properties = {
        name: schema | {"description": outline(schema, parameters)}
        if is_affected(schema)
        else schema
        for name, schema in parameters["properties"].items()
    }
    tool = _with_parameters(tool, parameters | {"properties": properties})
    if is_affected(parameters | {"properties": {}}):
        description = f"{tool['function']['description']} Arguments: {outline(parameters)}"
        tool["function"]["description"] = description.lstrip()
    return tool


def flattened(tool: Definition) -> Definition:
    """The tool with each parameter's outline as its description, and none but simple types.

    Templates that turn schemas into signatures fail on many that are valid.
    """
    parameters = inlined(tool["function"]["parameters"])

    def flat(schema: Any) -> dict[str, str]:
        kind = schema.get("type") if isinstance(schema, dict) else None
        simple = kind if kind in ("integer", "number", "boolean") else "string"
        return {"type": simple, "description": outline(schema, parameters)}

    properties = {name: flat(schema) for name, schema in parameters["properties"].items()}
    return _with_parameters(tool, parameters | {"properties": properties})


def _with_parameters(tool: Definition, parameters: dict[str, Any]) -> Definition:
    return tool | {"function": tool["function"] | {"parameters": parameters}}


def _with_notations(schema: dict[str, Any]) -> dict[str, Any]:
    schema = map_children(schema, _with_notations)
    if (written := notation(schema)) is None:
        return schema
    if "format" not in schema:
        del schema["pattern"]  # The notation says the same in fewer tokens.
    description = str(schema.get("description") or "")
    if written not in description:
        schema["description"] = f"{description} ({written})" if description else written
    return schema


def _simplified(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema without the wrappers that hide a type: `allOf`, and a union with null."""
    schema = {
        keyword: value
        for keyword, value in map_children(schema, _simplified).items()
        if keyword in _KEPT or not says_nothing(keyword, value)
    }
    if isinstance(parts := schema.get("allOf"), list) and all(isinstance(p, dict) for p in parts):
        del schema["allOf"]
        for part in reversed(parts):
            schema = merged(part, schema)
    for keyword in _UNIONS:
        if isinstance(options := schema.get(keyword), list):
            others = [option for option in options if option != {"type": "null"}]
            if len(others) == 1 and isinstance(others[0], dict):
                del schema[keyword]
                schema = merged(others[0], schema)
                if len(options) > 1:
                    schema["nullable"] = True
    return schema


def _facts(schema: Any, *, with_type: bool = False) -> Iterator[str]:
    """The names and values in a schema. Templates have their own words for plain types."""
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        if says_nothing(keyword, value) or keyword in ("required", "nullable", *DEFINITIONS):
            continue
        if keyword == "format" and notation(schema):  # It is in the description.
            continue
        if keyword == "properties" and isinstance(value, dict):
            yield from value
        if subschemas := children({keyword: value}):
            for child in subschemas:
                yield from _facts(child, with_type=keyword not in ("properties", "items"))
        elif keyword == "type":
            if with_type or isinstance(value, list):
                yield to_json(value)
        elif keyword not in ("properties", "items", "additionalProperties"):
            yield value if isinstance(value, str) else to_json(value)


def _words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(text.casefold()))
