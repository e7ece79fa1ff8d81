"""Open an SQLite database."""

import sqlite3
from pathlib import Path
from typing import Literal

Mode = Literal["rwc", "rw", "immutable"]
"""Read and write, creating the file if need be; read and write; or read a file that nothing changes."""


def connect(path: Path | None, mode: Mode = "rwc", timeout: float = 10) -> sqlite3.Connection:
    """Open a database for use from any thread, one at a time. Without a path, it lasts as long as the connection."""
    query = "mode=ro&immutable=1" if mode == "immutable" else f"mode={mode}"
    address = f"{path.absolute().as_uri()}?{query}" if path else ""
    return sqlite3.connect(address, timeout=timeout, uri=True, check_same_thread=False)
