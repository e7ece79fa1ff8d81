"""How many fakes the desk shows a reviewer, how many keys it takes, and how it scales."""

import random
import shutil
import time
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import roc_auc_score

from benchmarks.common import EANBS, Data, Existing, Folder, measure, read_strings, run_study, tiny_bundle
from eanbs import Detector
from eanbs.config import Source
from eanbs.desk.adding import addition
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks import Step
from eanbs.desk.work.board import Board
from eanbs.sources.reader import FOR_REVIEW, Reader
from eanbs.training.baselines import tfidf
from eanbs.workspace import Workspace
from eanbs_export.index import build_index
from tests import desks
from tests.helpers import write_table
from tests.system import servers
from tests.system.commands import launch_browser

POSTS, CARDS = 2400, 200
ADDITIONS = (("small", 2000), ("large", 200_000), ("large", 2000))
"""The desk that `scale` adds to, and the number of posts."""
_ON_A_CARD = """
SELECT key, posts.id FROM claims CROSS JOIN items ON claim = claims.id CROSS JOIN posts ON item = items.id
WHERE card = ?
"""


def addition_with(bundle, index=None, budget=None):
    addition.EXPLAINED = 0  # Explanations take time, and no simulated reviewer reads them.
    return addition.Addition(Tools.of(Detector.load(bundle, lazy=True), index), budget=budget)


def replay(desk, is_fake, cards, without=()):
    """Return the cards that hold a fake among the first half of `cards`, and among all. `without` names signals."""
    shutil.rmtree(copy := desk.with_name("replayed"), ignore_errors=True)
    with Desk(shutil.copytree(desk, copy)).opened() as db, db:
        for signal in without:
            db.execute(f"UPDATE claims SET {signal} = NULL")
    board, found = Board(Desk(copy)), []
    while len(found) < cards:
        posts = dict(map(tuple, board.db.execute(_ON_A_CARD, board.lists()["todo"][:1])))
        for label in ("fake", "real"):
            marked = [key for key, id in posts.items() if is_fake[id] == (label == "fake")]
            board.marks.store(Step("replay"), marked, label)
        found.append(any(is_fake[id] for id in posts.values()))
    return sum(found[: cards // 2]), sum(found)


def draw_feed(data, name):
    """Draw a feed's posts. Those of mide22 are thinned to 7% of fakes."""
    posts = read_strings(data / ("mide22/posts.csv" if name == "mide22" else f"infodemic/{name}.csv"))
    if name == "mide22":
        real = posts.filter(label="real")
        posts = pl.concat([real, posts.filter(label="fake").sample(len(real) * 7 // 93, seed=1)])
    return posts.unique("id", maintain_order=True).sample(POSTS, shuffle=True, seed=1).select("id", "text", "label")


def feeds(data: Data, bundle: Existing, folder: Folder):
    """How many fakes a desk puts in front of a reviewer who marks each card with its true labels.

    BUNDLE lies in a workspace that has learnt from covid2021/labelled.csv. The ranker's constants were chosen on `en`
    and `mide22`. Desks in DIR are kept, and each replay works on a copy.
    """
    learnt = pl.read_parquet(Workspace(bundle.parent).grouped).drop_nulls("group")
    for name in ("en", "mide22", "bg", "ar"):
        posts, desk = draw_feed(data, name), folder / f"desk-{name}"
        if not desk.exists():
            index = folder / "index" if name == "mide22" else None
            if index:
                build_index([data / "mide22/fact_checks.csv"], index)
            posts.drop("label").write_csv(table := folder / "feed.csv")
            addition.review(Source(path=str(table)), desk, addition_with(bundle, index))
        labels = posts["label"] == "fake"
        auc = roc_auc_score(labels, pl.read_parquet(desk / "scores.parquet")["p_fake"].fill_null(0))
        baseline = roc_auc_score(labels, tfidf(learnt, posts.with_columns(words=pl.lit(""))))
        print(f"{name}: chance {CARDS * labels.mean():.0f}; the model's AUC {auc:.3f}, and TF-IDF's {baseline:.3f}")
        is_fake = dict(zip(posts["id"], labels, strict=True))
        for title, without in (("With the model", ()), ("With none", ("score",))):
            early, total = replay(desk, is_fake, CARDS, without)
            print(f"  {title}: {early} in {CARDS // 2} cards, {total} in {CARDS}")


def events(data: Data, bundle: Existing, folder: Folder):
    """The same replay on each of PHEME's events, with the scores of the model that left it out.

    DIR is that of `benchmarks.accuracy events`, whose test predictions are the scores. BUNDLE lends only its encoders.
    """
    rows = {row.id: row for row in Reader(Source(path=str(data / "pheme/posts.csv")), Path(), FOR_REVIEW)}
    found = []
    for event in sorted({row.cells["event"] for row in rows.values()}):
        posts = pl.read_parquet(Workspace(folder / f"pheme-aligned-{event}-0").predictions)
        if not (desk := folder / f"desk-{event}").exists():
            others = dict.fromkeys(("agreement", "image_problem", "model")) | {"verdict": "review"}
            scores = [each | others for each in posts["p_fake", "familiar"].to_dicts()]
            addition.add_rows(Desk.make(desk), [rows[id] for id in posts["id"]], scores, addition_with(bundle))
        early, total = replay(desk, dict(posts["id", "label"].rows()), 100)
        print(f"{event}: {early} in 50 cards, {total} in 100")
        found.append((early, total))
    print("Mean: {:.1f} and {:.1f}".format(*np.mean(found, 0)))


def keys(data: Data, bundle: Existing, folder: Folder):
    """How many keys a careful reviewer presses for two of PHEME's events, with a BUNDLE that was trained on PHEME.

    The reviewer puts each tick right, among the six lines of a screen, and then marks the ticked posts.
    """
    posts = read_strings(data / "pheme/posts.csv")
    truth = {row["id"]: {"rumour": "fake", "non-rumour": "real"}[row["label"]] for row in posts.to_dicts()}
    for event in ("charliehebdo", "sydneysiege"):
        shutil.rmtree(desk := folder / f"keys-{event}", ignore_errors=True)
        own = posts.filter(event=event)
        source = Source(path=str(write_table(folder / "event.csv", own.to_dicts())), images=str(data / "pheme"))
        addition.review(source, desk, addition_with(bundle, budget=10_000))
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


def scale(data: Data, folder: Folder):
    """The time to fill a large desk, and to work at it in a browser.

    The posts are random runs of PHEME's words, without pictures, and the model is tiny.
    """
    words = " ".join(pl.read_csv(data / "pheme/posts.csv")["text"]).split()
    words = [word for word in words if "/" not in word]
    rng = random.Random(0)
    bundle = tiny_bundle(folder / "tiny")
    for name in ("small", "large"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name, count in ADDITIONS:
        posts = [{"id": f"{count}-{number}", "text": " ".join(rng.choices(words, k=12))} for number in range(count)]
        table = write_table(folder / "day.csv", posts)
        run = measure(EANBS, "review", table, "--model", bundle, "--out", folder / name)
        print(f"Adding {count:,} posts to the {name} desk: {run}")
    time_in_a_browser(folder / "large")
    slowest = slowest_mark_with_a_history(Board(Desk(folder / "large")))
    print(f"A mark, with 100,000 posts marked before: {slowest:.2f} s")


def time_in_a_browser(desk):
    began = time.perf_counter()
    with servers.desk(desk) as (address, _), sync_playwright() as playwright:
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


if __name__ == "__main__":
    run_study(__doc__, feeds, events, keys, scale)
