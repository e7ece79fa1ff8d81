"""`eanbs serve` beside `eanbs score`, and then at ten times its capacity. The clients share the machine.

python -m benchmarks.serving DATA BUNDLE DIR
"""

import asyncio
import sys
import time
from collections import Counter
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
import psutil

from benchmarks.measure import BIN, measure, sample_posts
from eanbs.config import Source
from tests.system.servers import scorer

CLIENTS = 16
POSTS = 512
OVERLOAD_SECONDS = 40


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


def main(data, bundle, folder):
    folder.mkdir(parents=True, exist_ok=True)
    table = sample_posts(Source(path=str(data / "pheme/posts.csv")), POSTS, distinct=True)

    def batch(posts):
        posts.write_parquet(path := folder / "posts.parquet")
        return measure(
            BIN / "eanbs", "score", path, "--images", data, "--model", bundle, "--out", folder / "s.jsonl"
        ).seconds

    start = min(batch(table.head(1)) for _ in range(2))
    batch_rate = (len(table) - 1) / (batch(table) - start)
    posts = [(text, Path(image).read_bytes()) for text, image in table.select("text", "image").rows()]
    with scorer(bundle, folder / "log") as (address, server):
        results, seconds = asyncio.run(steady(address, posts))
        served = np.array([answer.json()["p_fake"] for answer, _ in results])
        rate = len(posts) / seconds
        print(f"{CLIENTS} clients: {rate:.1f} posts/s, {rate / batch_rate:.0%} of the batch job's {batch_rate:.1f}")
        print(f"  {percentiles([each for _, each in results])}")
        print(f"  largest |Δp|: {np.abs(served - pl.read_ndjson(folder / 's.jsonl')['p_fake'].to_numpy()).max():.1e}")

        results, sent, memory = asyncio.run(overload(address, posts, 10 * rate, psutil.Process(server.pid)))
        print(f"{len(results):,} requests at {sent:.0f} a second, {sent / rate:.1f} times capacity")
        for code, count in Counter(answer.status_code for answer, _ in results).items():
            print(
                f"  {count:,} got {code}: {percentiles([took for each, took in results if each.status_code == code])}"
            )
        print("  peak memory in each quarter, GB:", *(f"{part.max():.2f}" for part in np.array_split(memory, 4)))


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
