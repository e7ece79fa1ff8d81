"""RoBERTa+CNN

RoBERTa beside a convolutional network on the image, each through a dense layer. The mean of frozen, English
roberta-base stands in for a sentence transformer, and the convolutions learn on the frozen regions, not on pixels.
"""

import torch
from torch import Tensor, nn

from eanbs.compare.parts import HIDDEN, Baseline, TextVector, dense, present
from eanbs.config import Params
from eanbs.model.blocks import Standardise
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes

TEXT_ENCODER = "FacebookAI/roberta-base"


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=2 * HIDDEN)
        self.text = nn.Sequential(TextVector(sizes), dense(sizes.text_width, HIDDEN))
        self.regions = Standardise(sizes.image_width)
        self.narrow = dense(sizes.image_width, HIDDEN)
        self.cnn = nn.Sequential(
            nn.Conv2d(HIDDEN, HIDDEN, 3), nn.LeakyReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), dense(HIDDEN, HIDDEN)
        )

    def fuse(self, inputs: Inputs) -> Tensor:
        grid = self.narrow(self.regions(inputs["regions"].float())).transpose(1, 2).unflatten(2, (7, 7))
        return torch.cat([self.text(inputs), self.cnn(grid) * present(inputs, "image")], 1)
