"""The sidecar process of `eanbs ui`: serves the reports, reloads changed definitions, and stops runs on exit."""

import http.client
import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import uvicorn
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from eanbs.errors import EanbsError
from eanbs.workspace import Workspace
from eanbs_orchestration.dagster.structure import Structure

_POLL_SECONDS = 1


def main(workspace: Workspace, reports: socket.socket, dagster_pid: int, dagster_port: int) -> None:
    workspace.report.parent.mkdir(exist_ok=True)
    # Check the Host header, so that a web page cannot read the reports through DNS rebinding.
    app = TrustedHostMiddleware(reports_app(workspace), ["127.0.0.1", "localhost"])
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none", lifespan="off"))
    threading.Thread(target=server.run, args=[[reports]], daemon=True).start()
    loaded, started = Structure.of(workspace), set[psutil.Process]()
    while os.getppid() == dagster_pid:
        with suppress(OSError, EanbsError, psutil.NoSuchProcess):  # Dagster may not be listening yet, or have ended.
            started = _with_descendants({psutil.Process(dagster_pid), *started})
            if not loaded.covers(current := Structure.of(workspace)):
                _reload_definitions(dagster_port)
                loaded = current
        time.sleep(_POLL_SECONDS)
    _stop(_with_descendants(started) - {psutil.Process()})


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    """Return the processes that are still running, with all their descendants."""
    found = set[psutil.Process]()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= set() if process in found else {process, *process.children(recursive=True)}
    return found


def _stop(processes: set[psutil.Process]) -> None:
    """Stop the processes that Dagster left running. It lets runs outlive it, as orphans that no one would see."""
    for stop in (signal.SIGINT, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(stop)
        psutil.wait_procs(list(processes), timeout=15)


def reports_app(workspace: Workspace) -> Starlette:
    """Serve the reports. The 404 page refreshes itself, since a stage deletes its report before rewriting it."""

    async def not_there_yet(request: Request, error: Exception) -> Response:
        page = "<title>Report</title><p>This report is being written, or has yet to be. It will appear here by itself."
        return HTMLResponse(page, 404, {"Refresh": "5"})

    files = Mount("/", StaticFiles(directory=workspace.report.parent))
    return Starlette(routes=[files], exception_handlers={404: not_there_yet})


def _reload_definitions(port: int) -> None:
    request = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("POST", "/graphql", request, {"Content-Type": "application/json"})
        connection.getresponse().read()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        listener, pid, port = map(int, sys.argv[1:])
        main(Workspace(Path.cwd()), socket.socket(fileno=listener), pid, port)
