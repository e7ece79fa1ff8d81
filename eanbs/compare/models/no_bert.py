"""EANBS without BERT

The paper's EANBS-BERT: the Text-CNN alone reads the text. Unless model.embeddings is word2vec, its table still starts
from the text encoder's.
"""

from eanbs.compare.parts import Nothing
from eanbs.config import Params
from eanbs.model.network import Eanbs, Sizes


class Network(Eanbs):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params.model, params.train.adversary)
        self.add_module("project_text", Nothing(params.model.joint_size))
