"""The table of encoders. Features, heads, export and scoring all follow its rows, and it imports no torch."""

from dataclasses import dataclass

from eanbs.errors import EanbsError
from eanbs.post import Modality
from eanbs.preprocessing.images.pixels import IMAGENET_MEAN, IMAGENET_STD, PixelFormat
from eanbs.preprocessing.text.tokens import WORDS, TokenFormat


@dataclass(frozen=True)
class EncoderRow:
    name: str
    """The name of the encoder's graph in a bundle."""
    preprocessing: TokenFormat | PixelFormat
    outputs: tuple[str, ...]
    """The paper's network reads `text_vector` (B, d) and `regions` (B, 49, d). Any other must be a vector."""
    loader: str
    """The `module:name` of a factory that builds the network from its `Weights`. Tensors follow the row's order."""
    repository: str | None = None
    """The hub repository of the weights, or None if a parameter always names them."""
    aligned_output: str | None = None
    """A unit-length output in the joint text-image embedding space. The cosine of the two is `agreement`."""

    @property
    def modality(self) -> Modality:
        return self.preprocessing.modality

    @property
    def is_paired(self) -> bool:
        """Tell whether it encodes texts for comparing with pictures, and so runs only for a post with both."""
        return self.modality == "text" and self.aligned_output is not None

    @property
    def loader_module(self) -> str:
        return self.loader.partition(":")[0]


IMAGENET_CROP = PixelFormat(resize=256, crop=224, mean=IMAGENET_MEAN, std=IMAGENET_STD)
WHOLE_IMAGE = PixelFormat(resize=224, crop=224, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
COPY_PIXELS = PixelFormat(resize=112, crop=112, mean=IMAGENET_MEAN, std=IMAGENET_STD)

MIDDLE_LAYERS = "middle_layers"
TEXT_ENCODER = EncoderRow("text", WORDS, ("text_vector", MIDDLE_LAYERS), "eanbs.encoders.bert:MeanPooling")
"""The main text encoder, whose weights the parameter `text.encoder` names."""

COPY_ENCODER = EncoderRow("copies", COPY_PIXELS, ("embedding",), "eanbs.encoders.dinov2:FlipInvariantEmbedding")
"""Finds near-duplicate pictures, and does not affect scores. The parameter `dedupe.encoder` names its weights."""

ENTAILMENT = EncoderRow(
    "entailment",
    TokenFormat("entailment_tokenizer.json", "input_ids", "attention_mask"),
    ("inference_logits",),
    "eanbs.encoders.nli:EntailmentClassifier",
    "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
)
"""The NLI model with which an index confirms a match."""

IMAGE_ENCODERS: dict[str, tuple[EncoderRow, ...]] = {
    "siglip2": (
        EncoderRow(
            "caption",
            TokenFormat("caption_tokenizer.json", "caption_ids", mask_name=None, lower_case=True),
            ("caption_embedding",),
            "eanbs.encoders.siglip:TextTower",
            "google/siglip2-base-patch16-224",
            aligned_output="caption_embedding",
        ),
        EncoderRow(
            "image",
            WHOLE_IMAGE,
            ("regions", "image_embedding"),
            "eanbs.encoders.siglip:ImageTower",
            "google/siglip2-base-patch16-224",
            aligned_output="image_embedding",
        ),
    ),
    "vgg19": (EncoderRow("image", IMAGENET_CROP, ("regions",), "eanbs.encoders.cnn:vgg19", "timm/vgg19.tv_in1k"),),
    "resnet50": (
        EncoderRow("image", IMAGENET_CROP, ("regions",), "eanbs.encoders.cnn:resnet50", "timm/resnet50.a1_in1k"),
    ),
    "resnet18": (
        EncoderRow("image", IMAGENET_CROP, ("regions",), "eanbs.encoders.cnn:resnet18", "timm/resnet18.a1_in1k"),
    ),
}
"""The encoders for each value of the parameter `image.encoder`."""


def image_encoder_rows(choice: str) -> tuple[EncoderRow, ...]:
    if choice not in IMAGE_ENCODERS:
        choices = ", ".join(map(repr, IMAGE_ENCODERS))
        raise EanbsError(f"Bad parameter image.encoder: there is no {choice!r}. Choose from: {choices}.")
    return IMAGE_ENCODERS[choice]
