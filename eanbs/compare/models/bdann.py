"""BDANN

BERT beside the image's features, against an event adversary (Zhang et al., 2020). BERT is frozen, and gives the mean of
its last layer. Tweets are not translated into English.
"""

import torch
from torch import Tensor, nn

from eanbs.compare.parts import HIDDEN, Baseline, ImageVector, TextVector, dense
from eanbs.config import Params
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=2 * HIDDEN, adversary=True)
        self.text = nn.Sequential(TextVector(sizes), dense(sizes.text_width, HIDDEN))
        self.image = nn.Sequential(ImageVector(sizes), dense(sizes.image_width, HIDDEN))

    def fuse(self, inputs: Inputs) -> Tensor:
        return torch.cat([self.text(inputs), self.image(inputs)], 1)
