"""The commands of infra/compose.yaml, run natively on PostgreSQL, with the sensors in charge."""

import random
import re
import shutil
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import dagster as dg
import polars as pl
import pytest
import yaml
from playwright.sync_api import expect

from eanbs.demo import draw_picture, invent_text
from eanbs.operations.releases import Releases
from eanbs.workspace import Workspace
from tests.desks import all_cards
from tests.helpers import write_table
from tests.system import servers
from tests.system.commands import BIN, ROOT, background, eanbs, free_port, init, run, set_params, wait_for

SERVICES = yaml.safe_load((ROOT / "infra/compose.yaml").read_text())["services"]


def deliver(folder, name, count, seed, new_kind=0.0):
    """The picture gives a fake away and the text hints at it, but a new kind of post is told by one word."""
    rng, rows = random.Random(seed), []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        fake, new, image = number % 2 == 1, rng.random() < new_kind, f"images/{seed}-{number}.jpg"
        draw_picture(rng, lurid=rng.random() < 0.5 if new else fake).save(folder / image)
        text = invent_text(rng, "flood", rng.random() < (0.5 if new else 0.3 + 0.4 * fake))
        text += f" {['debunked', 'exposed'][fake]}" * new
        rows.append({"id": f"{seed}-{number}", "text": text, "image": image, "label": ["real", "fake"][fake]})
    write_table(folder / f"{name}.part", rows).rename(folder / name)


@pytest.fixture
def work(tmp_path, networks):
    deliver(tmp_path / "labels", "first.csv", 120, seed=0)
    settings = networks | {"nightly.settle_seconds": 2, "nightly.min_groups": 5, "nightly.fake_share": 0.5}
    claims = [{"id": "sharks", "claim": "Floodwater unleashed sharks on a school."}]
    settings["nightly.fact_checks"] = f"[{write_table(tmp_path / 'checks.csv', claims)}]"
    folder = init(tmp_path / "work", tmp_path / "labels", settings)
    (folder / "inbox").mkdir()
    return folder


@pytest.fixture
def deployment(work, tmp_path, monkeypatch):
    port = free_port()
    with ExitStack() as stack:
        (home := tmp_path / "home").mkdir()
        shutil.copy(ROOT / "infra/dagster.postgres.yaml", home / "dagster.yaml")
        variables = stack.enter_context(servers.postgres(tmp_path / "postgres.log"))
        for name, value in (variables | {"DAGSTER_HOME": str(home), "EANBS_WORKSPACE": str(work)}).items():
            monkeypatch.setenv(name, value)
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(home)))
        for service in ("webserver", "daemon"):
            program, *options = (
                {"0.0.0.0": "127.0.0.1", "3000": port}.get(each, each) for each in SERVICES[service]["command"]
            )
            stack.enter_context(background(BIN / program, *options, log=tmp_path / f"{service}.log", cwd=home))
        yield instance, f"http://127.0.0.1:{port}"


def test_two_nights(work, deployment, tmp_path, page):
    instance, address = deployment
    releases = Releases(Workspace(work))
    one, two, drifted, empty = (f"{datetime.now(UTC) - timedelta(days=ago):%F}" for ago in (6, 5, 4, 3))

    def finished(job, count, day=None):
        def ended():
            chosen = dg.RunsFilter(job_name=job, tags=day and {"dagster/partition": day})
            return len(runs := [each for each in instance.get_runs(chosen) if each.is_finished]) >= count and runs[0]

        return wait_for(ended, 600, pause=1)

    def checks(day):
        events = instance.all_logs(finished("score_day", 1, day).run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        return {each.check_name: each.passed for each in (event.dagster_event.event_specific_data for event in events)}

    def gate(count):
        retraining = finished("retrain", count)
        assert retraining.is_success
        last = instance.all_logs(retraining.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)[-1]
        check = last.dagster_event.event_specific_data
        assert "its AUC is" in check.description
        return check.passed, re.split("[-:]", check.description)[0]

    def scored_by(day):
        (model,) = pl.read_parquet(work / "scores" / f"{day}.parquet")["model"].unique()
        return releases.find(model).number

    deliver(work / "inbox" / one, "posts.csv", 60, seed=11)
    assert finished("retrain", 1).is_success
    assert checks(one) == {"input": True, "images": True, "drift": True}
    assert finished("score_day", 1, one).is_success
    assert len(pl.read_parquet(work / "scores/matches" / f"{one}.parquet")) == 60
    assert any(line["checks"] for card in all_cards(work / "desk") for line in card["lines"])

    deliver(tmp_path / "labels", "second.csv", 160, seed=1, new_kind=1)
    assert finished("retrain", 2).is_success
    deliver(work / "inbox" / two, "posts.csv", 60, seed=12)  # It is like the day that the model learnt from.
    (work / "inbox" / drifted).mkdir()
    (work / "inbox" / drifted / "posts.csv").write_text("text\n" + "".join(f"地震 {n}\n" for n in range(60)))
    (work / "inbox" / empty).mkdir()
    (work / "inbox" / empty / "posts.csv").write_text("id,text,image\n")
    assert gate(2) == (True, "Released 0002")
    set_params(work, {"model.blend": False, "train.epochs": 1})
    deliver(tmp_path / "labels", "third.csv", 4, seed=2)
    assert gate(3) == (False, "Not released")
    assert checks(two) == {"input": True, "images": True, "drift": True}
    assert checks(drifted) == {"input": True, "images": False, "drift": False}
    assert checks(empty) == {"input": False}
    assert (scored_by(one), scored_by(two), releases.current().number) == (1, 2, 2)

    eanbs("rollback", work)
    job = ["-m", "eanbs_orchestration.definitions", "--job", "score_day"]
    run(BIN / "dagster", "job", "backfill", *job, "--partitions", two, "--noprompt", cwd=tmp_path)
    assert finished("score_day", 2, two).is_success
    assert scored_by(two) == 1
    page.goto(f"{address}/assets/daily_scores?view=partitions&partition={two}")
    expect(page.get_by_text(releases.current().name).first).to_be_visible(timeout=60_000)
