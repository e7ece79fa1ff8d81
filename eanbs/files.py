"""Write an output so that a reader, or a run after a kill, never finds half of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from eanbs.errors import EanbsError


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yield the path of a draft, which takes the place of `path` if the block ends without an error.

    The draft may become a file, a link or a folder. By default it is hidden beside `path`, under a name that no other
    process uses. Both paths may be on a remote store.
    """
    draft = draft or path.with_name(f".{path.name}.{uuid4().hex[:8]}.part")
    remove(draft)
    try:
        yield draft
        if _is_folder(draft):
            remove(path)  # A folder cannot be renamed over another.
        elif isinstance(draft, Path) and not draft.is_symlink():
            flush_to_disk(draft)
        draft.rename(path)
    finally:
        remove(draft)


def write_text(path: Path, text: str) -> None:
    """Replace a text file in one step, and make its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def claim_folder(folder: Path, kind: str) -> None:
    """Take a folder for the outputs of one kind of job. It must be new, empty, or taken for that kind before."""
    marker = folder / f".eanbs-{kind}"
    if not marker.exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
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
