"""The words in pictures, videos, and a post's other pictures."""

import random
import sys
from fractions import Fraction

import polars as pl
import pytest

from eanbs.bundle import Manifest
from eanbs.config import Params
from eanbs.curation.posts import load_posts
from eanbs.demo import invent_text
from eanbs.desk.adding import addition
from eanbs.encoders.folder import EncoderFolder
from eanbs.preprocessing.images import video
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.preprocessing.ocr.picture_words import PictureWords, WordReader
from tests import desks, screenshots
from tests.clips import clip, scenes
from tests.edits import EDITS
from tests.helpers import build, encoded, picture, text_posts, write_table
from tests.image_host import image_host

CLAIM = "The harbour bridge has collapsed and officials hide it"
OTHER = "The harbour library opens early on Mondays from now on"


@pytest.fixture(scope="module", params=["fp32", "int8"])
def reader(request, trained):
    assert (trained.bundle / "ocr.rec.int8.onnx").exists()
    return EncoderFolder(trained.bundle, Manifest.load(trained.bundle)).word_reader("cpu", request.param)


@pytest.mark.parametrize("look", screenshots.LOOKS)
def test_a_screenshots_words_are_read(reader, look):
    assert CLAIM in reader.read_file(encoded(look(CLAIM), "JPEG")).text


@pytest.mark.parametrize(
    "text", ["Власти скрывают, что вода в городе отравлена", "إغلاق الجسر بعد الفيضان ولا إصابات حتى الآن"]
)
def test_an_unknown_script_gives_no_made_up_words(reader, text):
    assert reader.read_file(encoded(screenshots.status_card(text))) == PictureWords("", "unread")


def test_a_picture_without_words_never_reaches_the_slow_reader():
    assert [WordReader({}).read_file(picture(seed)).text for seed in range(20)] == [""] * 20


def test_the_words_join_the_text_and_the_manuals_inputs_say_so(detector, trained):
    shot = encoded(screenshots.phone_note("SHOCKING leaked sharks secretly share"))
    text = Preprocessor(trained.bundle, detector.manifest.inputs).text_with_words("Look", shot)
    assert text == "Look SHOCKING leaked sharks secretly share"
    assert detector.predict(None, shot).status == "ok"
    assert detector.predict("Look", shot) == detector.predict("Look", shot)
    assert (
        detector.predict("Look", shot).p_fake
        > detector.predict("Look", encoded(screenshots.phone_note("Council update crews confirmed officials"))).p_fake
    )


@pytest.mark.parametrize(("blend", "reads"), [(True, True), (False, False)])
def test_a_released_workspace_of_the_papers_recipe_reads_no_words(blend, reads):
    values = {"sources": [{"path": "a"}], "quality": {}, "model": {"blend": blend}}
    assert Params.checked(values).quality.read_words == reads


@pytest.mark.parametrize(("format", "codec"), [("mp4", "libx264"), ("webm", "libvpx"), ("avi", "mpeg4")])
def test_a_video_is_its_distinct_frames_and_is_scored_by_the_first_that_shows_anything(detector, format, codec):
    content = clip(scenes(None, 1, 2, 1, 3), format, codec)
    frames = video.key_frames(content)
    assert len(frames) == 3
    assert detector.predict("OMG", content) == detector.predict("OMG", frames[0])
    assert detector.predict("OMG", content).p_fake == pytest.approx(
        detector.predict("OMG", picture(1)).p_fake, abs=0.05
    )


