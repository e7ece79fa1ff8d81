"""Dagster's UI in a browser, with the sensors and buttons that a user has."""

import json
import re
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import dagster as dg
import polars as pl
import psutil
import pytest
from playwright.sync_api import expect

from eanbs.config import Params
from eanbs.operations.releases import Releases
from eanbs.workspace import Workspace
from eanbs_orchestration.dagster.ui import PIPELINE_PAGE
from eanbs_orchestration.stages import STAGES
from tests.helpers import picture, text_posts, write_table
from tests.system.commands import BIN, background, eanbs, free_port, listening, set_params, stale, wait_for

expect.set_options(timeout=120_000)


class Ui:
    def __init__(self, folder, page):
        self.folder, self.page, self.port = folder, page, free_port()
        page.set_default_timeout(120_000)

    @contextmanager
    def running(self):
        """It ends as in a power cut: every process is killed at once."""
        with background(
            BIN / "eanbs", "ui", self.folder, "--port", self.port, log=self.folder.parent / "log"
        ) as server:
            try:
                wait_for(lambda: listening(self.port), pause=0.2)
                with dg.DagsterInstance.from_config(str(self.folder / ".eanbs/dagster")) as self.instance:
                    yield psutil.Process(server.pid)
            finally:
                for process in psutil.Process(server.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()

    def open(self, path):
        self.page.goto(f"http://127.0.0.1:{self.port}/{path}")

    def shows(self, path, text):
        """Reload a page until it has the text."""

        def has_it():
            self.open(path)
            self.page.wait_for_timeout(4000)
            return self.page.get_by_text(text).count()

        wait_for(has_it)

    def runs(self, job=None):
        return self.instance.get_runs(dg.RunsFilter(job_name=job))

    def finished(self, number, job=None):
        """Wait for the end of a job's run, counting from 1."""
        return wait_for(
            lambda: len(runs := self.runs(job)) >= number and runs[-number].is_finished and runs[-number], 500, 1
        )

    def checks(self, run):
        events = self.instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        return {each.check_name: each.passed for each in (event.dagster_event.event_specific_data for event in events)}

    def unsynced(self, *names):
        """Open "Materialize unsynced" until it lists these assets, and return its dialog."""
        dialog = self.page.locator(".dagster-dialog")

        def lists_them():
            self.open(PIPELINE_PAGE[1:])
            self.page.get_by_role("button", name="Materialize all").locator("xpath=following::button[1]").click()
            self.page.get_by_text("Materialize unsynced").click()
            expect(dialog).to_contain_text(re.compile("Asset Name|up to date"))
            return {stage.name for stage in STAGES if stage.name in dialog.inner_text()} == set(names)

        wait_for(lists_them, pause=3)
        return dialog

    def launch_scoring(self, config):
        self.open("locations/eanbs_orchestration.definitions/jobs/score_posts/playground")
        editor = self.page.locator(".CodeMirror").first
        editor.evaluate(
            "(node, text) => node.CodeMirror.setValue(text)", json.dumps({"ops": {"score": {"config": config}}})
        )
        self.page.wait_for_timeout(2000)
        self.page.get_by_role("button", name="Launch Run").click()


@pytest.fixture
def ui(workspace, page):
    try:
        yield Ui(workspace, page)
    finally:
        page.screenshot(path=workspace.parent / "last.png")


def test_the_assets_are_the_workspace_as_it_is(ui, workspace, page):
    with ui.running() as server:
        family = [server, *server.children(recursive=True)]
        pids = {process.pid for process in family}
        assert {each.laddr.ip for each in psutil.net_connections() if each.pid in pids} == {"127.0.0.1"}
        ui.shows("assets/evaluate", "new_event_auc")  # `eanbs run` made it.
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Open the report").first.click(modifiers=["ControlOrMeta"])
        expect(opened.value.get_by_role("heading", name="Model report")).to_be_visible()

        set_params(workspace, {"train.learning_rate": 0.002})
        ui.unsynced("train", "evaluate", "export").get_by_role("button", name="Materialize 3 assets").click()
        assert ui.finished(1).is_success
        assert stale(workspace) == []
        ui.unsynced()

        ui.open("asset-groups")
        expect(page.get_by_role("button", name="Materialize all")).to_be_enabled()
        good = (workspace / "params.yaml").read_text()
        (workspace / "params.yaml").write_text(good.replace("learning_rate", "lerning_rate"))
        page.get_by_role("button", name="Materialize all").click()
        run = ui.finished(2)
        assert (run.is_failure, run.tags.get("dagster/will_retry")) == (True, "false")
        ui.shows(f"runs/{run.run_id}", "Bad parameter train.lerning_rate")
        (workspace / "params.yaml").write_text(good)

        write_table(workspace / "new.csv", [{"words": "Sharks"}])
        ui.launch_scoring({"posts": "new.csv"})
        ui.shows(f"runs/{ui.finished(3).run_id}", "`columns: {text: NAME}` in the launchpad")
        ui.launch_scoring({"posts": "new.csv", "columns": {"text": "words"}})
        assert ui.finished(4).is_success

        ui.unsynced()  # The mistake in params.yaml has been undone.
        source = Params.load(workspace / "params.yaml").sources[0].model_dump()
        set_params(workspace, {"sources": [source, {"path": "new.csv"}]})
        ui.unsynced(*(stage.name for stage in STAGES))


def test_an_inbox_is_operated_from_when_it_appears_and_through_a_reboot(ui, workspace):
    set_params(workspace, {"nightly.settle_seconds": 0, "nightly.min_groups": 5, "train.precision": 0.9})
    releases, day = Releases(Workspace(workspace)), f"{datetime.now(UTC):%F}"
    with releases.candidate() as candidate:
        first = releases.publish(candidate, None, {})
    with ui.running():
        ui.shows("assets", "export")
        (workspace / "inbox").mkdir()
        wait_for(
            lambda: (workspace / ".eanbs/last_started").exists() and not (workspace / "bundle").exists(), pause=0.1
        )

    with ui.running():
        assert ui.finished(1, "retrain").is_failure
        assert ui.finished(2, "retrain").is_success
        ui.shows("assets/release", releases.current().name)
        eanbs("rollback", workspace)
        ui.shows("assets/release", first.name)
        assert "is in use" in eanbs("ui", workspace, "--port", ui.port, succeeds=False)
        assert "already running" in eanbs("ui", workspace, "--port", free_port(), succeeds=False)

        rows = [{"text": row["text"], "scan": "a.png"} for row in text_posts(3)]
        (upload := workspace / "upload").mkdir()
        picture(0).save(upload / "a.png")
        write_table(upload / "posts.csv", rows)
        upload.rename(workspace / "inbox" / day)
        run = ui.finished(1, "score_day")
        assert ui.checks(run)["images"] is False
        ui.shows("assets/daily_scores?view=checks&checkDetail=images", "nightly.columns")
        set_params(workspace, {"nightly.columns": {"image": "scan"}})
        assert ui.checks(ui.finished(2, "score_day"))["images"] is True
        assert pl.read_parquet(workspace / "scores" / f"{day}.parquet")["status"].to_list() == ["ok"] * 3
        ui.unsynced(*(stage.name for stage in STAGES))  # The desk that the day has made is a new source.


def test_kill_stops_a_ui_that_a_script_started_in_the_background_with_its_run(workspace):
    set_params(workspace, {"train.epochs": 9999, "train.patience": 9999})
    (workspace / "inbox").mkdir()
    (workspace / ".eanbs/last_started").unlink()
    port, as_a_script_would = free_port(), ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    (workspace / ".eanbs/reports_port").write_text(str(reports := free_port()))
    set_params(workspace, {"nightly.settle_seconds": 0})
    command = [*as_a_script_would, BIN / "eanbs", "ui", workspace, "--port", port]
    with background(*command, log=workspace.parent / "log") as server:
        wait_for((workspace / ".eanbs/last_started").exists, pause=0.2)
        assert listening(reports)
        started = psutil.Process(server.pid).children(recursive=True)
        assert any("train" in each.cmdline() for each in started if each.is_running())
        server.terminate()
        server.wait(timeout=120)
        assert not listening(port)
        wait_for(lambda: not [each for each in psutil.wait_procs(started, 1)[1] if each.status() != "zombie"], 60)
