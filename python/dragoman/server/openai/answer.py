"""The response to a request for generation, as one object or as server-sent events."""

from __future__ import annotations

import asyncio
import json
import secrets
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from dragoman._streams import Cancellation, Stream, run_async
from dragoman.reply import Delta, Reply
from dragoman.server.errors import HttpError
from dragoman.server.gate import LATE_STATUS
from dragoman.server.metrics import Metrics
from dragoman.server.openai.choices import Choice, Json, usage
from dragoman.server.openai.requests import GenerationRequest

# An event costs about a sixth of a batched token of a small model. So a busy server pauses between
# events, and the engine hands over the tokens of the pause as one piece.
_PAUSE_PER_REQUEST = 0.002
_LONGEST_PAUSE = 0.05


class Running(NamedTuple):
    choice: Choice
    stream: Stream[Delta, Reply]


class Answer:
    """All choices run at once in the engine, and are read one after the other."""

    def __init__(self, request: GenerationRequest, model: str, metrics: Metrics) -> None:
        self._request, self._model, self._metrics = request, model, metrics
        self._running: list[Running] = []

    async def respond(self, http: Request, starts: Iterable[Running]) -> Response:
        """`starts` is lazy, so that prompts are rendered off the event loop."""
        cancellation = Cancellation()
        if task := asyncio.current_task():  # It also sends the events, so it outlives this call.
            task.add_done_callback(lambda _: cancellation.cancel())

        def work(_: Cancellation) -> Response:
            for running in starts:
                cancellation.watch(running.stream)
                self._running.append(running)
                if cancellation.cancelled:
                    break
            if not self._request.stream:
                return JSONResponse(self._whole())
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            return StreamingResponse(
                _relayed(self._events(http)), 200, headers, "text/event-stream"
            )

        return await run_async(work)

    def _whole(self) -> Json:
        choices = [
            {"index": index, **choice.whole(list(stream), self._reply(stream))}
            for index, (choice, stream) in enumerate(self._running)
        ]
        head = self._head(self._running[0].choice.whole_object)
        return {**head, "choices": choices, "usage": self._usage()}

    def _events(self, http: Request) -> Iterator[bytes]:
        head = self._head(self._running[0].choice.chunk_object)

        def chunk(index: int, fields: Json) -> bytes:
            return _event({**head, "choices": [{"index": index, "finish_reason": None, **fields}]})

        try:
            for index, (choice, stream) in enumerate(self._running):
                for fields in choice.opening():
                    yield chunk(index, fields)
                for delta in stream:
                    yield chunk(index, choice.piece(delta))
                    if (others := self._metrics.active - 1) > 0:
                        time.sleep(min(others * _PAUSE_PER_REQUEST, _LONGEST_PAUSE))
                yield chunk(index, choice.closing(self._reply(stream)))
            if self._request.stream_options.include_usage:
                yield _event({**head, "choices": [], "usage": self._usage()})
            yield b"data: [DONE]\n\n"
        except Exception as error:
            failure = HttpError.of(error)
            http.scope[LATE_STATUS] = failure.status
            yield _event(failure.for_openai())

    def _head(self, kind: str) -> Json:
        id = f"{self._running[0].choice.id_prefix}-{secrets.token_hex(12)}"
        return {"id": id, "object": kind, "created": int(time.time()), "model": self._model}

    def _reply(self, stream: Stream[Delta, Reply]) -> Reply:
        self._metrics.count_reply(self._model, stream.result.usage)
        return stream.result

    def _usage(self) -> Json:
        return usage([stream.result for _, stream in self._running], self._request.n)


async def _relayed(events: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Has a thread run ahead, which costs far less per token than asking it for each event."""
    loop = asyncio.get_running_loop()
    ready: asyncio.Queue[bytes] = asyncio.Queue()

    def relay() -> None:
        with suppress(RuntimeError):  # The loop has closed, so the server is stopping.
            for event in chain(events, [b""]):
                loop.call_soon_threadsafe(ready.put_nowait, event)

    threading.Thread(target=relay, name="dragoman-events").start()
    while event := await ready.get():
        yield event


def _event(data: Json) -> bytes:
    # In ASCII, because some clients also end lines at U+2028 and U+0085.
    return b"data: " + json.dumps(data).encode() + b"\n\n"
