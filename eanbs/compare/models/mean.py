"""MEAN

Each modality's features are decoded back, and face two adversaries: one for the event and one for the modality (Wei et
al., 2022). The text's decoder rebuilds the mean word vector, and both adversaries learn through gradient reversal.
"""

import torch
from torch import Tensor, nn

from eanbs.compare.parts import HIDDEN, Baseline, ConvolvedText, ImageVector, dense, present, rebuilding_loss
from eanbs.config import Params
from eanbs.model.blocks import Adversary, masked_mean
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=2 * HIDDEN, adversary=True)
        self.text = ConvolvedText(sizes, params)
        self.image_vector = ImageVector(sizes)
        self.image = dense(sizes.image_width, HIDDEN)
        self.decode_text, self.decode_image = nn.Linear(HIDDEN, sizes.word_width), nn.Linear(HIDDEN, sizes.image_width)
        self.modality_adversary = Adversary(HIDDEN, HIDDEN, 2, params.train.adversary)

    def fuse(self, inputs: Inputs) -> Tensor:
        return torch.cat([self.text(inputs), self.image(self.image_vector(inputs))], 1)

    def losses(self, inputs: Inputs, labels: Tensor, events: Tensor) -> dict[str, Tensor]:
        text, image = (fused := self.fuse(inputs)).chunk(2, 1)
        words = masked_mean(*self.text.tokens(inputs))
        # 0 for a text, 1 for an image, and -1, which the adversary ignores, for a missing one.
        modalities = torch.cat([inputs["text_mask"] - 1, 2 * inputs["image_mask"] - 1])
        return self.head_losses(fused, labels, events) | {
            "modality": self.modality_adversary(torch.cat([text, image]), modalities),
            "words": rebuilding_loss(self.decode_text(text), words, present(inputs, "text")),
            "image": rebuilding_loss(self.decode_image(image), self.image_vector(inputs), present(inputs, "image")),
        }
