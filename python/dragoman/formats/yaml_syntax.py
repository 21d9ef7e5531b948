"""YAML as a tree that knows where its scalars are, and spelling a scalar in its old style.

Aliases are never expanded, and no object is constructed.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import regex
import yaml

from dragoman.errors import InputError
from dragoman.formats.document import Document
from dragoman.formats.entries import newline_of, utf16_escapes

MAX_DEPTH = 100

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # PyYAML may be built without libyaml.
_RESOLVER = yaml.resolver.Resolver()
_STRING_TAG = "tag:yaml.org,2002:str"
_PROPERTIES = regex.compile(r"(?:[&!]\S*(?:\s|#[^\r\n]*)*+)*")
_BLOCK_HEADER = regex.compile(r"(?P<header>[^\r\n]*)\s*?(?P<indent> *)(?=\S)")
# Depending on the parser, these are no strings without quotes.
_CONSTANT = regex.compile(r"y|n|yes|no|on|off|true|false|null", regex.IGNORECASE)
_RUBY_SYMBOL = regex.compile(r":\w+$")
_UNPRINTABLE = regex.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_WORDS = ("Yes", "No", "On", "Off")  # Strings since YAML 1.2, and in a locale meant as such.
_REST_OF_LINE = regex.compile(r"[ \t]*(?:#(?P<comment>[^\r\n]*))?(?=[\r\n]|\Z)")


@dataclass(slots=True)
class Scalar:
    text: str
    start: int
    """After any anchor or tag."""
    end: int
    column: int
    style: str
    """Its first character, or nothing for a plain one."""
    is_text: bool
    in_flow: bool
    """Whether it is between braces or brackets."""

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.end


@dataclass(slots=True)
class Sequence:
    in_flow: bool
    items: list[Node] = field(default_factory=list)


@dataclass(slots=True)
class Mapping:
    in_flow: bool
    items: list[Node] = field(default_factory=list)
    """Keys and values in turn."""

    @property
    def members(self) -> Iterator[tuple[Node, Node]]:
        return zip(self.items[::2], self.items[1::2], strict=True)

    def by_key(self) -> dict[str, Node]:
        return {key.text: value for key, value in self.members if isinstance(key, Scalar)}


Node: TypeAlias = Scalar | Sequence | Mapping | None
"""None is an alias."""


def parse(document: Document) -> list[Node]:
    """The root of each document in the source."""
    roots = Sequence(in_flow=False)
    around: list[Sequence | Mapping] = [roots]
    try:
        for count, event in enumerate(yaml.parse(document.source, _LOADER)):
            document.check_cancelled()
            document.check_size(count)
            if isinstance(event, yaml.ScalarEvent):
                around[-1].items.append(_scalar(event, document.source, around[-1].in_flow))
            elif isinstance(event, yaml.AliasEvent):
                around[-1].items.append(None)
            elif isinstance(event, yaml.CollectionEndEvent):
                around.pop()
            elif isinstance(event, yaml.CollectionStartEvent):
                kind = Mapping if isinstance(event, yaml.MappingStartEvent) else Sequence
                collection = kind(in_flow=bool(event.flow_style))
                around[-1].items.append(collection)
                around.append(collection)
                if len(around) > MAX_DEPTH:
                    raise InputError("the YAML is nested too deeply")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line} is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    return roots.items


def _scalar(event: yaml.ScalarEvent, source: str, in_flow: bool) -> Scalar:
    assert event.start_mark, "the parser marks each event"
    assert event.end_mark
    start, end = event.start_mark.index, event.end_mark.index
    if (event.anchor or event.tag) and (properties := _PROPERTIES.match(source, start, end)):
        start = properties.end()
    text, style = event.value, event.style or ""
    if event.tag not in (None, "!"):
        is_text = event.tag == _STRING_TAG
    else:
        is_text = (
            bool(style) or text in _WORDS or (_is_string(text) and not _RUBY_SYMBOL.match(text))
        )
    return Scalar(text, start, end, event.start_mark.column, style, is_text, in_flow)


def _is_string(plain: str) -> bool:
    tag: str = _RESOLVER.resolve(yaml.ScalarNode, plain, (True, False))
    return tag == _STRING_TAG


def spell(old: Scalar, original: str, text: str) -> str:
    """A text in the style of the scalar that it replaces, if it reads back so. Else in quotes."""
    is_block = old.style in ("|", ">")
    after = original[len(original.rstrip()) :] if is_block else ""
    if is_block:
        spelt = _block(original, text) + after
    elif old.style == "'":
        spelt = "'" + text.replace("'", "''") + "'"
    elif not old.style and text[:1].isalpha() and not _CONSTANT.fullmatch(text):
        spelt = text
    else:
        return double_quoted(text)
    return spelt if _read_back(spelt, old.in_flow) == text else double_quoted(text) + after


def double_quoted(text: str) -> str:
    """As in JSON, but YAML allows fewer characters unescaped."""
    return _UNPRINTABLE.sub(
        lambda match: "".join(utf16_escapes(match[0])),
        json.dumps(text, ensure_ascii=False),
    )


def _block(original: str, text: str) -> str:
    if not (start := _BLOCK_HEADER.match(original)):
        return original.rstrip()
    body = text.rstrip("\n")
    if original.startswith(">"):  # A single line end would be folded into a space.
        body = regex.sub("\n+", "\\g<0>\n", body)
    lines = [line and start["indent"] + line for line in body.split("\n")]
    return newline_of(original).join([start["header"], *lines])


def _read_back(spelt: str, in_flow: bool) -> str | None:
    try:
        events = list(yaml.parse(f"[key, {spelt}]" if in_flow else f"key: {spelt}", _LOADER))
    except yaml.YAMLError:
        return None
    scalars = [event.value for event in events if isinstance(event, yaml.ScalarEvent)]
    return scalars[1] if len(scalars) == 2 else None


def comment_after(source: str, scalar: Scalar) -> str:
    rest = None if scalar.style in ("|", ">") else _REST_OF_LINE.match(source, scalar.end)
    return ((rest and rest["comment"]) or "").strip()


def commented(source: str, old: Scalar, spelt: str, comment: str) -> str:
    """The new spelling of a scalar, with a comment where one can stand."""
    if not comment or comment in comment_after(source, old):
        return spelt
    if old.style in ("|", ">"):
        first_line = regex.split("[\r\n]", spelt, maxsplit=1)[0]
        if comment in first_line:
            return spelt
        return f"{first_line} # {comment}{spelt[len(first_line) :]}"
    if _REST_OF_LINE.match(source, old.end):
        return f"{spelt} # {comment}"
    # Between braces, what follows may go on the next line.
    return f"{spelt} # {comment}{line_end_before(source, old)}"


def line_end_before(source: str, scalar: Scalar) -> str:
    """A line end, and the indentation that leads to the scalar's column."""
    column = min(scalar.column, 2 * MAX_DEPTH) if scalar.in_flow else scalar.column
    return newline_of(source) + " " * column
