"""Flag fake posts from their text and image."""

import os
from typing import TYPE_CHECKING

# Each library reads its telemetry opt-out at import, and child processes inherit them.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    DAGSTER_DISABLE_TELEMETRY="1",
    DVC_NO_ANALYTICS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    GX_ANALYTICS_ENABLED="false",
)

from eanbs.errors import EanbsError

if TYPE_CHECKING:
    from eanbs.fact_checks.matching import Match, Matcher
    from eanbs.scoring.detector import Detector, Score

__all__ = ["Detector", "EanbsError", "Match", "Matcher", "Score"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `eanbs --help` loads no runtime.
    if name in ("Detector", "Score"):
        from eanbs.scoring import detector

        return getattr(detector, name)
    if name in ("Match", "Matcher"):
        from eanbs.fact_checks import matching

        return getattr(matching, name)
    raise AttributeError(f"module 'eanbs' has no attribute {name!r}")
