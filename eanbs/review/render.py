"""Write the queue's page. The posts go in as JSON, which the script only ever sets as text."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from eanbs.hashing import digest
from eanbs.pages.render import write_page
from eanbs.review.cards import Card, Content
from eanbs.review.sightings import Sighting
from eanbs.review.why import GRID, Why

_FILES = Path(__file__).with_name("page")


def write_queue(
    path: Path,
    about: Mapping[str, object],
    cards: Sequence[Card],
    sightings: tuple[Mapping[str, Sighting], Mapping[str, Sighting]] | None,
    reasons: Mapping[Content, Why],
) -> None:
    by_image, by_text = sightings or ({}, {})
    numbers: dict[Sighting, int] = {}

    def described(content: Content) -> dict[str, object]:
        found = {"picture": by_image.get(content.image or ""), "text": by_text.get(content.text)}
        values = {
            "key": digest(ascii((content.text, content.image)).encode())[:16],
            **vars(content),
            "seen": {kind: numbers.setdefault(each, len(numbers)) for kind, each in found.items() if each} or None,
            "why": asdict(reasons[content]) if content in reasons else None,
        }
        return {
            name: round(value, 4) if isinstance(value, float) else value
            for name, value in values.items()
            if value is not None
        }

    data = {**about, "grid": GRID, "cards": [list(map(described, card)) for card in cards]}
    data["sightings"] = list(map(asdict, numbers))
    script = "".join((_FILES / name).read_text(encoding="utf-8") for name in ("marks.js", "card.js", "queue.js"))
    values = {
        **about,
        "data": data,
        "traced": sightings is not None,
        "shown": sum(len(each.posts) for card in cards for each in card),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    write_page(path, _FILES / "queue.html", values)
