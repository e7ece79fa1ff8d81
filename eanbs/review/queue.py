"""Build a queue's folder from posts and a bundle."""

import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import pyarrow.parquet as pq
from tqdm import tqdm

from eanbs.bundle import Manifest
from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.files import write_text
from eanbs.hashing import digest
from eanbs.post import StoredImage
from eanbs.preprocessing.images import decode
from eanbs.preprocessing.text import clean
from eanbs.review.cards import Content, group_into_cards
from eanbs.review.gallery import Gallery
from eanbs.review.render import write_queue
from eanbs.review.sightings import find_index, trace
from eanbs.review.why import explain
from eanbs.scoring.batch import score_snapshot
from eanbs.scoring.chunks import Scorer
from eanbs.scoring.copy_embedder import CopyEmbedder
from eanbs.sources.dates import parse_dates
from eanbs.sources.reader import FOR_REVIEW, Reader, Row
from eanbs.sources.snapshot import take_snapshot
from eanbs.sources.usable_images import Images, usable_keys

log = logging.getLogger(__name__)

MAX_POSTS = 200_000
"""The page holds every post."""
EXPLAINED = 40
"""About an hour's cards. Each costs as much as scoring some dozens of posts."""
_RECORD = "queue.json"


def build_queue(source: Source, scorer: Scorer, folder: Path, labelled: Path | None = None) -> Path:
    """Write a queue's folder and return its page. `labelled` holds the labelled posts to search for copies."""
    embedder = CopyEmbedder(scorer.bundle)
    index = labelled and find_index(labelled, embedder.revision)
    with take_snapshot(Reader(source, Path(), FOR_REVIEW), MAX_POSTS + 1) as posts:
        if len(posts) > MAX_POSTS:
            raise EanbsError(f"A queue holds at most {MAX_POSTS:,} posts. Split the table, or keep its highest scores.")
        posts.survey.require_right_image_root()
        rows = list(posts)
        record = _read_record(folder)
        gallery = Gallery(folder, Manifest.load(scorer.bundle).quality_filter, embedder)
        # Marks belong to texts and pictures, so a page is rebuilt only with the same ones.
        if (folder / "index.html").exists() and record.get("content") != _name_content(rows, gallery.check_file)[0]:
            raise EanbsError(
                f"{folder} is the queue of other posts or pictures, and its marks need it. Name a new folder."
            )
        write_text(folder / _RECORD, json.dumps(record))
        with posts.images_unchanged():
            content, images = _name_content(rows, gallery.add_file)
            score_snapshot(posts, scorer, folder / "scores.parquet")
        write_text(folder / _RECORD, json.dumps(record | {"content": content}))

    contents = _distinct_contents(rows, folder / "scores.parquet", images)
    cards = group_into_cards(contents, gallery.embeddings, gallery.content)
    sightings = trace(index, gallery, {content.text for content in contents}) if index else None
    leads = [card[0] for card in cards[:EXPLAINED] if card[0].p_fake is not None]
    reasons = {
        lead: explain(scorer.detector(), lead.text, decode(gallery.content(lead.image)) if lead.image else None)
        for lead in tqdm(leads, desc="Explaining cards", mininterval=2)
    }
    about = {"queue": record["id"], "name": Path(source.path).name, "model": scorer.model, "posts": len(rows)}
    page = folder / "index.html"
    write_queue(page, about, cards, sightings, reasons)
    gallery.drop_old_files()
    log.info("Open %s: %s cards from %s posts.", page, f"{len(cards):,}", f"{len(rows):,}")
    if not index:
        log.info("To see which were labelled before, add --seen with the model's workspace.")
    return page


def _read_record(folder: Path) -> dict[str, str]:
    """Read the queue's record, or start one for a new folder. A browser keeps the marks under the id in it."""
    if not folder.exists() or (folder.is_dir() and all(path.match(f".{_RECORD}.*.part") for path in folder.iterdir())):
        return {"id": uuid4().hex[:12]}
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads((folder / _RECORD).read_bytes())
        if re.fullmatch("[0-9a-f]{12}", record["id"]) and record.keys() <= {"id", "content"}:
            return record
    raise EanbsError(f"{folder} is not empty, and holds no queue. Name a new folder.")


def _name_content(rows: Sequence[Row], open_file: Callable[[StoredImage], str]) -> tuple[str, dict[Images, str | None]]:
    """Return a hash of the posts' texts and pictures, and the key of the picture that each list of images gives."""
    images = usable_keys((row.images for row in rows), open_file)
    return digest(ascii([(row.cells.get("text"), images[row.images]) for row in rows]).encode()), images


def _distinct_contents(rows: Sequence[Row], scores: Path, images: Mapping[Images, str | None]) -> list[Content]:
    """Gather the posts that carry the same content, and leave out those that have nothing to show."""
    scored = pq.read_table(scores, columns=["p_fake", "verdict", "agreement", "image_problem", "familiar"]).to_pylist()
    dates, _ = parse_dates([row.cells.get("created_at", "") for row in rows])
    contents: dict[tuple[str, str | None], Content] = {}
    for row, date, score in zip(rows, dates, scored, strict=True):
        image = images[row.images]
        if row.text.strip() or image:
            content = contents.setdefault((clean(row.text) or row.text, image), Content(row.text, image, **score))
            own_text = None if row.text == content.text else row.text
            content.posts.append((row.id, date.isoformat() if date else "", row.cells.get("event", ""), own_text))
    return list(contents.values())
