"""VQA

An LSTM's last state is multiplied, element by element, with the image's features (Antol et al., 2015). It has one LSTM
layer of 32 and two classes. A missing modality is a factor of one.
"""

import torch
from torch import Tensor, nn

from eanbs.compare.parts import HIDDEN, Baseline, ImageVector, Recurrent, Tokens, present
from eanbs.config import Params
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=HIDDEN)
        self.tokens = Tokens(sizes)
        self.lstm = Recurrent(sizes.word_width)
        self.question = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.Tanh())
        self.image = nn.Sequential(ImageVector(sizes), nn.Linear(sizes.image_width, HIDDEN), nn.Tanh())
        self.answer = nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.Tanh())

    def fuse(self, inputs: Inputs) -> Tensor:
        words, mask = self.tokens(inputs)
        last = self.lstm(words, mask)[torch.arange(len(mask)), mask.sum(1) - 1]
        text = self.question(last).where(present(inputs, "text") > 0, 1)
        return self.answer(text * self.image(inputs).where(present(inputs, "image") > 0, 1))
