import random
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.copies.search import PictureSearch, TextSearch
from eanbs.copies.texts import wording
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.demo import invent_text
from eanbs.review import queue, why
from eanbs.review.cards import Content, group_into_cards
from eanbs.scoring.chunks import Scorer
from tests.edits import EDITS
from tests.helpers import picture, queue_data, text_posts, write_table


@pytest.fixture(autouse=True)
def few_explained(monkeypatch):
    monkeypatch.setattr(queue, "EXPLAINED", 1)


def review(table, bundle, seen=None, out="queue"):
    page = queue.build_queue(Source(path=str(table)), Scorer.of(bundle), table.parent / out, seen)
    return queue_data(page.parent)


def content(text, p_fake, image=None, copies=1):
    return Content(text, image, p_fake, "review", None, None, True, [("id", "", "", None)] * copies)


def test_a_card_holds_direct_copies_and_no_chain():
    rng = random.Random(0)
    one, two = (invent_text(rng, "flood", breathless) for breathless in (True, False))
    images = {"a": picture(1), "mirror": EDITS["mirrored"](picture(1)), "b": picture(2)}
    lead, same_picture = content(one, 0.9, "a"), content(two, 0.5, "mirror")
    same_text, copy_of_a_copy = content(f"RT @x: {one}", 0.4), content(f"{two}!", 0.3, "b")
    cards = group_into_cards(
        [copy_of_a_copy, same_text, same_picture, lead], dict.fromkeys(images, np.full(4, 0.5)), images.get
    )
    assert [set(card) for card in cards] == [{lead, same_picture, same_text}, {copy_of_a_copy}]
    assert cards[0][0] is lead


def test_cards_are_ranked_by_probability_and_spread():
    viral, sure, harmless = content("a", 0.7, copies=50), content("b", 0.95), content("c", 0.02, copies=5000)
    assert group_into_cards([harmless, sure, viral], {}, None) == [[viral], [sure], [harmless]]


