"""Import the marks that were downloaded from a queue of release 0.2.0."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast, get_args

from eanbs.desk.storage.marks import Label, Mark, Marks
from eanbs.sources.files.cells import Cells, kept_key
from eanbs.storage.hashing import hash_file

COLUMNS = ("mark", "queue")


def is_download_of_a_queue(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
        return {"id", "text", "image", "label", *COLUMNS} <= set(json.loads(file.readline(10**7)))
    return False


def import_marks(marks: Marks, rows: Iterable[tuple[str, Cells]], file: Path) -> int:
    """Store each row's mark under its item's key. The file counts as the reviewer, so that two files can disagree."""
    who = f"the file {file.name} ({hash_file(file)[:6]})"  # Colleagues' downloads have the same name.
    labels = {key: cells[kept_key("mark")] for key, cells in rows}
    known = {key: cast(Label, label) for key, label in labels.items() if label in get_args(Label)}
    return marks.import_marks((key, Mark(label, who, "", step=f"{who} {key}")) for key, label in known.items())
