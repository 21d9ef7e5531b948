"""Chooses the repetitions that can be lexemes.

A lexer that is inside a lexeme goes on for as long as it can, and forgets all other readings of
the text. That is harmless if no other reading could take the same character. This is checked on a
finite automaton that ignores which caller a rule returns to, so it errs on the safe side.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from dragoman.templates.tools.gbnf.syntax import (
    Chars,
    Node,
    Reference,
    Repeat,
    Sequence,
    references,
)

_MAX_STEPS = 300_000
"""A grammar that takes more to analyse gets no lexemes, which is slower but always right."""


def regular_rules(rules: dict[str, Node]) -> set[str]:
    """The rules that reach no recursion."""
    graph = TopologicalSorter({name: set(references(rule)) for name, rule in rules.items()})
    with suppress(CycleError):  # It still gives the rules that no cycle blocks.
        graph.prepare()
    regular: set[str] = set()
    while ready := graph.get_ready():
        regular.update(ready)
        graph.done(*ready)
    return regular


def safe_lexemes(rules: dict[str, Node], regular: set[str]) -> set[Repeat]:
    automaton = _Automaton(rules, regular)
    try:
        # The parts of an unsafe lexeme are candidates in their turn.
        while conflicts := automaton.conflicts():
            automaton.unsafe |= conflicts
    except _TooLargeError:
        return set()
    return automaton.lexemes


class _TooLargeError(Exception):
    pass


@dataclass(eq=False)
class _State:
    lexeme: Repeat | None
    free: list[_State] = field(default_factory=list)
    """Reached without reading."""
    step: tuple[Chars, _State] | None = None


_Move = tuple[Chars, _State, Repeat | None]
"""What is read, where that leads, and the lexeme that it continues."""


class _Automaton:
    def __init__(self, rules: dict[str, Node], regular: set[str]) -> None:
        self.unsafe: set[Repeat] = set()
        self.lexemes: set[Repeat] = set()
        self._rules = rules
        self._regular = regular
        self._steps = 0
        self._ends: dict[str, tuple[_State, _State]] = {}
        self._moves: dict[_State, set[_Move]] = {}

    def conflicts(self) -> set[Repeat]:
        """Follows all pairs of readings of one text, to where only one continues a lexeme."""
        self.lexemes, self._ends, self._moves = set(), {}, {}
        start = _State(None)
        self._add(Reference("root"), start)
        conflicts: set[Repeat | None] = set()
        seen = {(start, start)}
        pending = [(start, start)]
        while pending:
            left, right = pending.pop()
            for chars, target, lexeme in self._moves_from(left):
                for other_chars, other_target, other_lexeme in self._moves_from(right):
                    self._count()
                    if not chars.overlaps(other_chars):
                        continue
                    if lexeme is not other_lexeme:
                        conflicts |= {lexeme, other_lexeme}
                    if (pair := (target, other_target)) not in seen:
                        seen.add(pair)
                        pending.append(pair)
        return {lexeme for lexeme in conflicts if lexeme}

    def _add(self, node: Node, start: _State) -> _State:
        """Adds the states that read `node` after `start`, and gives the last."""
        self._count()
        entry, end = _State(start.lexeme), _State(start.lexeme)
        start.free.append(entry)
        if isinstance(node, Chars):
            entry.step = node, end
        elif isinstance(node, Reference):
            self._add_rule(node.name, entry).free.append(end)
        elif isinstance(node, Repeat):
            self._add_repeat(node, entry).free.append(end)
        elif isinstance(node, Sequence):
            for item in node.items:
                entry = self._add(item, entry)
            entry.free.append(end)
        else:
            for item in node.items:
                self._add(item, entry).free.append(end)
        return end

    def _add_rule(self, name: str, start: _State) -> _State:
        if start.lexeme:
            return self._add(self._rules[name], start)
        if name not in self._ends:
            first, last = self._ends[name] = _State(None), _State(None)
            self._add(self._rules[name], first).free.append(last)
        first, last = self._ends[name]
        start.free.append(first)
        return last

    def _add_repeat(self, node: Repeat, start: _State) -> _State:
        loops = node.most is None or node.most > 1
        loop = _State(start.lexeme)
        if loops and not start.lexeme and node not in self.unsafe and self._is_regular(node):
            self.lexemes.add(node)
            loop.lexeme = node
        start.free.append(loop)
        last = self._add(node.item, loop)
        end = _State(start.lexeme)
        last.free += [end, loop] if loops else [end]
        if node.least == 0:
            start.free.append(end)
        return end

    def _is_regular(self, node: Node) -> bool:
        return self._regular.issuperset(references(node))

    def _moves_from(self, origin: _State) -> set[_Move]:
        if origin not in self._moves:
            seen = {(origin, origin.lexeme)}
            pending = list(seen)
            while pending:
                self._count()
                state, lexeme = pending.pop()
                reached = {(to, lexeme if to.lexeme is lexeme else None) for to in state.free}
                pending += reached - seen
                seen |= reached
            self._moves[origin] = {(*state.step, lexeme) for state, lexeme in seen if state.step}
        return self._moves[origin]

    def _count(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise _TooLargeError
