"""The encoders that a workspace's parameters name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from eanbs.config import Params
from eanbs.model.encoders import (
    IMAGE_NETWORKS,
    ConvolutionalEncoder,
    Encoder,
    SiglipCaptionEncoder,
    SiglipImageEncoder,
    TextEncoder,
)
from eanbs.model.weights import Weights, find_weights


@dataclass(frozen=True)
class Tower:
    weights: Weights
    load: Callable[[], Encoder]
    """Loads on the first call, which never comes if the cache holds every feature."""


def find_towers(params: Params, base: Path, revisions: Mapping[str, str]) -> dict[str, Tower]:
    """By the name of each one's graph. `revisions` pins hub weights by the same names."""
    text = find_weights(params.text.encoder, base, "text.encoder", revisions.get("text"))
    network = params.image.encoder
    source = params.image.weights or IMAGE_NETWORKS[network].repository
    image = find_weights(source, base, "image.weights", revisions.get("image"))
    towers = {"text": Tower(text, cache(partial(TextEncoder, text)))}
    if network != "siglip2":
        return towers | {"image": Tower(image, cache(partial(ConvolutionalEncoder, network, image)))}
    return towers | {
        "caption": Tower(image, cache(partial(SiglipCaptionEncoder, image))),
        "image": Tower(image, cache(partial(SiglipImageEncoder, image))),
    }
