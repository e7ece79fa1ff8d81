"""The speed of scoring, of a first run, of each command and of the server."""

import asyncio
import base64
import json
import shutil
import sys
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

import httpx2
import numpy as np
import polars as pl
import psutil

from benchmarks.common import (
    CAPTION,
    EANBS,
    Data,
    Existing,
    Folder,
    Program,
    as_screenshots,
    measure,
    measure_one_and_all,
    pheme_posts,
    run_study,
    sample_posts,
    trained_workspace,
)
from eanbs import Detector
from eanbs.config import Source
from eanbs.post import batched
from eanbs.runtime import Graph
from tests.system.servers import scorer

SCORED_POSTS = 300
ROUNDS = 2
MODELS = {"pheme": [], "pheme-small": ["--recipe", "small"], "pheme-all": ["--set", "model.all_encoders=true"]}
SERVED_POSTS = 512
CLIENTS = 16
OVERLOAD_SECONDS = 40

_PREDICT_TABLE = """
import sys, polars, eanbs
eanbs.Detector.load(sys.argv[2]).predict_table(polars.read_parquet(sys.argv[1]))
"""


def scoring(data: Data, folder: Folder, earlier: Program):
    """`eanbs score` beside an earlier release's, on PHEME's posts as they come, repeats included.

    EARLIER is the `eanbs` command of that release's environment. Finished workspaces in DIR are kept. The releases take
    turns, since a shared machine's speed drifts.
    """
    programs = {"earlier": earlier, "now": EANBS}
    models = [("earlier", "pheme"), ("now", "pheme-small"), ("earlier", "pheme-all"), ("now", "pheme")]
    for side, name in models:
        trained_workspace(folder / side / name, data / "pheme/posts.csv", *MODELS[name], program=programs[side])
    posts = pheme_posts(data, SCORED_POSTS + 1, distinct=False)
    table = folder / "speed.parquet"
    runs = {model: [] for model in models}
    for side, name in models * ROUNDS:
        options = ("--images", data, "--model", folder / side / name / "bundle", "--out", folder / "speed.csv")
        runs[side, name].append(measure_one_and_all(posts, table, programs[side], "score", table, *options))
    for (side, name), rounds in runs.items():
        rate = median(SCORED_POSTS / (many.seconds - one.seconds) for one, many in rounds)
        start = median(one.seconds for one, _ in rounds)
        metrics = json.loads((folder / side / name / "reports/metrics.json").read_text())
        encoders = {each["name"]: each["runs"] for each in metrics["encoders"]}
        print(f"{side} {name}: {rate:.1f} posts/s, start {start:.1f} s, AUC {metrics['auc']:.3f}, {encoders}")


def first_run(data: Data, folder: Folder, earlier: Program):
    """`eanbs demo` and a first run on 1,000 texts, beside an earlier release's.

    EARLIER is as for `scoring`. The weights are already downloaded, and the cache is empty.
    """
    table = folder / "texts.csv"
    pl.read_csv(data / "covid2021/labelled.csv").sample(1000, seed=0).write_csv(table)
    for job, command in (("demo", "demo"), ("texts", "run")):
        for side, program in (("earlier", earlier), ("now", EANBS)):
            work, cache = folder / side / job, folder / side / "first cache"
            for each in (work, cache):
                shutil.rmtree(each, ignore_errors=True)
            if job == "texts":
                measure(program, "init", work, "--data", table)
            run = measure(program, command, work, cache=cache)
            print(f"{side} {job}: {run.processor_seconds:.0f} processor seconds, in {run.seconds:.0f} s")


def write_inputs(data, folder):
    """Write the inputs of `commands`. Their labels are made up, since `evaluate` needs some."""
    folder.mkdir()
    texts = pl.read_csv(data / "covid2021/test.csv")["text"].to_list()
    tables = (pl.read_csv(data / name)["text"] for name in ("covid2021/labelled.csv", "mide22/posts.csv"))
    many = pl.concat(tables).unique(maintain_order=True).head(9950)
    posts = sample_posts(Source(path=str(data / "mediaeval2016-unlabelled"), format="mediaeval"), 3000, distinct=False)
    photographs = posts.filter(pl.col("image") != "").unique("image", maintain_order=True)["text", "image"].rows()
    screenshots, videos = [], []
    for number, content in enumerate(as_screenshots(texts[-15:])):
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
        labels = pl.Series(islice(cycle(["real", "fake"]), len(table)))
        table.with_columns(label=labels).write_parquet(folder / f"{name}.parquet")
    pl.read_csv(data / "checkthat2025/fact_checks.csv").sample(62, seed=0).write_csv(folder / "fact_checks.csv")


def time_command(way, table, bundle, folder):
    index, out = folder / "index", folder / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    if way == "index":
        shutil.rmtree(index, ignore_errors=True)
        return measure(EANBS, "index", table, "--out", index, cache=folder / "index cache").seconds
    if way == "Detector":
        return measure(sys.executable, "-P", "-c", _PREDICT_TABLE, table, bundle).seconds
    if way == "serve":
        return time_server(table, bundle, out / "log")
    options = {
        "score": ("--model", bundle, "--out", out / "scores.csv"),
        "match": ("--index", index, "--out", out / "matches.csv"),
        "review": ("--model", bundle, "--index", index, "--out", out / "desk"),
        "evaluate": ("--model", bundle, "--out", out / "report"),
    }
    return measure(EANBS, way, table, "--images", "/", *options[way], cache=out / "cache").seconds