def test_a_viral_claim_is_one_card_however_many_copies_it_has():
    images = {str(side): picture(3).resize((side, side * 3 // 4)) for side in range(200, 240)}
    vectors = np.random.default_rng(0).normal(1, 0.05, (40, 16)) / 4
    assert (
        len(
            group_into_cards(
                [content("", 0.5, key) for key in images], dict(zip(images, vectors, strict=True)), images.get
            )
        )
        == 1
    )
    search = PictureSearch(vectors, list(images.values()).__getitem__)
    assert sorted(search.copies(vectors[0], lambda: picture(3), lambda row: row % 4 == 0)) == list(range(0, 40, 4))
    claim = invent_text(random.Random(0), "flood", True)
    assert len(TextSearch([wording(f"{claim} {n}") for n in range(3000)]).copies(wording(claim))) == 3000


def test_an_old_photo_under_a_new_caption_is_traced_only_when_asked(trained, tmp_path):
    old = load_posts(trained).filter(pl.len().over("group") == 1, pl.col("text") != "").drop_nulls("image").to_dicts()
    EDITS["cropped"](Shards(trained.images).image(old[0]["image"])).save(tmp_path / "old.jpg")
    picture(999).save(tmp_path / "new.jpg")
    rows = [
        {"id": "photo", "text": "A wholly different story", "image": "old.jpg"},
        {"id": "words", "text": f"RT {old[1]['text']}", "image": ""},
        {"id": "new", "text": "Nobody has said this before", "image": "new.jpg"},
    ]
    data = review(table := write_table(tmp_path / "posts.csv", rows), trained.bundle, trained.root)
    seen = {
        (card[0]["posts"][0][0], kind): data["sightings"][number]["posts"][0]
        for card in data["cards"]
        for kind, number in card[0].get("seen", {}).items()
    }
    assert {key: (each["id"], each["label"], each["date"]) for key, each in seen.items()} == {
        key: (post["id"], ["real", "fake"][post["label"]], f"{post['created_at']:%F}")
        for key, post in ((("photo", "picture"), old[0]), (("words", "text"), old[1]))
    }
    assert review(table, trained.bundle)["sightings"] == []
    assert len(list(tmp_path.glob("queue/previews/*"))) == 2
    assert not any(old[0]["text"].encode() in path.read_bytes() for path in trained.bundle.iterdir())


def test_every_post_with_content_is_on_one_card(trained, posts, tmp_path):
    table = shutil.copytree(posts.parent, tmp_path / "data") / posts.name
    with table.open("a") as file:
        print("blank,,,,,", file=file)
    ids = [post[0] for card in review(table, trained.bundle)["cards"] for each in card for post in each["posts"]]
    assert sorted(ids) == pl.read_csv(posts)["id"].sort().to_list()


def test_posts_that_differ_only_in_links_are_one_line_and_keep_their_texts(trained, tmp_path):
    texts = ["Shark! http://t.co/a", "Shark!  http://t.co/b", "http://t.co/c", "http://t.co/d"]
    cards = review(write_table(tmp_path / "posts.csv", [{"text": text} for text in texts]), trained.bundle)["cards"]
    assert [[post[3] or lead["text"] for post in lead["posts"]] for (lead,) in cards] == [
        texts[:2],
        texts[2:3],
        texts[3:],
    ]


def test_a_folder_is_one_queue(trained, tmp_path, monkeypatch):
    table = write_table(tmp_path / "posts.csv", text_posts(3))
    first = review(table, trained.bundle)["queue"]
    assert review(table, trained.bundle)["queue"] == first != review(table, trained.bundle, out="other")["queue"]
    for out, cause in (("queue", "other posts"), (".", "not empty")):
        with pytest.raises(EanbsError, match=cause):
            review(write_table(table, text_posts(4)), trained.bundle, out=out)
    monkeypatch.setattr(queue, "MAX_POSTS", 3)
    with pytest.raises(EanbsError, match="at most 3 posts"):
        review(table, trained.bundle, out="large")


def test_the_stated_effects_are_those_of_removing_each_part(detector):
    text, image = "😀 SHOCKING leaked 地震地震 sharks http://t.co/x share", picture(0)
    assert [text[slice(*span)] for span in why.words_of(text)][3:] == ["地震", "地震", "sharks", "share"]
    reasons, whole = why.explain(detector, text, image), detector.predict(text, image).p_fake
    assert "".join(piece for piece, _ in reasons.pieces) == text
    at = next(at for at, (_, effect) in enumerate(reasons.pieces) if effect)
    rest = "".join(piece for other, (piece, _) in enumerate(reasons.pieces) if other != at)
    assert reasons.pieces[at][1] == pytest.approx(whole - detector.predict(rest, image).p_fake, abs=1e-5)
    row, column, effect = reasons.regions[0]
    pixels = np.array(image)
    cell = pixels[48 * row : 48 * row + 48, 64 * column : 64 * column + 64]
    cell[:] = cell.mean((0, 1)).round()
    assert effect == pytest.approx(whole - detector.predict(text, Image.fromarray(pixels)).p_fake, abs=1e-5)
    assert reasons.alone == {"text": detector.predict(text).p_fake, "image": detector.predict(None, image).p_fake}


@pytest.mark.parametrize("record", ['{"id": 7}', "[1]", "", '{"id": "0123456789ab", "owner": "me"}', None])
def test_a_refused_folder_is_left_as_it_was(trained, tmp_path, record):
    picture(0).save(tmp_path / "a.png")
    if record is None:
        review(write_table(tmp_path / "posts.csv", text_posts(2)), trained.bundle)
    else:
        (tmp_path / "queue").mkdir()
        (tmp_path / "queue/queue.json").write_text(record)
    table = write_table(tmp_path / "posts.csv", [{"text": "Sharks", "image": "a.png"}])
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with pytest.raises(EanbsError, match="Name a new folder"):
        review(table, trained.bundle)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_change_under_the_job_puts_no_score_on_the_wrong_post(trained, tmp_path, monkeypatch):
    rows, score = [{"text": "SHOCKING leaked sharks"}, {"text": "Council update"}], queue.score_snapshot
    table = write_table(tmp_path / "posts.csv", rows)
    expected = review(table, trained.bundle, out="steady")["cards"]
    monkeypatch.setattr(queue, "score_snapshot", lambda *job: (write_table(table, rows[::-1]), score(*job)))
    assert review(table, trained.bundle)["cards"] == expected

    picture(0).save(tmp_path / "a.png")
    monkeypatch.setattr(queue, "score_snapshot", lambda *job: (picture(1).save(tmp_path / "a.png"), score(*job)))
    with pytest.raises(EanbsError, match=r"An image of .* changed"):
        review(write_table(table, [{"text": "a", "image": "a.png"}]), trained.bundle, out="swapped")
