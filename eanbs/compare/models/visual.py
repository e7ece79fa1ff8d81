"""Visual

The image's features and a layer of 32. In every baseline these are the mean of the workspace's frozen regions, not
the output of VGG-19's dense layers.
"""

from torch import Tensor, nn

from eanbs.compare.parts import HIDDEN, Baseline, ImageVector, dense
from eanbs.config import Params
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=HIDDEN)
        self.image = nn.Sequential(ImageVector(sizes), dense(sizes.image_width, HIDDEN))

    def fuse(self, inputs: Inputs) -> Tensor:
        return self.image(inputs)
