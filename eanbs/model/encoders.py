"""The frozen encoders. Each takes and returns named tensors; the names are those of its ONNX graph."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from eanbs.cache import Features
from eanbs.errors import EanbsError
from eanbs.model.weights import WEIGHTS, Weights
from eanbs.preprocessing.inputs import IMAGENET_MEAN, IMAGENET_STD, Arrays, PixelFormat


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class ImageNetwork:
    repository: str
    pixels: PixelFormat


_CROPPED = PixelFormat(256, 224, IMAGENET_MEAN, IMAGENET_STD)
IMAGE_NETWORKS = {
    "siglip2": ImageNetwork("google/siglip2-base-patch16-224", PixelFormat(224, 224, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5))),
    "vgg19": ImageNetwork("timm/vgg19.tv_in1k", _CROPPED),
    "resnet50": ImageNetwork("timm/resnet50.a1_in1k", _CROPPED),
    "resnet18": ImageNetwork("timm/resnet18.a1_in1k", _CROPPED),
}


class _OneDnnLinear(TorchFunctionMode):
    """Sends linear layers through oneDNN. PyTorch's default, MKL, runs at half the speed on AMD processors."""

    def __init__(self) -> None:
        super().__init__()
        self._usable = platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
        self._packed: dict[Tensor, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._usable and func is nn.functional.linear and len(args) == 3 and args[0].is_cpu:
            x, weight, bias = args
            if isinstance(weight, nn.Parameter):
                if weight not in self._packed:
                    self._packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
                return torch.ops.mkldnn._linear_pointwise(x, self._packed[weight], bias, "none", [], "")
        return func(*args, **(kwargs or {}))


class Encoder(nn.Module):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def freeze(self) -> None:
        self.requires_grad_(False).eval()
        self._fast_linear = _OneDnnLinear()

    def train(self, mode: bool = True) -> Self:
        """Dropout and batch statistics stay off, whatever holds this module."""
        return super().train(False)

    @torch.inference_mode()
    def encode(self, arrays: Arrays) -> Features:
        device = next(self.parameters()).device
        with self._fast_linear, torch.autocast("cuda", torch.float16) if device.type == "cuda" else nullcontext():
            results = self(*(torch.from_numpy(arrays[name]).to(device) for name in self.inputs))
        features = {name: result.half().cpu().numpy() for name, result in zip(self.outputs, results, strict=True)}
        if not all(np.isfinite(array).all() for array in features.values()):
            raise EanbsError("An encoder's output is too large for half precision, or not a number. Check its weights.")
        return features


@contextmanager
def loading(weights: Weights) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise EanbsError(f"Cannot load {weights.path} as this encoder: {cause}") from error


def load_transformer(weights: Weights, architecture: str = "AutoModel") -> nn.Module:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(weights):
        model, report = getattr(transformers, architecture).from_pretrained(
            weights.path, use_safetensors=True, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        # transformers would fill these with random numbers. BERT's pooler is never used.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"it lacks {len(missing)} tensors, such as {missing[0]}")
    return model


def load_tokenizer(weights: Weights, max_tokens: int) -> Tokenizer:
    """The text encoder's, set to truncate and to pad a batch on the right."""
    tokenizer, config, padding = _load_tokenizer(weights)
    # RoBERTa keeps two positions for itself.
    tokenizer.enable_truncation(min(max_tokens, getattr(config, "max_position_embeddings", max_tokens + 2) - 2))
    tokenizer.enable_padding(**padding)
    return tokenizer


def load_caption_tokenizer(weights: Weights) -> Tokenizer:
    """SigLIP 2 was trained on text padded to its full length, and reads the last position."""
    tokenizer, config, padding = _load_tokenizer(weights)
    tokenizer.enable_truncation(config.text_config.max_position_embeddings)
    tokenizer.enable_padding(length=config.text_config.max_position_embeddings, **padding)
    return tokenizer


def _load_tokenizer(weights: Weights) -> tuple[Tokenizer, Any, dict[str, Any]]:
    import transformers

    transformers.logging.set_verbosity_error()
    with loading(weights):
        loaded = transformers.AutoTokenizer.from_pretrained(weights.path, trust_remote_code=False)
        if len(loaded) <= len(loaded.all_special_ids) or loaded.pad_token is None:
            raise ValueError("it has no tokenizer with a vocabulary and a padding token")
        config = transformers.AutoConfig.from_pretrained(weights.path, trust_remote_code=False)
    return loaded.backend_tokenizer, config, {"pad_id": loaded.pad_token_id, "pad_token": loaded.pad_token}


class TextEncoder(Encoder):
    inputs = ("input_ids", "attention_mask")
    outputs = ("text_vector",)

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.bert = load_transformer(weights)
        self.freeze()

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor]:  # (B, m) twice → (B, d)
        states = self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        # As a product, because onnxruntime sums a batch of one in another order than a larger batch.
        weights = attention_mask / attention_mask.sum(1, keepdim=True).clamp(min=1)
        return ((weights.unsqueeze(1).to(states.dtype) @ states).squeeze(1),)

    def word_table(self) -> Tensor:  # (vocabulary, d)
        return self.bert.get_input_embeddings().weight  # type: ignore[operator]


class ConvolutionalEncoder(Encoder):
    inputs = ("pixel_values",)
    outputs = ("regions",)

    def __init__(self, network: str, weights: Weights) -> None:
        from torchvision.models import get_model

        super().__init__()
        # VGG-19's classifier is most of its size, and is never built for real.
        with torch.device("meta"):
            whole = get_model(network)
        self.layers = nn.Sequential()
        for name, layer in whole.named_children():
            if name == "avgpool":
                break
            self.layers.add_module(name, layer)
        with loading(weights):
            tensors = load_file(weights.path / WEIGHTS if weights.path.is_dir() else weights.path)
            self.layers.to_empty(device="cpu")
            lacking = self.layers.load_state_dict(tensors, strict=False).missing_keys
            if lacking := [key for key in lacking if not key.endswith("num_batches_tracked")]:
                raise ValueError(f"it lacks {len(lacking)} of {network}'s tensors, such as {lacking[0]}")
        self.layers.to(memory_format=torch.channels_last)
        self.freeze()

    def forward(self, pixel_values: Tensor) -> tuple[Tensor]:  # (B, 3, 224, 224) → (B, 49, channels)
        return (self.layers(pixel_values).flatten(2).transpose(1, 2),)


class SiglipImageEncoder(Encoder):
    inputs = ("pixel_values",)
    outputs = ("regions", "image_embedding")

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.tower = load_transformer(weights, "SiglipVisionModel")
        self.freeze()

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:  # (B, 3, 224, 224) → (B, 49, d), unit (B, d)
        result = self.tower(pixel_values=pixel_values)
        # Each region is the mean of 2 × 2 of the 14 × 14 patches.
        regions = result.last_hidden_state.unflatten(1, (7, 2, 7, 2)).mean((2, 4)).flatten(1, 2)
        return regions, nn.functional.normalize(result.pooler_output, dim=-1)


class SiglipCaptionEncoder(Encoder):
    inputs = ("caption_ids",)
    outputs = ("caption_embedding",)

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.tower = load_transformer(weights, "SiglipTextModel")
        self.freeze()

    def forward(self, caption_ids: Tensor) -> tuple[Tensor]:  # (B, 64) → unit (B, d), in the image embedding's space
        return (nn.functional.normalize(self.tower(input_ids=caption_ids).pooler_output, dim=-1),)


class CopyEncoder(Encoder):
    """A picture's likeness to others, the same for its mirror image."""

    inputs = ("pixel_values",)
    outputs = ("likeness",)

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.network = load_transformer(weights)
        self.freeze()

    def forward(self, pixel_values: Tensor) -> tuple[Tensor]:  # (B, 3, 112, 112) → (B, d), of unit length
        plain, mirrored = (
            self.network(pixel_values=each).pooler_output for each in (pixel_values, pixel_values.flip(3))
        )
        return (nn.functional.normalize(plain + mirrored, dim=-1),)
