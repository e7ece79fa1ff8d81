"""Find a workspace's files that may hold posts. DVC's cache has no file names, so types are sniffed from content."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl
import pyarrow as pa
import yaml

from eanbs.copies.labelled import STILLS
from eanbs.copies.store import StillStore
from eanbs.curation.parquet import scan_parquet
from eanbs.desk.storage.folder import MARKS_TABLE
from eanbs.errors import EanbsError
from eanbs.storage.changes import list_files
from eanbs.storage.files import remove, write_text
from eanbs.workspace import Workspace

Kind = Literal["parquet", "marks", "pictures", "stills", "report", "csv", "listing", "other"]

_STARTS: dict[Kind, bytes] = {
    "parquet": rb"PAR1",
    "marks": rb'\{"id": "[^\n]*"created_at": "[^\n]*"event": "[^\n]*"url": "[^\n]*"image": \[',
    "pictures": rb"ARROW1",
    "stills": rb"SQLite format 3",
    "report": rb"(?is)<!doctype html>.{0,999}<title>(Data|Model) report",
    "csv": rb"(\xef\xbb\xbf)?id,label,p_fake,cause,",
    "listing": rb'\[\{"md5": ',
}
_MARKS = pl.Schema({"id": pl.String(), "text": pl.String(), "image": pl.List(pl.String)})
_FIRST_LINE = 2**16
_IN_A_DRAFT = re.compile(r"/\.[^/]*\.part\b")
_OWN_COLUMNS = (("row", "source", "reason"), ("key", "label", "created_at"))
_WITHOUT_TEXTS = (
    ("key", "cleaned"),
    ("key", "fold"),
    ("key", "split", "group"),
    ("kept", "reason"),
    ("verdict", "seen"),
)
"""The columns that identify the feature index, out-of-fold predictions, splits, ledger and predictions."""
HASH = re.compile(r"(?<=md5: )[0-9a-f]{32}(?:\.dir)?")


@dataclass(frozen=True)
class HeldFile:
    path: Path
    kind: Kind
    is_cached: bool

    def rows(self) -> pl.LazyFrame:
        if self.kind == "marks":
            return pl.scan_ndjson(self.path.read_bytes(), schema=_MARKS)
        return scan_parquet(self.path) if self.kind == "parquet" else pl.LazyFrame()

    def has_columns(self, *names: str) -> bool:
        return set(names) <= set(self.rows().collect_schema())

    @property
    def holds_posts(self) -> bool:
        """Whether this is a table of posts. In DVC's cache it must have our columns, as the user's may be there too."""
        is_ours = self.kind == "marks" or any(self.has_columns(*columns) for columns in _OWN_COLUMNS)
        return self.has_columns("id", "text") and (is_ours or not self.is_cached)

    @property
    def naming_columns(self) -> list[str]:
        """List the columns that identify posts, if this is one of our tables without a text column."""
        is_ours = not self.has_columns("text") and any(self.has_columns(*columns) for columns in _WITHOUT_TEXTS)
        return [name for name in ("id", "key") if is_ours and self.has_columns(name)]

    @property
    def is_half_written(self) -> bool:
        try:
            self.rows().collect_schema()
            if self.kind == "pictures":
                read_pictures(self.path)
            elif self.kind == "stills":
                with closing((store := StillStore.read_only(self.path)).db):
                    store.keys_and_words()
        except (pl.exceptions.PolarsError, pa.ArrowException, sqlite3.DatabaseError):
            return True
        return False


def held_files(workspace: Workspace) -> Iterator[HeldFile]:
    """Yield the artifacts, the releases' data and the files in DVC's cache. Half-written ones are deleted."""
    cache = dvc_cache(workspace)
    cached = [cache] if (is_own := cache.is_relative_to(workspace.root)) else _own_files_in(cache, workspace)
    for draft in list(cache.rglob("*.tmp")) if is_own else ():
        remove(draft)
    places = [workspace.rows.parent, *workspace.releases.glob("[0-9]*/labelled"), *cached]
    places += workspace.releases.glob("[0-9]*/splits.parquet")
    for path in (Path(name) for name, below, _ in list_files(places) if not _IN_A_DRAFT.search(below)):
        with path.open("rb") as file:
            start = file.read(_FIRST_LINE)
        kind: Kind = next((kind for kind, pattern in _STARTS.items() if re.match(pattern, start)), "other")
        kind = "marks" if path.name == MARKS_TABLE and start else kind
        if kind == "stills" and STILLS not in path.name and not path.is_relative_to(cache):
            continue  # The user's own database.
        if not (found := HeldFile(path, kind, path.is_relative_to(cache))).is_half_written:
            yield found
        elif not found.is_cached:  # A partial file from a killed stage: unreadable, so it may hold the posts.
            path.unlink()


def _own_files_in(cache: Path, workspace: Workspace) -> list[Path]:
    """List this workspace's files in a possibly shared cache, from the hashes in all past versions of dvc.lock."""
    keep_hashes(workspace)
    text = workspace.cached_outputs.read_text(encoding="utf-8")
    with suppress(FileNotFoundError):
        history = ["git", "log", "--all", "--patch", "--format=", "--", "dvc.lock"]
        patches = subprocess.run(history, cwd=workspace.root, capture_output=True, errors="replace").stdout
        text += " ".join(HASH.findall(patches))

    def stored(md5: str) -> Path:
        return cache / "files/md5" / md5[:2] / md5[2:]

    paths = {path for path in map(stored, text.split()) if path.exists()}
    members = (each["md5"] for path in paths if path.suffix for each in json.loads(path.read_bytes()))
    return [path for path in paths.union(map(stored, list(members))) if path.exists()]


def drop_from_lock(workspace: Workspace) -> None:
    """Drop the stages that hold posts from dvc.lock, so that `dvc gc` frees their files and no pull fetches them."""
    if (path := workspace.root / "dvc.lock").exists():
        lock = yaml.safe_load(path.read_bytes()) or {}
        stages = {name: each for name, each in lock.get("stages", {}).items() if name in ("generate", "export")}
        write_text(path, yaml.safe_dump({"schema": "2.0", "stages": stages}, sort_keys=False))


def dvc_cache(workspace: Workspace) -> Path:
    answer = subprocess.run([sys.executable, "-m", "dvc", "cache", "dir"], cwd=workspace.root, capture_output=True)
    if answer.returncode:
        raise EanbsError(f"DVC does not say where its cache is: {answer.stderr.decode(errors='replace').strip()}")
    return Path(os.fsdecode(answer.stdout.strip())).resolve()


def read_pictures(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def keep_hashes(workspace: Workspace) -> None:
    """Record dvc.lock's hashes before they are replaced. They identify this workspace's files in a shared cache."""
    record, lock = workspace.cached_outputs, workspace.root / "dvc.lock"
    hashes = record.read_text().split() if record.exists() else []
    hashes += HASH.findall(lock.read_text(encoding="utf-8")) if lock.exists() else []
    write_text(record, "\n".join(dict.fromkeys(hashes)))
