"""Time and memory of inputs that are large in one way, at one size and at ten times it, with a tiny model.

python -m benchmarks.large_inputs DIR
"""

import random
import sys
from pathlib import Path

from PIL import Image

from benchmarks.measure import BIN, measure
from benchmarks.scoring_scale import tiny_workspace
from eanbs.demo import invent_text
from tests.helpers import encoded, picture, write_table
from tests.system.commands import eanbs, init


def huge_pictures(folder, scale):
    content = encoded(picture(0).convert("RGBA").resize((10_000, 7_900), Image.Resampling.NEAREST), compress_level=1)
    for number in range(4 * scale):
        (folder / f"{number}.png").write_bytes(content + bytes(number))  # No two files are the same.
    return [{"text": "a", "image": f"{number}.png"} for number in range(4 * scale)]


def long_texts(folder, scale):
    text = "a word " * 143_000
    return [{"text": text}] * 600 * scale


def long_image_cells(folder, scale):
    return [{"text": "a", "image": f"{number}.jpg," * 270_000 * scale} for number in range(5)]


def many_columns(folder, scale):
    return [{"text": "a", **{f"c{column}": f"{row} {column}" for column in range(10_000 * scale)}} for row in range(60)]


def near_identical(count, seed):
    rng = random.Random(seed)
    claim = invent_text(random.Random(0), "flood", True)
    return [{"text": f"{claim} {rng.randrange(10**6)}", "label": rng.choice(["fake", "real"])} for _ in range(count)]


def report(title, scale, *command):
    result = measure(BIN / "eanbs", *command, may_fail=True)
    print(f"{title} × {scale}: {result.seconds:.1f} s, {result.gigabytes:.2f} GB {result.error}", flush=True)


def main(folder):
    bundle, table = tiny_workspace(folder) / "bundle", folder / "posts.csv"
    for scale in (1, 10):
        for make_rows in (huge_pictures, long_texts, long_image_cells, many_columns):
            write_table(table, make_rows(folder, scale))
            report(make_rows.__name__, scale, "score", table, "--model", bundle, "--out", folder / "scores.parquet")
        labelled = write_table(folder / f"labelled-{scale}.csv", near_identical(2000 * scale, seed=1))
        known = init(folder / f"known-{scale}", labelled, {"dedupe.encoder": folder / "dinov2"})
        eanbs("run", known, "--until", "dedupe")
        write_table(table, near_identical(2000 * scale, seed=2))
        options = ["--model", bundle, "--seen", known, "--out", folder / f"desk-{scale}"]
        report("review --seen", scale, "review", table, *options)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
