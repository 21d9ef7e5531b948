"""Front matter in YAML, TOML or JSON. Only the values that readers see are replaced."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

import regex

from dragoman.formats.document import Document, Edit, has_letters
from dragoman.formats.html.attributes import direction_of
from dragoman.formats.readback import Syntax
from dragoman.text.markup import Piece, text_of

_FRONT_MATTER = regex.compile(
    r"""\s*+(?: (?P<yaml>---)[ \t]*+\r?\n(?=\s*+(?:\#.*+\s*+)*+(?:[^\n:]++:\s|---))
                (?s:.*?)^(?:---|\.\.\.)
              | \+\+\+[ \t]*+\r?\n(?s:.*?)^\+\+\+
              | \{[ \t]*+\r?\n\s*+"(?s:.*?)^\}
            )[ \t]*+\r?$""",
    regex.MULTILINE | regex.VERBOSE,
)
_READ_KEYS = (
    "abstract description excerpt linkTitle linktitle pagination_label short_title sidebar_label"
    " subtitle summary tagline title"
)
_KEY = "|".join([*_READ_KEYS.split(), "dir", "lang", "language", "locale"])
_YAML_ENTRY = regex.compile(
    rf"^(?P<key>{_KEY}):(?=\s).*+(?:\n(?:\r?\n)*+[ \t].*+)*+", regex.MULTILINE
)
_QUOTED_ENTRY = regex.compile(
    rf"""^(?:(?P<key>{_KEY})[ \t]*+=|(?:[ ]{{0,4}}|\t)"(?P<key>{_KEY})":)[ \t]*+
        (?P<value>"{{3}}(?s:.{{0,5000}}?)"{{3}} | "(?:[^"\\\n]|\\.)*+" | '[^'\n]++')""",
    regex.MULTILINE | regex.VERBOSE,
)
_LONE_RETURN = re.compile(r"\r(?!\n)")
_TOML_TABLE = re.compile(r"^\[", re.MULTILINE)
_LONGEST_ENTRY = 10_000


def length(source: str) -> int:
    """That of the front matter with which a document starts, or 0."""
    match = _FRONT_MATTER.match(_LONE_RETURN.sub("\n", source))
    return match.end() if match else 0


def replacements(matter: str, document: Document) -> Iterator[Edit]:
    is_yaml = matter.lstrip().startswith("---")
    lines = _LONE_RETURN.sub("\n", matter)
    for key, value, start, end in _yaml_strings(lines) if is_yaml else _quoted_strings(lines):
        document.check_cancelled()
        original = matter[start:end]
        if stated := _statement(key, value, document):
            yield start, end, original.replace(value, stated)
        elif key in _READ_KEYS.split() and has_letters([value]):
            is_plain = is_yaml and original[0] not in "\"'|>"
            writers = [text_of, _quoted] if is_plain else [_quoted]
            syntax = Syntax(writers, _parse_yaml if is_yaml else None)
            line = document.line_at(start)
            yield (
                start,
                end,
                document.slot([_unwrapped(value)], syntax, original, line=line, key=key),
            )


def _statement(key: str, value: str, document: Document) -> str | None:
    """The value that a statement of language or direction must have."""
    if document.language is None:
        return None
    if key == "dir" and value in ("ltr", "rtl"):
        return direction_of(document.language)
    is_tag = re.fullmatch(r"[a-z]{2}(?:[-_][A-Za-z]{2,4})?", value)
    if key in ("lang", "language", "locale") and is_tag:
        return document.language.replace("-", "_") if "_" in value else document.language
    return None


def _yaml_strings(matter: str) -> Iterator[tuple[str, str, int, int]]:
    """Each entry is parsed alone, so that a fault elsewhere in the front matter does not matter."""
    for match in _YAML_ENTRY.finditer(matter):
        entry = match[0].rstrip()
        if len(entry) <= _LONGEST_ENTRY and (found := _yaml_string(entry)):
            value, start, end = found
            yield match["key"], value, match.start() + start, match.start() + end


def _yaml_string(entry: str) -> tuple[str, int, int] | None:
    """The value of a mapping with one key and where it is, if it is a string with no anchor."""
    import yaml

    try:
        mapping = yaml.compose(entry, yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    if not isinstance(mapping, yaml.MappingNode) or len(mapping.value) != 1:
        return None
    _, node = mapping.value[0]
    if node.tag != "tag:yaml.org,2002:str" or entry[node.start_mark.index] in "&!":
        return None
    return node.value, node.start_mark.index, node.end_mark.index


def _quoted_strings(matter: str) -> Iterator[tuple[str, str, int, int]]:
    table = _TOML_TABLE.search(matter)
    for match in _QUOTED_ENTRY.finditer(matter, 0, table.start() if table else len(matter)):
        raw = match["value"]
        if raw.startswith('"""'):
            raw = '"' + re.sub(r'\\\s+|(?<!\\)(")', _toml_to_json, raw[3:-3].strip()) + '"'
        try:
            value = raw[1:-1] if raw[0] == "'" else json.loads(raw, strict=False)
        except ValueError:
            continue
        yield match["key"], value, *match.span("value")


def _toml_to_json(match: re.Match[str]) -> str:
    return '\\"' if match[1] else ""


def _unwrapped(value: str) -> str:
    return re.sub(r"(?<!\n)\r?\n(?!\r?\n)", " ", value.strip())


def _quoted(pieces: Sequence[Piece]) -> str:
    """A string of JSON is one of YAML and TOML too."""
    return json.dumps(text_of(pieces), ensure_ascii=False).replace("\x7f", "\\u007f")


def _parse_yaml(written: str) -> list[Piece]:
    found = _yaml_string(f"key: {written}")
    return [found[0]] if found else []
