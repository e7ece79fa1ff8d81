"""Invented posts and drawn pictures, for the demo. Nothing here happened.

Fakes lean towards breathless wording and lurid skies, each often but not always, so both modalities have something
to teach. Some posts are reposts, and some lack a text or a usable image.
"""

import csv
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image, ImageDraw

from eanbs.config import Params
from eanbs.workspace import Summary, Workspace

FAKE_SHARE = 0.45

_EVENTS = {
    "flood": ("floodwater", "the swollen river", "a burst levee", "rising water"),
    "storm": ("the gale", "a hailstorm", "lightning", "the storm front"),
    "wildfire": ("the blaze", "thick smoke", "a grass fire", "falling ash"),
    "quake": ("the tremor", "an aftershock", "a rockfall", "a landslide"),
    "blackout": ("the power cut", "a grid fault", "a downed line", "the outage"),
}
_SYLLABLES = ("ka", "lor", "ven", "mi", "tas", "dru", "bel", "no", "shi", "gar", "ul", "pe", "zan", "ro", "fen", "ith")
_PLACES = ("bridge", "harbour", "school", "market", "station", "clinic", "library", "stadium", "mill", "airfield")
_OPENINGS = (
    ("Update:", "Council says", "Crews report", "Confirmed:", "Officials say", "At noon,", "Advisory:"),
    ("SHOCKING!", "They hide this:", "Unbelievable!!", "Leaked:", "Wake up!", "OMG", "Share now!"),
)
_VERBS = (
    ("has closed", "delayed work at", "was cleared from", "slowed traffic near", "caused minor damage at"),
    ("swallowed", "wiped out", "unleashed sharks on", "secretly erased", "vaporised"),
)
_SKIES = (((90, 150, 215), (205, 220, 230)), ((95, 20, 90), (245, 110, 40)))


def run(workspace: Workspace, params: Params) -> Summary:
    assert params.demo
    write_posts(workspace.demo_data / "posts.csv", params.demo.posts, seed=0)
    write_posts(workspace.demo_data / "new_posts.csv", 20, seed=1, labelled=False)
    # A new fake and its two reposts pass off a real post's photo as their own.
    with Image.open(workspace.demo_data / "images/synthetic-0-0003.jpg") as old:
        for number in (1, 5, 15):
            old.crop((number, number, *old.size)).save(workspace.demo_data / f"images/synthetic-1-{number:04}.jpg")
    return {"rows": params.demo.posts, "synthetic": True}


def write_posts(table: Path, count: int, seed: int, labelled: bool = True) -> None:
    """Write a table of invented posts, with their pictures in the folder `images` beside it."""
    (table.parent / "images").mkdir(parents=True, exist_ok=True)
    columns = ["id", "text", "image", *(["label", "event", "created_at"] if labelled else [])]
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(_posts(table.parent, count, seed))


def _posts(folder: Path, count: int, seed: int) -> Iterator[dict[str, str]]:
    rng = random.Random(seed)
    earlier: list[dict[str, str]] = []
    for number in range(count):
        fake, event = rng.random() < FAKE_SHARE, rng.choice(list(_EVENTS))
        name = f"synthetic-{seed}-{number:04}"
        created = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=30 * seed, minutes=37 * number)
        post = {
            "text": invent_text(rng, event, breathless=fake != (rng.random() < 0.12)),
            "image": f"images/{name}.jpg",
            "label": "fake" if fake else "real",
            "event": event,
        }
        picture = draw_picture(rng, lurid=fake != (rng.random() < 0.2))
        match number % 20:
            case 5 | 15:
                source = rng.choice(earlier)
                post = {**source, "text": f"RT {source['text']}", "image": post["image"]}
                with Image.open(folder / source["image"]) as original:
                    picture = original.crop((12, 8, 244, 184))
            case 9:
                post["image"] = ""
            case 13:
                post["text"] = ""
            case 17 if number % 40 == 17:
                picture = Image.new("RGB", picture.size, "white")
            case _:
                earlier.append(post)
        if post["image"]:
            picture.save(folder / post["image"], quality=88)
        yield {**post, "id": name, "created_at": created.isoformat()}


def invent_text(rng: random.Random, event: str, breathless: bool) -> str:
    town, district, tag = ("".join(rng.choices(_SYLLABLES, k=4)).title() for _ in range(3))
    return (
        f"{rng.choice(_OPENINGS[breathless])} {rng.choice(_EVENTS[event])} {rng.choice(_VERBS[breathless])} "
        f"{town} {rng.choice(_PLACES)} in {district} #{tag}{rng.randrange(100)}"
    )


def draw_picture(rng: random.Random, lurid: bool) -> Image.Image:
    """Draw a landscape with a town."""
    width, height = 256, 192

    def near(colour: tuple[int, int, int], spread: int) -> tuple[int, ...]:
        return tuple(min(255, max(0, value + rng.randint(-spread, spread))) for value in colour)

    top, bottom = (Image.new("RGB", (width, height), near(colour, 35)) for colour in _SKIES[lurid])
    picture = Image.composite(bottom, top, Image.linear_gradient("L").resize((width, height)))
    draw = ImageDraw.Draw(picture)
    for _ in range(rng.randint(2, 6)):
        x = rng.randrange(width)
        y = rng.randrange(70)
        size = rng.randint(6, 26)
        draw.ellipse((x - 2 * size, y - size // 2, x + 2 * size, y + size // 2), near((215, 215, 215), 35))
    for level in (rng.randint(70, 110), rng.randint(120, 150)):
        ridge = [(x, level + rng.randint(-22, 22)) for x in range(0, width + 40, rng.randint(14, 40))]
        draw.polygon([(0, height), *ridge, (width, height)], near((80, 110, 75), 45))
    for _ in range(rng.randint(4, 10)):
        x = rng.randrange(width)
        y = rng.randint(135, 190)
        wide = rng.randint(12, 38)
        tall = rng.randint(14, 60)
        draw.rectangle((x, y - tall, x + wide, y), near((150, 135, 125), 90))
        draw.polygon(
            [(x - 3, y - tall), (x + wide // 2, y - tall - 11), (x + wide + 3, y - tall)], near((110, 50, 45), 45)
        )
        for _ in range(wide * tall // 180):
            left, upper = x + rng.randint(2, wide - 6), y - rng.randint(8, tall - 2)
            draw.rectangle((left, upper, left + 3, upper + 4), near((230, 220, 150), 25))
    return picture
