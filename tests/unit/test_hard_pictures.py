"""Words and videos that are not plain, level and small."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import polars as pl
import pytest
from PIL import Image

from eanbs.bundle import Manifest
from eanbs.encoders.folder import EncoderFolder
from eanbs.preprocessing.images import image_bytes, video
from eanbs.preprocessing.images.decoding import decode
from eanbs.preprocessing.ocr.picture_words import PictureWords, WordReader, installed_models
from tests import desks
from tests.clips import clip, scenes
from tests.helpers import encoded, picture, write_table
from tests.screenshots import dark_tweet, draw, status_card, tweet

CLAIM = "The harbour bridge has collapsed and the officials hide it from all of us tonight"
OTHER = "The town library opens early on Mondays from now on and lends out bicycles too"
RUSSIAN = "ТЕРАКТ В МЕТРО НА ВОСТОКЕ МОСКВЫ"


@pytest.fixture(scope="module")
def read(trained):
    reader = EncoderFolder(trained.bundle, Manifest.load(trained.bundle)).word_reader()
    return lambda image: reader.read_file(encoded(image, "JPEG", quality=90))


def page(size, text, letters=24, top=40, columns=40):
    return draw(Image.new("RGB", size, "white"), text, "DejaVuSans.ttf", letters, top, "#222", columns)


def beside(left, right):
    both = Image.new("RGB", (left.width + right.width, left.height))
    both.paste(left)
    both.paste(right, (left.width, 0))
    return both


@pytest.mark.parametrize(
    ("look", "degrees"), [(tweet, 3), (dark_tweet, -8), (tweet, 30), (status_card, 90), (tweet, -90)]
)
def test_words_are_read_at_a_tilt_and_on_their_side(read, look, degrees):
    assert CLAIM in read(look(CLAIM).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")).text


@pytest.mark.parametrize(("size", "letters"), [((1920, 1080), 14), ((2560, 1440), 13), ((1080, 2340), 16)])
def test_small_print_is_read_in_order(read, size, letters):
    assert read(page(size, f"{CLAIM} {OTHER}", letters)) == PictureWords(f"{CLAIM} {OTHER}")


def test_a_long_screenshot_is_read_from_its_top_and_said_to_be_cut_short(read):
    long = page((720, 12_000), CLAIM)
    for top in range(900, 12_000, 900):
        draw(long, OTHER, "DejaVuSans.ttf", 24, top, "#222", 40)
    words = read(long)
    assert (words.text.startswith(f"{CLAIM} {OTHER}"), words.problem) == (True, "cut_short")


def test_columns_are_read_one_after_the_other_and_a_chat_from_the_top(read):
    assert read(beside(*(page((450, 300), text, columns=28) for text in (CLAIM, OTHER)))).text == f"{CLAIM} {OTHER}"
    mine = draw(page((450, 500), CLAIM, columns=28), "Nobody knows as yet", "DejaVuSans.ttf", 24, 400, "#222", 28)
    assert (
        read(beside(mine, page((450, 500), OTHER, top=220, columns=28))).text == f"{CLAIM} {OTHER} Nobody knows as yet"
    )


@pytest.mark.parametrize("text", [RUSSIAN, "ΕΚΤΑΚΤΟ: ΤΟ ΝΕΡΟ ΣΤΗΝ ΑΘΗΝΑ ΕΙΝΑΙ ΜΟΛΥΣΜΕΝΟ"])
def test_capitals_of_another_script_give_no_latin_words(read, text):
    assert read(status_card(text)) == PictureWords("", "unread")
    assert "METPO" not in read(status_card(f"{text} WWW.RIA.RU LIVE NEWS")).text


@pytest.mark.parametrize("text", ["BREAKING: ROME ON THE BRINK", "THE ECONOMY MAY COME TO AN END"])
def test_english_capitals_are_read(read, text):
    assert read(status_card(text)) == PictureWords(text)


def test_the_first_rules_still_read_as_released_bundles_have_learnt():
    reader = WordReader(installed_models(), rules=1)
    assert reader.read_file(status_card(RUSSIAN)).text.startswith("TEPAKT B METPO")
    assert reader.read_file(tweet(CLAIM).rotate(90, expand=True)) == PictureWords()


def test_a_row_and_a_card_say_what_was_not_read_and_search_knows_every_picture(tmp_path, trained):
    for name, image in {"a": status_card(RUSSIAN), "b": tweet(OTHER)}.items():
        image.save(tmp_path / f"{name}.png")
    table = write_table(tmp_path / "posts.csv", [{"id": "1", "text": "Look", "image": "a.png|b.png"}])
    board = desks.add(table, tmp_path / "desk", trained.bundle)
    assert pl.read_parquet(tmp_path / "desk/scores.parquet")["words_problem"].to_list() == ["unread"]
    item = desks.line_of(board, "1")
    assert (item["words_problem"], OTHER in desks.words(item["words"])) == ("unread", True)
    assert desks.search(board, "bicycles") == [1]


def distance(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other.resize(one.size), int)).mean()


@pytest.mark.parametrize(
    ("matrix", "turn"),
    [((-1, 0, 0, 1), "FLIP_LEFT_RIGHT"), ((0, 1, -1, 0), "ROTATE_270"), ((0, 1, 1, 0), "TRANSPOSE")],
)
def test_a_video_is_turned_and_mirrored_as_it_says(matrix, turn):
    def packed(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    before, _, after = clip(scenes(1)).rpartition(packed(1, 0, 0, 1))  # The last matrix is the track's.
    (frame,) = video.key_frames(before + packed(*matrix) + after)
    assert distance(frame, picture(1).transpose(Image.Transpose[turn])) < 8


def test_a_video_may_start_late_and_have_wide_pixels():
    with av.open(buffer := io.BytesIO(), "w", "matroska") as file:
        stream = file.add_stream("libx264", 5, pix_fmt="yuv420p", width=192, height=192)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        for number, scene in enumerate(scenes(1, 2, 3)):
            frame = av.VideoFrame.from_image(scene.resize((192, 192)))
            frame.pts, frame.time_base = 5 * 3600 + number, Fraction(1, 5)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    assert [frame.size for frame in video.key_frames(buffer.getvalue())] == [(256, 192)] * 3


@pytest.mark.parametrize("format", ["GIF", "WEBP"])
def test_an_animation_that_fades_in_shows_its_picture(format):
    black = Image.new("RGB", picture(1).size)
    assert distance(decode(encoded(black, format, save_all=True, append_images=[picture(1)])), picture(1)) < 8


def test_a_video_too_large_to_hold_is_read_through_its_key_frames(tmp_path, monkeypatch, detector):
    (path := tmp_path / "a.mp4").write_bytes(content := clip(scenes(None, 1, 2, 3)))
    (tmp_path / "a.png").write_bytes(encoded(picture(1)))
    monkeypatch.setattr(image_bytes, "MAX_BYTES", 100)
    small = image_bytes.read_file(path)
    assert content != small == image_bytes.read_file(path)
    assert [distance(*pair) < 2 for pair in zip(*map(video.key_frames, (small, content)), strict=True)] == [True] * 3
    assert [detector.predict("a", tmp_path / name).image_problem for name in ("a.mp4", "a.png")] == [None, "too_large"]
