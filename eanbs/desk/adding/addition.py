"""Add a table of posts to a desk, in one transaction."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from tqdm import tqdm

from eanbs.config import Nightly, Source
from eanbs.desk.adding import claims, legacy_marks
from eanbs.desk.adding.fact_checks import match_items
from eanbs.desk.adding.gallery import Gallery
from eanbs.desk.adding.items import (
    SCORE_COLUMNS,
    Item,
    insert_items,
    items_of,
    merge_repeats,
    note_ignored_pictures,
    recognise,
    update_items,
)
from eanbs.desk.adding.sightings import SightingFinder, find_labelled
from eanbs.desk.adding.tools import Tools
from eanbs.desk.adding.versions import replace_earlier_versions, transfer_marks
from eanbs.desk.storage.folder import MARKS_TABLE, NO_DAY, Desk
from eanbs.desk.storage.forgetting import expire_posts
from eanbs.desk.storage.marks import Marks
from eanbs.desk.storage.marks_table import MarksTable
from eanbs.desk.storage.schema import MARKS, POSTS
from eanbs.desk.storage.signals import note_older_pictures, update_signals
from eanbs.encoders.table import MIDDLE_LAYERS
from eanbs.errors import EanbsError
from eanbs.post import batched
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.preprocessing.text.cleaning import clean
from eanbs.scoring.batch import score_snapshot
from eanbs.sources.forgotten import Forgotten
from eanbs.sources.reader import FOR_REVIEW, Reader, Row
from eanbs.sources.snapshot import take_snapshot
from eanbs.storage.files import DAY_SECONDS, remove_drafts

log = logging.getLogger(__name__)

MAX_POSTS = 200_000
"""The limit for one addition. A desk as a whole has none."""
EXPLAINED = 30
"""Cards that get an explanation: about an hour's work. Each costs as much as scoring ten posts."""

Scores = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Addition:
    tools: Tools
    labelled: Path | None = None
    """A workspace or a release, whose labelled posts are searched for copies."""
    day: str = field(default_factory=lambda: datetime.now(UTC).date().isoformat())
    budget: int | None = None
    """The day's number of cards to review. None keeps its current budget."""
    retention_days: int | None = None
    """Unmarked posts that were added more days ago are deleted."""


def review(
    source: Source, folder: Path, addition: Addition, keep: Sequence[str] = (), scheduler: str | None = None
) -> None:
    """Score a source's posts, if there is a model, and add them to a desk, which is created if missing."""
    if addition.labelled:
        find_labelled(addition.labelled, addition.tools.copy_revision)  # Fail before any work.
    has_marks = legacy_marks.is_marks_export(Path(source.path))
    addition = replace(addition, day=NO_DAY) if has_marks else addition
    reader = Reader(source, Path(), FOR_REVIEW, legacy_marks.COLUMNS if has_marks else keep)
    with take_snapshot(reader, MAX_POSTS + 1, Forgotten(folder)) as posts:
        if len(posts) > MAX_POSTS:
            raise EanbsError(f"At most {MAX_POSTS:,} posts can be added at once. Split the table.")
        posts.survey.require_right_image_root()
        posts.survey.warn(addition.tools.reads_pictures)
        if detector := addition.tools.detector:
            addition = replace(addition, tools=replace(addition.tools, detector=detector.only_for(posts)))
        desk = Desk.make(folder)
        rows = list(posts)
        with desk.lock("adding"):
            with desk.opened():  # A damaged desk is refused before any work.
                pass
            scores: Scores = [{}] * len(rows)
            with posts.images_unchanged():
                if detector := addition.tools.detector:
                    desk.scores.unlink(missing_ok=True)
                    score_snapshot(posts, detector, desk.scores, scheduler)
                    scores = pq.read_table(desk.scores, columns=list(SCORE_COLUMNS)).to_pylist()
            add_rows(desk, rows, scores, addition, Path(source.path) if has_marks else None)
    log.info("Open the desk with: eanbs desk %s", folder)


def add_rows(
    desk: Desk, rows: Sequence[Row], scores: Scores, addition: Addition, marks_file: Path | None = None
) -> int:
    """Add rows with their scores, and return the number of new cards. The caller holds the desk's lock."""
    remove_drafts(desk.folder, older_than=DAY_SECONDS)
    if addition.retention_days and (expired := expire_posts(desk, addition.retention_days)):
        log.info("Deleted %s unmarked posts of more than %d days ago.", f"{expired:,}", addition.retention_days)
    with adding_to(desk, addition.tools) as (db, marks, gallery):
        rows = list(Forgotten(desk.folder).emptied(rows, "The table"))
        pairs = zip(items_of(rows, scores, gallery), rows, strict=True)
        shown = {item: row for item, row in pairs if item.text.strip() or item.files or item.unread}
        items, successors = replace_earlier_versions(db, marks, list(shown), addition.day)
        cards = add_items(desk, db, marks, gallery, items, addition)
        if marks_file:
            marked = ((item.key, row.cells) for item, row in shown.items())
            imported = legacy_marks.import_marks(marks, marked, marks_file)
            log.info("Imported %d marks from %s.", imported, marks_file)
    with desk.opened() as db:
        transfer_marks(marks := Marks(db), successors)  # Until now, a reviewer could still mark a replaced post.
        if any(marks.label_of(item.key) for item in items) or not (desk.folder / MARKS_TABLE).exists():
            MarksTable(desk, db).update()
    log.info("Added %s posts to %s, with %s new cards.", f"{len(rows):,}", desk.folder, f"{cards:,}")
    if empty := len(rows) - len(shown):
        log.warning("%s of them have neither a text nor a picture, and are on no card.", f"{empty:,}")
    return cards


