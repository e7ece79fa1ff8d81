"""torchvision's convolutional networks as image encoders."""

from functools import partial

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import get_model

from eanbs.encoders.loading import loading
from eanbs.encoders.weights import WEIGHTS, Weights


class LastFeatureMap(nn.Module):
    """Returns the 7 × 7 cells of a network's last feature map, before pooling and the classifier."""

    def __init__(self, architecture: str, weights: Weights) -> None:
        super().__init__()
        # The meta device allocates nothing. VGG-19's classifier, which is not needed, is most of its size.
        with torch.device("meta"):
            whole = get_model(architecture)
        self.layers = nn.Sequential()
        for name, layer in whole.named_children():
            if name == "avgpool":
                break
            self.layers.add_module(name, layer)
        with loading(weights):
            tensors = load_file(weights.path / WEIGHTS if weights.path.is_dir() else weights.path)
            self.layers.to_empty(device="cpu")
            missing = self.layers.load_state_dict(tensors, strict=False).missing_keys
            if missing := [key for key in missing if not key.endswith("num_batches_tracked")]:
                raise ValueError(f"it lacks {len(missing)} of {architecture}'s tensors, such as {missing[0]}")
        self.layers.to(memory_format=torch.channels_last)

    def forward(self, pixel_values: Tensor) -> tuple[Tensor]:  # (B, 3, 224, 224) → (B, 49, channels)
        return (self.layers(pixel_values).flatten(2).transpose(1, 2),)


vgg19 = partial(LastFeatureMap, "vgg19")
resnet50 = partial(LastFeatureMap, "resnet50")
resnet18 = partial(LastFeatureMap, "resnet18")
