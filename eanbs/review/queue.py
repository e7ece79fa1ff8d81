"""Build a queue's folder from posts and a bundle."""

import json
import logging
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from uuid import uuid4

import pyarrow.parquet as pq
from tqdm import tqdm

from eanbs.bundle import Manifest
from eanbs.cache import digest
from eanbs.config import Source
from eanbs.data.dates import parse_dates
from eanbs.data.image_files import Reference
from eanbs.data.sources import Reader, Row
from eanbs.errors import EanbsError
from eanbs.preprocessing.text import clean
from eanbs.review import seen
from eanbs.review.cards import Version, deal
from eanbs.review.gallery import Gallery
from eanbs.review.render import write_queue
from eanbs.review.why import explain
from eanbs.scoring.batch import score_file
from eanbs.scoring.chunks import Scorer
from eanbs.scoring.likeness import Likeness

log = logging.getLogger(__name__)

MAX_POSTS = 200_000
"""The page holds every post."""
EXPLAINED = 40
"""About an hour's cards. Each costs as much as scoring some dozens of posts."""
_RECORD = "queue.json"


def build_queue(source: Source, scorer: Scorer, folder: Path, labelled: Path | None = None) -> Path:
    likeness = Likeness(scorer.bundle)
    index = labelled and seen.find_index(labelled, likeness.revision)
    rows = list(islice(Reader(source, Path(), labelled=False, dated=True), MAX_POSTS + 1))
    if len(rows) > MAX_POSTS:
        raise EanbsError(f"A queue holds at most {MAX_POSTS:,} posts. Split the table, or keep its highest scores.")
    record = _open(folder)
    gallery = Gallery(folder, Manifest.load(scorer.bundle).screen, likeness)
    images = gallery.add(row.images for row in rows)
    _claim(folder, record, digest(ascii([(row.cells.get("text"), images[row.images]) for row in rows]).encode()))

    score_file(source, scorer, str(folder / "scores.parquet"))
    versions = _versions(rows, folder / "scores.parquet", images)
    cards = deal(versions, gallery.vectors, gallery.image)
    sightings = seen.trace(index, gallery, {each.text for each in versions}) if index else None
    leads = [card[0] for card in cards[:EXPLAINED] if card[0].p_fake is not None]
    reasons = {
        lead: explain(scorer.detector(), lead.text, gallery.image(lead.image) if lead.image else None)
        for lead in tqdm(leads, desc="Explaining cards", mininterval=2)
    }
    about = {"queue": record["id"], "name": Path(source.path).name, "model": scorer.model, "posts": len(rows)}
    write_queue(page := folder / "index.html", about, cards, sightings, reasons)
    gallery.drop_old_previews()
    log.info("Open %s: %s cards from %s posts.", page, f"{len(cards):,}", f"{len(rows):,}")
    if not index:
        log.info("To see which were labelled before, add --seen with the model's workspace.")
    return page


def _open(folder: Path) -> dict[str, str]:
    """The queue's record. A browser keeps the marks under its id."""
    if not (path := folder / _RECORD).exists():
        if folder.exists() and any(folder.iterdir()):
            raise EanbsError(f"{folder} is not empty. Name a new folder for the queue.")
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"id": uuid4().hex[:12]}))
    return json.loads(path.read_bytes())


def _claim(folder: Path, record: dict[str, str], content: str) -> None:
    """Marks belong to texts and pictures, so a page is rebuilt only with the same ones."""
    if (folder / "index.html").exists() and record.get("content") != content:
        raise EanbsError(f"{folder} is the queue of other posts or pictures, and its marks need it. Name a new folder.")
    (folder / _RECORD).write_text(json.dumps(record | {"content": content}))


def _versions(rows: Sequence[Row], scores: Path, images: Mapping[tuple[Reference, ...], str | None]) -> list[Version]:
    """Without the posts that have nothing to show."""
    table = pq.read_table(scores, columns=["id", "p_fake", "verdict", "agreement", "image_problem"])
    if table["id"].to_pylist() != [row.id for row in rows]:
        raise EanbsError("The posts changed while they were scored. Build the queue again, in a new folder.")
    versions: dict[tuple[str, str | None], Version] = {}
    dates, _ = parse_dates([row.cells.get("created_at", "") for row in rows])
    for row, date, score in zip(rows, dates, table.drop_columns("id").to_pylist(), strict=True):
        text, image = row.cells.get("text", ""), images[row.images]
        if text.strip() or image:
            version = versions.setdefault((clean(text) or text, image), Version(text, image, **score))
            version.posts.append(
                (
                    row.id,
                    date.isoformat() if date else "",
                    row.cells.get("event", ""),
                    None if text == version.text else text,
                )
            )
    return list(versions.values())
