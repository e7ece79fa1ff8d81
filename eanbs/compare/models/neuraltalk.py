"""NeuralTalk

An LSTM reads the image as its first step and then the words, and its outputs are averaged (Vinyals et al., 2015). It
learns only to classify, and writes no caption.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from eanbs.compare.parts import HIDDEN, Baseline, ImageVector, Recurrent, Tokens, dense, present
from eanbs.config import Params
from eanbs.model.blocks import masked_mean
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=HIDDEN)
        self.tokens = Tokens(sizes)
        self.lstm = Recurrent(sizes.word_width)
        self.image = nn.Sequential(ImageVector(sizes), nn.Linear(sizes.image_width, sizes.word_width))
        self.hidden = dense(HIDDEN, HIDDEN)

    def states(self, inputs: Inputs) -> tuple[Tensor, Tensor]:  # → (B, 1 + m, HIDDEN), (B, 1 + m)
        words, mask = self.tokens(inputs)
        mask = functional.pad(mask & (present(inputs, "text") > 0), (1, 0), value=True)
        return self.lstm(torch.cat([self.image(inputs).unsqueeze(1), words], 1), mask), mask

    def fuse(self, inputs: Inputs) -> Tensor:
        return self.hidden(masked_mean(*self.states(inputs)))
