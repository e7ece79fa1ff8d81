"""The review queue's tracing, explanations and speed. WORKSPACE is a finished one on PHEME.

python -m benchmarks.review DATA WORKSPACE DIR [tracing] [words] [speed]
"""

import random
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from eanbs import Detector
from eanbs.config import Source
from eanbs.copies.labelled import LabelledIndex
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.preprocessing.images import CORES, decode
from eanbs.review import queue, why
from eanbs.scoring.chunks import Scorer
from eanbs.scoring.copy_embedder import CopyEmbedder
from eanbs.workspace import Workspace
from tests.edits import EDITS
from tests.helpers import encoded
from tests.system.commands import launch_browser


def tracing(data, workspace, folder):
    known, embedder, shards = (
        LabelledIndex(workspace.labelled),
        CopyEmbedder(workspace.bundle),
        Shards(workspace.images),
    )
    images = known.posts["image"].to_pylist()

    def sources(image):
        return {images[rows[0]] for rows in known.with_picture(embedder.embed(image), lambda: image)}

    def traced(key, edit):
        return key in sources(decode(encoded(EDITS[edit](shards.image(key)), "JPEG", quality=85)))

    keys = random.Random(1).sample(sorted(set(images)), 300)
    files = [path for name in ("mediaeval2015", "weibo") for path in sorted((data / name).rglob("*"))]
    others = [path for path in files if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".gif")]
    with ThreadPoolExecutor(CORES) as pool:
        found = list(pool.map(traced, keys, cycle(EDITS)))
        missed = Counter(edit for edit, hit in zip(cycle(EDITS), found) if not hit)
        print(f"Traced to their source: {sum(found)} of {len(keys)}; missed: {dict(missed)}")
        matches = zip(others, pool.map(lambda path: sources(decode(path.read_bytes())), others), strict=True)
        wrong = {path.name: found for path, found in matches if found}
        print(f"Pictures of other sets that matched: {len(wrong)} of {len(others)}", wrong)


def words(data, workspace, folder):
    rng, detector, shards = random.Random(0), Detector.load(workspace.bundle), Shards(workspace.images)
    moves = []
    for text, key in load_posts(workspace).filter(split="test").select("text", "image").head(60).rows():
        if len(spans := why.words_of(text)) > why.SHOWN:
            image = shards.image(key)
            top = "".join(piece for piece, effect in why.explain(detector, text, image).pieces if effect is None)
            chance = [why.without(text, rng.sample(spans, why.SHOWN)) for _ in range(5)]
            whole, *rest = (each.p_fake for each in detector.predict_many((t, image) for t in (text, top, *chance)))
            moves.append((abs(whole - rest[0]), np.abs(whole - np.array(rest[1:])).mean()))
    top, chance = np.mean(moves, 0)
    print(f"{len(moves)} posts: top words move p_fake by {top:.3f}, random by {chance:.3f}: {top / chance:.1f} times")


def speed(data, workspace, folder):
    """The queue starts by running the job of `eanbs score`, which is timed within it."""
    shutil.rmtree(out := folder / "queue", ignore_errors=True)
    score_snapshot, scoring = queue.score_snapshot, []

    def timed(*job):
        began = time.perf_counter()
        score_snapshot(*job)
        scoring.append(time.perf_counter() - began)

    queue.score_snapshot, began = timed, time.perf_counter()
    source = Source(path=str(data / "mediaeval2015"), format="mediaeval")
    index = queue.build_queue(source, Scorer.of(workspace.bundle), out, workspace.root)
    total = time.perf_counter() - began
    print(f"The queue: {total:.0f} s, {total / scoring[0]:.2f} times the {scoring[0]:.0f} s of scoring")
    print(f"  {len(pl.read_parquet(out / 'scores.parquet')):,} posts, a page of {index.stat().st_size / 1e6:.1f} MB")

    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page()
        actions = {
            "open": lambda: page.goto(index.as_uri()),
            "mark": lambda: page.keyboard.press("f"),
            "undo": lambda: page.keyboard.press("z"),
            "search": lambda: page.locator("#search").fill("shark"),
        }
        for name, action in actions.items():
            began = time.perf_counter()
            action()
            page.evaluate("new Promise(requestAnimationFrame)")
            print(f"  {name}: {1000 * (time.perf_counter() - began):.0f} ms")


if __name__ == "__main__":
    data, root, folder = (Path(each).resolve() for each in sys.argv[1:4])
    studies = {study.__name__: study for study in (tracing, words, speed)}
    for chosen in sys.argv[4:] or studies:
        studies[chosen](data, Workspace(root), folder)
