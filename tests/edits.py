"""What reposting does to a picture."""

import io

from PIL import Image, ImageDraw, ImageOps


def recompressed(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=25)
    return Image.open(buffer).convert("RGB")


def captioned(image):
    result = image.copy()
    draw = ImageDraw.Draw(result)
    top = int(image.height * 0.8)
    draw.rectangle((0, top, *image.size), "black")
    draw.text((6, top + 4), "BREAKING: SHARE THIS NOW", "white", font_size=image.width / 16)
    return result


EDITS = {
    "resized": lambda image: ImageOps.scale(image, 0.5),
    "recompressed": recompressed,
    "cropped": lambda image: image.crop((int(image.width * 0.15), int(image.height * 0.15), *image.size)),
    "framed": lambda image: ImageOps.expand(image, max(image.size) // 8, "white"),
    "captioned": captioned,
    "mirrored": ImageOps.mirror,
}
