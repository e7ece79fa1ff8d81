"""The default recipe's speed and accuracy on PHEME, MediaEval and Weibo, beside those of an earlier release.

python -m benchmarks.three_sets DATA DIR EARLIER

EARLIER is the `eanbs` command of that release's environment. Finished workspaces in DIR are kept. Each release then
scores the same random posts of a set with `eanbs score`. The two take turns, since a shared machine's speed drifts.
"""

import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.measure import BIN, measure, public_set, sample_posts

POSTS = {"pheme": 400, "mediaeval": 400, "weibo": 200}
ROUNDS = 3


def trained(command, data, name, work):
    source, settings = public_set(data, name)
    if not work.exists():
        options = [each for key, value in settings.items() for each in ("--set", f"{key}={value}")]
        measure(command, "init", work, "--data", source.path, "--format", source.format, *options)
    if not (work / "bundle").exists() or not (work / "reports/metrics.json").exists():
        measure(command, "run", work)
    return work


def describe(work):
    metrics = json.loads((work / "reports/metrics.json").read_text())
    size = sum(path.stat().st_size for path in (work / "bundle").iterdir())
    noise = "{low:.3f} to {high:.3f}".format(**metrics["intervals"]["auc"])
    return (
        f"AUC {metrics['auc']:.3f} ({noise}), accuracy {metrics['accuracy']:.3f}, "
        f"AUC for each image {metrics['each_image_once']['auc'] or 0:.3f}, {size / 1e9:.2f} GB"
    )


def seconds(command, work, posts, data, folder):
    posts.write_parquet(table := folder / "speed.parquet")
    out = work.parent / "speed.csv"
    out.unlink(missing_ok=True)
    return measure(command, "score", table, "--images", data, "--model", work / "bundle", "--out", out).seconds


def main(data, folder, earlier):
    commands = {"earlier": earlier, "now": BIN / "eanbs"}
    for name, count in POSTS.items():
        works = {side: trained(command, data, name, folder / side / name) for side, command in commands.items()}
        posts = sample_posts(public_set(data, name)[0], count + 1, distinct=False)
        times = {side: [] for side in commands}
        for _ in range(ROUNDS):
            for side, command in commands.items():
                times[side].append(
                    [seconds(command, works[side], part, data, folder) for part in (posts.head(1), posts)]
                )
        print(name)
        rates, totals = {}, {}
        for side, rounds in times.items():
            rates[side], totals[side] = median(count / (b - a) for a, b in rounds), median(b for _, b in rounds)
            print(f"  {side}: {rates[side]:.1f} posts/s, {totals[side]:.1f} s with the start; {describe(works[side])}")
        with_start = totals["earlier"] / totals["now"]
        print(f"  Ratio: {rates['now'] / rates['earlier']:.2f}, and {with_start:.2f} with the start", flush=True)


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
