"""Textual

A Text-CNN and a layer of 32. Its word table is the workspace's, not Sogou's Word2Vec.
"""

from torch import Tensor

from eanbs.compare.parts import HIDDEN, Baseline, ConvolvedText
from eanbs.config import Params
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=HIDDEN)
        self.text = ConvolvedText(sizes, params)

    def fuse(self, inputs: Inputs) -> Tensor:
        return self.text(inputs)
