"""Start the scoring server."""

import logging
from collections.abc import Callable
from pathlib import Path

from eanbs.listening import listen, token_for
from eanbs.scoring.detector import Detector
from eanbs.serving.app import create_app
from eanbs.serving.model import LiveModel

log = logging.getLogger(__name__)


def serve(bundle: Path, load: Callable[[Path], Detector], host: str, port: int) -> None:
    token = token_for(host)
    live = LiveModel(bundle, load)
    log.info("Serving %s on %s at %s", live.detector.model, live.detector.device, live.detector.precision)
    listen(create_app(live, token), host, port, token)
