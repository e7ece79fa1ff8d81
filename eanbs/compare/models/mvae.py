"""MVAE

A variational autoencoder rebuilds the words and the image's features from one latent vector, which is also classified
(Khattar et al., 2019). Its bidirectional LSTM has one layer and is averaged, its decoder's reads one way, and each loss
is a mean of weight one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from eanbs.compare.parts import HIDDEN, Baseline, ImageVector, Recurrent, Tokens, dense, present, rebuilding_loss
from eanbs.config import Params
from eanbs.model.blocks import masked_mean
from eanbs.model.features import Inputs
from eanbs.model.network import Sizes

_LATENT = 2 * HIDDEN


class Network(Baseline):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params, width=HIDDEN)
        self.tokens = Tokens(sizes)
        self.lstm = Recurrent(sizes.word_width, both_ways=True)
        self.text = dense(2 * HIDDEN, HIDDEN)
        self.image_vector = ImageVector(sizes)
        self.image = dense(sizes.image_width, HIDDEN)
        self.posterior = nn.Sequential(dense(2 * HIDDEN, _LATENT), nn.Linear(_LATENT, 2 * _LATENT))
        self.write = Recurrent(_LATENT)
        self.spell = nn.Linear(HIDDEN, sizes.known_words + 1)
        self.paint = nn.Sequential(dense(_LATENT, HIDDEN), nn.Linear(HIDDEN, sizes.image_width))
        self.detect = dense(_LATENT, _LATENT, HIDDEN)

    def encode(self, inputs: Inputs) -> tuple[Tensor, ...]:  # → the mean and log variance, (B, latent) each
        words, mask = self.tokens(inputs)
        text = self.text(masked_mean(self.lstm(words, mask), mask)) * present(inputs, "text")
        return self.posterior(torch.cat([text, self.image(self.image_vector(inputs))], 1)).chunk(2, 1)

    def fuse(self, inputs: Inputs) -> Tensor:
        return self.detect(self.encode(inputs)[0])

    def losses(self, inputs: Inputs, labels: Tensor, events: Tensor) -> dict[str, Tensor]:
        mean, log_variance = self.encode(inputs)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        mask = inputs["attention_mask"] * present(inputs, "text") > 0
        states = self.write(latent.unsqueeze(1).expand(-1, mask.shape[1], -1), mask)
        words = self.tokens.words.rows[inputs["input_ids"][mask]].long()
        return self.head_losses(self.detect(latent), labels, events) | {
            "words": functional.cross_entropy(self.spell(states[mask]), words, reduction="sum") / max(len(words), 1),
            "image": rebuilding_loss(self.paint(latent), self.image_vector(inputs), present(inputs, "image")),
            "kl": (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2,
        }
