"""att-RNN

Each of an LSTM's outputs attends over the image's neurons (Jin et al., 2017). It has no social context, and its visual
layers are not first tuned on other images.
"""

import torch
from torch import Tensor, nn

from eanbs.compare.parts import HIDDEN, Baseline, ImageVector, Recurrent, Tokens, dense, present
from eanbs.config import Params
from eanbs.model.blocks import masked_mean
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, 2 * HIDDEN)
        self.tokens, self.lstm = Tokens(sizes), Recurrent(sizes.word_width)
        self.image = nn.Sequential(ImageVector(sizes), dense(sizes.image_width, HIDDEN))
        self.attend = nn.Sequential(dense(HIDDEN, HIDDEN), nn.Linear(HIDDEN, HIDDEN), nn.Softmax(-1))

    def fuse(self, inputs: Inputs) -> Tensor:
        words, mask = self.tokens(inputs)
        mask = mask & (present(inputs, "text") > 0)
        states = self.lstm(words, mask)
        # Scale to a mean of one, or the image features would be 32 times smaller than the text's.
        attention = (HIDDEN * masked_mean(self.attend(states), mask)).where(present(inputs, "text") > 0, 1)
        return torch.cat([masked_mean(states, mask), attention * self.image(inputs)], 1)
