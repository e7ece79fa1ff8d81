"""Load networks and tokenizers with transformers, and refuse weights that do not fit."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import nn

from eanbs.encoders.narrow import NarrowTable
from eanbs.encoders.weights import Weights
from eanbs.errors import EanbsError
from eanbs.preprocessing.text.tokens import TokenFormat


@contextmanager
def loading(weights: Weights) -> Iterator[None]:
    """Turn a library's failure to load these weights into an error that names them."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise EanbsError(f"Cannot load {weights.path} as this encoder: {cause}") from error


def load_transformer(weights: Weights, architecture: str = "AutoModel") -> nn.Module:
    import transformers  # Imported lazily: it takes seconds, and a fully cached run never needs it.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(weights):
        model, report = getattr(transformers, architecture).from_pretrained(
            weights.path, use_safetensors=True, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        # transformers would initialise missing tensors at random. BERT's pooler is never used.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"it lacks {len(missing)} tensors, such as {missing[0]}")
    if isinstance(words := model.get_input_embeddings(), nn.Embedding):
        model.set_input_embeddings(NarrowTable(words.weight))
    return model


def load_tokenizer(weights: Weights, format: TokenFormat, max_tokens: int) -> Tokenizer:
    """Load an encoder's tokenizer, with the truncation and padding that `format` needs."""
    import transformers

    transformers.logging.set_verbosity_error()
    with loading(weights):
        loaded = transformers.AutoTokenizer.from_pretrained(weights.path, trust_remote_code=False)
        if len(loaded) <= len(loaded.all_special_ids) or loaded.pad_token is None:
            raise ValueError("it has no tokenizer with a vocabulary and a padding token")
        config = transformers.AutoConfig.from_pretrained(weights.path, trust_remote_code=False).get_text_config()
    positions = getattr(config, "max_position_embeddings", max_tokens + 2)
    tokenizer = loaded.backend_tokenizer
    if format.mask_name:
        tokenizer.enable_truncation(min(max_tokens, positions - 2))  # RoBERTa keeps two positions for itself.
        tokenizer.enable_padding(pad_id=loaded.pad_token_id, pad_token=loaded.pad_token)
    else:
        tokenizer.enable_truncation(positions)
        tokenizer.enable_padding(pad_id=loaded.pad_token_id, pad_token=loaded.pad_token, length=positions)
    return tokenizer
