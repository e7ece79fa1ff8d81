"""Which runs Dagster's sensors ask for."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import polars as pl

from eanbs.demo import write_posts
from eanbs.desk.adding import addition
from eanbs.desk.storage.folder import Desk
from eanbs.desk.work.board import Board
from eanbs.operations.day import Day, add_day_to_desk
from eanbs_orchestration.dagster import sensors
from eanbs_orchestration.definitions import for_workspace
from eanbs_orchestration.dvc import runner
from tests import desks
from tests.helpers import change, run_stages, text_posts, write_table
from tests.nights import AT_ONCE, DAY, publish, score_day


class Sensor:
    """Each tick starts from the cursor that the one before has left."""

    def __init__(self, defs, name):
        self.defs, self.name, self.cursor = defs, name, None

    def tick(self):
        instance = dg.DagsterInstance.ephemeral()
        context = dg.build_sensor_context(cursor=self.cursor, definitions=self.defs, instance=instance)
        result = self.defs.resolve_sensor_def(self.name).evaluate_tick(context)
        self.cursor = result.cursor
        return result


def test_the_sensor_asks_for_each_change_once_and_for_a_missing_day(scratch, monkeypatch):
    change(scratch, {"nightly.settle_seconds": 0})
    now = datetime.now(UTC)
    old, due = (f"{now - timedelta(hours=hours):%F}" for hours in (24 * 40, 30))
    write_table(table := scratch.root / "inbox" / old / "posts.csv", text_posts(2))
    (scratch.root / "inbox/stray.csv").touch()
    sensor = Sensor(for_workspace(scratch.root), "new_posts")

    def tick():
        result = sensor.tick()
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
    sensor.cursor = None
    assert tick() == [due]
    (scratch.root / "moved" / old / "more.csv.part").touch()
    assert "unfinished" in tick()
    monkeypatch.setattr(sensors.time, "time", lambda now=sensors.time.time: now() + 7 * 3600)
    assert tick() == [old]
    assert "unfinished" in tick()


def test_a_day_feeds_the_desk_whose_marks_retrain_once_a_day_from_a_snapshot(scratch, monkeypatch):
    change(scratch, {"nightly.settle_seconds": 0})
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    monkeypatch.setattr(addition, "MAX_POSTS", 8)
    write_posts(scratch.root / "inbox" / DAY / "posts.csv", 9, seed=7, labelled=False)
    scores = pl.read_parquet(score_day(scratch, DAY, release := publish(scratch)).path)
    with Day(scratch, AT_ONCE, DAY) as day:
        add_day_to_desk(day, release)
    board = Board(Desk(scratch.root / "desk"))
    ids = [id for card in desks.cards(board) for claim in desks.ids_of(card) for id in claim]
    assert set(ids) == set(scores.top_k(8, by="p_fake")["id"])
    sensor = Sensor(for_workspace(scratch.root), "new_labels")

    def retrains():
        result = sensor.tick()
        return bool(result.run_requests)

    assert [retrains(), retrains()] == [True, False]
    desks.mark(board, "Ana", "fake", ids[0])
    desks.mark(board, "Ana", "unsure", ids[1])
    assert retrains()
    runner.refresh_sources(scratch)
    desks.mark(board, "Ana", "real", ids[2])
    run_stages(scratch, "ingest", "ingest")
    added = pl.read_parquet(scratch.rows).filter(source=1)
    assert added.select("id", "label", "reason").rows() == [(ids[0], 1, None), (ids[1], None, "no_label")]
    assert added["named_images"][0][0]["key"]
    assert not retrains()
    monkeypatch.setattr(sensors.time, "time", lambda now=sensors.time.time: now() + 25 * 3600)
    assert [retrains(), retrains()] == [True, False]


def test_a_wrong_path_of_fact_checks_keeps_no_day_off_the_desk_and_mending_it_matches_the_day(scratch, monkeypatch):
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    change(scratch, {"nightly.settle_seconds": 0, "nightly.fact_checks": ["checks.csv"]})
    day = f"{datetime.now(UTC):%F}"
    write_posts(scratch.root / "inbox" / day / "posts.csv", 4, seed=7, labelled=False)
    publish(scratch)
    sensor = Sensor(for_workspace(scratch.root), "new_posts")

    def requests():
        result = sensor.tick()
        return [[key.path[0] for key in each.asset_selection or ()] for each in result.run_requests]

    assert requests() == [[]]
    job = sensor.defs.resolve_job_def("score_day")
    assert not job.execute_in_process(partition_key=day, raise_on_error=False).success
    assert desks.all_cards(scratch.root / "desk")
    assert requests() == []
    write_table(scratch.root / "checks.csv", [{"claim": "Tea cures colds"}])
    assert [requests(), requests()] == [[["fact_check_index", "daily_matches"]], []]
