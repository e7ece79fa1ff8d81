"""Match a desk's items with fact-checks. Each index updates only its own matches."""

import json
import logging
import os
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from filelock import Timeout
from tqdm import tqdm

from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.search import all_words
from eanbs.desk.storage.signals import update_signals
from eanbs.fact_checks.fact_check import finding_at
from eanbs.fact_checks.index import IndexManifest, index_version, is_of_format_1
from eanbs.fact_checks.matching import Match, Matcher
from eanbs.post import batched
from eanbs.preprocessing.ocr.picture_words import with_words

log = logging.getLogger(__name__)

_MIN_SHOWN = 0.2
"""An unconfirmed match needs this similarity to be kept."""
_MATCHED_AGAIN = 5000
"""Items that are matched again when an index changes, since a fact-check often comes days after its claim."""
_FORGOTTEN = "SELECT key FROM removed WHERE successor IS NULL AND key NOT IN (SELECT key FROM items)"
_LATEST = "SELECT items.id FROM claims CROSS JOIN items ON claim = claims.id ORDER BY day DESC, score DESC LIMIT ?"


def match_items(desk: Desk, db: sqlite3.Connection, matcher: Matcher, items: Collection[int] = ()) -> None:
    """Match some items, and also the latest others if the index is new to the desk or has changed."""
    index, version = os.path.relpath(matcher.folder.resolve(), desk.folder.resolve()), matcher.version
    if not db.execute("SELECT 1 FROM indexes WHERE path = ? AND version = ?", [index, version]).fetchone():
        items = {*items, *(id for (id,) in db.execute(_LATEST, [len(items) + _MATCHED_AGAIN]))}
    found: dict[int, list[Match]] = {}
    for batch in batched(tqdm(sorted(items), desc="Matching posts", mininterval=2, delay=2), 1024):
        found.update(zip(batch, matcher.match_texts([with_words(*all_words(db, id)) for id in batch]), strict=True))
    changed, forgotten = [], {key for (key,) in db.execute(_FORGOTTEN)}
    for item, matches in found.items():
        matches = [each for each in matches if finding_at(each.url) not in forgotten]  # The index may still hold them.
        claim, earlier = db.execute("SELECT claim, coalesce(matches, '[]') FROM items WHERE id = ?", [item]).fetchone()
        if (merged := json.dumps(_merged(json.loads(earlier), matches, index))) != earlier:
            db.execute("UPDATE items SET matches = ? WHERE id = ?", [merged, item])
            changed.append(claim)
    update_signals(db, changed)
    db.execute("REPLACE INTO indexes VALUES (?, ?)", [index, version])


def _merged(earlier: list[dict[str, Any]], matches: list[Match], index: str) -> list[dict[str, Any]]:
    new = [_as_stored(match, index) for match in matches if match.same_claim or match.similarity >= _MIN_SHOWN]
    # A desk of 0.3.0 did not record a match's index, so deduplicate by link or claim.
    known = {each["check"]["url"] or each["check"]["claim"] for each in new}
    others = (each for each in earlier if each.get("index") != index)
    kept = [each for each in others if (each["check"]["url"] or each["check"]["claim"]) not in known]
    return sorted(new + kept, key=lambda each: (not each["same_claim"], -each["similarity"]))


def _as_stored(match: Match, index: str) -> dict[str, Any]:
    check = asdict(match)
    about = {name: check.pop(name) for name in ("similarity", "same_claim", "differs")}
    return {"check": {"id": check.pop("fact_check"), **check}, "index": index, **about}


def catch_up(desk: Desk, db: sqlite3.Connection) -> None:
    """Match items again with each index that the desk has used, if it still exists and has changed."""
    for path, version in db.execute("SELECT path, version FROM indexes").fetchall():
        folder = (desk.folder / path).resolve()
        if (folder / IndexManifest.FILE).is_file() and not is_of_format_1(folder) and index_version(folder) != version:
            with suppress(Timeout), desk.lock("adding").acquire(blocking=False), db:
                match_items(desk, db, Matcher(folder))
                log.info("The cards now have the latest fact-checks of %s.", folder)
