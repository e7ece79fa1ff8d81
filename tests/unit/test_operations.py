import io
import shutil
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import cycle

import dagster as dg
import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from starlette.testclient import TestClient

from eanbs import Detector, EanbsError
from eanbs.bundle import Manifest
from eanbs.config import Nightly, Params
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.demo import write_posts
from eanbs.desk.adding import addition
from eanbs.desk.storage.folder import Desk
from eanbs.desk.work.board import Board
from eanbs.evaluation.summary import summarise
from eanbs.operations import checks, follow_up, gate, inbox
from eanbs.operations.arrivals import Arrival
from eanbs.operations.day import Day
from eanbs.operations.releases import Releases
from eanbs.preprocessing.ocr import Ocr
from eanbs.scoring import engine
from eanbs.sources.reader import Reader
from eanbs_export import index as indexing
from eanbs_orchestration import runner, sensors
from eanbs_orchestration.companion import reports_app
from eanbs_orchestration.definitions import definitions
from tests import desks, screenshots
from tests.edits import EDITS
from tests.helpers import build, change, encoded, picture, run_stages, text_posts, write_table

DAY = "2030-01-31"
AT_ONCE = Nightly(settle_seconds=0, fake_share=0.45)


def publish(workspace):
    """A release that no gate has judged."""
    releases = Releases(workspace)
    with releases.candidate() as candidate:
        return releases.publish(candidate, releases.current(), {})


def score_day(workspace, name, release):
    with Day(workspace, AT_ONCE, name) as day:
        return inbox.score_day(day, release)


def test_files_count_as_whole_only_at_rest(tmp_path):
    (tmp_path / "a.csv").write_text("text\na\n")
    before = Arrival.of(tmp_path)
    assert before.obstacle(0) is None
    assert "changed" in before.obstacle(60)
    with (tmp_path / "a.csv").open("a") as file:
        print("b", file=file, flush=True)
        assert "open for writing" in Arrival.of(tmp_path).obstacle(0)
    assert Arrival.of(tmp_path).fingerprint != before.fingerprint
    (tmp_path / "b.csv.part").touch()
    assert "unfinished" in Arrival.of(tmp_path).obstacle(0)


def test_a_day_that_changes_while_it_is_scored_keeps_its_earlier_scores(scratch, monkeypatch):
    release, table = publish(scratch), scratch.root / "inbox" / DAY / "posts.csv"
    write_table(table, text_posts(3))
    path = score_day(scratch, DAY, release).path
    write_table(table, text_posts(4))
    score = inbox.score_snapshot
    monkeypatch.setattr(inbox, "score_snapshot", lambda *job: (score(*job), write_table(table, text_posts(5)))[0])
    with pytest.raises(EanbsError, match="changed while"):
        score_day(scratch, DAY, release)
    assert len(pl.read_parquet(path)) == 3


def test_each_check_fails_for_its_own_fault(scratch):
    release, folder = publish(scratch), scratch.root / "inbox" / DAY

    def failed():
        return {name for name, each in score_day(scratch, DAY, release).checks.items() if each.problems}

    write_posts(folder / "posts.csv", 80, seed=5, labelled=False)
    assert failed() == set()
    posts = pl.read_csv(folder / "posts.csv")
    (folder / "quiet hour.csv").write_text("id,text\n")
    assert failed() == set()
    (folder / "more posts.txt").write_text("text\na\n")
    assert failed() == {"input"}
    (folder / "more posts.txt").unlink()
    write_table(folder / "late/posts.csv", text_posts(2))
    assert failed() == {"input"}
    shutil.rmtree(folder / "late")
    posts.with_columns(id=pl.lit("1.23e+18")).write_csv(folder / "posts.csv")
    assert failed() == {"input"}
    posts.with_columns(text=pl.lit("Землетрясение разрушило мост, сообщает городской совет сегодня")).write_csv(
        folder / "posts.csv"
    )
    assert failed() == {"drift"}
    posts.write_csv(folder / "posts.csv")
    for image in sorted(folder.glob("images/*"))[:12]:
        image.write_bytes(b"broken")
    assert failed() == {"images"}
    shutil.rmtree(folder / "images")
    assert failed() == {"images", "drift"}
    assert len(pl.read_parquet(scratch.scores / f"{DAY}.parquet")) == 80


