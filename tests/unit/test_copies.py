import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from eanbs.copies import pictures, texts
from eanbs.copies.clustering import cluster_stills
from eanbs.copies.minhash import signatures, similar_pairs
from eanbs.copies.store import StillStore
from eanbs.media.stills import Still
from eanbs.preprocessing.images.decoding import decode
from tests.edits import EDITS, captioned
from tests.helpers import encoded, picture


def is_copy(one, other):
    return pictures.is_copy(pictures.keypoints_with_mirror(one), pictures.keypoints_with_mirror(other))


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("seed", [0, 1])
def test_an_edited_picture_is_a_copy(edit, seed):
    assert is_copy(picture(seed), EDITS[edit](picture(seed)))


def test_a_shared_caption_makes_no_copy():
    assert not any(is_copy(captioned(picture(seed)), captioned(picture(seed + 1))) for seed in range(6))


def test_a_nearly_featureless_picture_is_known_by_its_colours():
    def moon(width):
        sky = Image.new("RGB", (300, 200), (10, 10, 40))
        ImageDraw.Draw(sky).ellipse((40, 60, 40 + width, 110), "ivory")
        return sky

    assert is_copy(moon(50), decode(encoded(ImageOps.mirror(moon(50)).resize((150, 100)), "JPEG", quality=50)))
    assert not is_copy(moon(50), ImageOps.flip(moon(8)))


def test_two_crowds_of_one_picture_are_joined():
    """Each crowd is larger than the number of neighbours that a picture looks at."""
    images = [picture(0)] * 12 + [captioned(picture(0))] * 12 + [picture(1)]
    vectors = np.array([[1, 0]] * 12 + [[0.8, 0.6]] * 12 + [[0.9, 0.436]], np.float16)
    files = {f"crowd-{number}": encoded(image) for number, image in enumerate(images)}
    stills = StillStore.create()
    stills.add(Still(key, key, "", vector, b"") for key, vector in zip(files, vectors, strict=True))
    clusters = cluster_stills(stills, files.get)
    assert list(clusters.values()) == ["crowd-0"] * 24 + ["crowd-24"]


ENGLISH = "Police confirm that two suspects are holding hostages inside the city centre cafe"
CHINESE = "紧急通知：今晚十点起全市停水三天，请大家赶紧储水并转告亲友"


def linked(one, other):
    pairs, _ = similar_pairs(signatures([texts.wording(one), texts.wording(other)]))
    return pairs.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (f"{ENGLISH} http://t.co/a", f"RT @someone: {ENGLISH.upper()}!! http://t.co/b"),
        (ENGLISH, ENGLISH.replace("two", "three")),
        (CHINESE, f"转发微博 //@某人:{CHINESE.replace('三天', '两天')}"),
    ],
)
def test_near_copies_of_a_text_are_linked(one, other):
    assert linked(one, other)


def test_other_texts_on_the_subject_are_not():
    assert not linked(ENGLISH, "Police have closed the streets around the city centre after reports of gunfire")
    assert not linked(CHINESE, "紧急通知：明天上午地铁二号线停运，请大家改乘公交车")


def test_a_short_text_is_no_evidence():
    assert {
        texts.wording(text) for text in ("So sad", "转发微博", "RT @a_very_long_name_indeed: wow http://t.co/a")
    } == {""}
