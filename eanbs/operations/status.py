"""Describe a bundle, an index or a desk, and its disk usage."""

from collections import Counter
from contextlib import closing
from pathlib import Path

from eanbs.bundle import Manifest, model_id
from eanbs.desk.storage.folder import Desk
from eanbs.desk.work.board import Board
from eanbs.errors import EanbsError
from eanbs.fact_checks.index import IndexManifest, is_unfinished, open_store
from eanbs.operations.releases import Release
from eanbs.storage.changes import list_files

StatusLines = dict[str, str]
"""Each line's title and text."""


def describe(folder: Path) -> StatusLines:
    if Desk(folder).exists:
        return _describe_desk(Desk(folder))
    if is_unfinished(folder) or ((folder / ".eanbs-index").exists() and not (folder / IndexManifest.FILE).exists()):
        return {"Index": "unfinished. Run the same `eanbs index` again, and it goes on"}
    if (folder / IndexManifest.FILE).is_file():
        with closing(open_store(folder)) as store:
            return {"Index": f"{store.count():,} fact-checks"}
    for bundle in (folder, Release(folder).bundle):
        if (bundle / Manifest.FILE).is_file():
            return describe_bundle(bundle)
    raise EanbsError(f"{folder} is not a workspace, a bundle, a release, an index or a desk.")


def describe_bundle(folder: Path) -> StatusLines:
    manifest = Manifest.load(folder)
    precisions = [name for name in ("int8", "fp16", "fp32") if manifest.variant(name).shipped]
    lines = {
        "Bundle": f"the model {model_id(folder)}, in format {manifest.format_version}, at {', '.join(precisions)}",
        "Reads": " and ".join(manifest.modalities),
        "Encoders": ", ".join(dict.fromkeys(origin.name for origin in manifest.encoders.values())),
    }
    if (metrics := manifest.metrics) and metrics.auc is not None:
        lines["Test"] = f"AUC {metrics.auc:.3f} and accuracy {metrics.accuracy:.3f}, on {metrics.posts:,} posts"
    return lines


def _describe_desk(desk: Desk) -> StatusLines:
    with desk.translating_errors():
        board = Board(desk)
        posts, last = board.db.execute("SELECT count(*), max(day) FROM posts").fetchone()
        query = "SELECT label, count(*) FROM labels JOIN items ON key = labels.item JOIN posts ON posts.item = items.id"
        marked = [f"{count:,} {label}" for label, count in board.db.execute(f"{query} GROUP BY label")]
        waiting = board.counts()
    return {
        "Desk": f"{posts:,} posts" + (f", the latest from {last}" if last else ""),
        "Marked posts": ", ".join(marked) or "none",
        "Cards": "{todo:,} to do, {confirm:,} to confirm, {disputed:,} with a disagreement".format(**waiting),
    }


def describe_disk(folder: Path) -> StatusLines:
    """Report disk usage by top-level entry. A hard-linked file counts once, under the first entry that has it."""
    sizes, counted = Counter[str](), set[int]()
    for entry in sorted(folder.iterdir()):
        for _, _, status in list_files([] if entry.is_symlink() else [entry]):
            sizes[entry.name] += 0 if status.st_ino in counted else status.st_size
            counted.add(status.st_ino)
    largest = ", ".join(f"{name} {_size(size)}" for name, size in sizes.most_common(5) if 100 * size >= sizes.total())
    return {"Disk": f"{_size(sizes.total())}: {largest}"}


def _size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"