def test_drift_needs_more_posts_than_chance_explains():
    expected = {"a": 500, "b": 500}
    assert checks.stability(expected, {"a": 3})[1] is False
    index, significant = checks.stability(expected, {"a": 800, "b": 200})
    assert (round(index, 2), significant) == (0.42, True)


def test_a_release_is_whole_without_the_pipelines_outputs_and_rolls_back(scratch):
    releases = Releases(scratch)
    first, second, third = publish(scratch), publish(scratch), publish(scratch)
    shutil.rmtree(scratch.bundle)
    assert Detector.load(releases.link).predict("OMG").model == third.name[5:]
    assert not any(path.stat().st_mode & 0o222 for path in third.bundle.iterdir())
    assert [releases.roll_back(), releases.roll_back()] == [second, first]
    with pytest.raises(EanbsError, match="none to go back to"):
        releases.roll_back()
    (second.bundle / "head.weights").unlink()
    with pytest.raises(EanbsError, match="missing"):
        releases.roll_back(2)
    assert releases.current() == first
    assert releases.roll_back(3) == releases.current() == third


def test_a_rollback_stands_even_if_the_later_release_is_deleted(scratch):
    first = publish(scratch)
    with (scratch.bundle / "manifest.json").open("a") as file:
        file.write(" ")
    second = publish(scratch)
    Releases(scratch).roll_back()
    shutil.rmtree(second.folder)
    assert gate.release(scratch, Params.load(scratch.params)) == first
    assert publish(scratch).number == 3


def test_a_rollback_while_a_release_is_copied_stands(scratch, monkeypatch):
    first, _ = publish(scratch), publish(scratch)
    with (scratch.bundle / "manifest.json").open("a") as file:
        file.write(" ")
    copy = shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda *paths: (Releases(scratch).roll_back(1), copy(*paths))[1])
    monkeypatch.setattr(gate, "_judge", lambda *evidence: {})
    with pytest.raises(EanbsError, match="changed while the new model was judged"):
        gate.release(scratch, Params.load(scratch.params))
    assert Releases(scratch).current() == first


def test_too_few_posts_or_no_parity_is_a_refusal(scratch):
    with pytest.raises(gate.Refused, match=r"too few posts.*asks for 20"):
        gate.release(scratch, Params.load(scratch.params))
    scratch.summary("export").unlink()
    with pytest.raises(gate.Refused, match="parity"):
        gate.release(scratch, Params.load(scratch.params))
    assert Releases(scratch).all() == []


JUDGES = pl.DataFrame({"label": np.arange(400) % 2, "group": np.arange(400)}).with_columns(
    seen=False, familiar=True, verdict=pl.lit("review"), case=pl.lit("text"), image=pl.lit(None, pl.String)
)


def model_scores(seed, noise=0.0):
    """Models share most of their mistakes. `noise` adds more, which makes a model worse."""
    shared, worse = np.random.default_rng(0).normal(size=(2, 400))
    own = np.random.default_rng(seed).normal(size=400)
    return expit(JUDGES["label"].to_numpy() * 2 + shared + 0.2 * own + noise * worse)


def judged(candidate, current, earlier_loss=0.0, tfidf=None):
    """The gate's evidence, or the reason of its refusal."""
    rivals = {"current": current, "tfidf": model_scores(99, 3) if tfidf is None else tfidf, "majority": np.zeros(400)}
    try:
        return gate.compare(
            summarise(JUDGES.with_columns(p_fake=candidate, **rivals), list(rivals), 0.85, True), earlier_loss, {}
        )
    except gate.Refused as error:
        return str(error)


