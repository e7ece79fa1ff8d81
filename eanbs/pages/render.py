"""Render a page into one self-contained file."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

import jinja2
from PIL import Image

from eanbs.storage.files import write_text

_TEMPLATES = jinja2.Environment(
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    count=lambda value: f"{value:,}",
    percent=lambda value: "–" if value is None else f"{value:.1%}",
    score=lambda value: "–" if value is None else f"{value:.3f}",
)


def write_page(path: Path, template: Path, values: Mapping[str, object]) -> None:
    """Render a template, which may extend `base.html` and include the files beside it."""
    templates = _TEMPLATES.overlay(loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]))
    write_text(path, templates.get_template(template.name).render(values))


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def thumbnail(image: Image.Image, side: int = 140) -> str:
    small = image.copy()
    small.thumbnail((side, side))
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=75)
    return data_url(buffer.getvalue(), "image/jpeg")
