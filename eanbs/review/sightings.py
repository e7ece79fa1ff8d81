"""Labelled posts of which a queue's pictures and texts are copies."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from tqdm import tqdm

from eanbs.copies import labelled
from eanbs.errors import EanbsError
from eanbs.preprocessing.images import CORES
from eanbs.review.gallery import Gallery
from eanbs.workspace import Workspace

_UNDATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Earlier:
    id: str
    text: str
    image: str | None
    label: str
    date: str | None


@dataclass(frozen=True)
class Sighting:
    fake: int
    real: int
    """How many labelled posts have a copy."""
    posts: tuple[Earlier, ...]
    """The earliest of each label."""


def find_index(folder: Path, encoder: str) -> Path:
    """Find the index of labelled posts in a workspace or a release, or in the folder itself."""
    places = (Workspace(folder).labelled, folder / "labelled", folder)
    if not (index := next((each for each in places if (each / labelled.PICTURES).is_file()), None)):
        raise EanbsError(f"{folder} has no index of labelled posts. Name a workspace after `eanbs run`, or a release.")
    if labelled.encoder_of(index) != encoder:
        raise EanbsError(f"{index} was made with another dedupe.encoder than the bundle's. Use the bundle's own.")
    return index


def trace(index: Path, gallery: Gallery, texts: set[str]) -> tuple[dict[str, Sighting], dict[str, Sighting]]:
    """Find the labelled copies of the queue's pictures and texts, and return them by image key and by text."""
    known = labelled.LabelledIndex(index)
    by_picture, by_wording = _Sightings(known, gallery), _Sightings(known, gallery)
    keys = sorted(gallery.embeddings)
    with ThreadPoolExecutor(CORES) as pool:
        found = pool.map(lambda key: known.with_picture(gallery.embeddings[key], lambda: gallery.content(key)), keys)
        progress = tqdm(found, total=len(keys), desc="Tracing pictures", mininterval=2)
        by_image = {key: by_picture.of(matches) for key, matches in zip(keys, progress, strict=True) if matches}
    return by_image, {text: by_wording.of(matches) for text in texts if (matches := known.with_text(text))}


class _Sightings:
    """Sums up the posts that a search found. Those of one image file or one wording are gone through only once."""

    def __init__(self, known: labelled.LabelledIndex, gallery: Gallery) -> None:
        self._known, self._gallery = known, gallery
        self._labels: list[int] = known.posts["label"].to_pylist()
        self._dates = [date or _UNDATED for date in known.posts["created_at"].to_pylist()]
        self._summaries: dict[int, tuple[int, list[int]]] = {}
        self._earlier = cache(self._describe)

    def of(self, matches: list[list[int]]) -> Sighting:
        for rows in matches:
            if rows[0] not in self._summaries:
                self._summaries[rows[0]] = sum(self._labels[row] for row in rows), self._earliest_of_each_label(rows)
        summaries = [self._summaries[rows[0]] for rows in matches]
        fakes = sum(count for count, _ in summaries)
        earliest = self._earliest_of_each_label([row for _, rows in summaries for row in rows])
        return Sighting(fakes, sum(map(len, matches)) - fakes, tuple(map(self._earlier, earliest)))

    def _earliest_of_each_label(self, rows: list[int]) -> list[int]:
        first: dict[int, int] = {}
        for row in sorted(rows, key=self._dates.__getitem__):
            first.setdefault(self._labels[row], row)
        return list(first.values())

    def _describe(self, row: int) -> Earlier:
        (post,) = self._known.posts.slice(row, 1).to_pylist()
        image, date = post["image"], post["created_at"]
        return Earlier(
            post["id"],
            post["text"][:1000],
            self._gallery.add_preview(self._known.jpeg(image)) if image else None,
            "fake" if post["label"] else "real",
            f"{date:%Y-%m-%d}" if date else None,
        )
