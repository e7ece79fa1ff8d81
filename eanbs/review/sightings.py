"""Labelled posts of which a queue's pictures and texts are copies."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tqdm import tqdm

from eanbs.copies import labelled
from eanbs.errors import EanbsError
from eanbs.preprocessing.images import DECODERS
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
    sightings: dict[tuple[int, ...], Sighting] = {}

    def earlier(post: dict[str, object]) -> Earlier:
        image, date = post["image"], post["created_at"]
        return Earlier(
            str(post["id"]),
            str(post["text"])[:1000],
            gallery.add_preview(known.jpeg(str(image))) if image else None,
            "fake" if post["label"] else "real",
            f"{date:%Y-%m-%d}" if date else None,
        )

    def sighting(rows: list[int]) -> Sighting:
        if (key := tuple(sorted(rows))) not in sightings:
            posts = sorted(known.posts.take(rows).to_pylist(), key=lambda post: post["created_at"] or _UNDATED)
            first: dict[int, dict[str, object]] = {}
            for post in posts:
                first.setdefault(post["label"], post)
            fake = sum(post["label"] for post in posts)
            sightings[key] = Sighting(fake, len(posts) - fake, tuple(map(earlier, first.values())))
        return sightings[key]

    keys = sorted(gallery.embeddings)
    with ThreadPoolExecutor(DECODERS) as pool:
        found = pool.map(lambda key: known.with_picture(gallery.embeddings[key], lambda: gallery.image(key)), keys)
        progress = tqdm(found, total=len(keys), desc="Tracing pictures", mininterval=2)
        by_image = {key: sighting(rows) for key, rows in zip(keys, progress, strict=True) if rows}
    return by_image, {text: sighting(rows) for text in texts if (rows := known.with_text(text))}
