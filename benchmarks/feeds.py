"""PHEME in the forms in which feeds come, and the memory that reading a large feed takes.

python -m benchmarks.feeds DATA BUNDLE DIR [pages] [hugging_face] [million]
"""

import gzip
import json
import random
import sys
import time
import zlib
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import BIN, measure
from eanbs.demo import invent_text
from eanbs.post import batched
from tests.image_host import image_host
from tests.system.commands import background, eanbs, wait_for


def compare_with_the_csv(title, posts, data, bundle, folder):
    if not (folder / "csv.parquet").exists():
        eanbs("score", data / "pheme/posts.csv", "--model", bundle, "--out", folder / "csv.parquet")
    eanbs("score", posts, "--model", bundle, "--out", folder / "other.parquet")
    expected, scores = (pl.read_parquet(folder / name) for name in ("csv.parquet", "other.parquet"))
    same = scores["id", "verdict", "status"].equals(expected["id", "verdict", "status"])
    difference = (scores["p_fake"] - expected["p_fake"]).abs().max()
    print(f"{title}: {len(scores):,} posts, the same ids, verdicts and statuses: {same}; largest |Δp| {difference:.1e}")


def x_page(rows, address):
    posts = [{"id": row["id"], "text": row["text"], "attachments": {"media_keys": [row["image"]]}} for row in rows]
    media = [{"media_key": row["image"], "type": "photo", "url": f"{address}/{row['image']}"} for row in rows]
    return json.dumps({"data": posts, "includes": {"media": media}}) + "\n"


def pages(data, bundle, folder):
    """At the first try, the host throttles one URL in 100, drops one in 20 and redirects one in 5."""

    def answer(request, attempt):
        content = (data / "pheme" / request.path.removeprefix("/moved")[1:]).read_bytes()
        draw = zlib.crc32(request.path.encode()) % 100
        if attempt == 1 and draw == 0:
            request.reply(429, Retry_After=1)
        elif attempt == 1 and draw <= 5:
            request.drop(content)
        elif draw >= 80 and not request.path.startswith("/moved"):
            request.reply(302, Location=f"/moved{request.path}")
        else:
            delivered.append(request.path)
            request.reply(200, content)

    rows, delivered = pl.read_csv(data / "pheme/posts.csv", infer_schema=False).to_dicts(), []
    with image_host(answer) as host:
        (folder / "pages.jsonl").write_text("".join(x_page(page, host.url) for page in batched(rows, 100)))
        command = [
            "fetch",
            folder / "pages.jsonl",
            "--out",
            folder / "fetched",
            "--allow-host",
            "127.0.0.1",
            "--rate",
            200,
        ]
        with background(BIN / "eanbs", *command, log=folder / "log"):
            wait_for(lambda: len(delivered) > 700)
        print(eanbs(*command).splitlines()[-1])
    print(f"{len(set(delivered)):,} images, of which the kill made {len(delivered) - len(set(delivered))} come twice")
    compare_with_the_csv("X's pages", folder / "fetched", data, bundle, folder)


def hugging_face(data, bundle, folder):
    posts = pl.read_csv(data / "pheme/posts.csv", infer_schema=False)
    images = [{"bytes": (data / "pheme" / name).read_bytes(), "path": name} for name in posts["image"]]
    table = posts.drop("image").with_columns(label=(pl.col("label") == "rumour").cast(pl.Int64)).to_arrow()
    features = {"info": {"features": {"label": {"names": ["non-rumour", "rumour"], "_type": "ClassLabel"}}}}
    table = table.append_column("image", pa.array(images)).replace_schema_metadata(
        {"huggingface": json.dumps(features)}
    )
    pq.write_table(table, path := folder / "hugging_face.parquet", row_group_size=100)
    compare_with_the_csv("Hugging Face's Parquet", path, data, bundle, folder)
    eanbs("init", folder / "workspace", "--data", path, "--recipe", "small", "--set", "quality.read_words=false")
    eanbs("run", folder / "workspace", "--until", "evaluate")
    print(
        "Trained on it, `small` has an AUC of",
        json.loads((folder / "workspace/reports/metrics.json").read_text())["auc"],
    )


_READ = """
import pathlib, sys
from eanbs.config import Source
from eanbs.sources.reader import FOR_REVIEW, Reader
from eanbs.sources.snapshot import take_snapshot
with take_snapshot(Reader(Source(path=sys.argv[1]), pathlib.Path(), FOR_REVIEW)) as posts:
    assert sum(bool(row.text) for row in posts) == int(sys.argv[2])
"""


def million(data, bundle, folder):
    rng = random.Random(0)
    for count in (100_000, 1_000_000):
        with gzip.open(path := folder / "feed.jsonl.gz", "wt", compresslevel=1) as file:
            for number in range(count):
                record = {"text": invent_text(rng, "flood", True), "createdAt": time.asctime()}
                print(
                    json.dumps({"post": {"uri": f"at://did:example:a/app.bsky.feed.post/{number}", "record": record}}),
                    file=file,
                )
        run = measure(sys.executable, "-c", _READ, path, count)
        print(f"{count:,} of Bluesky's feed items in gzip: {run.seconds:.0f} s, {run.gigabytes:.2f} GB")
    (folder / "bomb.jsonl.zst").write_bytes(pa.compress(b"\n" * 10**8, "zstd", asbytes=True) * 1000)
    (folder / "document.json").write_text("[" + '{"text": "a"},' * 30_000_000 + "{}]")
    for name in ("bomb.jsonl.zst", "document.json"):
        run = measure(
            BIN / "eanbs", "score", folder / name, "--model", bundle, "--out", folder / "no.csv", may_fail=True
        )
        print(f"{run.seconds:.1f} s, {run.gigabytes:.2f} GB: {run.error}")


if __name__ == "__main__":
    data, bundle, folder = (Path(each).resolve() for each in sys.argv[1:4])
    folder.mkdir(parents=True, exist_ok=True)
    studies = {study.__name__: study for study in (pages, hugging_face, million)}
    for chosen in sys.argv[4:] or studies:
        studies[chosen](data, bundle, folder)
