"""Giving requests to the model in groups, and each different one only once."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import islice
from typing import Literal, NamedTuple

from dragoman._streams import Cancellation
from dragoman.translation.engine import Engine, Output, Pending, Request

FIRST_GROUP = 16  # Small, so that the model starts early. Groups then double.
_LARGEST_GROUP = 64  # The last is reviewed while the model idles.
_REMEMBERED = 2048  # Outputs kept from one batch to the next.

_SEARCHES = {"greedy": {"beam_size": 1}, "n_best": {"beam_size": 4, "n_best": 4}}


class Remedy(NamedTuple):
    """How a second try is decoded differently."""

    loops: int = 0
    """How many tries have looped."""
    bans_unknown: bool = False
    search: Literal["greedy", "n_best"] | None = None
    """Another search than the caller's."""


class _Group:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.is_submitted = False
        self.pending: Pending
        self._outputs: list[Output] | None = None

    def is_done(self) -> bool:
        return self._outputs is not None or (self.is_submitted and self.pending.is_done())

    # Before Python 3.12, a `cached_property` would make all threads wait for one another.
    @property
    def outputs(self) -> list[Output]:
        if self._outputs is None:
            self._outputs = self.pending.wait()
            del self.pending, self.requests
        return self._outputs


class Ticket(NamedTuple):
    group: _Group
    number: int
    is_repeat: bool

    def output(self) -> Output:
        """Blocks until it is there."""
        return self.group.outputs[self.number]


class Batcher:
    """The requests of one call to one engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._draws = bool(engine.decoding.get("temperature"))  # Then a repeat is a new draw.
        self._asked: dict[Hashable, Ticket] = {}
        self._open: dict[Remedy, _Group] = {}
        self._size = FIRST_GROUP

    def ask(
        self, text: str, request: Request, remedy: Remedy, cancellation: Cancellation
    ) -> Ticket:
        """Queues the request for `text`. It has surely started only after `flush`."""
        key = text, remedy, request.align, *request.prefix
        if not self._draws and (ticket := self._asked.get(key)):
            return ticket._replace(is_repeat=True)
        group = self._open.get(remedy) or self._open.setdefault(remedy, _Group())
        ticket = self._asked[key] = Ticket(group, len(group.requests), False)
        group.requests.append(request)
        if len(group.requests) >= self._size:
            self._size = min(2 * self._size, _LARGEST_GROUP)
            self.flush(cancellation)
        return ticket

    def flush(self, cancellation: Cancellation) -> None:
        while self._open:
            remedy, group = self._open.popitem()
            options = dict(self._engine.loop_penalties[remedy.loops])
            unknown = self._engine.unknown_token
            if remedy.bans_unknown and unknown is not None:
                options = options | {"banned": [[unknown]]}
            if remedy.search:
                options = options | _SEARCHES[remedy.search]
            group.pending = self._engine.submit(group.requests, **options)
            group.is_submitted = True
            cancellation.watch(group.pending)

    def forget_oldest(self) -> None:
        """Keeps memory flat over an endless stream of batches."""
        for key in list(islice(self._asked, max(len(self._asked) - _REMEMBERED, 0))):
            del self._asked[key]
