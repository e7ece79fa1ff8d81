"""Atomic writes: neither a reader nor a run after a crash ever sees a partial output."""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from eanbs.errors import EanbsError

DAY_SECONDS = 24 * 3600

_NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_NO_ROOM += ["database or disk is full", "disk I/O error"]  # These are SQLite's words.


@contextmanager
def atomic_path(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path (the draft), which is renamed to `path` if the block ends without an error.

    The draft may become a file, a link or a folder. By default it is hidden beside `path`, under a name that no other
    process uses. Both paths may be on a remote store.
    """
    draft = draft or path.with_name(f".{path.name}.{uuid4().hex[:8]}.part")
    remove(draft)
    try:
        with reporting_a_full_disk(path):
            yield draft
            if _is_folder(draft):
                _replace_folder(draft, path)
                return
            if isinstance(draft, Path) and not draft.is_symlink():
                flush_to_disk(draft)
            draft.rename(path)
    finally:
        remove(draft)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, and remove it afterwards. Its path is fixed, so the next run cleans up after a crash."""
    remove(path)
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        remove(path)


def _replace_folder(draft: Path, path: Path) -> None:
    """Replace a folder, moving the old one aside first, since a folder cannot be renamed over another."""
    old = draft.with_name(f"{draft.name}.old")
    remove(old)
    if path.exists():
        path.rename(old)
    draft.rename(path)
    remove(old)


@contextmanager
def reporting_a_full_disk(path: Path) -> Iterator[None]:
    """Re-raise a disk-full error with the path, which the operating system's message lacks."""
    try:
        yield
    except Exception as error:
        # Arrow and Polars wrap the system's message in errors of their own.
        cause = next((each for each in _NO_ROOM if each in str(error)), None)
        if cause and not isinstance(error, EanbsError):
            raise EanbsError(f"Cannot write {path}: {cause}. Make room, and run this again.") from error
        raise


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically, creating its folder if needed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def remove_drafts(folder: Path, older_than: float = 0) -> None:
    """Delete the temporary files and resume chunks that killed jobs left below a folder. Ages are in seconds."""
    for path in [*folder.rglob(".*.part"), *folder.rglob(".*.part.old"), *folder.rglob("*.parts/*.part")]:
        with suppress(FileNotFoundError):
            if time.time() - path.lstat().st_mtime >= older_than:
                remove(path)


def claim_folder(folder: Path, kind: str) -> None:
    """Claim a folder for one kind of job's outputs. It must be new, empty, or already claimed for that kind."""
    marker = folder / f".eanbs-{kind}"
    is_in_use = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if not marker.exists():  # Checked last, since another process may be claiming the folder concurrently.
        if is_in_use:
            raise EanbsError(f"{folder} is not empty, and holds no {kind}. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if there is one."""
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