def test_the_gate_passes_an_equal_model_and_refuses_a_clearly_worse_one():
    equal = [
        judged(model_scores(seed), model_scores(seed + 10), tfidf=model_scores(seed + 20)) for seed in range(1, 11)
    ]
    assert sum(isinstance(each, dict) for each in equal) >= 8
    assert "clearly below the current" in judged(model_scores(1, noise=1), model_scores(2))
    assert "clearly below TF-IDF" in judged(model_scores(1, noise=1), model_scores(1, noise=1), tfidf=model_scores(2))
    assert "majority class" in judged(np.zeros(400), model_scores(2))


def test_small_losses_do_not_add_up_over_releases():
    best = current = model_scores(1)
    loss = 0.0
    for step in range(1, 16):
        candidate = model_scores(step + 1, noise=0.07 * step)
        if isinstance(evidence := judged(candidate, current, loss), dict):
            current, loss = candidate, evidence["loss"]
    assert roc_auc_score(JUDGES["label"], best) - roc_auc_score(JUDGES["label"], candidate) > 0.05
    assert roc_auc_score(JUDGES["label"], best) - roc_auc_score(JUDGES["label"], current) < 0.015


def test_a_refused_model_changes_nothing(scratch, monkeypatch):
    current = publish(scratch)
    scratch.bundle.joinpath("manifest.json").write_text(current.bundle.joinpath("manifest.json").read_text() + " ")
    score = gate._score

    def only_the_current_knows(scorer, posts, shards):
        return score(scorer, posts, shards).with_columns(p_fake=posts["label"] * float(scorer.bundle == current.bundle))

    monkeypatch.setattr(gate, "_score", only_the_current_knows)
    with pytest.raises(gate.Refused, match="majority class"):
        gate.release(scratch, Params.load(scratch.params).updated({"nightly.min_groups": 5}))
    assert Releases(scratch).all() == [current]


def test_copies_of_what_the_current_release_learnt_do_not_judge(scratch, networks, tmp_path):
    """The originals are no longer among the sources."""
    current, old, shards = publish(scratch), load_posts(scratch).drop_nulls("image"), Shards(scratch.images)
    old = old.filter(pl.col("text") != "").unique("group", maintain_order=True)
    train, val, test = (old.filter(split=name).row(0, named=True) for name in ("train", "val", "test"))
    rows = [row | {"split": "train"} for row in text_posts(30, seed=7)]
    cases = {
        "edited picture": (None, EDITS["captioned"](shards.image(train["image"]))),
        "validation picture": (None, shards.image(val["image"])),
        "reworded": (f"RT @someone: {train['text']} wow", picture(901)),
        "old test post": (test["text"], shards.image(test["image"])),
        "new": (None, picture(902)),
    }
    (data := tmp_path / "data").mkdir()
    for (id, (text, image)), other in zip(cases.items(), text_posts(5, seed=8), strict=True):
        image.save(data / f"{id}.jpg")
        rows.append({**other, "id": id, "text": text or other["text"], "image": f"{id}.jpg", "split": "test"})
    newer = build(tmp_path / "work", write_table(data / "posts.csv", rows), networks, until="split")
    assert set(gate.posts_new_to_both(load_posts(newer), Shards(newer.images), current)["id"]) == {
        "old test post",
        "new",
    }


