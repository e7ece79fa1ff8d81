"""How long each way of using the product takes, from its start to its end, beside an earlier release.

python -m benchmarks.commands DATA DIR EARLIER

DIR is the folder of `benchmarks.three_sets`, whose PHEME models are used here on posts of other sets. Each run has a
new, empty cache. Finished timings are kept.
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
from tests.system.servers import scorer

_PROGRAM = """
import sys, polars, eanbs
eanbs.Detector.load(sys.argv[2]).predict_table(polars.read_parquet(sys.argv[1]))
"""


def write_tables(data, folder):
    """Write each input. Their labels are made up, since `evaluate` needs some."""
    texts = pl.read_csv(data / "covid2021/test.csv")["text"].to_list()
    posts = sample_posts(Source(path=str(data / "mediaeval2016-unlabelled"), format="mediaeval"), 3000, distinct=False)
    photographs = posts.filter(pl.col("image") != "").unique("image", maintain_order=True)["text", "image"].rows()
    screenshots, videos = [], []
    for number, content in enumerate(render(texts[-100:])):
        (path := folder / f"{number}.jpg").write_bytes(content)
        screenshots.append((CAPTION, str(path)))
    for number, clip in enumerate(islice(cycle(sorted(data.glob("videos/*"))), 100)):
        (path := folder / f"{number}.mp4").write_bytes(clip.read_bytes() + bytes(number))  # No two files are alike.
        videos.append((texts[number], str(path)))
    plain, media = [(text, "") for text in texts], photographs[:30] + screenshots[:15] + videos[:5]
    inputs = {
        "1 post": photographs[:1],
        "100 mixed": media + plain[100:150],
        "10,000 mixed": media + list(islice(cycle(plain[100:1100]), 9950)),
        "100 texts": plain[:100],
        "100 photographs": photographs[:100],
        "100 screenshots": screenshots,
        "100 videos": videos,
    }
    for name, rows in inputs.items():
        table = pl.DataFrame(rows, ["text", "image"], orient="row").with_row_index("id")
        table.with_columns(label=pl.Series(islice(cycle(["real", "fake"]), len(table)))).write_parquet(
            folder / f"{name}.parquet"
        )
    pl.read_csv(data / "checkthat2025/fact_checks.csv").sample(62, seed=0).write_csv(folder / "fact_checks.csv")


@dataclass
class Release:
    programs: Path
    folder: Path

    def __post_init__(self):
        self.bundle, self.index, self.out = (self.folder / name for name in ("pheme/bundle", "index", "out"))

    def eanbs(self, *arguments, cache="out/cache"):
        environment = os.environ | {"EANBS_CACHE": str(self.folder / cache)}
        return measure(self.programs / "eanbs", *arguments, env=environment).seconds

    def time(self, way, table):
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        posts, model, index = (table, "--images", "/"), ("--model", self.bundle), ("--index", self.index)
        match way:
            case "index" | "index, with its encoders cached":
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
            scorer(self.bundle, self.out / "log", programs=self.programs) as (address, _),
            httpx2.Client(base_url=address, timeout=120) as client,
        ):
            for batch in batches:
                client.post("/score/batch", json={"posts": batch}).raise_for_status()
            return time.perf_counter() - began


def cases():
    yield from ((way, "fact_checks.csv") for way in ("index", "index, with its encoders cached"))
    yield from (("score", f"100 {kind}.parquet") for kind in ("texts", "photographs", "screenshots", "videos"))
    for size in ("1 post", "100 mixed", "10,000 mixed"):
        ways = ["score", "Detector", "serve", "match", "review"] + ["evaluate"] * (size != "1 post")
        yield from ((way, f"{size}.parquet") for way in ways)


def main(data, folder, earlier):
    releases = {"earlier": Release(earlier.parent, folder / "earlier"), "now": Release(BIN, folder / "now")}
    if not (inputs := folder / "inputs").exists():
        inputs.mkdir()
        write_tables(data, inputs)
    record = folder / "commands.json"
    seconds = json.loads(record.read_text()) if record.exists() else {}
    for way, table in cases():
        title = f"{way}, {Path(table).stem}"
        for side, release in releases.items():
            if f"{side}: {title}" not in seconds:
                seconds[f"{side}: {title}"] = release.time(way, inputs / table)
                record.write_text(json.dumps(seconds, indent=1))
        before, now = (seconds[f"{side}: {title}"] for side in releases)
        print(f"{title}: {now:.1f} s against {before:.1f} s, {before / now:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
