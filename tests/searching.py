"""Search every byte of some folders."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.storage.changes import list_files


def files_with(sought, folders):
    """A text is looked for in either case. Parquet is the one compressed format that eanbs writes."""
    needles = [sought] if isinstance(sought, bytes) else [sought.encode(), sought.lower().encode()]
    return [name for name, _, _ in list_files(folders) if any(map(_unpacked(Path(name)).__contains__, needles))]


def _unpacked(path):
    content = path.read_bytes()
    if not content.startswith(b"PAR1") or not content.endswith(b"PAR1"):
        return content
    table = pq.read_table(io.BytesIO(content))
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return content + sink.getvalue()
