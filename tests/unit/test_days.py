"""A day of the inbox is scored and checked once its files are whole."""

import io
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from itertools import cycle

import polars as pl
import pytest
from PIL import Image

from eanbs import EanbsError
from eanbs.config import Nightly
from eanbs.demo import write_posts
from eanbs.desk.storage.folder import Desk
from eanbs.desk.work.board import Board
from eanbs.operations import checks
from eanbs.operations import day as days
from eanbs.operations.arrivals import Arrival
from eanbs.operations.day import Day, add_day_to_desk
from eanbs.preprocessing.ocr.networks import Ocr
from eanbs.scoring import engine
from eanbs.scoring.batch import score_snapshot
from eanbs.sources.reader import Reader
from eanbs_export import index as indexing
from eanbs_orchestration.definitions import for_workspace
from tests import desks, screenshots
from tests.helpers import change, encoded, picture, text_posts, write_table
from tests.nights import DAY, publish, score_day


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
    score = score_snapshot
    monkeypatch.setattr(
        "eanbs.operations.day.score_snapshot", lambda *job: (score(*job), write_table(table, text_posts(5)))[0]
    )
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
    assert checks.stability_index(expected, {"a": 3})[1] is False
    index, significant = checks.stability_index(expected, {"a": 800, "b": 200})
    assert (round(index, 2), significant) == (0.42, True)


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
    assert for_workspace(scratch.root).resolve_job_def("score_day").execute_in_process(partition_key=today).success
    opened = [file.getvalue() for file in calls["open"] if isinstance(file, io.BytesIO)]
    assert [opened.count(content) for content in files.values()] == [1] * 6
    assert (len(calls["find_lines"]), len(calls["__iter__"])) == (2, 1)
    assert len(pl.read_parquet(scratch.matches / f"{today}.parquet")) == 18
    assert desks.search(Board(Desk(scratch.root / "desk")), "harbour bridge collapsed")


def test_a_column_that_only_the_desk_reads_keeps_no_day_unscored(scratch):
    write_table(scratch.root / "inbox" / DAY / "posts.csv", text_posts(3))
    release = publish(scratch)
    with Day(scratch, Nightly(settle_seconds=0, columns={"event": "story"}), DAY) as day:
        assert days.score_day(day, release).statuses == {"no_image": 3}
        with pytest.raises(EanbsError, match="no 'story' column"):
            add_day_to_desk(day, release)
