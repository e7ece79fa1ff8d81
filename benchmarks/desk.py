"""How many keys the desk takes, how it scales, and how well it traces pictures.

python -m benchmarks.desk DATA BUNDLE DIR [keys] [scale] [tracing] [videos]

BUNDLE lies in a finished workspace on PHEME.
"""

import random
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, cycle
from pathlib import Path

import av
import polars as pl
from playwright.sync_api import expect, sync_playwright

from benchmarks.measure import BIN, measure
from benchmarks.scoring_scale import tiny_workspace
from eanbs import Detector
from eanbs.bundle import Manifest
from eanbs.config import Source
from eanbs.copies.labelled import LabelledIndex
from eanbs.cores import CORES
from eanbs.curation.shards import Shards
from eanbs.desk.adding import addition
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks import Step
from eanbs.desk.work.board import Board
from eanbs.encoders.folder import EncoderFolder
from eanbs.media.examiner import Examiner
from eanbs.post import UnusableImage
from eanbs.preprocessing.images.decoding import decode
from eanbs.storage.cache import MemoryCache
from eanbs.workspace import Workspace
from eanbs_orchestration import creation
from tests import desks
from tests.clips import clip, scenes
from tests.edits import EDITS
from tests.helpers import encoded, run_stages, write_table
from tests.system import servers
from tests.system.commands import launch_browser


def keys(data, bundle, folder):
    """A careful reviewer puts each tick right, among the six lines of a screen, and then marks the ticked posts."""
    posts, addition.EXPLAINED = pl.read_csv(data / "pheme/posts.csv", infer_schema=False), 0
    truth = {row["id"]: {"rumour": "fake", "non-rumour": "real"}[row["label"]] for row in posts.to_dicts()}
    for event in ("charliehebdo", "sydneysiege"):
        shutil.rmtree(desk := folder / f"keys-{event}", ignore_errors=True)
        own = posts.filter(event=event)
        source = Source(path=str(write_table(folder / "event.csv", own.to_dicts())), images=str(data / "pheme"))
        addition.review(
            source, desk, addition.Addition(Tools.of(Detector.load(bundle, lazy=True), None), budget=10_000)
        )
        board, presses, wrong = Board(Desk(desk)), 0, set()
        while card := desks.card(board, deal=True):
            lines = [line for line in card["lines"][:6] if not line["label"]]
            label = truth[desks.ids_in(lines[0])[0]]
            wrong |= {id for id in desks.ticked(card) if truth[id] != label}
            meant = [truth[desks.ids_in(line)[0]] == label for line in lines]
            one_by_one = sum(line["ticked"] != is_meant for line, is_meant in zip(lines, meant, strict=True))
            presses += min(one_by_one, 1 + meant.count(False)) + 1
            desks.mark(board, "replay", label, *desks.ids_in(*compress(lines, meant)))
        print(f"{event}, {len(own)} posts: {100 * presses / len(own):.0f} keys for 100; {len(wrong)} wrongly ticked")


