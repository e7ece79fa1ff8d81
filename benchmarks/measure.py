"""Time a command, and draw the posts to time it on."""

import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from eanbs.config import Source
from eanbs.preprocessing.text.cleaning import clean
from eanbs.sources.reader import FOR_SCORING, Reader

BIN = Path(sys.executable).parent
SETS = ("pheme", "mediaeval", "weibo", "verite", "mide22", "infodemic-en", "infodemic-bg", "infodemic-ar")


@dataclass
class Measured:
    seconds: float
    processor_seconds: float
    gigabytes: float
    """The peak resident memory of the largest process."""
    error: str


# A child's peak starts at its parent's size, so a small process in between does the starting.
_LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(code)
"""


def measure(*command, may_fail=False, env=None):
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True, env=env
    )
    if result.returncode and not may_fail:
        sys.exit(result.stderr[-3000:])
    processor_seconds, peak = map(float, result.stdout.split())
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    error = result.stderr.splitlines()[-1] if result.returncode else ""
    return Measured(time.perf_counter() - start, processor_seconds, gigabytes, error)


def public_set(data, name):
    """Return a set's source, and the settings that it needs."""
    if name == "weibo":
        settings = {"split.file": str(data / "weibo/eann_split_events.tsv")}
        return Source(path=str(data / "weibo"), format="weibo"), settings
    if name == "mediaeval":
        return Source(path=str(data / "mediaeval2015"), format="mediaeval"), {}
    if name.startswith("infodemic"):
        return Source(path=str(data / f"{name.replace('-', '/')}.csv")), {}
    # Each of VERITE's pictures and true captions recurs with the other label.
    return Source(path=str(data / name / "posts.csv")), {"split.protocol": "event"} if name == "verite" else {}


def sample_posts(source, count, distinct):
    """Draw posts as they come, or else `distinct` ones that all have a picture."""
    rows = list(Reader(source, Path(), FOR_SCORING))
    posts = pl.DataFrame(
        {"id": row.id, "text": row.text, "image": next((str(a) for a in row.images if isinstance(a, Path)), "")}
        for row in random.Random(0).sample(rows, len(rows))
    )
    if distinct:
        posts = posts.filter(pl.col("image") != "").head(2 * count)
        posts = posts.filter(
            pl.Series([clean(text) for text in posts["text"]]).is_first_distinct(),
            pl.Series([Path(image).read_bytes() for image in posts["image"]]).is_first_distinct(),
        )
    return posts.head(count)
