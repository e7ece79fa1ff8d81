"""Real servers, on loopback."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2
import s3fs

from tests.image_host import image_host
from tests.system.commands import BIN, background, free_port, listening, run, wait_for


@contextmanager
def scorer(model, log, *options, programs=BIN, **environment):
    port = free_port()
    command = [programs / "eanbs", "serve", "--model", model, "--port", port, *options]
    with background(*command, log=log, env=os.environ | environment) as process:
        wait_for(lambda: listening(port) or process.poll() is not None, pause=0.1)
        assert process.poll() is None, log.read_text()
        yield f"http://127.0.0.1:{port}", process


@contextmanager
def desk(folder, port=None, programs=BIN, **environment):
    """It ends with SIGKILL."""
    port, log = port or free_port(), folder.with_suffix(".log")
    with background(
        programs / "eanbs", "desk", folder, "--port", port, log=log, env=os.environ | environment
    ) as process:
        wait_for(lambda: listening(port) or process.poll() is not None, pause=0.1)
        assert process.poll() is None, log.read_text()
        yield f"http://127.0.0.1:{port}", process


@contextmanager
def proxy(address):
    """Serves `address` under /team/desk. The answer to a path in the server's `loses` is lost."""

    def answer(request, _):
        path, body = (
            request.path.removeprefix("/team/desk"),
            request.rfile.read(int(request.headers["Content-Length"] or 0)),
        )
        headers = [(name, value.encode("latin-1")) for name, value in request.headers.items() if name != "Host"]
        got = client.request(request.command, path, content=body, headers=[*headers, ("Host", b"desk.example")])
        if path in server.loses:
            return request.reply(504, b"<h1>Gateway Timeout</h1>")
        kept = {
            name: value
            for name, value in got.headers.items()
            if name.startswith("content-") and name != "content-length"
        }
        return request.reply(got.status_code, got.content, **kept)

    with httpx2.Client(base_url=address, trust_env=False) as client, image_host(answer) as server:
        server.loses = ()
        yield server


@contextmanager
def postgres(log):
    """Yields the variables that infra/dagster.postgres.yaml reads."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert initdb, "Install PostgreSQL."
    programs, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        run(initdb, "--no-sync", "-A", "trust", "-U", "dagster", "-E", "UTF8", "data", **options)
        with background(
            programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", log=log, **options
        ) as server:
            wait_for(lambda: "ready to accept" in log.read_text(), pause=0.1)
            run(programs / "createdb", "-h", "127.0.0.1", "-p", port, "-U", "dagster", "dagster")
            try:
                yield {"POSTGRES_HOST": "127.0.0.1", "POSTGRES_PORT": str(port), "POSTGRES_PASSWORD": "test"}
            finally:
                run(programs / "pg_ctl", "stop", "-D", "data", "-m", "immediate", **options)
                server.wait()


@contextmanager
def s3(folder):
    """Yields the endpoint of a store with the bucket `eanbs`."""
    assert shutil.which("weed"), "Install SeaweedFS."
    folder.mkdir()
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    settings = {
        **ports,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "s3.port.iceberg": 0,
        "dir": folder,
    }
    flags = [f"-{name}={value}" for name, value in settings.items()]
    with background("weed", "server", "-s3", *flags, log=folder / "log", cwd=folder):
        wait_for(lambda: listening(ports["s3.port"]), pause=0.2)
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        s3fs.S3FileSystem(endpoint_url=endpoint).mkdir("eanbs")
        yield endpoint
