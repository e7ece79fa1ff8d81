"""Run the pipeline through DVC, which alone decides what is stale."""

import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from eanbs.config import Params
from eanbs.desk.storage.folder import MARKS_TABLE
from eanbs.errors import SOURCE, VERBOSE, EanbsError, options_as_settings
from eanbs.operations.held_files import dvc_cache
from eanbs.operations.recent_days import sample_recent_days
from eanbs.storage.files import DAY_SECONDS, remove, remove_drafts
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_file, dvc_setup
from eanbs_orchestration.dvc.dvc_file import load_lock, locked_outputs
from eanbs_orchestration.dvc.marks import desks_of, take_snapshots
from eanbs_orchestration.dvc.stage_inputs import first_with_changed_inputs
from eanbs_orchestration.dvc.stage_process import EVIDENCE, last_started
from eanbs_orchestration.stages import MARKS, STAGES, Stage, find_stage, stages_of

log = logging.getLogger(__name__)

DVC = [sys.executable, "-m", "dvc", "--wait-for-lock"]
_SKIPPED = re.compile(r"Stage '(\w+)' (didn't change|is cached)")

OnLine = Callable[[str], None] | None


def refresh_sources(workspace: Workspace, new_sample: bool = False) -> None:
    """Snapshot the latest marks, and regenerate dvc.yaml from the parameters and the sources.

    The inbox is resampled only on request or if `ingest` is stale anyway, so that two experiments see the same data.
    """
    params = Params.load(workspace.params)  # Load first, so that no lock file is created outside a workspace.
    with workspace.lock("run"):
        for folder in workspace.own_folders:
            remove_drafts(folder, older_than=7 * DAY_SECONDS)
        take_snapshots(workspace)
        has_days = (workspace.root / params.nightly.inbox).is_dir() or workspace.recent_days.is_dir()
        if has_days and (new_sample or not params.nightly.feed_days or _is_ingest_stale(workspace)):
            sample_recent_days(workspace, params.nightly)
    dvc_setup.refresh(workspace, dvc_setup.survey_sources(workspace))


def _is_ingest_stale(workspace: Workspace) -> bool:
    dvc_setup.refresh(workspace)
    return not load_lock(workspace) or not count_fresh(workspace, STAGES[:1])


def count_fresh(workspace: Workspace, stages: Sequence[Stage], seconds: float | None = None) -> int:
    """Count the stages before the first stale one. The caller holds the lock `run`."""
    remove_stale_rwlock(workspace)
    command = [*DVC, "status", "--json"]
    result = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True, timeout=seconds)
    if result.returncode:
        raise EanbsError(f"dvc status failed: {result.stderr.strip()[-300:]}")
    stale = list(json.loads(result.stdout))
    # `dvc status` misses a new desk, and a new table in a folder that could not be made a dependency.
    params = Params.load(workspace.params)
    desks = (desk.folder / MARKS_TABLE for desk in desks_of(workspace, params).values())
    tables = {dvc_file.portable(each, workspace) for each in (*dvc_setup.source_tables(workspace, params), *desks)}
    if MARKS in stale or tables.difference(
        dvc_file.listed_data(workspace), dvc_file.listed_dependencies(workspace, MARKS)
    ):
        stale.append("ingest")
    return next((position for position, stage in enumerate(stages) if stage.name in stale), len(stages))


def bring_up_to_date(
    workspace: Workspace, target: str | None, on_line: OnLine = None, new_sample: bool = False
) -> bool:
    """Run the stale stages, and tell whether all succeeded."""
    with options_as_settings(SOURCE):
        refresh_sources(workspace, new_sample)
    return reproduce(workspace, target, on_line)


