"""Translated files, which clients fetch with a second request."""

import asyncio
import secrets
from urllib.parse import quote

from starlette.responses import Response

from dragoman.server.errors import HttpError

_SECONDS = 600
_MOST_BYTES = 256 << 20
_MOST_FILES = 100_000


class Downloads:
    """Holds files in memory for a while, each under a token that cannot be guessed."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[str, bytes]] = {}
        self._bytes = 0

    def add(self, name: str, content: bytes) -> str:
        if self._bytes + len(content) > _MOST_BYTES or len(self._files) >= _MOST_FILES:
            raise HttpError(503, "Too many translated files are being held. Try again later.")
        token = secrets.token_urlsafe(24)
        self._files[token] = name, content
        self._bytes += len(content)
        asyncio.get_running_loop().call_later(_SECONDS, self._expire, token)
        return token

    def response(self, token: str) -> Response:
        if token not in self._files:
            raise HttpError(404, f"There is no such file. Files last {_SECONDS // 60} minutes.")
        name, content = self._files[token]
        # As an attachment, so that an uploaded page never runs under the server's origin.
        headers = {
            "Content-Disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(content, headers=headers, media_type="application/octet-stream")

    def _expire(self, token: str) -> None:
        self._bytes -= len(self._files.pop(token)[1])
