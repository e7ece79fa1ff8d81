"""EANBS

The paper's network, once, on the workspace's features. What the `aligned` recipe adds is left out, since the baselines
lack it too: the embeddings that text and image share, the folds and the blend.
"""

from eanbs.config import Params
from eanbs.model.network import Eanbs, Sizes


class Network(Eanbs):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__(sizes, params.model, params.train.adversary)
