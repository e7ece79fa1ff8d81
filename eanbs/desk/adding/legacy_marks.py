"""Import the marks that were downloaded from version 0.2.0's review page."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast, get_args

from eanbs.desk.storage.marks import Label, Mark, Marks
from eanbs.sources.files.cells import Cells, kept_key
from eanbs.sources.files.text_files import MAX_LINE
from eanbs.storage.hashing import hash_file

COLUMNS = ("mark", "queue")


def is_marks_export(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
        first_record = json.loads(file.readline(MAX_LINE))
        return {"id", "text", "image", "label", *COLUMNS}.issubset(first_record)
    return False


def import_marks(marks: Marks, rows: Iterable[tuple[str, Cells]], file: Path) -> int:
    """Store the mark of each (item key, cells). Each file is its own reviewer, so that conflicting marks are kept."""
    who = f"the file {file.name} ({hash_file(file)[:6]})"  # Colleagues' downloads have the same name.
    labels = {key: cells[kept_key("mark")] for key, cells in rows}
    known = {key: cast(Label, label) for key, label in labels.items() if label in get_args(Label)}
    return marks.import_marks((key, Mark(label, who, at="", step=f"{who} {key}")) for key, label in known.items())
