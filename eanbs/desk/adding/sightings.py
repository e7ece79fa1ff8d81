"""Find sightings: labelled posts that are near-duplicates of a desk's pictures and texts."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from tqdm import tqdm

from eanbs.bundle import MANIFEST
from eanbs.copies import labelled
from eanbs.copies.texts import have_distinct_passages, normalised_text
from eanbs.cores import CORES
from eanbs.desk.adding.gallery import Gallery
from eanbs.desk.adding.items import Item
from eanbs.errors import EanbsError
from eanbs.workspace import Workspace

Sighting = dict[str, Any]
"""The counts of `fake` and `real` labelled posts, and under `posts` the earliest of each."""


def find_labelled(folder: Path, encoder: str) -> Path:
    """Locate the labelled posts' index, given its own folder, a workspace, a release, or the bundle of either."""
    home = folder.resolve().parent if (folder / MANIFEST).is_file() else folder
    places = (Workspace(home).labelled, home / "labelled", folder)
    if not (index := next((place for place in places if (place / labelled.POSTS).is_file()), None)):
        raise EanbsError(f"{folder} holds no labelled posts. Name a workspace after `eanbs run`, or a release.")
    if labelled.encoder_of(index) != encoder:
        raise EanbsError(f"{index} was made with another dedupe.encoder than the bundle's. Use the bundle's own.")
    return index


class SightingFinder:
    def __init__(self, folder: Path, gallery: Gallery) -> None:
        self._known, self._gallery = labelled.LabelledIndex(folder), gallery
        self._labels = self._known.posts["label"].to_numpy()
        self._date_ranks = pc.rank(self._known.posts["created_at"], tiebreaker="first").to_numpy()
        self._dates = self._known.posts["created_at"].to_numpy().astype("datetime64[D]")
        self._earlier = cache(self._describe)

    def trace(self, items: Sequence[Item]) -> Iterator[dict[str, Sighting]]:
        """Yield each item's sightings, keyed by file key, or by `text` for those of its text."""
        files = list(dict.fromkeys(file for item in items for file in item.file_keys))
        with ThreadPoolExecutor(CORES) as pool:
            found = tqdm(pool.map(self._with_file, files), total=len(files), desc="Tracing pictures", mininterval=2)
            by_file = dict(zip(files, found, strict=True))
        for item in items:
            with_caption = {row for rows in self._known.with_text(item.text) for row in rows}
            sightings = {
                file: self._sum_up(rows) | {"same_caption": self._has_caption(item, rows, with_caption)}
                for file in item.file_keys
                if (rows := self._not_after(item, by_file[file]))
            }
            if rows := self._not_after(item, sorted(with_caption.union(self._with_words(item)))):
                sightings["text"] = self._sum_up(rows)
            yield sightings

    def _not_after(self, item: Item, rows: list[int]) -> list[int]:
        """Leave out the labelled posts that are known to have been made after the item's first post."""
        posted = min(post.created_at for post in item.posts)
        if not rows or not posted:
            return rows
        is_later = self._dates[rows] > np.datetime64(posted[:10])
        return list(compress(rows, ~is_later))

    def _with_file(self, file: str) -> list[int]:
        stills, found = self._gallery.stills.of_file(file), set[int]()
        for still in stills:
            found = found.union(*self._known.with_picture(still, labelled.CLOSEST // len(stills) + 1))
        return [row for row in sorted(found) if not self._says_something_else(row, stills[0].words)]

    def _with_words(self, item: Item) -> list[int]:
        """Find the labelled posts that match an item's OCR text. Partial OCR is skipped: it may be only app buttons."""
        if not item.words or item.files[0]["words_problem"]:
            return []
        found = (row for rows in self._known.with_text("", item.words) for row in rows)
        return [row for row in found if not self._says_something_else(row, item.words)]

    def _says_something_else(self, row: int, words: str) -> bool:
        stills = self._known.stills[row]
        return bool(words and stills) and all(have_distinct_passages(words, still["words"]) for still in stills)

    def _has_caption(self, item: Item, rows: list[int], with_caption: set[int]) -> bool:
        texts, own = self._known.posts["text"], normalised_text(item.text)
        return not with_caption.isdisjoint(rows) or any(
            normalised_text(texts[row].as_py()) == own for row in rows[:100]
        )

    def _sum_up(self, found: list[int]) -> Sighting:
        rows = np.array(found)
        real, fake = (rows[self._labels[rows] == label] for label in (0, 1))
        earliest = [int(each[self._date_ranks[each].argmin()]) for each in (fake, real) if len(each)]
        return {"fake": len(fake), "real": len(real), "posts": list(map(self._earlier, earliest))}

    def _describe(self, row: int) -> dict[str, str | None]:
        (post,), stills = self._known.posts.slice(row, 1).to_pylist(), self._known.stills[row]
        return {
            "id": post["id"],
            "text": post["text"][:500],
            "image": self._gallery.store(self._known.jpeg(stills[0]["key"])) if stills else None,
            "label": "fake" if post["label"] else "real",
            "date": f"{post['created_at']:%Y-%m-%d}" if post["created_at"] else None,
        }
