"""An index of 200,000 fact-checks: the time to its first answer, its memory, its speed, and an addition.

python -m benchmarks.large_index DATA DIR

Each fact-check joins halves of two real ones, and half of them have a title and a summary. Their vectors are
random, since encoding them would take most of the time and has no say in these figures.
"""

import random
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import BIN, measure
from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.reading import read_fact_checks
from eanbs.fact_checks.store import FILE, Store
from tests.helpers import write_table

COUNT = 200_000
POSTS = 1000


def invented(data):
    rng, noise = random.Random(0), np.random.default_rng(0)
    sets = [read_fact_checks(data / name / "fact_checks.csv") for name in ("checkthat2022", "checkthat2025")]
    for number in range(1, COUNT):
        one, other = rng.sample(sets[number % 2], 2)
        halves = ((getattr(one, name), getattr(other, name)) for name in ("claim", "title", "summary"))
        check = FactCheck(str(number), *(a[: len(a) // 2] + b[len(b) // 2 :] for a, b in halves))
        yield number, "", check, (noise.standard_normal((2, 384)) / 384**0.5).astype(np.float16)


def main(data, folder):
    index = folder / "large"
    if not index.exists():
        measure(
            BIN / "eanbs", "index", write_table(folder / "first.csv", [{"claim": "The first claim"}]), "--out", index
        )
        with closing(Store.open(index)) as store:
            store.change(invented(data))
    posts, runs = pl.read_csv(data / "checkthat2025/posts.csv").select("id", "text").sample(POSTS + 1, seed=0), []
    for part in (posts.head(1), posts):
        part.write_csv(table := folder / "posts.csv")
        runs.append(measure(BIN / "eanbs", "match", table, "--index", index, "--out", folder / "matches.csv"))
    each = 1000 * (runs[1].processor_seconds - runs[0].processor_seconds) / POSTS
    print(f"One post: {runs[0].seconds:.1f} s. Each further one: {each:.0f} ms of processor time")
    print(f"Peak memory: {runs[1].gigabytes:.2f} GB. On disk: {(index / FILE).stat().st_size / 1e9:.2f} GB")
    table = write_table(folder / "one.csv", [{"claim": f"A new claim, number {random.random()}"}])
    print(f"Adding one fact-check: {measure(BIN / 'eanbs', 'index', table, '--out', index).seconds:.1f} s")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
