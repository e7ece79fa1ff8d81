"""Release a model and score a day, as a workspace with an inbox does."""

from eanbs.config import Nightly
from eanbs.operations import day
from eanbs.operations.releases import Releases

DAY = "2030-01-31"
AT_ONCE = Nightly(settle_seconds=0, fake_share=0.45)


def publish(workspace):
    """A release that no gate has judged."""
    releases = Releases(workspace)
    with releases.candidate() as candidate:
        return releases.publish(candidate, releases.current(), {})


def score_day(workspace, name, release):
    with day.Day(workspace, AT_ONCE, name) as opened:
        return day.score_day(opened, release)
