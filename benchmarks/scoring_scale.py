"""Time and memory of `eanbs score` as the input grows tenfold, with a tiny model.

python -m benchmarks.scoring_scale DIR
"""

import sys
from pathlib import Path

from benchmarks.data_scale import write_posts
from benchmarks.measure import BIN, measure
from eanbs import demo
from tests import tiny
from tests.system.commands import eanbs, init

TINY = {"train.folds": 1, "text.max_tokens": 16, "model.filters": 4, "model.joint_size": 8, "model.similarity_size": 4}


def tiny_workspace(folder):
    workspace = folder / "workspace"
    if not workspace.exists():
        demo.write_posts(folder / "training/posts.csv", 120, seed=0)
        init(workspace, folder / "training/posts.csv", tiny.write_networks(folder) | TINY)
    eanbs("run", workspace)
    return workspace


def main(folder):
    workspace = tiny_workspace(folder)
    runs = []
    for count in (100_000, 1_000_000):
        table = write_posts(folder / f"{count}.csv", count)
        runs.append(
            measure(BIN / "eanbs", "score", table, "--model", workspace / "bundle", "--out", folder / "scores.parquet")
        )
        print(f"{count:,} rows: {runs[-1].seconds:.0f} s, {runs[-1].gigabytes:.2f} GB")
    print(f"Ratios: time {runs[1].seconds / runs[0].seconds:.1f}, memory {runs[1].gigabytes / runs[0].gigabytes:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
