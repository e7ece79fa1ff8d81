"""Speed beside an earlier release, in one run.

python -m benchmarks.against_release DATA DIR EARLIER [scoring] [small_jobs] [first_run]

EARLIER is the `eanbs` command of that release's environment. Finished workspaces in DIR are kept. The releases take
turns, since a shared machine's speed drifts.
"""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import polars as pl

from benchmarks.commands import Release, inputs_in
from benchmarks.measure import BIN, measure, public_set, sample_posts

POSTS = 300
ROUNDS = 2
MODELS = {"pheme": [], "pheme-small": ["--recipe", "small"], "pheme-all": ["--set", "model.all_encoders=true"]}


@dataclass
class Bench:
    data: Path
    folder: Path
    commands: dict[str, Path]

    def trained(self, side, name):
        command, work = self.commands[side], self.folder / side / name
        if not work.exists():
            measure(command, "init", work, "--data", self.data / "pheme/posts.csv", *MODELS[name])
        if not (work / "reports/metrics.json").exists():
            measure(command, "run", work)
        return work


def scoring(bench):
    """Score PHEME's posts as they come, repeats included, with `eanbs score`."""
    models = [("earlier", "pheme"), ("now", "pheme-small"), ("earlier", "pheme-all"), ("now", "pheme")]
    posts = sample_posts(public_set(bench.data, "pheme")[0], POSTS + 1, distinct=False)
    table, out, times = bench.folder / "speed.parquet", bench.folder / "speed.csv", {model: [] for model in models}
    for _ in range(ROUNDS):
        for side, name in models:
            options = ("--images", bench.data, "--model", bench.trained(side, name) / "bundle", "--out", out)
            for part in (posts.head(1), posts):
                part.write_parquet(table)
                times[side, name].append(measure(bench.commands[side], "score", table, *options).seconds)
    for (side, name), seconds in times.items():
        metrics = json.loads((bench.trained(side, name) / "reports/metrics.json").read_text())
        rate = median(POSTS / (many - one) for one, many in zip(seconds[::2], seconds[1::2], strict=True))
        encoders = {each["name"]: each["runs"] for each in metrics["encoders"]}
        start = median(seconds[::2])
        print(f"{side} {name}: {rate:.1f} posts/s, start {start:.1f} s, AUC {metrics['auc']:.3f}, {encoders}")


def small_jobs(bench):
    """Each job has a new, empty cache."""
    table = inputs_in(bench.data, bench.folder) / "100 mixed.parquet"
    for side, name in (("earlier", "pheme"), ("now", "pheme-small"), ("now", "pheme")):
        release = Release(bench.commands[side].parent, bench.folder / side, bench.trained(side, name) / "bundle")
        if not release.index.exists():
            release.time("index", table.with_name("fact_checks.csv"))
        print(f"{side} {name}:", ", ".join(f"{way} {release.time(way, table):.1f} s" for way in ("evaluate", "review")))


def first_run(bench):
    """The weights are downloaded, and the cache is empty."""
    pl.read_csv(bench.data / "covid2021/labelled.csv").sample(1000, seed=0).write_csv(
        table := bench.folder / "texts.csv"
    )
    for job in ("demo", "texts"):
        for side, command in bench.commands.items():
            work, cache = bench.folder / side / job, bench.folder / side / "first cache"
            for each in (work, cache):
                shutil.rmtree(each, ignore_errors=True)
            if job == "texts":
                measure(command, "init", work, "--data", table)
            spent = measure(
                command, "demo" if job == "demo" else "run", work, env=os.environ | {"EANBS_CACHE": str(cache)}
            )
            print(
                f"{side} {job}: {spent.processor_seconds:.0f} processor seconds, in {spent.seconds:.0f} s", flush=True
            )


if __name__ == "__main__":
    data, folder, earlier = (Path(each).absolute() for each in sys.argv[1:4])
    studies = {study.__name__: study for study in (scoring, small_jobs, first_run)}
    for chosen in sys.argv[4:] or studies:
        studies[chosen](Bench(data, folder, {"earlier": earlier, "now": BIN / "eanbs"}))
