"""Find and delete posts in a workspace's artifacts, its releases and DVC's cache.

Workspace files are rewritten without the posts. DVC's cache is content-addressed, so its files are deleted instead.
"""

import json
import re
from collections.abc import Collection
from contextlib import closing
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from eanbs.copies.store import StillStore
from eanbs.jobs.output import remove_rows
from eanbs.operations.held_files import HeldFile, drop_from_lock, held_files, read_pictures
from eanbs.sources.forgotten import FLAG, ForgetRequest, FoundPost
from eanbs.storage.cache import DiskCache
from eanbs.storage.files import atomic_path, remove, remove_drafts
from eanbs.storage.hashing import digest
from eanbs.workspace import Workspace

_NAMING_KEYS = ("key", "named_images", "candidates", "image", "stills")


class Traces:
    """The files of a workspace that hold data of the named posts. The caller must hold the workspace's locks."""

    def __init__(self, workspace: Workspace, request: ForgetRequest) -> None:
        self._workspace, self._request, self._ids = workspace, request, list(request.ids)
        self._files = list(held_files(workspace))
        is_theirs = pl.col("id").is_in(self._ids) & pl.col("text").fill_null("").str.contains(
            request.words, literal=True
        )
        self.posts: set[FoundPost] = set()
        self._tables: list[HeldFile] = []
        self._their_keys, others_keys = set[str](), set[str]()
        for file in (file for file in self._files if file.holds_posts):
            if len(found := file.rows().filter(is_theirs).collect()):
                self.posts.update(_as_found(row) for row in found.iter_rows(named=True) if row.get("reason") != FLAG)
                self._their_keys |= _keys_in(found.lazy())
                self._tables.append(file)
            others_keys |= set() if file.is_cached else _keys_in(file.rows().filter(~is_theirs))
        self._keys = self._their_keys - others_keys

    def remove(self) -> str:
        """Delete the posts and return a summary. Post tables go last, since a rerun finds all else through them."""
        workspace = self._workspace
        DiskCache().forget(self._their_keys)
        reports = [workspace.data_report, workspace.report, workspace.mislabelled, workspace.comparison]
        reports += [workspace.predictions, workspace.validation]
        drafts = [workspace.comparison.with_suffix(".part"), workspace.releases / ".candidate"]
        for path in (*drafts, *workspace.scores.glob(".*.parquet")):
            remove(path)
        holding = [file for file in self._files if self.posts and self._holds_their_content(file)]
        holding += self._vectors_beside({file.path for file in holding if file.kind == "parquet"})
        if self._tables and self.posts:
            drop_from_lock(workspace)
            for report in reports:
                remove(report)
        for files in (holding[::-1], self._tables):
            for file in sorted(files, key=lambda each: each.is_cached):  # A workspace's file may link to the cache.
                self._purge(file)
        for folder in workspace.own_folders:
            remove_drafts(folder)
        cached = sum(file.is_cached for file in (*holding, *self._tables))
        own = len(holding) + len(self._tables) - cached
        found = len({post.id for post in self.posts})
        return f"{found:,} posts from {own:,} files, {cached:,} files of DVC's cache"

    def _holds_their_content(self, file: HeldFile) -> bool:
        match file.kind:
            case "pictures" if "image" in read_pictures(file.path).column_names:
                return pc.any(self._is_theirs(read_pictures(file.path))).as_py() or False
            case "stills":
                with closing(StillStore.read_only(file.path).db) as db:
                    return any(self._keys.intersection(row) for row in db.execute("SELECT key, file FROM stills"))
            case "parquet" if names := file.naming_columns:
                is_theirs = (pl.col(name).is_in(self._values_of(name)) for name in names)
                return not file.rows().filter(pl.any_horizontal(is_theirs)).collect().is_empty()
            case "csv":
                content = file.path.read_bytes()
                return any(re.search(rb"\n[\"']*" + re.escape(id.encode()) + rb'"?,', content) for id in self._ids)
            case "other":
                is_of_a_desk = file.path in self._snapshots_pictures or file.path.is_relative_to(self._workspace.marks)
                return is_of_a_desk and digest(file.path.read_bytes()) in self._keys
        return file.kind == "report"

    def _values_of(self, column: str) -> list[str]:
        """Return the values to delete from a column. With `--text`, ids are ambiguous, so only keys are matched."""
        return list(self._keys) if column == "key" else [] if self._request.words else self._ids

    def _vectors_beside(self, indexes: Collection[Path]) -> list[HeldFile]:
        """Return these indexes' feature arrays, which hold the posts' vectors and are useless without their index."""
        paths = {path for index in indexes if index.name == "index.parquet" for path in index.parent.glob("*.npy")}
        for members in self._cached_folders:
            if not members.keys().isdisjoint(indexes):
                paths.update(path for path, name in members.items() if name.endswith(".npy"))
        return [file for file in self._files if file.path in paths]

    @cached_property
    def _cached_folders(self) -> list[dict[Path, str]]:
        """For each directory that DVC has cached, map its files' cache paths to their relative names."""
        listings = (file.path for file in self._files if file.kind == "listing")
        return [
            {
                path.parents[1] / entry["md5"][:2] / entry["md5"][2:]: entry["relpath"]
                for entry in json.loads(path.read_bytes())
            }
            for path in listings
        ]

    @cached_property
    def _snapshots_pictures(self) -> set[Path]:
        members = (member for folder in self._cached_folders for member in folder.items())
        return {path for path, name in members if re.fullmatch("[0-9a-f]{8}/images/[0-9a-f]{32}", name)}

    def _is_theirs(self, pictures: pa.Table) -> pa.ChunkedArray:
        return pc.is_in(pictures["image"], pa.array(self._keys, pictures["image"].type))

    def _purge(self, file: HeldFile) -> None:
        path, mode = file.path, file.path.stat().st_mode
        if file.is_cached or file.kind == "other" or file.has_columns("cleaned"):
            path.unlink()
            return
        if file in self._tables and file.kind == "parquet":
            remove_rows(path, self._ids, words=self._request.words)
        elif file.kind == "parquet":
            for column in file.naming_columns:
                remove_rows(path, self._values_of(column), column)
        else:
            with atomic_path(path) as draft:
                self._write_without_them(file, draft)
        path.chmod(mode)

    def _write_without_them(self, file: HeldFile, draft: Path) -> None:
        if file.kind == "pictures":
            pictures = read_pictures(file.path)
            with draft.open("wb") as sink, pa.ipc.new_file(sink, pictures.schema) as writer:
                writer.write_table(pictures.filter(pc.invert(self._is_theirs(pictures))))
        elif file.kind == "stills":
            old = StillStore.read_only(file.path)
            new = StillStore.create(draft)
            with closing(old.db), closing(new.db), new.db:
                stills = map(old.numbered, range(len(old)))
                new.add(still for still in stills if self._keys.isdisjoint((still.key, still.file)))
        else:
            lines = file.path.read_bytes().splitlines(keepends=True)
            draft.write_bytes(
                b"".join(line for line in lines if not self._request.has(*_id_and_text(json.loads(line))))
            )


_id_and_text = itemgetter("id", "text")


def _as_found(row: dict[str, Any]) -> FoundPost:
    if isinstance(image := row.get("image"), bytes):
        return FoundPost(row["id"], row["text"], frozenset([digest(image)]))
    keys = re.findall("[0-9a-f]{32}", str([row.get(name) for name in _NAMING_KEYS[1:]]))
    return FoundPost(row["id"], row["text"] or "", frozenset(keys))


def _keys_in(rows: pl.LazyFrame) -> set[str]:
    """Collect the keys of the rows' posts, files and stills, whichever version of eanbs wrote the table."""
    names = [name for name, type in rows.collect_schema().items() if name in _NAMING_KEYS and type != pl.Binary]
    if not names:
        return set()
    keys = pl.struct(names).struct.json_encode().str.extract_all("[0-9a-f]{32}").explode().drop_nulls().unique()
    return set(rows.select(keys).collect().to_series())
