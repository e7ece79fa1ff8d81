"""Score a source's posts into a file."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import pyarrow as pa
from tqdm import tqdm

from eanbs.config import Source
from eanbs.data.sources import Reader
from eanbs.errors import EanbsError
from eanbs.preprocessing.images import UnusableImage
from eanbs.scoring.detector import Detector
from eanbs.scoring.outputs import SCHEMA, writer_for

log = logging.getLogger(__name__)


def score_file(
    source: Source, bundle: Path, out: Path, device: str = "auto", fake_share: float | None = None
) -> Counter[str]:
    """One row for each input row, in order. Returns the count of each status."""
    write = writer_for(out.name)
    reader = Reader(source, Path(), labelled=False)
    if out.resolve() in [table.resolve() for table in reader.tables()]:
        raise EanbsError(f"{out} is the input. Choose another --out.")
    survey = reader.survey()
    survey.warn()
    total = survey.rows
    detector = Detector.load(bundle, device, fake_share)
    log.info("Scoring %s posts on %s", f"{total:,}", detector.device)
    statuses: Counter[str] = Counter()

    def tables() -> Iterator[pa.Table]:
        rows = iter(tqdm(reader, total=total, unit=" posts", mininterval=2))
        while chunk := list(islice(rows, 2048)):
            posts = (
                (row.cells["text"], [each if isinstance(each, Path) else UnusableImage(each) for each in row.images])
                for row in chunk
            )
            scores = list(detector.predict_many(posts))
            statuses.update(score.status for score in scores)
            yield pa.Table.from_pylist(
                [{"id": row.id, **asdict(score)} for row, score in zip(chunk, scores, strict=True)], SCHEMA
            )

    out.parent.mkdir(parents=True, exist_ok=True)
    partial = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            write(tables(), file)
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
    log.info("Wrote %s: %s", out, ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()))
    return statuses
