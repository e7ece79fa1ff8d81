"""EANBS without the adversary

The paper's EANBS-GAN. With λ at 0, nothing flows back from the event classifier.
"""

from eanbs.config import Params
from eanbs.model.network import Eanbs, Sizes


class Network(Eanbs):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params.model, adversary=0)
