"""An encoder before export: its `EncoderRow`, with the weights that a workspace names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from eanbs.config import Params
from eanbs.encoders.contents import Origin
from eanbs.encoders.table import COPY_ENCODER, TEXT_ENCODER, EncoderRow, image_encoder_rows
from eanbs.encoders.weights import Weights, find_weights


@dataclass(frozen=True)
class Pretrained:
    row: EncoderRow
    weights: Weights
    max_tokens: int = 512
    """Texts are truncated to this length, or to the encoder's own limit if that is shorter."""

    @property
    def origin(self) -> Origin:
        return Origin(name=self.weights.name, revision=self.weights.revision)


def find_encoders(
    params: Params, base: Path, revisions: Mapping[str, str] | None = None, with_images: bool = True
) -> list[Pretrained]:
    """Find the weights of a model's encoders, the main text encoder first. `revisions` pins them, by row name."""
    pinned = revisions or {}
    text_weights = find_weights(params.text.encoder, base, "text.encoder", pinned.get(TEXT_ENCODER.name))
    encoders = [Pretrained(TEXT_ENCODER, text_weights, params.text.max_tokens)]
    for row in image_encoder_rows(params.image.encoder) if with_images else ():
        source = params.image.weights or row.repository
        assert source
        encoders.append(Pretrained(row, find_weights(source, base, "image.weights", pinned.get(row.name))))
    return encoders


def find_copy_encoder(params: Params, base: Path, revision: str | None = None) -> Pretrained:
    return Pretrained(COPY_ENCODER, find_weights(params.dedupe.encoder, base, "dedupe.encoder", revision))
