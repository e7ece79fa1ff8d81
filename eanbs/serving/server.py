"""Listen, safely by default."""

import ipaddress
import logging
import os
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware

from eanbs.errors import EanbsError
from eanbs.scoring.detector import Detector
from eanbs.serving.app import create_app
from eanbs.serving.model import LiveModel

log = logging.getLogger(__name__)

_MIN_TOKEN = 16


def serve(bundle: Path, load: Callable[[Path], Detector], host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests that were taken."""
    token = os.environ.get("EANBS_TOKEN", "").strip() or None
    if token and len(token) < _MIN_TOKEN:
        raise EanbsError(f"EANBS_TOKEN has under {_MIN_TOKEN} characters. Make one with: openssl rand -hex 24")
    if not token and not _is_loopback(host):
        raise EanbsError(f"Others could reach {host!r}, so it needs a token. Set EANBS_TOKEN to a secret.")
    live = LiveModel(bundle, load)
    app = create_app(live, token)
    if not token:
        # Otherwise a web page could reach the server by pointing its own name at loopback.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", "[::1]", host])
    log.info("Serving %s on %s at %s", live.detector.model, live.detector.device, live.detector.precision)
    uvicorn.run(app, host=host, port=port, access_log=False, ws="none")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