def test_the_sensor_asks_for_each_change_once_and_for_a_missing_day(scratch, monkeypatch):
    change(scratch, {"nightly.settle_seconds": 0})
    now = datetime.now(UTC)
    old, due = (f"{now - timedelta(hours=hours):%F}" for hours in (24 * 40, 30))
    write_table(table := scratch.root / "inbox" / old / "posts.csv", text_posts(2))
    (scratch.root / "inbox/stray.csv").touch()
    defs, cursor = definitions(scratch), None

    def tick():
        nonlocal cursor
        context = dg.build_sensor_context(cursor=cursor, definitions=defs, instance=dg.DagsterInstance.ephemeral())
        result = defs.resolve_sensor_def("new_posts").evaluate_tick(context)
        cursor = result.cursor
        return [request.partition_key for request in result.run_requests] or result.skip_message

    assert "first release" in tick()
    release = publish(scratch)
    assert tick() == [due, old]
    assert "stray.csv is not a folder" in tick()
    with table.open("a") as file:
        print("p9,half a", file=file, flush=True)
        assert "open for writing" in tick()
    assert tick() == [old]

    # Neither a lost cursor nor a moved inbox rescores a day, but a stalled upload is run to fail its check.
    score_day(scratch, old, release)
    (scratch.root / "inbox").rename(scratch.root / "moved")
    change(scratch, {"nightly.inbox": "moved"})
    cursor = None
    assert tick() == [due]
    (scratch.root / "moved" / old / "more.csv.part").touch()
    assert "unfinished" in tick()
    monkeypatch.setattr(sensors.time, "time", lambda now=sensors.time.time: now() + 7 * 3600)
    assert tick() == [old]
    assert "unfinished" in tick()


def test_releases_share_unchanged_files_and_no_change_in_the_workspace_reaches_them(scratch):
    releases, name = Releases(scratch), "head.weights"
    published = []
    for _ in range(2):
        with releases.candidate() as candidate:
            published.append(releases.publish(candidate, releases.current(), {}))
    assert (published[0].bundle / name).samefile(published[1].bundle / name)
    (scratch.bundle / name).write_bytes(b"edited in place")
    shutil.rmtree(published[0].folder)
    Manifest.load(published[1].bundle).verify(published[1].bundle)


def test_a_day_feeds_the_desk_whose_marks_retrain_once_a_day_from_a_snapshot(scratch, monkeypatch):
    change(scratch, {"nightly.settle_seconds": 0})
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    monkeypatch.setattr(addition, "MAX_POSTS", 8)
    write_posts(scratch.root / "inbox" / DAY / "posts.csv", 9, seed=7, labelled=False)
    scores = pl.read_parquet(score_day(scratch, DAY, release := publish(scratch)).path)
    with Day(scratch, AT_ONCE, DAY) as day:
        follow_up.add_day_to_desk(day, release)
    board = Board(Desk(scratch.root / "desk"))
    ids = [id for card in desks.cards(board) for claim in desks.ids_of(card) for id in claim]
    assert set(ids) == set(scores.top_k(8, by="p_fake")["id"])
    defs, cursor = definitions(scratch), None

    def retrains():
        nonlocal cursor
        context = dg.build_sensor_context(cursor=cursor, definitions=defs, instance=dg.DagsterInstance.ephemeral())
        result = defs.resolve_sensor_def("new_labels").evaluate_tick(context)
        cursor = result.cursor
        return bool(result.run_requests)

    assert [retrains(), retrains()] == [True, False]
    desks.mark(board, "Ana", "fake", ids[0])
    desks.mark(board, "Ana", "unsure", ids[1])
    assert retrains()
    runner.look_at_sources(scratch)
    desks.mark(board, "Ana", "real", ids[2])
    run_stages(scratch, "ingest", "ingest")
    added = pl.read_parquet(scratch.rows).filter(source=1)
    assert added.select("id", "label", "reason").rows() == [(ids[0], 1, None), (ids[1], None, "no_label")]
    assert added["named_images"][0][0]["key"]
    assert not retrains()
    monkeypatch.setattr(sensors.time, "time", lambda now=sensors.time.time: now() + 25 * 3600)
    assert [retrains(), retrains()] == [True, False]


