"""Run the pipeline through DVC, which alone decides what is stale, and run one stage for DVC."""

import fcntl
import importlib
import json
import logging
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import psutil
import yaml

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.sources.reader import FOR_TRAINING, Reader
from eanbs.sources.snapshot import take_snapshot
from eanbs.sources.survey import Survey
from eanbs.workspace import Summary, Workspace
from eanbs_orchestration import dvc_setup
from eanbs_orchestration.dvc_file import LINKS
from eanbs_orchestration.stages import RELATIVE, Stage, find_stage

log = logging.getLogger(__name__)

DVC = [sys.executable, "-m", "dvc", "--wait-for-lock"]


def bring_up_to_date(workspace: Workspace, target: str | None, on_line: Callable[[str], None] | None = None) -> bool:
    """Rewrite dvc.yaml from the parameters and the sources, run the stale stages, and tell whether all succeeded."""
    dvc_setup.refresh(workspace, dvc_setup.survey_sources(workspace))
    return reproduce(workspace, target, on_line)


def reproduce(workspace: Workspace, target: str | None, on_line: Callable[[str], None] | None = None) -> bool:
    """Run `dvc repro`, up to a stage or to the end. Its output goes to `on_line`, or else to ours."""
    # DVC inherits the lock, so that one that outlives us still keeps the next run waiting.
    with locked(workspace, "run") as lock:
        _release_dead_claims(workspace)
        process = subprocess.Popen(
            [*DVC, "repro", *([target] if target else [])],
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
            if process.returncode:
                _restore_missing(workspace)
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


def locked_outputs(workspace: Workspace) -> dict[str, str]:
    """Return the hash of each output of the last successful runs, by path."""
    path = workspace.root / "dvc.lock"
    try:
        stages = (yaml.safe_load(path.read_bytes()) or {}).get("stages", {})
    except (FileNotFoundError, yaml.YAMLError):
        return {}
    return {out["path"]: out["md5"] for stage in stages.values() for out in stage.get("outs", [])}


def _restore_missing(workspace: Workspace) -> None:
    """Bring back the earlier outputs of a stage that failed, which DVC deleted before it ran. They stay stale."""
    if missing := [path for path in locked_outputs(workspace) if not (workspace.root / path).exists()]:
        subprocess.run(
            [*DVC, "checkout", "--quiet", "--allow-missing", *missing], cwd=workspace.root, capture_output=True
        )


def run_stage(workspace: Workspace, name: str) -> None:
    """Run one stage in this process. This is what each command in dvc.yaml does."""
    params = Params.load(workspace.params)
    stage = find_stage(name, params)
    with ExitStack() as stack:
        if name == "ingest":
            readers = [Reader(source, workspace.root, FOR_TRAINING) for source in params.sources]
            sources = [stack.enter_context(take_snapshot(reader)) for reader in readers]
            surveys = [each.survey for each in sources if each.reader.source in dvc_setup.own_sources(params)]
            _require_current_dvc_file(workspace, surveys)
            summary = _write_outputs(workspace, stage, params, sources)
        else:
            _require_current_dvc_file(workspace, None)
            summary = _write_outputs(workspace, stage, params)
    log.info("%s: %s", name, json.dumps(summary))


def _require_current_dvc_file(workspace: Workspace, surveys: Sequence[Survey] | None) -> None:
    """Stop if dvc.yaml lacks a file that params.yaml names, since a plain `dvc repro` would miss its changes."""
    if dvc_setup.refresh(workspace, surveys):
        raise EanbsError("dvc.yaml did not list the files that params.yaml names, and now does. Run this again.")
    for survey in surveys or ():
        survey.warn()


def _write_outputs(workspace: Workspace, stage: Stage, *arguments: object) -> Summary:
    # A stage whose DVC was killed may still be writing.
    with locked(workspace, "stage"):
        _clear(workspace, stage)
        try:
            summary = importlib.import_module(stage.module).run(workspace, *arguments)
            workspace.summary(stage.name).write_text(json.dumps(summary, indent=1), encoding="utf-8")
        except BaseException:
            _clear(workspace, stage, keep=(RELATIVE.validation, RELATIVE.data_report))
            raise
    return summary


def _clear(workspace: Workspace, stage: Stage, keep: tuple[object, ...] = ()) -> None:
    for output in stage.all_outputs:
        path = workspace.root / output
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.rmtree(path)
        elif output not in keep:
            path.unlink(missing_ok=True)


@contextmanager
def locked(workspace: Workspace, name: str) -> Iterator[IO[str]]:
    (workspace.root / LINKS).mkdir(exist_ok=True)
    with (workspace.root / LINKS / f"{name}.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("Waiting for another %s in this workspace to finish.", name)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file
