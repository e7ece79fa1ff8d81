"""Start the server."""

import logging
from collections.abc import Callable
from pathlib import Path

from eanbs.errors import EanbsError
from eanbs.fact_checks.matching import Matcher
from eanbs.pages.listening import listen, token_for
from eanbs.scoring.detector import Detector
from eanbs.serving.app import create_app
from eanbs.serving.model import LiveModel

log = logging.getLogger(__name__)


def serve(
    bundle: Path | None, load: Callable[[Path], Detector], host: str, port: int, index: Path | None = None
) -> None:
    if not bundle and not index:
        raise EanbsError("Give a bundle with --model, an index of fact-checks with --index, or both.")
    token, live = token_for(host), LiveModel(bundle, load) if bundle else None
    if live:
        log.info("Serving %s on %s at %s", live.detector.model, live.detector.device, live.detector.precision)
    listen(create_app(live, token, Matcher.load(index) if index else None), host, port, token)
