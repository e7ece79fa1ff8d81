"""Pad a batch to one of a few shapes, for a GPU.

cuDNN builds new plans for each shape that it meets, and attention is fused only at lengths that are multiples of 16.
"""

from collections.abc import Sequence

import numpy as np

from eanbs.runtime import Arrays, Runnable

_BATCH_SIZES = (1, 4, 16, 64, 128)
_TOKENS = (32, 64, 128, 256, 512)
_NGRAMS = (256, 1024, 4096)


class Padded:
    def __init__(self, graph: Runnable, max_tokens: int) -> None:
        self._graph, self._max_tokens = graph, max_tokens
        self.inputs, self.shapes, self.metadata = graph.inputs, graph.shapes, graph.metadata
        self.input_shapes, self.likes_large_batches = graph.input_shapes, True

    def run(self, arrays: Arrays) -> Arrays:
        outputs = self._graph.run(_pad({name: arrays[name] for name in self.inputs}, self._max_tokens))
        return {name: values[: len(arrays[self.inputs[0]])] for name, values in outputs.items()}


def _pad(arrays: Arrays, max_tokens: int) -> Arrays:
    """Fill a batch up with copies of its last row, and its texts with zeros, which the model takes for padding."""
    tokens = [min(length, max_tokens) for length in _TOKENS]
    lengths = {"input_ids": tokens, "attention_mask": tokens, "ngram_ids": _NGRAMS}
    padded = {}
    for name, array in arrays.items():
        if name in lengths:
            array = np.pad(array, [(0, 0), (0, gap(array.shape[1], lengths[name]))])
        if missing_rows := gap(len(array), _BATCH_SIZES):
            array = np.concatenate([array, array[-1:].repeat(missing_rows, axis=0)])
        padded[name] = array
    return padded


def gap(size: int, choices: Sequence[int]) -> int:
    """Return how far a size lies under the next of some choices. Past the last, nothing is padded."""
    return next((choice - size for choice in choices if choice >= size), 0)
