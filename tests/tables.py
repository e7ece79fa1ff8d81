"""Write and read small tables of posts."""

import json

from eanbs.config import Source
from eanbs.sources.reader import FOR_REVIEW, Reader


def rows_of(path, roles=FOR_REVIEW, keep=(), **source):
    return list(Reader(Source(path=str(path), **source), path.parent, roles, keep))


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