def scale(data, bundle, folder):
    """The posts are random runs of PHEME's words, without pictures, and the model is tiny."""
    words, rng = " ".join(pl.read_csv(data / "pheme/posts.csv")["text"]).split(), random.Random(0)
    words = [word for word in words if "/" not in word]
    tiny, large = tiny_workspace(folder / "tiny") / "bundle", folder / "large"
    for name in ("small", "large"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name, count in (("small", 2000), ("large", 200_000), ("large", 2000)):
        posts = [{"id": f"{count}-{number}", "text": " ".join(rng.choices(words, k=12))} for number in range(count)]
        table = write_table(folder / "day.csv", posts)
        run = measure(BIN / "eanbs", "review", table, "--model", tiny, "--out", folder / name)
        print(f"Adding {count:,} posts to the {name} desk: {run.seconds:.0f} s, {run.gigabytes:.1f} GB", flush=True)
    began = time.perf_counter()
    with servers.desk(large) as (address, _), sync_playwright() as playwright:
        print(f"Starting the server: {time.perf_counter() - began:.1f} s")
        page = launch_browser(playwright).new_page()
        page.add_init_script("localStorage.who = 'Ana'")

        def timed(action):
            page.evaluate("document.querySelector('#card > *')?.classList.add('before')")
            page.wait_for_timeout(500)  # A key that comes sooner counts as doubled.
            began = time.perf_counter()
            action()
            page.wait_for_function("() => document.querySelector('#card > .heading:not(.before)')", polling="raf")
            return time.perf_counter() - began

        print(f"Opening: {timed(lambda: page.goto(address)):.2f} s")
        marks = [timed(lambda key=key: page.keyboard.press(key)) for key in "fr" * 25]
        print(f"The slowest of 50 marks: {max(marks):.2f} s")
        for query in ("t", "the", "police sydney the", "200000-77777"):
            print(f"Searching for {query!r}: {timed(lambda query=query: page.locator('#search').fill(query)):.2f} s")
        page.click("[data-view=findings]")
        expect(page.locator("#found")).to_contain_text("50")
    print(f"A mark, with 100,000 posts marked before: {slowest_mark_with_a_history(Board(Desk(large))):.2f} s")


def slowest_mark_with_a_history(board):
    query = "SELECT key FROM items ORDER BY id LIMIT 100000"
    board.marks.store(Step("Ben"), [key for (key,) in board.db.execute(query)], "real")
    shown, seconds = desks.card(board, view="beyond", deal=True), []
    for label in ["fake", "real"] * 25:
        began = time.perf_counter()
        board.marks.store(Step("Ana"), [shown["focus"]], label)
        shown = desks.card(board, view="beyond", deal=True)
        seconds.append(time.perf_counter() - began)
    return max(seconds)


def tracing(data, bundle, folder):
    workspace = Workspace(bundle.parent)
    known, shards = LabelledIndex(workspace.labelled), Shards(workspace.images)
    examiner = Examiner.of(EncoderFolder(bundle, Manifest.load(bundle)), MemoryCache(), takes_stills=True)

    def sources(image):
        try:
            return {known.stills[rows[0]][0]["key"] for rows in known.with_picture(examiner.examine(image).stills[0])}
        except UnusableImage:
            return set()

    def traced(key, edit):
        return key in sources(decode(encoded(EDITS[edit](shards.image(key)), "JPEG", quality=85)))

    keys = random.Random(1).sample(sorted({stills[0]["key"] for stills in known.stills if stills}), 300)
    files = [path for name in ("mediaeval2015", "weibo") for path in sorted((data / name).rglob("*"))]
    others = [path for path in files if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".gif")]
    with ThreadPoolExecutor(CORES) as pool:
        found = list(pool.map(traced, keys, cycle(EDITS)))
        missed = Counter(edit for edit, hit in zip(cycle(EDITS), found) if not hit)
        print(f"Traced to their source: {sum(found)} of {len(keys)}; missed: {dict(missed)}")
        wrong = sum(map(bool, pool.map(lambda path: sources(decode(path.read_bytes(), 360)), others)))
        print(f"Pictures of other sets that matched: {wrong} of {len(others)}")


def videos(data, bundle, folder):
    shutil.rmtree(folder := folder / "videos", ignore_errors=True)
    clips = sorted(shutil.copytree(data / "videos", folder / "clips", copy_function=shutil.copyfile).iterdir())
    rows = [
        {"id": path.stem, "text": "", "image": path, "label": "fake" if "chair" in path.name else "real"}
        for path in clips
    ]
    source = Source(path=str(write_table(folder / "clips.csv", rows)))
    run_stages(workspace := creation.create(folder / "work", [source], "small", {}), "ingest", "dedupe")
    print("Groups:", pl.read_parquet(workspace.grouped).group_by("group").agg("id")["id"].to_list())

    original = folder / "clips/chair-orig-22-sd-bar.mp4"
    for number, frame in enumerate(av.open(original).decode(video=0)):
        if number % 33 == 7:
            frame.to_image().save(folder / f"{number}.jpg")
    stills = [{"id": path.stem, "text": "", "image": path.name} for path in folder.glob("*.jpg")]
    board = desks.add(write_table(folder / "stills.csv", stills), folder / "desk", bundle, labelled=workspace.root)
    seen = [row[0] for row in board.db.execute("SELECT seen FROM items")]
    traced = sum("chair" in (each or "") for each in seen)
    print(f"Stills from all through the clip that are traced to it: {traced} of {len(seen)}")

    detector, good = Detector.load(bundle), original.read_bytes()
    files = {
        "A whole clip": good,
        "Its first half": good[: len(good) // 2],
        "A clip with random bytes in it": good[:50_000] + random.Random(0).randbytes(10**6) + good[1_050_000:],
        "An hour-long one": clip([scenes(1)[0].resize((64, 48))] * 3600, rate=1),
        "A playlist": b"#EXTM3U\n#EXTINF:2,\nchair-orig-22-sd-bar.mp4\n",
    }
    for title, content in files.items():
        began, score = time.perf_counter(), detector.predict("A text", content)
        print(f"{title}: {score.status} {score.image_problem or ''} in {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (keys, scale, tracing, videos)}
    for chosen in sys.argv[4:] or studies:
        studies[chosen](*(Path(each).resolve() for each in sys.argv[1:4]))
