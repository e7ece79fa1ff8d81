"""How long each way of using the product takes, from its start to its end.

python -m benchmarks.commands DATA DIR BUNDLE

No two posts are alike, and none is from PHEME. Each run has a new, empty cache. Finished timings in DIR are kept.
"""

import base64
import json
import os
import shutil
import sys
import time
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import httpx2
import polars as pl

from benchmarks.measure import BIN, measure, sample_posts
from benchmarks.screenshots import CAPTION, render
from eanbs.config import Source
from eanbs.post import batched
from tests.system.servers import detector

_PROGRAM = """
import sys, polars, eanbs
eanbs.Detector.load(sys.argv[2]).predict_table(polars.read_parquet(sys.argv[1]))
"""


def inputs_in(data, home):
    """Write each input, once. Their labels are made up, since `evaluate` needs some."""
    if (folder := home / "inputs").exists():
        return folder
    folder.mkdir(parents=True)
    texts = pl.read_csv(data / "covid2021/test.csv")["text"].to_list()
    tables = (pl.read_csv(data / name)["text"] for name in ("covid2021/labelled.csv", "mide22/posts.csv"))
    many = pl.concat(tables).unique(maintain_order=True).head(9950)
    posts = sample_posts(Source(path=str(data / "mediaeval2016-unlabelled"), format="mediaeval"), 3000, distinct=False)
    photographs = posts.filter(pl.col("image") != "").unique("image", maintain_order=True)["text", "image"].rows()
    screenshots, videos = [], []
    for number, content in enumerate(render(texts[-15:])):
        (path := folder / f"{number}.jpg").write_bytes(content)
        screenshots.append((CAPTION, str(path)))
    for number, clip in enumerate(islice(cycle(sorted(data.glob("videos/*"))), 5)):
        (path := folder / f"{number}.mp4").write_bytes(clip.read_bytes() + bytes(number))  # No two files are alike.
        videos.append((texts[number], str(path)))
    plain, media = [(text, "") for text in texts], photographs[:30] + screenshots + videos
    inputs = {
        "1 post": photographs[:1],
        "100 mixed": media + plain[100:150],
        "10,000 mixed": media + [(text, "") for text in many],
        "100 texts": plain[:100],
    }
    for name, rows in inputs.items():
        table = pl.DataFrame(rows, ["text", "image"], orient="row").with_row_index("id")
        table.with_columns(label=pl.Series(islice(cycle(["real", "fake"]), len(table)))).write_parquet(
            folder / f"{name}.parquet"
        )
    pl.read_csv(data / "checkthat2025/fact_checks.csv").sample(62, seed=0).write_csv(folder / "fact_checks.csv")
    return folder


@dataclass
class Release:
    programs: Path
    folder: Path
    bundle: Path

    def __post_init__(self):
        self.index, self.out = self.folder / "index", self.folder / "out"

    def eanbs(self, *arguments, cache="out/cache"):
        environment = os.environ | {"EANBS_CACHE": str(self.folder / cache)}
        return measure(self.programs / "eanbs", *arguments, env=environment).seconds

    def time(self, way, table):
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir(parents=True)
        posts, model, index = (table, "--images", "/"), ("--model", self.bundle), ("--index", self.index)
        match way:
            case "index":
                shutil.rmtree(self.index, ignore_errors=True)
                return self.eanbs("index", table, "--out", self.index, cache="index cache")
            case "score":
                return self.eanbs("score", *posts, *model, "--out", self.out / "scores.csv")
            case "match":
                return self.eanbs("match", *posts, *index, "--out", self.out / "matches.csv")
            case "review":
                return self.eanbs("review", *posts, *model, *index, "--out", self.out / "desk")
            case "evaluate":
                return self.eanbs("evaluate", *posts, *model, "--out", self.out / "report")
            case "Detector":
                return measure(self.programs / "python", "-P", "-c", _PROGRAM, table, self.bundle).seconds
            case "serve":
                return self.serve(table)

    def serve(self, table):
        posts = [
            {"text": text, "image": base64.b64encode(Path(image).read_bytes()).decode() if image else None}
            for text, image in pl.read_parquet(table)["text", "image"].rows()
        ]
        with_media = [post for post in posts if post["image"]]
        batches = [*batched(with_media, 2), *batched((post for post in posts if not post["image"]), 64)]
        began = time.perf_counter()
        with (
            detector(self.bundle, self.out / "log", programs=self.programs) as (address, _),
            httpx2.Client(base_url=address, timeout=120) as client,
        ):
            for batch in batches:
                client.post("/score/batch", json={"posts": batch}).raise_for_status()
            return time.perf_counter() - began


def cases():
    yield "index", "fact_checks.csv"
    yield "score", "100 texts.parquet"
    for size in ("1 post", "100 mixed", "10,000 mixed"):
        ways = ["score", "Detector", "serve", "match", "review"] + ["evaluate"] * (size != "1 post")
        yield from ((way, f"{size}.parquet") for way in ways)


def main(data, folder, bundle):
    release, inputs, record = Release(BIN, folder / "now", bundle), inputs_in(data, folder), folder / "commands.json"
    seconds = json.loads(record.read_text()) if record.exists() else {}
    for way, table in cases():
        if (title := f"{way}, {Path(table).stem}") not in seconds:
            seconds[title] = release.time(way, inputs / table)
            record.write_text(json.dumps(seconds, indent=1))
        print(f"{title}: {seconds[title]:.1f} s", flush=True)


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