@contextmanager
def adding_to(desk: Desk, tools: Tools) -> Iterator[tuple[sqlite3.Connection, Marks, Gallery]]:
    """Open a transaction on the posts' database. The marks have their own connection, so new ones stay visible."""
    with desk.opened(POSTS) as db, desk.opened(MARKS) as history:
        _require_same_copy_encoder(db, desk, tools)
        marks = Marks(history)
        gallery = Gallery(desk, db, tools.examiner())
        db.create_function("is_marked", 1, lambda key: bool(marks.label_of(key)))
        with db:
            yield db, marks, gallery
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        gallery.copies.save_search()


def add_items(
    desk: Desk, db: sqlite3.Connection, marks: Marks, gallery: Gallery, items: Sequence[Item], addition: Addition
) -> int:
    items = merge_repeats(items)
    new = recognise(db, items)
    cards = _place(db, marks, items, new, addition)
    _gather_evidence(desk, db, items, gallery, addition)
    claims.note_marks_made_since(db, marks, new)
    return cards


def _require_same_copy_encoder(db: sqlite3.Connection, desk: Desk, tools: Tools) -> None:
    if db.execute("SELECT 1 FROM days WHERE copy_encoder != ?", [tools.copy_revision]).fetchone():
        raise EanbsError(f"{desk.folder} knows its pictures by another dedupe.encoder. Use that one, or a new desk.")


def _place(db: sqlite3.Connection, marks: Marks, items: Sequence[Item], new: Sequence[Item], addition: Addition) -> int:
    """Store the items in their claims and on their cards, and return the number of new cards."""
    claims.join_earlier_claims(db, marks, new)
    firsts = claims.form_new_claims([item for item in new if not item.claim])
    cards = claims.assign_cards(firsts, new)
    insert_items(db, new)
    claims.insert_wordings(db, new)
    grown = update_items(db, items, addition.day)

    tools = addition.tools
    if tools.detector:
        note_ignored_pictures(db, items, tools.detector.manifest)
    (earlier_budget,) = db.execute("SELECT max(budget) FROM days WHERE day = ?", [addition.day]).fetchone()
    budget = addition.budget or earlier_budget or Nightly().budget
    db.execute(
        "REPLACE INTO days VALUES (?, ?, ?, ?)", [addition.day, budget, tools.text_revision, tools.copy_revision]
    )
    encoder = tools.text_encoder()
    layer = MIDDLE_LAYERS if MIDDLE_LAYERS in encoder.graph.shapes else "text_vector"  # An earlier bundle has only one.
    for batch in batched(tqdm(firsts, desc="Encoding claims", mininterval=2), 2048):
        cleaned = [clean(with_words(item.text, item.words)) for item in batch]
        vectors = encoder.unit_vectors(cleaned, layer).astype("float16")
        db.executemany(
            "INSERT INTO claims (id, card, day, text_encoder, vector) VALUES (?, ?, ?, ?, ?)",
            (
                (item.id, cards[item.id], addition.day, tools.text_revision, vector.tobytes())
                for item, vector in zip(batch, vectors, strict=True)
            ),
        )
    # An unmarked claim that gains posts moves to today's queue.
    spreading = {
        (addition.day, item.claim)
        for item in grown
        if not marks.label_of(item.key) and not marks.label_of(item.copy_of)
    }
    db.executemany("UPDATE claims SET day = max(day, ?) WHERE id = ?", spreading)
    return len(set(cards.values()))


def _gather_evidence(
    desk: Desk, db: sqlite3.Connection, items: Sequence[Item], gallery: Gallery, addition: Addition
) -> None:
    if addition.labelled:
        finder = SightingFinder(find_labelled(addition.labelled, addition.tools.copy_revision), gallery)
        seen = (
            (json.dumps(found) if found else None, item.id)
            for item, found in zip(items, finder.trace(items), strict=True)
        )
        db.executemany("UPDATE items SET seen = ? WHERE id = ?", list(seen))
    with_their_pictures = note_older_pictures(db, {picture for item in items for picture in item.pictures})
    update_signals(db, [*(item.claim for item in items), *with_their_pictures])
    if matcher := addition.tools.matcher:
        match_items(desk, db, matcher, [item.id for item in items])
    if detector := addition.tools.detector:
        firsts = [item for item in items if item.id == item.claim and item.score.get("verdict", "real") != "real"]
        firsts.sort(key=lambda item: -(item.score["p_fake"] or 0))
        for item in tqdm(firsts[:EXPLAINED], desc="Explaining cards", mininterval=2):
            words = detector.explain(item.text)  # With the picture, it costs five times as much.
            db.execute("UPDATE claims SET why = ? WHERE id = ?", [json.dumps(words), item.id])
