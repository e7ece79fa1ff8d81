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
    """Pad the batch axis by repeating the last row, and the sequence axis with zeros (the padding value)."""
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
    """Return the padding that brings `size` up to the next of `choices`, or 0 if it exceeds them all."""
    return next((choice - size for choice in choices if choice >= size), 0)
