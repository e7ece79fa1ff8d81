"""Start runs when labels or a day's files arrive or change."""

import json
import random
import time
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from typing import Any

import dagster as dg

from eanbs.config import Params
from eanbs.errors import SOURCE, EanbsError, options_as_settings
from eanbs.operations.arrivals import Arrival, days_in, reading_settings, receipt
from eanbs.operations.releases import Releases
from eanbs.storage.changes import fingerprint
from eanbs.storage.hashing import digest
from eanbs_orchestration.dagster.scope import Scope
from eanbs_orchestration.dvc.dvc_file import listed_data
from eanbs_orchestration.dvc.dvc_setup import source_tables
from eanbs_orchestration.dvc.marks import marks_state

_GRACE = timedelta(hours=6)
"""Run a day, so that its check fails, once it is empty this long after its end (UTC) or its upload stalls this long."""
MARKS_SECONDS = 24 * 3600
_TICK_SECONDS = 30
"""The time budget of a tick. Dagster times a sensor tick out after 60 s."""


def labels_sensor(scope: Scope, job: Any) -> dg.SensorDefinition:
    workspace = scope.workspace

    @dg.sensor(name=scope.name("new_labels"), job=job, default_status=dg.DefaultSensorStatus.RUNNING)
    def new_labels(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Retrains when a source's table is added or changed, and for a desk's new marks at most once a day."""
        try:
            params = Params.load(workspace.params)
            with options_as_settings(SOURCE):
                tables = source_tables(workspace, params)
            # The sensor cursor has hashes of the last run's tables and marks, and when new marks last started a run.
            last_tables, last_marks, last_time = f"{context.cursor or ''}||".split("|")[:3]
            may_take_marks = time.time() - float(last_time or 0) >= MARKS_SECONDS
            marks = marks_state(workspace, params) if may_take_marks else last_marks
        except EanbsError as error:
            return dg.SensorResult(skip_reason=str(error))
        arrival = Arrival.of(*tables)
        if (arrival.fingerprint, marks) == (last_tables, last_marks):
            return dg.SensorResult(skip_reason="No new labels." if may_take_marks else "New marks wait for a day.")
        # Wait for the image folders too: images may arrive after their table, whose posts would train as text-only.
        data = (workspace.root / name for name in listed_data(workspace))
        folders = [path for path in data if path.is_dir()]
        if obstacle := Arrival.of(*tables, *folders).obstacle(params.nightly.settle_seconds):
            return dg.SensorResult(skip_reason=f"Waiting: {obstacle}.")
        cursor = f"{arrival.fingerprint}|{marks}|{last_time if marks == last_marks else time.time()}"
        return dg.SensorResult([dg.RunRequest()], cursor=cursor)

    return new_labels


def inbox_sensor(scope: Scope, job: Any, partitions: dg.DailyPartitionsDefinition) -> dg.SensorDefinition:
    workspace, matching = scope.workspace, [scope.key("fact_check_index"), scope.key("daily_matches")]

    @dg.sensor(name=scope.name("new_posts"), job=job, default_status=dg.DefaultSensorStatus.RUNNING)
    def new_posts(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Scores a day when its files have arrived or changed, and have come to rest."""
        if not Releases(workspace).current():
            return dg.SensorResult(skip_reason="Waiting for the first release.")
        try:
            settings = Params.load(workspace.params).nightly
        except EanbsError as error:
            return dg.SensorResult(skip_reason=str(error))
        inbox, deadline = workspace.root / settings.inbox, time.monotonic() + _TICK_SECONDS
        requested: dict[str, str] = json.loads(context.cursor or "{}")
        runs, matched = [], set(map(str, days_in(workspace.matches)))
        files = fingerprint(*(workspace.root / name for name in settings.fact_checks))
        checks = digest(f"{settings.fact_checks} {files}".encode())[:8]
        days = [day.isoformat() for day in days_in(inbox)]
        strays = (path.name for path in inbox.glob("[!.]*") if path.name not in days or not path.is_dir())
        waiting = [f"{name} is not a folder named like 2030-01-31" for name in islice(strays, 3)]
        for day in _days_to_look_at(days, requested):
            if time.monotonic() > deadline:
                break
            arrival = Arrival.of(inbox / day)
            scored = receipt(workspace.scores, day)
            as_read = f"{arrival.fingerprint} {reading_settings(settings)}"
            state = f"{as_read} {arrival.changed}"  # With the ctime, fixing a file's permissions counts as a change.
            if requested.get(day) == state or (
                scored.exists() and scored.read_text() in (arrival.fingerprint, as_read)
            ):
                # Retry a day's failed matching once the fact-checks' paths or files have changed.
                is_unmatched = (workspace.scores / f"{day}.parquet").exists() and day not in matched
                if is_unmatched and settings.fact_checks and requested.get(f"{day} checks", checks) != checks:
                    requested[f"{day} checks"] = checks
                    runs.append(dg.RunRequest(partition_key=day, asset_selection=matching, asset_check_keys=[]))
                continue
            if not partitions.has_partition_key(day):
                waiting.append(f"{day} is in the future, or so old that Dagster's definitions must be reloaded")
                continue
            if obstacle := arrival.obstacle(settings.settle_seconds):
                waiting.append(f"in {day}, {obstacle}")
                due = time.time() - arrival.changed > _GRACE.total_seconds() + settings.settle_seconds
                state = f"{state} stalled"
            else:
                due = bool(arrival.files) or (
                    day <= _last_due().isoformat() and day not in requested and not scored.exists()
                )
            if due and requested.get(day) != state:
                requested |= {day: state} | ({f"{day} checks": checks} if settings.fact_checks else {})
                runs.append(dg.RunRequest(partition_key=day))
        reason = f"Waiting: {'; '.join(waiting)}." if waiting else "No new posts."
        return dg.SensorResult(runs, None if runs else reason, json.dumps(requested))

    return new_posts


def _last_due() -> date:
    return (datetime.now(UTC) - _GRACE).date() - timedelta(days=1)


def _days_to_look_at(days: list[str], requested: dict[str, str]) -> list[str]:
    """Order the days: the last week first, then older days shuffled, so that none starves if ticks run out of time."""
    due = _last_due().isoformat()
    missing = [due] if due not in days and any(day < due for day in (*days, *requested)) else []
    return [*missing, *days[:7], *random.sample(days[7:], len(days[7:]))]
