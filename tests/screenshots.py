"""Texts rendered as people share them."""

import textwrap
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from tests.helpers import picture

FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"


def draw(canvas, text, font, size, top, ink, columns, **options):
    lines = "\n".join(textwrap.wrap(text, columns))
    face = ImageFont.truetype(FONTS / font, size)
    ImageDraw.Draw(canvas).multiline_text((size, top), lines, ink, face, spacing=size // 3, **options)
    return canvas


def tweet(text, paper="white", ink="#0f1419", font="DejaVuSans.ttf"):
    canvas = Image.new("RGB", (620, 150 + 29 * (len(text) // 42 + 1)), paper)
    ImageDraw.Draw(canvas).ellipse((20, 16, 68, 64), "#6f8fb3")
    draw(canvas, "           Jo  @jo · 2h", "DejaVuSans-Bold.ttf", 17, 28, "gray", 60)
    return draw(canvas, text, font, 22, 80, ink, 46)


def dark_tweet(text):
    return tweet(text, "#15202b", "#e7e9ea")


def phone_note(text):
    return draw(Image.new("RGB", (1080, 1920), "#fdf6d8"), text, "DejaVuSerif.ttf", 46, 260, "#333", 36)


def status_card(text):
    ends = (Image.new("RGB", (800, 800), colour) for colour in ("#c2185b", "#283593"))
    canvas = Image.composite(*ends, Image.linear_gradient("L").resize((800, 800)))
    return draw(canvas, text, "DejaVuSans-Bold.ttf", 38, 170, "white", 28)


def meme(text, photo=None):
    canvas = (photo or picture(len(text))).convert("RGB").resize((700, 525)).filter(ImageFilter.SMOOTH)
    return draw(canvas, text, "DejaVuSans-Bold.ttf", 28, 40, "white", 35, stroke_width=2, stroke_fill="black")


LOOKS = (tweet, dark_tweet, phone_note, status_card, meme)