def time_server(table, bundle, log):
    posts = [
        {"text": text, "image": base64.b64encode(Path(image).read_bytes()).decode() if image else None}
        for text, image in pl.read_parquet(table)["text", "image"].rows()
    ]
    with_media = [post for post in posts if post["image"]]
    batches = [*batched(with_media, 2), *batched((post for post in posts if not post["image"]), 64)]
    began = time.perf_counter()
    with scorer(bundle, log) as (address, _), httpx2.Client(base_url=address, timeout=120) as client:
        for batch in batches:
            client.post("/score/batch", json={"posts": batch}).raise_for_status()
        return time.perf_counter() - began


def cases():
    yield "index", "fact_checks.csv"
    yield "score", "100 texts.parquet"
    for size in ("1 post", "100 mixed", "10,000 mixed"):
        ways = ["score", "Detector", "serve", "match", "review"] + ["evaluate"] * (size != "1 post")
        yield from ((way, f"{size}.parquet") for way in ways)


def commands(data: Data, bundle: Existing, folder: Folder):
    """How long each way of using the product takes, from its start to its end.

    No two posts are alike, and none is from PHEME. Each run has a new, empty cache. Finished timings in DIR are kept.
    """
    inputs, record = folder / "inputs", folder / "commands.json"
    if not inputs.exists():
        write_inputs(data, inputs)
    seconds = json.loads(record.read_text()) if record.exists() else {}
    for way, table in cases():
        if (title := f"{way}, {Path(table).stem}") not in seconds:
            seconds[title] = time_command(way, inputs / table, bundle, folder)
            record.write_text(json.dumps(seconds, indent=1))
        print(f"{title}: {seconds[title]:.1f} s")


def profile(data: Data, bundle: Existing):
    """Where a post's processor time goes, graph by graph."""
    posts = pheme_posts(data, 128, distinct=True)
    detector = Detector.load(bundle, "cpu")
    spent, run = Counter(), Graph.run

    def timed_run(graph, arrays):
        start = time.thread_time()
        result = run(graph, arrays)
        spent[next(iter(graph.shapes))] += time.thread_time() - start
        return result

    with patch.object(Graph, "run", timed_run):
        start = time.process_time()
        list(detector.predict_many(posts.select("text", "image").rows()))
        spent["all else"] = time.process_time() - start - spent.total()
    parts = (f"{name} {1000 * seconds / len(posts):.0f} ms" for name, seconds in spent.items())
    print(f"Processor time a post at {detector.precision}:", ", ".join(parts))


async def ask(client, text, image):
    began = time.perf_counter()
    answer = await client.post("/score", data={"text": text}, files={"image": ("image", image)})
    return answer, time.perf_counter() - began


async def steady(address, posts):
    """Each client sends its next post as soon as it has an answer."""
    waiting, results = iter(enumerate(posts)), {}

    async def keep_asking(client):
        for at, post in waiting:
            results[at] = await ask(client, *post)

    async with httpx2.AsyncClient(base_url=address, timeout=120) as client:
        began = time.perf_counter()
        await asyncio.gather(*(keep_asking(client) for _ in range(CLIENTS)))
    return [results[at] for at in range(len(posts))], time.perf_counter() - began


async def overload(address, posts, rate, process):
    """Requests leave on time, whether or not earlier ones were answered. No text or file repeats."""
    memory, requests = [], []
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=1)
    async with httpx2.AsyncClient(base_url=address, timeout=120, limits=limits) as client:
        began = time.perf_counter()
        for number in range(round(rate * OVERLOAD_SECONDS)):
            await asyncio.sleep(began + number / rate - time.perf_counter())
            text, image = posts[number % len(posts)]
            requests.append(asyncio.create_task(ask(client, f"{number} {text}", image + str(number).encode())))
            memory.append(process.memory_info().rss / 1e9)
        sent = len(requests) / (time.perf_counter() - began)
        return await asyncio.gather(*requests), sent, memory


def percentiles(seconds):
    return "p50 {:.0f} ms, p99 {:.0f} ms".format(*np.percentile(seconds, [50, 99]) * 1000)


def server(data: Data, bundle: Existing, folder: Folder):
    """`eanbs serve` beside `eanbs score`, and then at ten times its capacity. The clients share the machine."""
    sample = pheme_posts(data, SERVED_POSTS, distinct=True)
    table, out = folder / "posts.parquet", folder / "scores.jsonl"

    def batch_seconds(posts):
        posts.write_parquet(table)
        return measure(EANBS, "score", table, "--images", data, "--model", bundle, "--out", out).seconds

    start = min(batch_seconds(sample.head(1)) for _ in range(2))
    batch_rate = (len(sample) - 1) / (batch_seconds(sample) - start)
    posts = [(text, Path(image).read_bytes()) for text, image in sample.select("text", "image").rows()]
    with scorer(bundle, folder / "log") as (address, process):
        results, seconds = asyncio.run(steady(address, posts))
        served = np.array([answer.json()["p_fake"] for answer, _ in results])
        rate = len(posts) / seconds
        print(f"{CLIENTS} clients: {rate:.1f} posts/s, {rate / batch_rate:.0%} of the batch job's {batch_rate:.1f}")
        print(f"  {percentiles([each for _, each in results])}")
        print(f"  largest |Δp|: {np.abs(served - pl.read_ndjson(out)['p_fake'].to_numpy()).max():.1e}")

        results, sent, memory = asyncio.run(overload(address, posts, 10 * rate, psutil.Process(process.pid)))
        print(f"{len(results):,} requests at {sent:.0f} a second, {sent / rate:.1f} times capacity")
        for code, count in Counter(answer.status_code for answer, _ in results).items():
            latencies = [took for answer, took in results if answer.status_code == code]
            print(f"  {count:,} got {code}: {percentiles(latencies)}")
        print("  peak memory in each quarter, GB:", *(f"{part.max():.2f}" for part in np.array_split(memory, 4)))


if __name__ == "__main__":
    run_study(__doc__, scoring, first_run, commands, profile, server)
