"""att-RNN

Each of an LSTM's outputs attends over the image features (Jin et al., 2017). Unlike the paper's, it has no social
features, and its visual layers are not fine-tuned on other images first.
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
        super().__init__(sizes, params, width=2 * HIDDEN)
        self.tokens = Tokens(sizes)
        self.lstm = Recurrent(sizes.word_width)
        self.image = nn.Sequential(ImageVector(sizes), dense(sizes.image_width, HIDDEN))
        self.attend = nn.Sequential(dense(HIDDEN, HIDDEN), nn.Linear(HIDDEN, HIDDEN), nn.Softmax(-1))

    def fuse(self, inputs: Inputs) -> Tensor:
        has_text = present(inputs, "text") > 0  # (B, 1)
        words, mask = self.tokens(inputs)
        mask = mask & has_text
        states = self.lstm(words, mask)  # (B, m, HIDDEN)
        # The softmax's weights average 1 / HIDDEN, so they are scaled to a mean of one. Without a text, all are one.
        attention = HIDDEN * masked_mean(self.attend(states), mask)
        return torch.cat([masked_mean(states, mask), attention.where(has_text, 1) * self.image(inputs)], 1)
