"""Calibration samples for quantisation, from which the activation ranges are measured.

They come from no user's posts, so that an encoder's graphs are the same for every model.
"""

import random
from collections.abc import Iterator

from PIL import Image, ImageDraw, ImageEnhance, ImageFont
from sklearn.datasets import load_sample_images

from eanbs.demo import draw_picture
from eanbs.preprocessing.images.pixels import PixelFormat
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.preprocessing.text.tokens import TokenFormat
from eanbs.runtime import Arrays

_SAMPLE_TEXTS = [
    "ok",
    "RT @newsdesk: Police confirm 12 people were taken to hospital after the crash on the A7 #traffic",
    "OMG 😱😱 they don't want you to see this!!! SHARE before it gets deleted",
    "Our thoughts are with the families tonight. We stand together.",
    "Le maire annonce la fermeture des écoles jusqu'à lundi, à cause de la tempête.",
    "【紧急通知】据传今晚将有强震，请大家转发告诉家人朋友！官方尚未证实这一消息。",
    "Учёные опровергли слухи о том, что вода в городе отравлена",
    "عاجل: إغلاق الجسر بعد الفيضان، ولا إصابات حتى الآن",
    "¿Es real esta foto? Dicen que es de ayer, pero la vi en 2012...",
    "#storm #flood #help @cityhall @redcross 555-0100",
    "A doctor explains why the new study on coffee, sleep and memory proves less than the headlines say. " * 6,
]


def sample_inputs(preprocessor: Preprocessor, format: TokenFormat | PixelFormat) -> list[Arrays]:
    pairs = zip(_SAMPLE_TEXTS, _sample_images(), strict=True)
    return [preprocessor.inputs_for(format, [preprocessor.clean(text)], [image]) for text, image in pairs]


def _sample_images() -> Iterator[Image.Image]:
    """Yield edits of the two photographs that come with scikit-learn, a drawing, and pages of words."""
    for photo in map(Image.fromarray, load_sample_images().images):
        yield photo
        yield photo.crop((150, 100, 400, 350)).rotate(90)
        yield ImageEnhance.Brightness(photo.convert("L").convert("RGB")).enhance(0.5)
        yield ImageEnhance.Contrast(photo).enhance(2).crop((-100, -100, 740, 527))
    yield draw_picture(random.Random(0), lurid=True)
    for paper, ink in (("white", "black"), ("navy", "yellow")):
        page = Image.new("RGB", (320, 240), paper)
        lines = "\n".join(text[:34] for text in _SAMPLE_TEXTS if text.isascii())
        ImageDraw.Draw(page).multiline_text((8, 8), lines, ink, ImageFont.load_default(20), spacing=18)
        yield page
