"""Track which of a workspace's files are already stored in DVC's cache or in a release."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from eanbs.storage.files import write_text
from eanbs.storage.fingerprints import list_files
from eanbs.storage.hashing import hash_file
from eanbs.workspace import Workspace

_SMALLEST = 2**16
_WRITABLE = 0o222
HASH = re.compile(r"(?<=md5: )[0-9a-f]{32}(?:\.dir)?")


def keep_hashes(workspace: Workspace) -> None:
    """Record dvc.lock's hashes before they are replaced. They identify this workspace's files in a shared cache."""
    record, lock = workspace.cached_outputs, workspace.root / "dvc.lock"
    hashes = record.read_text().split() if record.exists() else []
    hashes += HASH.findall(lock.read_text(encoding="utf-8")) if lock.exists() else []
    write_text(record, "\n".join(dict.fromkeys(hashes)))


class StoredFiles:
    """An index of the large read-only files in some folders. They are immutable, so a release can hard-link them."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._by_size: dict[int, dict[int, Path]] = defaultdict(dict)
        for path, _, status in list_files(folders):
            if status.st_size >= _SMALLEST and not status.st_mode & _WRITABLE:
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
