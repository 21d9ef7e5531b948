"""Checking the caller's texts, and feeding an endless supply of them to the core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from dragoman.errors import InputError

Item = TypeVar("Item")

_LARGEST_CHUNK = 256


def as_list(text: Iterable[object]) -> list[str]:
    return list(checked([text] if isinstance(text, str) else text))


def checked(texts: Iterable[object]) -> Iterator[str]:
    if isinstance(texts, bytes | dict) or not isinstance(texts, Iterable):
        raise InputError(f"Expected a string or a list of strings, not {type(texts).__name__}.")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Text {index} must be a string, not {type(text).__name__}.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"Text {index} has a lone surrogate at offset {error.start}, so it was probably "
                "read with the wrong encoding."
            ) from None
        yield text


def chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Groups that start small, for an early first result, and grow, for speed."""
    chunk: list[Item] = []
    size = 1
    try:
        for item in items:
            chunk.append(item)
            if len(chunk) == size:
                yield chunk
                chunk, size = [], min(2 * size, _LARGEST_CHUNK)
    except Exception:
        yield chunk  # What was read before a failure is still translated.
        raise
    yield chunk


def overlapped(jobs: Iterator[Callable[[], list[Item]]]) -> Iterator[Item]:
    """The results of jobs, each awaited only once the next has started, so the core never idles."""
    running: deque[Callable[[], list[Item]]] = deque()
    while True:
        try:
            running.append(next(jobs))
        except Exception as end:
            while running:
                yield from running.popleft()()
            if isinstance(end, StopIteration):
                return
            raise
        if len(running) == 2:
            yield from running.popleft()()