def test_a_night_parses_its_table_and_decodes_and_reads_each_picture_once(scratch, networks, tmp_path, monkeypatch):
    today = f"{datetime.now(UTC):%F}"
    folder = scratch.root / "inbox" / today
    files = {f"{number}.jpg": encoded(picture(700 + number), "JPEG") for number in range(4)}
    files |= {f"{n}.png": encoded(screenshots.tweet(f"The harbour bridge number {n} has collapsed")) for n in range(2)}
    # Each picture is in several posts, and in each of the scorer's windows.
    write_table(folder / "posts.csv", [row | {"image": name} for row, name in zip(text_posts(18), cycle(files))])
    for name, content in files.items():
        (folder / name).write_bytes(content)
    fact_checks = write_table(tmp_path / "checks.csv", [{"id": "1", "claim": "The harbour bridge has collapsed"}])
    change(scratch, {"nightly.settle_seconds": 0, "nightly.fact_checks": [str(fact_checks)]})
    publish(scratch)
    monkeypatch.setattr(indexing, "TEXT_WEIGHTS", networks["text.encoder"])
    monkeypatch.setattr(indexing, "COPY_WEIGHTS", networks["dedupe.encoder"])
    monkeypatch.setattr(engine, "WINDOW", 6)
    calls = defaultdict(list)

    def note_calls(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda first, *a, **b: (calls[name].append(first), original(first, *a, **b))[1]
        )

    note_calls(Image, "open")
    note_calls(Ocr, "find_lines")
    note_calls(Reader, "__iter__")
    assert definitions(scratch).resolve_job_def("score_day").execute_in_process(partition_key=today).success
    opened = [file.getvalue() for file in calls["open"] if isinstance(file, io.BytesIO)]
    assert [opened.count(content) for content in files.values()] == [1] * 6
    assert (len(calls["find_lines"]), len(calls["__iter__"])) == (2, 1)
    assert len(pl.read_parquet(scratch.matches / f"{today}.parquet")) == 18
    assert desks.search(Board(Desk(scratch.root / "desk")), "harbour bridge collapsed")


def test_a_column_that_only_the_desk_reads_keeps_no_day_unscored(scratch):
    write_table(scratch.root / "inbox" / DAY / "posts.csv", text_posts(3))
    release = publish(scratch)
    with Day(scratch, Nightly(settle_seconds=0, columns={"event": "story"}), DAY) as day:
        assert inbox.score_day(day, release).statuses == {"no_image": 3}
        with pytest.raises(EanbsError, match="no 'story' column"):
            follow_up.add_day_to_desk(day, release)


def test_a_wrong_path_of_fact_checks_keeps_no_day_off_the_desk_and_mending_it_matches_the_day(scratch, monkeypatch):
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    change(scratch, {"nightly.settle_seconds": 0, "nightly.fact_checks": ["checks.csv"]})
    day = f"{datetime.now(UTC):%F}"
    write_posts(scratch.root / "inbox" / day / "posts.csv", 4, seed=7, labelled=False)
    publish(scratch)
    defs, cursor = definitions(scratch), None

    def requests():
        nonlocal cursor
        context = dg.build_sensor_context(cursor=cursor, definitions=defs, instance=dg.DagsterInstance.ephemeral())
        result = defs.resolve_sensor_def("new_posts").evaluate_tick(context)
        cursor = result.cursor
        return [[key.path[0] for key in each.asset_selection or ()] for each in result.run_requests]

    assert requests() == [[]]
    assert not defs.resolve_job_def("score_day").execute_in_process(partition_key=day, raise_on_error=False).success
    assert desks.all_cards(scratch.root / "desk")
    assert requests() == []
    write_table(scratch.root / "checks.csv", [{"claim": "Tea cures colds"}])
    assert [requests(), requests()] == [[["fact_check_index", "daily_matches"]], []]


def test_a_report_that_is_being_written_asks_for_itself_again(scratch):
    client = TestClient(reports_app(scratch))
    assert client.get("/report.html").status_code == 200
    scratch.report.unlink()
    assert client.get("/report.html").headers["Refresh"]
