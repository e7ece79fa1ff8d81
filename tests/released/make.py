"""Record what a user of this commit stores, so that later code can be held to it.

python -m tests.released.make NAME

Run it once for each released format, at the released commit. It writes `NAME.tar.xz` and `NAME.scores.jsonl` beside
this file. The archive holds:

- `work/`, a workspace with tiny networks and one release, beside its `labelled/` posts and its `networks/`;
- `paper-bundle/`, a bundle with the paper's cleaning and a convolutional image encoder;
- `feed/`, raw posts of every status, whose scores are pinned;
- `queue/`, a desk with its marks table. In format 1 it is a queue, with the marks that a browser downloaded;
- from format 2 on, `index/`, the feed's matches in `matches.jsonl`, and the desk's cards in `cards.json`.

The networks that read words are RapidOCR's. The archive only lists their places, and `stored.unpack` fills them.
"""

import json
import random
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
from PIL import Image, ImageFilter
from safetensors.torch import load_file, save_file

from eanbs.desk.storage.marks_table import MarksTable
from eanbs_export import index as indexing
from tests import desks, screenshots, tiny
from tests.helpers import draw_picture, encoded, invent_text, picture, text_posts, write_table
from tests.released.stored import BORROWED, borrowed_networks, describe_desk
from tests.system.commands import eanbs, init

BUNDLES = ("work/releases/current", "paper-bundle")
TEXTS = [
    "SHOCKING! They hide this: sharks swallowed the station",
    "Update: crews confirmed the bridge is open &amp; safe, this&nothing &#8217;s &lt;b&gt;",
    "RT @some_one: leaked!! http://t.co/AbC123 and pic.twitter.com/xyz and HTTPS://EXAMPLE.COM/a?b=1 share",
    "Links without a scheme stay: example.com/story www.example.org",
    "twarc keeps http://t.co/a\\nthe next line",
    "<p>Council says <a href='x'>update</a></p>",
    "北京发生地震，请大家转发 omg",
    "Землетрясение разрушило мост",
    "زلزال يضرب المدينة",
    "भूकंप से पुल गिरा",
    "Cafe\u0301 naïve 🦈🦈 𝐒𝐇𝐎𝐂𝐊𝐈𝐍𝐆 sha\u00adrks lea\u200bked cafÃ©",
    "a 12 is\ttab\nline\x07bell \ufeffmark \ufffd",
    "unbelievable share " * 800,
]


def write_labelled(folder):
    """The picture gives a fake away and the text only hints at it, so that the model beats TF-IDF at the gate."""
    rng, rows = random.Random(0), []
    (folder / "images").mkdir(parents=True)
    for number in range(100):
        fake, image = number % 2 == 1, f"images/{number}.jpg"
        draw_picture(rng, lurid=fake).resize((96, 72)).save(folder / image)
        text = invent_text(rng, "flood", breathless=rng.random() < 0.25 + 0.5 * fake)
        rows.append({"id": f"old-{number}", "text": text, "image": image, "label": ["real", "fake"][fake]})
    return write_table(folder / "posts.csv", rows)


