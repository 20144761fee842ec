"""Checks a request's key, Origin and Host, before its body is read."""

import hashlib
import hmac
from base64 import urlsafe_b64decode
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from unsmear.protocol.messages import KEY_SUBPROTOCOL
from unsmear_service.refusals import Forbidden, Refusal, Unauthorized
from unsmear_service.settings import DEFAULT_OWNER, Settings, is_loopback

PUBLIC_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json"}
PUBLIC_FOLDER = "/static/"  # the page's files: it must load before it can ask for the key


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not reveal a key's."""
    return hashlib.sha256(key).digest()


def _offered_key(scope: Scope, headers: Headers) -> bytes:
    for subprotocol in scope.get("subprotocols", ()):
        if subprotocol.startswith(KEY_SUBPROTOCOL):
            return urlsafe_b64decode(subprotocol.removeprefix(KEY_SUBPROTOCOL) + "==")
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


class Guard:
    """ASGI middleware. It leaves the caller's name in `state.owner`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._origins = settings.allowed_origins
        self._keys = [(name, _digest(key.encode())) for name, key in settings.keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            try:
                self._admit(scope)
            except Refusal as refusal:
                app = refusal.response()
            except ValueError:
                app = Refusal("the Host, Origin or Sec-WebSocket-Protocol header is malformed").response()
        await app(scope, receive, send)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        # A web page can point its own domain at 127.0.0.1, and would then pass the Origin check.
        if not self._keys and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            raise Forbidden(f"without an API key only localhost is served, not {host!r:.100}: set UNSMEAR_API_KEY")
        if origin is not None and origin not in self._origins and urlsplit(origin).netloc.lower() != host:
            raise Forbidden(f"pages from {origin!r:.100} may not call this server: see UNSMEAR_ALLOWED_ORIGINS")
        if scope["path"] not in PUBLIC_PATHS and not scope["path"].startswith(PUBLIC_FOLDER):
            scope["state"]["owner"] = self._owner(_offered_key(scope, headers)) if self._keys else DEFAULT_OWNER

    def _owner(self, key: bytes) -> str:
        offered = _digest(key)
        names = [name for name, digest in self._keys if hmac.compare_digest(digest, offered)]
        if not names:
            raise Unauthorized("the API key is missing or wrong: send it as `Authorization: Bearer KEY`")
        return names[0]
