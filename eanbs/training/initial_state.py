"""Initialise a network, from the training posts alone."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor, nn

from eanbs.config import Params
from eanbs.model.blocks import Standardise, Words
from eanbs.model.features import Feature
from eanbs.model.network import Sizes
from eanbs.training.dataset import Dataset, has, row_column
from eanbs.training.description import WORD_WIDTH

CLUSTERS = 10
"""The number of k-means clusters that serve as events if the data names none."""
MAX_EVENTS = 100
"""The adversary predicts only the largest events, or a column with a value per story would make it huge."""
_SAMPLE = 4096


@dataclass(frozen=True)
class InitialState:
    """A network's data-dependent initialisation: its vocabulary, word embeddings and feature statistics."""

    sizes: Sizes
    tokens: Tensor
    """The ids of the known words."""
    vectors: Tensor
    moments: dict[str, tuple[Tensor, Tensor]]
    events: Tensor
    """The index of each training post's event, or -1 if it has none."""

    @classmethod
    def learn(cls, training: Dataset, params: Params) -> "InitialState":
        tokenizer = training.preprocessor.tokenizer()
        sentences = [tokenizer.encode(text).ids for text in training.posts["cleaned"].unique(maintain_order=True)]
        tokens = np.array(sorted({token for sentence in sentences for token in sentence}), np.int64)
        if params.model.embeddings == "word2vec":
            vectors = _word2vec(sentences, tokens, params.seed)
        else:
            vectors = np.load(training.folder / "word_table.npy", mmap_mode="r", allow_pickle=False)[tokens]
        events = find_events(training, params.seed)
        sizes = Sizes(
            vocabulary=max(tokenizer.get_vocab().values()) + 1,
            known_words=len(tokens),
            word_width=vectors.shape[1],
            features=tuple(training.features),
            events=max(1, int(events.max()) + 1),
        )
        moments = {feature.name: moments_of(training, feature) for feature in training.features}
        return cls(sizes, torch.from_numpy(tokens), torch.from_numpy(vectors).float(), moments, torch.tensor(events))

    @torch.no_grad()
    def apply(self, network: nn.Module) -> None:
        """Fill each word table, and each `Standardise` that is named after its feature."""
        for name, module in network.named_modules():
            if isinstance(module, Words):
                module.rows[self.tokens] = torch.arange(1, len(self.tokens) + 1, dtype=torch.int32)
                module.table.weight[1:] = self.vectors
            elif isinstance(module, Standardise):
                module.mean[:], module.deviation[:] = self.moments[name.rpartition(".")[2]]


def find_events(training: Dataset, seed: int) -> NDArray[np.int64]:
    named = training.posts["event"]
    if named.drop_nulls().n_unique() > 1:
        largest = named.drop_nulls().value_counts().sort("count", "event", descending=True).head(MAX_EVENTS)["event"]
        return named.replace_strict(largest.sort(), range(len(largest)), default=-1, return_dtype=pl.Int64).to_numpy()
    return find_topics(training, CLUSTERS, seed)


def find_topics(training: Dataset, count: int, seed: int) -> NDArray[np.int64]:
    """Cluster the posts by their texts, and return each one's cluster."""
    rows = training.posts["text_row"].to_numpy()
    vectors = training.stored("text_vector")
    sample = vectors[_subsample(np.unique(rows))].astype(np.float32)
    means = MiniBatchKMeans(min(count, len(sample)), n_init=3, random_state=seed).fit(sample)
    parts = np.array_split(rows, len(rows) // _SAMPLE + 1)
    return np.concatenate([means.predict(vectors[part].astype(np.float32)) for part in parts]).astype(np.int64)


def _word2vec(sentences: list[list[int]], tokens: NDArray[np.int64], seed: int) -> NDArray[np.float32]:
    from gensim.models import Word2Vec

    corpus = [list(map(str, sentence)) for sentence in sentences]
    # One worker, because several make the result differ from run to run.
    model = Word2Vec(corpus, vector_size=WORD_WIDTH, sg=1, min_count=1, epochs=10, workers=1, seed=seed)
    vectors = model.wv[list(map(str, tokens))]
    return (vectors - vectors.mean(0)) / ((vectors - vectors.mean(0)).std() + 1e-6)


def _subsample(rows: NDArray[np.integer]) -> NDArray[np.integer]:
    return rows[:: len(rows) // _SAMPLE + 1]


def moments_of(training: Dataset, feature: Feature) -> tuple[Tensor, Tensor]:
    """Return the mean and the deviation of each channel of a feature, over a sample of the training posts."""
    stored = training.features[feature]
    rows = np.unique(training.posts.filter(has(feature.case))[row_column(feature.modality)].to_numpy())
    width = stored.shape[-1]
    if len(rows) < 2:
        return torch.zeros(width), torch.ones(width)
    total, squares, count = torch.zeros(width).double(), torch.zeros(width).double(), 0
    for part in np.array_split(_subsample(rows), min(len(rows), _SAMPLE) // 32 + 1):
        values = torch.from_numpy(stored[part]).reshape(-1, width).double()
        total, squares, count = total + values.sum(0), squares + values.square().sum(0), count + len(values)
    deviation = (squares / count - (total / count).square()).clamp(min=0).sqrt()
    # Floor the deviation, so that a channel that is constant in training is not blown up on a new post.
    return (total / count).float(), deviation.clamp(min=max(0.1 * deviation.mean().item(), 1e-6)).float()
