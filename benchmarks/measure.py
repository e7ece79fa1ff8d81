"""Time a command, and draw the posts to time it on."""

import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from eanbs.preprocessing.text import clean
from eanbs.sources.reader import FOR_SCORING, Reader

BIN = Path(sys.executable).parent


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


def sample_posts(source, count, distinct):
    rows = [row for row in Reader(source, Path(), FOR_SCORING) if row.images and isinstance(row.images[0], Path)]
    rows = random.Random(0).sample(rows, len(rows))
    posts = pl.DataFrame([{"id": row.id, "text": row.cells["text"], "image": str(row.images[0])} for row in rows])
    if distinct:
        posts = posts.head(2 * count)
        posts = posts.filter(
            pl.Series([clean(text) for text in posts["text"]]).is_first_distinct(),
            pl.Series([Path(image).read_bytes() for image in posts["image"]]).is_first_distinct(),
        )
    return posts.head(count)
