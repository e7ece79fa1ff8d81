import io
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from tokenizers import AddedToken, Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from torchvision.transforms import v2

from eanbs.encoders.table import IMAGENET_CROP
from eanbs.post import UnusableImage
from eanbs.preprocessing.images import decoding, formats
from eanbs.preprocessing.images.decoding import decode
from eanbs.preprocessing.images.quality import QualityFilter, thumbprint
from eanbs.preprocessing.text.cleaning import clean
from eanbs.preprocessing.text.normaliser import prepend_cleaning
from tests.helpers import encoded, picture

PICTURE = picture(0)


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def reason(content, filter=None):
    with pytest.raises(UnusableImage) as caught:
        (filter or QualityFilter(32)).check(decode(content))
    return str(caught.value)


def rotated():
    """Its resolution tag has the wrong type, as some editors write it."""
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    return encoded(PICTURE.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(PICTURE, exif=exif)
    assert distance(decode(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))) == 0


@pytest.mark.parametrize(
    "content",
    [
        encoded(PICTURE.convert("CMYK"), "JPEG", quality=95),
        rotated(),
        encoded(PICTURE, "GIF", save_all=True, append_images=[picture(1)]),
        encoded(PICTURE, "WEBP", quality=95),
        encoded(PICTURE, "AVIF", quality=95),
    ],
    ids=["cmyk", "exif", "animated", "webp", "avif"],
)
def test_an_image_is_read_as_a_viewer_shows_it(content):
    assert distance(decode(content), PICTURE) < 4


@pytest.mark.parametrize(
    "profile", [b"a\0\0" + zlib.compress(bytes(10**7)), b"no end to its name", b"a\0\7odd"], ids=len
)
@pytest.mark.parametrize("checksum_error", [0, 1])
def test_a_bad_colour_profile_spoils_no_picture(profile, checksum_error):
    content, body = encoded(PICTURE), b"iCCP" + profile
    chunk = struct.pack(">I", len(profile)) + body + struct.pack(">I", zlib.crc32(body) ^ checksum_error)
    assert distance(decode(content[:33] + chunk + content[33:]), PICTURE) == 0


def test_heic_is_read_with_the_media_extra_and_unsupported_without(monkeypatch):
    pillow_heif.from_pillow(PICTURE).save(buffer := io.BytesIO(), quality=95)
    assert distance(decode(buffer.getvalue()), PICTURE) < 4
    monkeypatch.setattr(formats, "_can_read_heic", lambda: False)
    assert reason(buffer.getvalue()) == "unsupported"


def test_sixteen_bit_grey_is_scaled():
    grey = PICTURE.convert("L")
    assert distance(decode(encoded(Image.fromarray(np.asarray(grey, np.uint16) * 257))), grey.convert("RGB")) == 0


def test_a_transparent_palette_lies_on_white():
    image = Image.new("P", (40, 40), 0)
    image.putpalette([0, 0, 0, 200, 0, 0])
    image.putpixel((1, 1), 1)
    viewed = decode(encoded(image, transparency=0))
    assert (viewed.getpixel((0, 0)), viewed.getpixel((1, 1))) == ((255, 255, 255), (200, 0, 0))


def test_a_long_strip_and_a_sparse_filtershot_are_usable():
    for size in [(440, 20_000), (1200, 800)]:
        page = Image.new("RGB", size, "white")
        ImageDraw.Draw(page).text((20, 300), "One line of text", "black", font_size=24)
        assert QualityFilter(32).check(decode(encoded(page))).size == size


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "unreadable"),
        (b"<html>404</html>", "unreadable"),
        (encoded(PICTURE, "JPEG")[:2000], "unreadable"),
        (encoded(PICTURE.resize((200, 20))), "tiny"),
        (encoded(Image.new("RGB", (99, 99), "teal"), "JPEG"), "blank"),
        (encoded(PICTURE.filter(ImageFilter.GaussianBlur(10))), "blurred"),
    ],
    ids=["empty", "html", "truncated", "tiny", "blank", "blurred"],
)
def test_an_unusable_image_gets_its_reason(content, expected):
    assert reason(content) == expected


@pytest.mark.parametrize("side", [10_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side):
    content = bytearray(encoded(PICTURE))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    assert reason(bytes(content)) == "too_large"


def test_a_placeholder_is_known_at_another_size():
    filter = QualityFilter(32, [thumbprint(PICTURE).hex()])
    assert reason(encoded(PICTURE.resize((130, 100)), "JPEG", quality=60), filter) == "placeholder"
    assert filter.check(picture(1))


def test_pixels_match_torchvision():
    format = IMAGENET_CROP
    steps = [v2.Resize((256, 256)), v2.CenterCrop(224), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    expected = v2.Compose([*steps, v2.Normalize(format.mean, format.std)])(PICTURE)
    np.testing.assert_allclose(format.pixels(PICTURE), expected, atol=1e-5)


def test_light_cleaning_keeps_the_words():
    assert clean("Cafe\u0301 &amp; this&nothing\x00 http://t.co/x1地震\n2 \ud83d") == "Café & this&nothing 地震 2"


def test_the_papers_cleaning_spares_other_scripts():
    assert clean("OMG!! 3 is a #shark, 地震 да हिन्दी", "paper") == "OMG shark 地震 да हिन्दी"


def test_threads_together_hold_no_more_pixels_than_one_image_may_have(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 2 * PICTURE.width * PICTURE.height)
    monkeypatch.setattr(decoding, "_PIXELS", decoding.WeightedSemaphore(decoding.MAX_PIXELS))
    held = []

    def hold(image):
        held.append(image)
        time.sleep(0.05)
        return len(held), held.pop()

    with ThreadPoolExecutor(8) as pool:
        counts = [count for count, _ in pool.map(decoding.with_decoded, [encoded(PICTURE)] * 8, [hold] * 8)]
    assert max(counts) <= 2


@pytest.mark.parametrize("cleaning", ["light", "paper"])
def test_a_tokenizer_whose_special_tokens_look_like_markup_still_works(cleaning, tmp_path):
    tokenizer = Tokenizer(WordLevel({"<s>": 0, "shark": 1, "?": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = Whitespace()
    tokenizer.add_special_tokens([AddedToken("<s>", normalized=True, special=True)])
    tokenizer.save(str(path := tmp_path / "tokenizer.json"))
    prepend_cleaning(path, cleaning, lower_case=False)
    assert Tokenizer.from_file(str(path)).encode("<b>shark</b> 大桥 shark").ids == [1, 2, 1]