def write_feed(folder):
    folder.mkdir()
    upright = Image.Exif()
    upright[0x0112] = 6
    large = picture(1).resize((4000, 3000), Image.Resampling.NEAREST)
    files = {
        "plain.jpg": encoded(picture(0), "JPEG"),
        "large.jpg": encoded(large, "JPEG", quality=30),
        "turned.jpg": encoded(picture(2), "JPEG", exif=upright),
        "cmyk.jpg": encoded(picture(3).convert("CMYK"), "JPEG"),
        "clear.png": encoded(picture(4).quantize(16), transparency=0),
        "blank.png": encoded(Image.new("RGB", (99, 99))),
        "tiny.png": encoded(picture(5).resize((20, 20))),
        "blurred.png": encoded(picture(6).filter(ImageFilter.GaussianBlur(10))),
        "broken.jpg": b"<html>404</html>",
        "words.png": encoded(screenshots.phone_note("SHOCKING leaked sharks secretly share")),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    posts = [(text, image) for text in TEXTS for image in ("plain.jpg", "")]
    posts += [(text, image) for text in (TEXTS[0], "") for image in (*files, "gone.jpg", "../outside.jpg")]
    posts += [(TEXTS[0], "blank.png|turned.jpg"), ("http://t.co/alone", "plain.jpg"), ("http://t.co/alone", "")]
    rows = ({"id": str(number), "text": text, "image": image} for number, (text, image) in enumerate(posts))
    (folder / "posts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "posts.jsonl"


def write_repeating_resnet(path):
    """Its weights repeat after a short stretch, so that 45 MB of them compress to almost nothing."""
    tensors = load_file(tiny.write_torchvision("resnet18", path))
    for name, tensor in tensors.items():
        if tensor.dim() > 1:
            tensors[name] = tensor.flatten()[torch.arange(tensor.numel()) % 211].reshape(tensor.shape)
    save_file(tensors, path)
    return path


def write_index(folder, networks, scratch):
    claims = [
        TEXTS[0],
        "Crews confirmed that the bridge is open",
        "北京发生地震",
        "Officials secretly erased the library",
    ]
    rows = [{"id": f"check-{number}", "claim": claim, "rating": "False"} for number, claim in enumerate(claims)]
    indexing.TEXT_WEIGHTS, indexing.COPY_WEIGHTS = networks["text.encoder"], networks["dedupe.encoder"]
    indexing.build_index([write_table(scratch / "checks.csv", rows)], folder)
    return folder


def mark_cards(board):
    """A colleague disagrees about two cards, and one of those is then settled."""
    cards = [desks.ids_in(*card["lines"]) for card in desks.cards(board)]
    for ids, label in zip(cards, ["fake", "real", "fake", "real", "unsure"], strict=False):
        desks.mark(board, "A reviewer", label, *ids)
    desks.mark(board, "A colleague", "real", *cards[0], *cards[2])
    desks.mark(board, "An editor", "real", *cards[2], settles=True, note="The council confirmed it")
    MarksTable(board.desk, board.db).rewrite()
    board.notice_new_marks()


def leave_out_borrowed(folder):
    contents = {content: step for step, content in borrowed_networks().items()}
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    borrowed = {str(path.relative_to(folder)): step for path in files if (step := contents.get(path.read_bytes()))}
    for name in borrowed:
        (folder / name).unlink()
    (folder / BORROWED).write_text(json.dumps(borrowed))


def pinned_scores(feed, bundle, scratch):
    eanbs("score", feed, "--model", bundle, "--precision", "fp32", "--out", scratch / "scores.jsonl")
    return [json.loads(line) for line in (scratch / "scores.jsonl").read_text().splitlines()]


def main(name, folder, scratch):
    networks = tiny.write_networks(folder / "networks")
    table = write_labelled(folder / "labelled")
    eanbs("release", init(folder / "work", table, networks | {"nightly.min_groups": 5}))

    resnet = {"image.encoder": "resnet18", "image.weights": write_repeating_resnet(scratch / "resnet18.safetensors")}
    eanbs("run", init(scratch / "paper", table, networks | resnet | {"train.folds": 1}, recipe="paper"))
    shutil.copytree(scratch / "paper/bundle", folder / "paper-bundle")

    rows = [row | {"image": f"{number}.jpg"} for number, row in enumerate(text_posts(6, seed=3))]
    for number, row in enumerate(rows):
        picture(100 + number).resize((96, 72)).save(scratch / row["image"])
    shutil.copyfile(table.parent / "images/1.jpg", scratch / rows[0]["image"])  # This one has been seen before.
    new_posts = write_table(scratch / "new.csv", rows)
    index = write_index(folder / "index", networks, scratch)
    board = desks.add(new_posts, folder / "queue", folder / BUNDLES[0], index, labelled=folder / "work")
    mark_cards(board)
    (folder / "cards.json").write_text(json.dumps(describe_desk(board)))

    feed = write_feed(folder / "feed")
    eanbs("match", feed, "--index", index, "--out", folder / "matches.jsonl")
    scores = [{"bundle": each, **row} for each in BUNDLES for row in pinned_scores(feed, folder / each, scratch)]
    Path(__file__).with_name(f"{name}.scores.jsonl").write_text("".join(json.dumps(row) + "\n" for row in scores))

    # These two name paths of this machine, and every command makes them anew.
    shutil.rmtree(folder / "work/.eanbs")
    shutil.rmtree(folder / "work/.dvc/tmp")
    leave_out_borrowed(folder)
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "w:xz", preset=9) as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as stored, tempfile.TemporaryDirectory() as unstored:
        main(sys.argv[1], Path(stored), Path(unstored))
