"""Run one stage in this process. This is what each command in dvc.yaml does."""

import importlib
import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eanbs.config import Params
from eanbs.errors import SOURCE, options_as_settings
from eanbs.operations.held_files import keep_hashes
from eanbs.sources.forgotten import Forgotten
from eanbs.sources.reader import FOR_TRAINING, Reader
from eanbs.sources.snapshot import Snapshot, take_snapshot
from eanbs.sources.survey import Survey
from eanbs.storage.files import remove, reporting_a_full_disk, write_text
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_setup
from eanbs_orchestration.dvc.dvc_file import feed_readers
from eanbs_orchestration.dvc.dvc_setup import claim_outputs
from eanbs_orchestration.dvc.marks import sources_with_snapshots, take_snapshots
from eanbs_orchestration.dvc.stage_inputs import unchanged_inputs
from eanbs_orchestration.stages import MARKS, RELATIVE, Stage, find_stage
from eanbs_orchestration.summaries import sentence

log = logging.getLogger(__name__)

EVIDENCE = (RELATIVE.validation, RELATIVE.data_report)
"""The outputs that are kept after a failure, since they say why their stage failed."""


def last_started(workspace: Workspace) -> Path:
    """Return the path of the file that records which stage started last."""
    return workspace.machine / "last_started"


def run_stage(workspace: Workspace, name: str) -> None:
    params = Params.load(workspace.params)
    keep_hashes(workspace)
    if name == MARKS:
        with workspace.lock("stage"):
            take_snapshots(workspace)
        return
    stage, began = find_stage(name, params), time.monotonic()
    _list_new_files(workspace, None)
    # The lock is needed because a stage whose DVC was killed may still be writing.
    with (
        workspace.lock("stage"),
        options_as_settings(SOURCE),
        _fresh_outputs(workspace, stage),
        unchanged_inputs(workspace, stage, params),
        ExitStack() as stack,
    ):
        sources = _read_sources(workspace, params, stack) if name == "ingest" else ()
        summary = importlib.import_module(stage.module).run(workspace, params, *sources)
        write_text(workspace.summary(name), json.dumps(summary, indent=1))
    log.debug("%s: %s", name, json.dumps(summary))
    log.info("%s: %s (%.0f s)", name, sentence(name, summary), time.monotonic() - began)


def _read_sources(workspace: Workspace, params: Params, stack: ExitStack) -> tuple[list[Snapshot], list[Snapshot]]:
    """Read the labelled posts, and the feed."""
    forgotten = Forgotten(workspace.root)
    readers = [Reader(source, workspace.root, FOR_TRAINING) for source in sources_with_snapshots(workspace, params)]
    sources = [stack.enter_context(take_snapshot(reader, forgotten=forgotten)) for reader in readers]
    own = dvc_setup.own_sources(workspace, params)
    surveys = [source.survey for source in sources if source.reader.source in own]
    _list_new_files(workspace, surveys)
    feed = [
        stack.enter_context(take_snapshot(reader, forgotten=forgotten)) for reader in feed_readers(workspace, params)
    ]
    for survey in (*surveys, *(each.survey for each in feed)):
        survey.require_right_image_root()
        survey.warn(reads_images=any(source.survey.naming_images for source in sources))
    return sources, feed


def _list_new_files(workspace: Workspace, surveys: Sequence[Survey] | None) -> None:
    """Refresh dvc.yaml, or a plain `dvc repro` would miss every change to a file that only params.yaml names."""
    if dvc_setup.refresh(workspace, surveys):
        log.info("dvc.yaml now lists the files that params.yaml names, so DVC will check this stage once more.")


@contextmanager
def _fresh_outputs(workspace: Workspace, stage: Stage) -> Iterator[None]:
    """Clear a stage's outputs before the block, and again if it fails."""
    claim_outputs(workspace, stage.all_outputs)
    write_text(last_started(workspace), stage.name)
    for output in stage.all_outputs:
        remove(workspace.root / output)
        (workspace.root / output).parent.mkdir(parents=True, exist_ok=True)
    try:
        with reporting_a_full_disk(workspace.root / stage.outputs[0]):
            yield
    except BaseException:
        for output in set(stage.all_outputs).difference(EVIDENCE):
            remove(workspace.root / output)
        raise
