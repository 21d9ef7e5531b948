"""What every request passes through: admission, limits, cancellation and accounting."""

import asyncio
import time

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dragoman.server.access import Access
from dragoman.server.errors import HttpError, log
from dragoman.server.metrics import Metrics
from dragoman.server.settings import Settings

LATE_STATUS = "dragoman.late_status"
"""Where in its scope a stream notes that it failed after sending its status."""
_CLIENT_LEFT = 499  # As nginx logs it.


class Gate:
    """ASGI middleware. Only POST requests do work, so all others skip the queue."""

    def __init__(self, app: ASGIApp, settings: Settings, access: Access, metrics: Metrics) -> None:
        self._app, self._settings, self._access, self._metrics = app, settings, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, start = Request(scope, receive), time.perf_counter()
        status = ended_with = _CLIENT_LEFT

        async def send_noting(message: Message) -> None:
            nonlocal status, ended_with
            if message["type"] == "http.response.start":
                status = message["status"]
            elif not message.get("more_body"):
                ended_with = scope.get(LATE_STATUS, status)
            await send(message)

        try:
            self._access.check_site(request)
            if scope["path"].startswith("/v1/") or scope["path"] == "/metrics":
                self._access.check_key(request)
            if request.method == "POST":
                await self._admit(request, send_noting)
            else:
                await self._app(scope, receive, send_noting)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # The time to drain is over. A response that has begun is broken off.
            if status == _CLIENT_LEFT:
                stopped = HttpError(503, "The server stopped before the answer was ready.")
                await stopped.response(scope["path"])(scope, receive, send_noting)
        except Exception as error:
            await HttpError.of(error).response(scope["path"])(scope, receive, send_noting)
        finally:
            # The route's pattern, since the path and the query are the user's text.
            route, seconds = getattr(scope.get("route"), "path", "-"), time.perf_counter() - start
            self._metrics.count_request(route, ended_with, seconds)
            if request.method == "POST" or ended_with >= 400:
                log.info("%s %d %.3f s", route, ended_with, seconds)

    async def _admit(self, request: Request, send: Send) -> None:
        if self._metrics.active >= self._settings.max_requests:
            message = f"The server already has {self._metrics.active} requests. Try again shortly."
            raise HttpError(503, message, "queue_full")
        self._metrics.active += 1
        try:
            await self._run_while_connected(request, await self._read(request), send)
        finally:
            self._metrics.active -= 1

    async def _read(self, request: Request) -> bytes:
        limit, seconds = self._settings.max_body_bytes, self._settings.body_seconds

        def check(size: int) -> None:
            if size > limit:
                raise HttpError(413, f"The body is over the limit of {limit:,} bytes.")

        async def read() -> bytes:
            body = bytearray()
            async for chunk in request.stream():
                body += chunk
                check(len(body))
            return bytes(body)

        check(int(request.headers.get("content-length", 0)))
        try:
            return await asyncio.wait_for(read(), seconds)
        except asyncio.TimeoutError:
            raise HttpError(408, f"The body did not arrive within {seconds:g} seconds.") from None

    async def _run_while_connected(self, request: Request, body: bytes, send: Send) -> None:
        replay: asyncio.Queue[Message] = asyncio.Queue()
        replay.put_nowait({"type": "http.request", "body": body})
        work = asyncio.ensure_future(self._app(request.scope, replay.get, send))
        # After the body, the only message left is that of the disconnect.
        departure = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([work, departure], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            work.cancel()
            departure.cancel()
