"""Drops the oldest turns of a conversation that has outgrown the context."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence

from dragoman.reply import Message

_INSTRUCTIONS = ("system", "developer")


def prompt_budget(context_size: int, max_tokens: int | None) -> int:
    """The most tokens that a trimmed prompt should have, so that the reply has room."""
    reserve = max_tokens if isinstance(max_tokens, int) else context_size // 4
    return context_size - min(reserve, context_size // 2)


def trim(
    messages: Sequence[Message], fits: Callable[[list[Message]], bool]
) -> tuple[list[Message], list[Message]]:
    """The messages to keep and those to drop: as few whole turns as will do.

    A turn runs from one user message to the next, so calls stay with their results. Instructions
    and the last turn are always kept, even if they do not fit.
    """

    def cut(start: int) -> tuple[list[Message], list[Message]]:
        old = messages[:start]
        kept = [message for message in old if message["role"] in _INSTRUCTIONS]
        dropped = [message for message in old if message["role"] not in _INSTRUCTIONS]
        return [*kept, *messages[start:]], dropped

    starts = [index for index, message in enumerate(messages) if message["role"] == "user"] or [0]
    first_fit = bisect_left(starts[:-1], True, key=lambda start: fits(cut(start)[0]))
    return cut(starts[first_fit])
