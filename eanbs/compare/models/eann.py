"""EANN

A Text-CNN beside the image's features, against an event adversary (Wang et al., 2018). Its filters, λ and events are
the workspace's.
"""

import torch
from torch import Tensor, nn

from eanbs.compare.parts import HIDDEN, Baseline, ConvolvedText, ImageVector, dense
from eanbs.config import Params
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=2 * HIDDEN, adversary=True)
        self.text = ConvolvedText(sizes, params)
        self.image = nn.Sequential(ImageVector(sizes), dense(sizes.image_width, HIDDEN))

    def fuse(self, inputs: Inputs) -> Tensor:
        return torch.cat([self.text(inputs), self.image(inputs)], 1)
