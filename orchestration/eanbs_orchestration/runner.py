"""Run the pipeline through DVC, which alone decides what is stale."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from eanbs.config import Params
from eanbs.errors import SOURCE, EanbsError, options_as_settings
from eanbs.files import write_text
from eanbs.operations.recent_days import sample_recent_days
from eanbs.workspace import Workspace
from eanbs_orchestration import dvc_setup
from eanbs_orchestration.dvc_file import load_lock, locked_outputs
from eanbs_orchestration.locks import locked
from eanbs_orchestration.marks import take_snapshots
from eanbs_orchestration.stage_inputs import doubtful_stages, drop_receipts
from eanbs_orchestration.stage_process import EVIDENCE, last_started
from eanbs_orchestration.stages import STAGES

DVC = [sys.executable, "-m", "dvc", "--wait-for-lock"]


def look_at_sources(workspace: Workspace, new_marks: bool) -> None:
    """Rewrite dvc.yaml from the parameters and the sources. `new_marks` first takes the latest marks and days."""
    if new_marks:
        params = Params.load(workspace.params)  # A folder that is no workspace gets no lock.
        with locked(workspace, "run"):
            take_snapshots(workspace)
            sample_recent_days(workspace, params.nightly)
    dvc_setup.refresh(workspace, dvc_setup.survey_sources(workspace))


def bring_up_to_date(
    workspace: Workspace, target: str | None, on_line: Callable[[str], None] | None = None, new_marks: bool = True
) -> bool:
    """Run the stale stages, and tell whether all succeeded."""
    with options_as_settings(SOURCE):
        look_at_sources(workspace, new_marks)
    return reproduce(workspace, target, on_line)


def reproduce(workspace: Workspace, target: str | None, on_line: Callable[[str], None] | None = None) -> bool:
    """Run `dvc repro`, up to a stage or to the end. Its output goes to `on_line`, or else to ours."""
    # DVC inherits the lock, so that one that outlives us still keeps the next run waiting.
    with locked(workspace, "run") as lock:
        _release_dead_claims(workspace)
        last_started(workspace).unlink(missing_ok=True)
        # DVC's cache of runs holds a doubtful result too.
        options = ["--no-run-cache"] if _forget_untrue_results(workspace) else []
        process = subprocess.Popen(
            [*DVC, "repro", *options, *([target] if target else [])],
            cwd=workspace.root,
            pass_fds=[lock.fileno()],
            stdout=subprocess.PIPE if on_line else None,
            stderr=subprocess.STDOUT if on_line else None,
            encoding="utf-8",
            errors="replace",
        )
        try:
            if on_line and process.stdout:
                for line in filter(str.strip, process.stdout):
                    on_line(line.rstrip())
            process.wait()
        finally:
            if process.poll() is None:
                end_tree(process)
                _release_dead_claims(workspace)
            if process.returncode:
                _restore_outputs(workspace)
        if not process.returncode:
            drop_receipts(workspace, keep=doubtful_stages(workspace))
    return process.returncode == 0


def end_tree(process: subprocess.Popen[str]) -> None:
    """Kill DVC and all that it started, since it does not pass a signal on to its stage."""
    for each in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def _release_dead_claims(workspace: Workspace) -> None:
    """Remove a killed DVC's claims on files. They last as long as its process id, which a container may never free."""
    path = workspace.root / ".dvc/tmp/rwlock"
    if path.exists():
        for pid in set(re.findall(rb'"pid": (\d+)', path.read_bytes())):
            with suppress(psutil.NoSuchProcess):
                # A dead process has no command line, and another that took its id has another.
                if "dvc" in " ".join(psutil.Process(int(pid)).cmdline()):
                    return
        path.unlink(missing_ok=True)


def _forget_untrue_results(workspace: Workspace) -> bool:
    """Take out of dvc.lock what is damaged or doubtful, and tell whether any result was doubtful."""
    path, lock, doubtful = workspace.root / "dvc.lock", load_lock(workspace), doubtful_stages(workspace)
    if path.exists() and not lock and b"<<<<<<<" not in path.read_bytes():  # A merge conflict is the user's to settle.
        path.unlink()  # DVC's cache of runs still knows the finished stages.
    if lock and doubtful:
        lock["stages"] = {name: entry for name, entry in lock["stages"].items() if name not in doubtful}
        write_text(path, yaml.safe_dump(lock, sort_keys=False))
    return bool(doubtful)


def _restore_outputs(workspace: Workspace) -> None:
    """Bring back the earlier outputs of a stage that failed or was stopped. They stay stale.

    DVC deleted them before the stage ran, and a stage that was killed has left half of its own.
    """
    stopped = last_started(workspace).read_text() if last_started(workspace).exists() else None
    partial = {output for stage in STAGES if stage.name == stopped for output in stage.all_outputs} - {*EVIDENCE}
    outputs = [
        path for path in locked_outputs(workspace) if Path(path) in partial or not (workspace.root / path).exists()
    ]
    if outputs:
        command = [*DVC, "checkout", "--quiet", "--force", "--allow-missing", *outputs]
        subprocess.run(command, cwd=workspace.root, capture_output=True)


def stale_stages(workspace: Workspace, seconds: float) -> list[str]:
    """Ask DVC which stages have changed. The caller holds the lock `run`."""
    _release_dead_claims(workspace)
    command = [*DVC, "status", "--json"]
    result = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True, timeout=seconds)
    if result.returncode:
        raise EanbsError(f"dvc status failed: {result.stderr.strip()[-300:]}")
    return list(json.loads(result.stdout))
