"""The default recipe's training time and size, beside those of an earlier release.

python -m benchmarks.against_release DATA DIR EARLIER

EARLIER is the `eanbs` command of that release's environment. The two train side by side, each with one thread and an
empty cache, first without PHEME's last 50 rows and then with them. A finished training in DIR is kept.
"""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from benchmarks.measure import BIN, measure
from eanbs.hashing import digest


def gigabytes(folder):
    """A file with several links counts once."""
    files = (path.lstat() for path in folder.rglob("*"))
    return round(sum({each.st_ino: each.st_size for each in files}.values()) / 1e9, 3)


def train(command, data, folder):
    if (record := folder / "figures.json").exists():
        return json.loads(record.read_text())
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    environment = os.environ | {"EANBS_CACHE": str(folder / "cache"), "OMP_NUM_THREADS": "1"}
    posts = pl.read_csv(data / "pheme/posts.csv", infer_schema=False).sample(fraction=1, shuffle=True, seed=0)
    table, work, figures = folder / "posts.csv", folder / "work", {}
    posts.head(-50).write_csv(table)
    measure(command, "init", work, "--data", table, "--images", data / "pheme")
    for name in ("first run", "retraining"):
        figures[f"{name}, processor seconds"] = round(measure(command, "run", work, env=environment).processor_seconds)
        figures[f"{name}, AUC"] = round(json.loads((work / "reports/metrics.json").read_text())["auc"], 4)
        figures[f"{name}, split"] = digest(pl.read_parquet(work / "artifacts/splits.parquet").write_csv().encode())[:8]
        figures[f"workspace after the {name}, GB"] = before = gigabytes(work)
        release = measure(command, "release", work, env=environment, may_fail=True)
        figures[f"release after the {name}, GB"] = release.error or round(gigabytes(work) - before, 3)
        posts.write_csv(table)
    figures["bundle, GB"] = gigabytes(work / "bundle")
    record.write_text(json.dumps(figures))
    return figures


def main(data, folder, earlier):
    commands = {"earlier": earlier, "now": BIN / "eanbs"}
    with ThreadPoolExecutor(2) as pool:
        before, now = pool.map(lambda name: train(commands[name], data, folder / name), commands)
    for name in now:
        print(f"{name}: {now[name]} against {before[name]}", flush=True)


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
