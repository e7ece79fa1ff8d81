"""Turn cleaned texts into the input of a text encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer


@dataclass(frozen=True)
class TokenFormat:
    tokenizer_file: str
    ids_name: str
    """The name of the input that holds the tokens' ids."""
    mask_name: str | None
    """The name of the attention mask input. An encoder without one gets texts padded to full length."""
    lower_case: bool = False
    modality: Literal["text"] = "text"

    @property
    def input_names(self) -> tuple[str, ...]:
        return (self.ids_name, self.mask_name) if self.mask_name else (self.ids_name,)

    def inputs(self, tokenizer: Tokenizer, texts: Sequence[Any]) -> dict[str, NDArray[np.int64]]:
        """Tokenize a batch of texts or text pairs. Truncation and padding are set in the tokenizer's file."""
        encodings = tokenizer.encode_batch_fast([text.lower() if self.lower_case else text for text in texts])
        arrays = {self.ids_name: np.array([encoding.ids for encoding in encodings], np.int64)}
        if self.mask_name:
            arrays[self.mask_name] = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        return arrays


WORDS = TokenFormat("tokenizer.json", "input_ids", "attention_mask")
"""The tokens of the main text encoder, which the Text-CNN reads too."""
