"""The data versions, metadata and check results of a finished stage or release, whether or not Dagster ran it."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eanbs.operations.releases import Release
from eanbs.storage.hashing import digest
from eanbs.workspace import Workspace
from eanbs_orchestration.stages import RELATIVE, Stage

REPORTS_URL = "EANBS_REPORTS_URL"
"""The environment variable with the base URL of the workspace's reports, if they are being served."""

_REPORTS = {"validate": RELATIVE.data_report, "evaluate": RELATIVE.report}


def stage_version(stage: Stage, hashes: dict[str, str]) -> str:
    return digest(" ".join(hashes.get(str(path), "") for path in stage.outputs).encode())


def stage_figures(workspace: Workspace, stage: Stage) -> dict[str, Any]:
    return json.loads(workspace.summary(stage.name).read_bytes())


def release_figures(release: Release) -> dict[str, Any]:
    record = json.loads(release.record.read_bytes())
    gate = f"Released {release.name}: {record.pop('reason', 'it passed the gate.')}"
    return {"gate": gate, "release": release.name, **record}


def check_results(workspace: Workspace) -> Iterator[tuple[str, bool, dict[str, Any]]]:
    """Yield the name, the outcome and the details of each check that the stage `validate` made."""
    for check in json.loads(workspace.validation.read_bytes()):
        yield check["name"], check["passed"], {name: check[name] for name in ("expectations", "problems", "ids")}


def report_of(stage: Stage) -> Path | None:
    return _REPORTS.get(stage.name)


def report_url(report: Path) -> str | None:
    """Return a report's HTTP URL, if it is served. Browsers block file:// links from Dagster's pages."""
    address = os.environ.get(REPORTS_URL)
    return address and f"{address.rstrip('/')}/{report.relative_to(RELATIVE.report.parent)}"
