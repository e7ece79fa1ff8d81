"""Open an SQLite database."""

import sqlite3
from pathlib import Path
from typing import Literal

Mode = Literal["rwc", "rw", "immutable"]
"""`rwc`: read-write, creating the file if needed. `rw`: read-write. `immutable`: read a file that never changes."""


def connect(path: Path | None, mode: Mode = "rwc", timeout: float = 10) -> sqlite3.Connection:
    """Open a database that any thread may use, one at a time. Without a path, the database is temporary."""
    query = "mode=ro&immutable=1" if mode == "immutable" else f"mode={mode}"
    address = f"{path.absolute().as_uri()}?{query}" if path else ""
    return sqlite3.connect(address, timeout=timeout, uri=True, check_same_thread=False)


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
