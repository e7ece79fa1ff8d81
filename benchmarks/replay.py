"""How many fakes a desk puts in front of a reviewer who marks each card with its true labels.

python -m benchmarks.replay DATA BUNDLE DIR [feeds] [events]

BUNDLE has learnt from covid2021/labelled.csv. `events` needs the runs of `benchmarks.accuracy DATA DIR events`.
The learner's constants were chosen on `en` and `mide22`. Desks in DIR are kept, and each replay works on a copy.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from eanbs.config import Source
from eanbs.desk.adding import addition
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks import Step
from eanbs.desk.work.board import Board
from eanbs.scoring.detector import Detector
from eanbs.sources.reader import FOR_REVIEW, Reader
from eanbs.training.baselines import tfidf
from eanbs.workspace import Workspace
from eanbs_export.index import build_index

POSTS, CARDS = 2400, 200
_ON_A_CARD = """
SELECT key, posts.id FROM claims CROSS JOIN items ON claim = claims.id CROSS JOIN posts ON item = items.id
WHERE card = ?
"""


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
            board.marks.store(
                Step("replay"), [key for key, id in posts.items() if is_fake[id] == (label == "fake")], label
            )
        found.append(any(is_fake[id] for id in posts.values()))
    return sum(found[: cards // 2]), sum(found)


def feed(data, name):
    """Draw a feed's posts. Those of mide22 are thinned to 7% of fakes."""
    posts = pl.read_csv(
        data / ("mide22/posts.csv" if name == "mide22" else f"infodemic/{name}.csv"), infer_schema=False
    )
    if name == "mide22":
        real = posts.filter(label="real")
        posts = pl.concat([real, posts.filter(label="fake").sample(len(real) * 7 // 93, seed=1)])
    return posts.unique("id", maintain_order=True).sample(POSTS, shuffle=True, seed=1).select("id", "text", "label")


def feeds(data, bundle, folder):
    learnt = pl.read_parquet(Workspace(bundle.parent).grouped).drop_nulls("group")
    for name in ("en", "mide22", "bg", "ar"):
        posts, desk, index = feed(data, name), folder / f"desk-{name}", folder / "index" if name == "mide22" else None
        if not desk.exists():
            if index:
                build_index([data / "mide22/fact_checks.csv"], index)
            posts.drop("label").write_csv(table := folder / "feed.csv")
            addition.review(
                Source(path=str(table)), desk, addition.Addition(Tools.of(Detector.load(bundle, lazy=True), index))
            )
        labels, scores = posts["label"] == "fake", pl.read_parquet(desk / "scores.parquet")["p_fake"].fill_null(0)
        aucs = [roc_auc_score(labels, each) for each in (scores, tfidf(learnt, posts.with_columns(words=pl.lit(""))))]
        print(f"{name}: chance {CARDS * labels.mean():.0f}; the model's AUC {aucs[0]:.3f}, and TF-IDF's {aucs[1]:.3f}")
        is_fake = dict(zip(posts["id"], labels, strict=True))
        for title, without in (("With the model", ()), ("With none", ("score",))):
            print(
                f"  {title}: {{}} in 100 cards, {{}} in 200".format(*replay(desk, is_fake, CARDS, without)), flush=True
            )


def events(data, bundle, folder):
    """The scores are the test predictions of the model that left the event out. BUNDLE lends only its encoders."""
    rows, found = {row.id: row for row in Reader(Source(path=str(data / "pheme/posts.csv")), Path(), FOR_REVIEW)}, []
    for event in sorted({row.cells["event"] for row in rows.values()}):
        posts = pl.read_parquet(Workspace(folder / f"pheme-aligned-{event}-0").predictions)
        if not (desk := folder / f"desk-{event}").exists():
            others = dict.fromkeys(("agreement", "image_problem", "model")) | {"verdict": "review"}
            scores = [each | others for each in posts["p_fake", "familiar"].to_dicts()]
            today = addition.Addition(Tools.of(Detector.load(bundle, lazy=True), None))
            addition.add_rows(Desk.make(desk), [rows[id] for id in posts["id"]], scores, today)
        found.append(replay(desk, dict(posts["id", "label"].rows()), 100))
        print(f"{event}: {{}} in 50 cards, {{}} in 100".format(*found[-1]), flush=True)
    print("Mean: {:.1f} and {:.1f}".format(*np.mean(found, 0)))


if __name__ == "__main__":
    addition.EXPLAINED, studies = 0, {study.__name__: study for study in (feeds, events)}
    for chosen in sys.argv[4:] or studies:
        Path(sys.argv[3]).mkdir(parents=True, exist_ok=True)
        studies[chosen](*(Path(each).resolve() for each in sys.argv[1:4]))
