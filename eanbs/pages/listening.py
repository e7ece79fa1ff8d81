"""Run an HTTP server with safe defaults."""

import asyncio
import ipaddress
import os
import secrets
import unicodedata
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from uvicorn.protocols.http.h11_impl import H11Protocol

from eanbs.errors import EanbsError

_MIN_TOKEN = 16
HEADER_SECONDS = 10.0
NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}


class _HeaderTimeoutProtocol(H11Protocol):
    """Closes a connection whose request headers time out (Slowloris). After one byte, Uvicorn would wait for ever."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_a_request()

    def on_response_complete(self) -> None:
        self._expect_a_request()
        super().on_response_complete()

    def _expect_a_request(self) -> None:
        last_request = self.cycle

        def close_unless_one_came() -> None:
            if self.cycle is last_request:
                self.transport.close()

        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(HEADER_SECONDS, close_unless_one_came)


def token_for(host: str) -> str | None:
    """Return the bearer token that clients must send. Only a server on loopback may go without one."""
    token = os.environ.get("EANBS_TOKEN", "").strip() or None
    if token and len(token) < _MIN_TOKEN:
        raise EanbsError(f"EANBS_TOKEN has under {_MIN_TOKEN} characters. Make one with: openssl rand -hex 24")
    if not token and not _is_loopback(host):
        raise EanbsError(f"Others could reach {host!r}, so it needs a token. Set EANBS_TOKEN to a secret.")
    return token


def listen(app: FastAPI, host: str, port: int, token: str | None, log_level: str = "info") -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the in-flight requests."""
    if not token:
        # Otherwise a web page could reach the server by DNS rebinding.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", "[::1]", host])
    uvicorn.run(
        app, host=host, port=port, access_log=False, ws="none", http=_HeaderTimeoutProtocol, log_level=log_level
    )


def has_token(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    sent = given.encode("latin-1").decode(errors="replace")  # Starlette has read the header's bytes as Latin-1.
    same = secrets.compare_digest(*(unicodedata.normalize("NFC", each).encode() for each in (sent, token)))
    return scheme.lower() == "bearer" and same


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
