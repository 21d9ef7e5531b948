"""The choices of Java's `MessageFormat`: `There {0,choice,0#are none|1#is one|1<are {0}}`.

As with ICU's, the text around a choice moves into its branches, so that each is a whole sentence.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import regex

from dragoman.errors import InputError
from dragoman.formats import inline
from dragoman.formats.document import Document, Joined
from dragoman.formats.entries import Spelt
from dragoman.formats.messages import IN_PARTS, MAX_ICU_LENGTH, Entry, add_message, check_length
from dragoman.text.markup import Role
from dragoman.text.places import Place
from dragoman.text.spans import USUAL_COUNT

MAX_SENTENCES = 30
MAX_DEPTH = 4  # Each level doubles the apostrophes of those within it.

_CHOICE = regex.compile(r"\{(?P<index>\d+),\s*choice\s*,", regex.IGNORECASE)
_BRACE_OR_QUOTATION = regex.compile(r"'[^']*'?|[{}]")
_LIMIT = regex.compile(r"\s*(?P<number>-?(?:∞|\d*\.?\d+(?:[eE]-?\d+)?))\s*(?P<relation>[#<≤])")
_BRANCH = regex.compile(r"(?:[^'|]|'[^']*'?)*+")
_APOSTROPHE = regex.compile("''?")
_SIGNS_OF_CHOICES = regex.compile("(?:[|#<≤]|'[^']*')+")
_NUMBER = regex.compile(r"\{(?P<index>\d+)(?:,\s*number\b.*)?\}")


@dataclass(frozen=True, slots=True)
class _Argument:
    raw: str


@dataclass(frozen=True, slots=True)
class _Choice:
    index: str
    branches: Mapping[str, Sequence[_Node]]
    """By their limits, such as "1<"."""


_Node: TypeAlias = str | _Argument | _Choice
_AddSentence: TypeAlias = Callable[[str], object]


def has_choice(message: str) -> bool:
    return _CHOICE.search(message) is not None


def add_choices(document: Document, message: str, entry: Entry) -> object:
    """As `add_message`, for a message with a choice."""
    check_length(message, MAX_ICU_LENGTH, entry)
    try:
        nodes = list(_parse(message, depth=0))
    except ValueError as error:
        raise InputError(f"the choice at line {entry.line} {error}") from None

    def add(sentence: str) -> Spelt:
        return Spelt(add_message(document, sentence, entry), partial(inline.write, escape=_curl))

    sentences, choices = _size(nodes)
    is_whole = sentences <= MAX_SENTENCES and choices <= MAX_DEPTH
    make = partial(_whole, nodes, {}, add) if is_whole else partial(_in_parts, nodes, add)
    added = document.add_message(message, Place(entry.line, entry.key), make)
    if not is_whole:
        for slot in added.slots:
            slot.caution = IN_PARTS
    return added


def _parse(pattern: str, depth: int) -> Iterator[_Node]:
    """Text loses its quoting. Raises `ValueError` where Java would throw."""
    position = 0
    level = 0
    for sign in _BRACE_OR_QUOTATION.finditer(pattern):
        if sign[0] == "{":
            if level == 0:
                yield _unquote(pattern[position : sign.start()])
                position = sign.start()
            level += 1
        elif sign[0] == "}" and level > 0:
            level -= 1
            if level == 0:
                yield _argument(pattern[position : sign.end()], depth)
                position = sign.end()
    if level > 0:
        raise ValueError("has an unmatched brace, or an apostrophe that is not doubled")
    yield _unquote(pattern[position:])


def _argument(raw: str, depth: int) -> _Argument | _Choice:
    if not (header := _CHOICE.match(raw)):
        return _Argument(raw)
    if depth == MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    branches: dict[str, list[_Node]] = {}
    position, end = header.end(), len(raw) - 1
    while position < end or not branches:
        limit = _LIMIT.match(raw, position, end)
        branch = limit and _BRANCH.match(raw, limit.end(), end)
        if not (limit and branch):
            raise ValueError("has a branch that does not start with a limit, such as 1#")
        text = _unquote(branch[0])
        # Java reads a branch as a pattern only if it has a brace.
        nodes: list[_Node] = list(_parse(text, depth + 1)) if "{" in text else [text]
        branches[limit["number"] + limit["relation"]] = nodes
        position = branch.end() + 1
    return _Choice(header["index"], branches)


def _unquote(text: str) -> str:
    return _APOSTROPHE.sub(lambda match: match[0][1:], text)


def _size(nodes: Sequence[_Node]) -> tuple[int, int]:
    """The most whole sentences that the nodes make, and the most choices that lead to one."""
    sentences, choices = 1, 0
    for node in nodes:
        if isinstance(node, _Choice):
            sizes = list(map(_size, node.branches.values()))
            sentences *= sum(each for each, _ in sizes)
            choices += 1 + max(each for _, each in sizes)
    return sentences, choices


def _whole(nodes: Sequence[_Node], samples: Mapping[str, int], add: _AddSentence) -> object:
    choice = next((node for node in nodes if isinstance(node, _Choice)), None)
    if choice is None:
        return add(_sentence(nodes, samples))
    branches = {}
    for limit in choice.branches:
        known = {**samples, choice.index: _sample(limit, choice)}
        branches[limit] = _whole(_chosen(nodes, choice, limit), known, add)
    return _spell_choice(choice.index, branches)


def _in_parts(nodes: Sequence[_Node], add: _AddSentence) -> Joined:
    """Leaves each choice where it is."""
    parts = Joined()
    text: list[_Node] = []
    for node in nodes:
        if isinstance(node, _Choice):
            parts.append(add(_sentence(text, {})))
            text = []
            branches = {limit: _in_parts(each, add) for limit, each in node.branches.items()}
            parts.append(_spell_choice(node.index, branches))
        else:
            text.append(node)
    parts.append(add(_sentence(text, {})))
    return parts


def _sentence(nodes: Sequence[_Node], samples: Mapping[str, int]) -> str:
    """A message without choices, in which arguments and quoted braces are stand-ins."""
    text = ""
    for node in nodes:
        if isinstance(node, _Argument):
            number = _NUMBER.fullmatch(node.raw)
            sample = samples.get(number["index"]) if number else None
            text += inline.stand_in(Role.WORD, node.raw, sample=sample)
        elif isinstance(node, str):
            text += regex.sub("[{}]+", _quoted_braces, inline.as_text(_curl(node)))
    return text


def _quoted_braces(braces: regex.Match[str]) -> str:
    return inline.stand_in(Role.WORD, f"'{braces[0]}'")


def _curl(text: str) -> str:
    """A straight apostrophe would need another spelling at each level."""
    return text.replace("'", "’")


def _chosen(nodes: Sequence[_Node], choice: _Choice, limit: str) -> list[_Node]:
    """The nodes, with a choice decided, and with it any other between the same ranges."""
    chosen: list[_Node] = []
    for node in nodes:
        is_alike = isinstance(node, _Choice) and node.index == choice.index
        if isinstance(node, _Choice) and is_alike and [*node.branches] == [*choice.branches]:
            chosen += node.branches[limit]
        else:
            chosen.append(node)
    return chosen


def _sample(limit: str, choice: _Choice) -> int:
    """A count for the model to read, which takes the branch."""
    is_last = limit == list(choice.branches)[-1]
    is_exact = limit[:-1] in ("0", "1") and limit[-1] != "<" and not is_last
    return int(limit[:-1]) if is_exact else USUAL_COUNT


def _spell_choice(index: str, branches: Mapping[str, object]) -> Joined:
    parts = Joined([f"{{{index},choice,"])
    for limit, branch in branches.items():
        parts += limit, Spelt(branch, _quote), "|"
    parts[-1] = "}"
    return parts


def _quote(pattern: str) -> str:
    return _SIGNS_OF_CHOICES.sub(lambda run: "'" + run[0].replace("'", "''") + "'", pattern)
