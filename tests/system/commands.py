import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from eanbs.config import Params

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def run(*command, succeeds=True, **options):
    result = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-4000:]
    return result.stdout


def eanbs(*arguments, **options):
    return run(BIN / "eanbs", *arguments, **options)


def dvc(folder, *arguments, **options):
    return run(BIN / "dvc", *arguments, cwd=folder, **options)


def init(folder, table, settings, recipe="aligned"):
    options = [f"--set={key}={value}" for key, value in settings.items()]
    eanbs("init", folder, "--data", table, "--recipe", recipe, *options)
    return folder


def set_params(folder, settings):
    Params.load(folder / "params.yaml").updated(settings).save(folder / "params.yaml")


def stale(folder):
    return list(json.loads(dvc(folder, "status", "--json")))


def stages_run(output):
    """These are the stages that DVC says it starts, or else those that have given their line."""
    return re.findall(r"Running stage '(\w+)'", output) or re.findall(r"^(\w+): .* \(\d+ s\)$", output, re.MULTILINE)


def wait_for(condition, seconds=240, pause=0.005):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "Timed out."
        time.sleep(pause)
    return result


@contextmanager
def background(*command, log, **options):
    """Ends with SIGKILL to the command and all that it started."""
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def git(folder, *arguments):
    return run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments, cwd=folder)


def launch_browser(playwright):
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    assert executable, "Install chromium."
    # No name resolves, so that the browser reaches nothing but loopback.
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    return playwright.chromium.launch(executable_path=executable, args=flags)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
