"""Keeping out foreign web pages, and clients without the key."""

import re
import secrets

from starlette.requests import Request

from dragoman.server.errors import HttpError
from dragoman.server.settings import Settings, is_loopback

LOCAL_ORIGIN = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"


class Access:
    def __init__(self, settings: Settings) -> None:
        self.origins = [origin.lower().removesuffix("/") for origin in settings.allowed_origins]
        self._hosts = {_without_port(host) for host in settings.allowed_hosts}
        self._is_local = is_loopback(settings.host)
        self._key = settings.api_key

    def check_site(self, request: Request) -> None:
        """A browser lets any page send requests to loopback, also under the page's own name."""
        if not self._is_local:
            return  # The key, which a foreign page does not have, guards the server there.
        host = _without_port(request.headers.get("host", ""))
        if not (is_loopback(host) or host in self._hosts):
            raise HttpError(403, f"The host {host!r} is not allowed. See --allow-host.")
        origin = request.headers.get("origin")
        if not (origin is None or origin in self.origins or re.fullmatch(LOCAL_ORIGIN, origin)):
            raise HttpError(403, f"The origin {origin!r} is not allowed. See --allow-origin.")

    def check_key(self, request: Request, field: object = None, status: int = 401) -> None:
        """Accepts the key as a bearer token, or as the value of LibreTranslate's `field`."""
        if self._key is None:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        offers = (token.strip() if scheme.lower() == "bearer" else "", str(field or ""))
        if not any(secrets.compare_digest(offer.encode(), self._key.encode()) for offer in offers):
            raise HttpError(status, "The API key is missing or wrong.", "invalid_api_key")


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host.lower()).strip("[]")
