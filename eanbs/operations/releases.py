"""A workspace's releases: numbered, immutable copies of its bundle, and a symlink to the current one."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from eanbs.bundle import Manifest, model_id
from eanbs.errors import EanbsError
from eanbs.storage.changes import list_files
from eanbs.storage.files import atomic_path, flush_to_disk, reporting_a_full_disk, write_text
from eanbs.storage.hashing import hash_file
from eanbs.workspace import Workspace

_MIN_LINKED_BYTES = 2**16
_WRITABLE = 0o222


@dataclass(frozen=True)
class Release:
    folder: Path

    @property
    def name(self) -> str:
        """The release's number and its model's id, as in `0002-5f3a9c01b7de`."""
        return self.folder.name

    @property
    def number(self) -> int:
        return int(self.name.partition("-")[0])

    @property
    def bundle(self) -> Path:
        return self.folder / "bundle"

    @property
    def labelled(self) -> Path:
        """The index of labelled posts. With `splits`, it records the training data even if the sources change."""
        return self.folder / "labelled"

    @property
    def splits(self) -> Path:
        return self.folder / "splits.parquet"

    @property
    def record(self) -> Path:
        return self.folder / "release.json"


@dataclass(frozen=True)
class Releases:
    workspace: Workspace

    @property
    def link(self) -> Path:
        return self.workspace.releases / "current"

    def all(self) -> list[Release]:
        named = (path for path in self.workspace.releases.glob("*") if re.fullmatch(r"\d+-[0-9a-f]+", path.name))
        return sorted(map(Release, named), key=lambda release: release.number)

    def current(self) -> Release | None:
        if not self.link.is_symlink():
            return None
        if not self.link.exists():
            raise EanbsError(f"{self.link} points at a deleted release. Choose one with `eanbs rollback --to NUMBER`.")
        return Release(self.workspace.releases / self.link.resolve().parent.name)

    def history(self) -> list[Release]:
        """List all releases ever made, including deleted ones."""
        path = self.workspace.releases / "history"
        return [Release(path.with_name(name)) for name in path.read_text().split()] if path.exists() else []

    def find(self, model: str) -> Release | None:
        """Find a model's release. The current one is checked too, since a kill may have kept it out of the history."""
        releases = filter(None, (*self.history(), self.current()))
        return next((each for each in releases if each.name.endswith(f"-{model}")), None)

    @contextmanager
    def candidate(self) -> Iterator[Release]:
        """Yield a verified copy of the workspace's model, which no pipeline run can change during its evaluation."""
        staged = Release(self.workspace.releases / ".candidate")
        shutil.rmtree(staged.folder, ignore_errors=True)
        staged.folder.mkdir(parents=True)
        write_text(self.workspace.releases / ".gitignore", "*\n")
        try:
            with reporting_a_full_disk(staged.folder):
                stored = StoredFiles([self.workspace.releases, self.workspace.root / ".dvc/cache/files"])
                shutil.copytree(self.workspace.bundle, staged.bundle, copy_function=stored.link_or_copy)
                shutil.copytree(self.workspace.labelled, staged.labelled, copy_function=stored.link_or_copy)
                shutil.copyfile(self.workspace.splits, staged.splits)
            Manifest.load(staged.bundle).verify(staged.bundle)
            yield staged
        finally:
            shutil.rmtree(staged.folder, ignore_errors=True)

    def publish(self, candidate: Release, replaces: Release | None, evidence: dict[str, Any]) -> Release:
        """Make a candidate the current release, unless the current one is no longer `replaces` (compare-and-swap)."""
        record = {"released": datetime.now(UTC).isoformat(timespec="seconds"), "replaced": replaces and replaces.number}
        write_text(candidate.record, json.dumps(record | evidence, indent=1))
        for path in filter(Path.is_file, candidate.folder.rglob("*")):
            path.chmod(0o444)
            flush_to_disk(path)
        with self._lock():
            if self.current() != replaces:
                raise EanbsError("The current release changed while the new model was judged. Release it again.")
            number = max((each.number for each in (*self.all(), *self.history())), default=0) + 1
            release = Release(self.workspace.releases / f"{number:04}-{model_id(candidate.bundle)}")
            candidate.folder.rename(release.folder)
            self._point_at(release)
            self._remember(release)
        return release

    def roll_back(self, number: int | None = None) -> Release:
        """Make the release of that number current, or else the one that the current release replaced."""
        if not self.all():
            raise EanbsError(f"{self.workspace.root} has no release. Make one with `eanbs release`.")
        with self._lock():
            release = self._choose(number)
            Manifest.load(release.bundle).verify(release.bundle)
            if self.link.exists():
                self._remember(self.current())
            self._point_at(release)
        return release

    def _choose(self, number: int | None) -> Release:
        releases = {each.number: each for each in self.all()}
        if number is None:
            if not (current := self.current()):
                raise EanbsError(f"{self.workspace.root} has no current release. Choose one with --to NUMBER.")
            if (number := json.loads(current.record.read_bytes())["replaced"]) is None:
                raise EanbsError(f"{current.name} replaced no release, so there is none to go back to.")
        if number not in releases:
            raise EanbsError(f"There is no release {number}. There are: {', '.join(map(str, releases))}.")
        return releases[number]

    def _lock(self) -> FileLock:
        """Return the lock that guards the `current` symlink, so that a release and a rollback cannot race."""
        return FileLock(self.workspace.releases / ".lock")

    def _remember(self, release: Release | None) -> None:
        names = dict.fromkeys(each.name for each in (*self.history(), release) if each)
        write_text(self.workspace.releases / "history", "".join(f"{name}\n" for name in names))

    def _point_at(self, release: Release) -> None:
        with atomic_path(self.link) as draft:
            draft.symlink_to(release.bundle.relative_to(self.workspace.releases))


class StoredFiles:
    """An index of the large read-only files in some folders. They are immutable, so a release can hard-link them."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._by_size: dict[int, dict[int, Path]] = defaultdict(dict)
        for path, _, status in list_files(folders):
            if status.st_size >= _MIN_LINKED_BYTES and not status.st_mode & _WRITABLE:
                self._by_size[status.st_size][status.st_ino] = Path(path)

    def link_or_copy(self, source: str, target: str) -> None:
        """Make `target` a hard link to a stored file with the content of `source`, or else a copy of it."""
        own = Path(source)
        for twin in self._by_size[own.stat().st_size].values():
            with suppress(OSError):  # Some file systems have no links, and none links across disks.
                # DVC can be set to link the workspace's own file, which its user may edit.
                if not twin.samefile(own) and hash_file(twin) == hash_file(own):
                    Path(target).hardlink_to(twin)
                    return
        shutil.copyfile(source, target)