def test_a_bad_video_gets_a_status_and_opens_nothing_that_it_names(detector, tmp_path, monkeypatch):
    good, asked = clip(scenes(1, 2)), []
    (tmp_path / "real.mp4").write_bytes(good)
    with image_host(lambda request, _: (asked.append(request.path), request.reply(200, good))) as host:
        files = {
            good[: len(good) // 2]: "unreadable",
            good[:12] + random.Random(0).randbytes(5000): "unreadable",
            f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{host.url}/a.mp4\n#EXT-X-ENDLIST\n".encode(): "unreadable",
            f"ffconcat version 1.0\nfile {tmp_path}/real.mp4\n".encode(): "unreadable",
            clip(scenes(1, 2), rate=Fraction(1, 360)): "too_large",
            clip(scenes(None)): "blank",
        }
        assert [detector.predict("a", content).image_problem for content in files] == list(files.values())
    assert not asked
    monkeypatch.setitem(sys.modules, "av", None)
    assert detector.predict("a", clip(scenes(9))).image_problem == "unsupported"


@pytest.fixture(scope="module")
def related(tmp_path_factory):
    """A table of posts. Those whose ids start alike are copies."""
    folder, rng = tmp_path_factory.mktemp("related"), random.Random(3)
    files = {
        "clip.mp4": clip(scenes(11, 12, 13)),
        "cut.mp4": clip([EDITS["captioned"](frame).resize((256, 192)) for frame in scenes(12, 13)]),
        "still.png": encoded(picture(13)),
        "unrelated.mp4": clip(scenes(21, 22)),
        "first.png": encoded(picture(31)),
        "second.png": encoded(picture(32)),
        "mirror.png": encoded(EDITS["mirrored"](picture(32))),
    }
    for name, text in (("claim.png", CLAIM), ("layout.png", OTHER)):
        files[name] = encoded(screenshots.tweet(text))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    images = {"a1": "clip.mp4", "a2": "cut.mp4", "a3": "still.png", "b1": "unrelated.mp4", "c1": "first.png|second.png"}
    images |= {"c2": "mirror.png", "d1": "claim.png", "e1": "layout.png"}
    rows = [
        {"id": id, "text": "Look" if id[0] in "de" else invent_text(rng, "storm", True), "image": image}
        for id, image in images.items()
    ]
    rows = [row | {"label": "fake"} for row in [*rows, {"id": "d2", "text": CLAIM, "image": ""}]]
    return write_table(folder / "posts.csv", rows)


GROUPS = [["a1", "a2", "a3"], ["b1"], ["c1", "c2"], ["d1", "d2"], ["e1"]]


def test_every_picture_and_its_words_count_for_groups_and_for_seen_before(
    related, networks, trained, tmp_path, monkeypatch
):
    others = write_table(tmp_path / "others.csv", text_posts(60))
    workspace = build(tmp_path / "work", [others, related], networks, until="split")
    posts = load_posts(workspace).filter(~pl.col("id").str.starts_with("p"))
    assert sorted(posts.group_by("group").agg(pl.col("id").sort())["id"].to_list()) == GROUPS

    monkeypatch.setattr(addition, "EXPLAINED", 0)
    picture(11).save(tmp_path / "frame.png")
    new = write_table(tmp_path / "new.csv", [{"id": "new", "text": "Now", "image": "frame.png"}])
    board = desks.add(new, tmp_path / "desk", trained.bundle, labelled=workspace.root)
    assert desks.line_of(board, "new")["sightings"][0]["posts"][0]["id"] == "a1"


def test_they_count_on_a_desk_too_whose_cards_show_them_all(related, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    board = desks.add(related, tmp_path / "desk", trained.bundle)
    assert sorted(sorted(id for claim in desks.ids_of(card) for id in claim) for card in desks.cards(board)) == GROUPS
    assert sorted(len(line["media"][0]["frames"]) for line in desks.card_of(board, "a1")["lines"]) == [0, 2, 3]
    assert desks.search(board, "mondays library") == desks.search(board, "e1")


def test_a_recording_without_a_length_and_a_clip_of_plain_words_are_read():
    assert len(video.key_frames(clip(scenes(*[1] * 20, 2), "webm", "libvpx", live="1"))) == 2
    assert video.key_frames(clip([screenshots.phone_note("A few words").reduce(3)] * 3))