def reproduce(workspace: Workspace, target: str | None, on_line: OnLine = None, alone: bool = False) -> bool:
    """Run `dvc repro` to the end, or up to a stage, or for that stage `alone`. `on_line` gets all of its output."""
    params = Params.load(workspace.params)
    stages = stages_of(params)
    if target:
        last = stages.index(find_stage(target, params))
        stages = stages[last if alone else 0 : last + 1]
    arguments = (["--single-item"] if alone else []) + ([target] if target else [])
    with workspace.lock("run") as lock:
        remove_stale_rwlock(workspace)
        _remove_a_damaged_lock(workspace)
        while _run_dvc(workspace, arguments, lock, on_line):
            if not (changed := first_with_changed_inputs(workspace, stages)):
                return True
            # The run cache may also map the new inputs to the stale result, and DVC has no command to clear it.
            remove(dvc_cache(workspace) / "runs")
            if not _run_dvc(workspace, ["--force", "--single-item", changed.name], lock, on_line):
                break
    return False


def _run_dvc(workspace: Workspace, arguments: list[str], lock: int, on_line: OnLine) -> bool:
    last_started(workspace).unlink(missing_ok=True)
    # DVC inherits the lock, so that the next run still waits if DVC outlives this process.
    process = subprocess.Popen(
        [*DVC, "repro", *arguments],
        cwd=workspace.root,
        env=os.environ | ({VERBOSE: "1"} if on_line else {}),
        pass_fds=[lock],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if on_line else None,
        encoding="utf-8",
        errors="replace",
    )
    try:
        for line in filter(str.strip, process.stdout or ()):
            (on_line or _report)(line.rstrip())
        process.wait()
    finally:
        if process.poll() is None:
            kill_process_tree(process)
            remove_stale_rwlock(workspace)
        if process.returncode:
            _restore_outputs(workspace)
    return process.returncode == 0


def _report(line: str) -> None:
    """Log the stages that DVC skipped. A stage that runs logs its own line, and DVC's errors go straight to stderr."""
    log.debug("%s", line)
    if (skipped := _SKIPPED.match(line)) and skipped[1] != MARKS:
        log.info("%s: %s", skipped[1], "restored from DVC's cache" if skipped[2] == "is cached" else "up to date")


def kill_process_tree(process: subprocess.Popen[str]) -> None:
    """Kill DVC and all that it started, since it does not pass a signal on to its stage."""
    for each in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def remove_stale_rwlock(workspace: Workspace) -> None:
    """Delete the stale rwlock of a killed DVC, for which DVC has no command.

    DVC honours the lock as long as its PID exists, and a container may never reap the process.
    """
    path = workspace.root / ".dvc/tmp/rwlock"
    if path.exists():
        for pid in set(re.findall(rb'"pid": (\d+)', path.read_bytes())):
            with suppress(psutil.NoSuchProcess):
                # A zombie has an empty command line, and a process that reused the PID has a different one.
                if "dvc" in " ".join(psutil.Process(int(pid)).cmdline()):
                    return
        path.unlink(missing_ok=True)


def _remove_a_damaged_lock(workspace: Workspace) -> None:
    """Delete a corrupt dvc.lock; the run cache restores finished stages. A merge conflict is left to the user."""
    path = workspace.root / "dvc.lock"
    if path.exists() and not load_lock(workspace) and b"<<<<<<<" not in path.read_bytes():
        path.unlink()


def _restore_outputs(workspace: Workspace) -> None:
    """Restore the previous outputs of a failed or interrupted stage. The stage stays stale.

    DVC deleted them before the stage ran, and a killed stage leaves partial outputs.
    """
    stopped = last_started(workspace).read_text() if last_started(workspace).exists() else None
    partial = {output for stage in STAGES if stage.name == stopped for output in stage.all_outputs} - {*EVIDENCE}
    outputs = [
        path for path in locked_outputs(workspace) if Path(path) in partial or not (workspace.root / path).exists()
    ]
    if outputs:
        command = [*DVC, "checkout", "--quiet", "--force", "--allow-missing", *outputs]
        subprocess.run(command, cwd=workspace.root, capture_output=True)
