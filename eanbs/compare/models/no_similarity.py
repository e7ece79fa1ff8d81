"""EANBS without similarity

The paper's EANBS-SIM: text and image are only joined.
"""

from eanbs.compare.parts import Nothing
from eanbs.config import Params
from eanbs.model.network import Eanbs, Sizes


class Network(Eanbs):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params.model, params.train.adversary)
        self.add_module("similarity", Nothing(params.model.similarity_size))
