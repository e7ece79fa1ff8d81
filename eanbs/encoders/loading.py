"""Load networks and tokenizers with transformers, with weights rounded as a bundle stores them.

Embeddings are int8 and matrices fp16. Training features come from the same graphs, so this causes no train/serve skew.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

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
        model.set_input_embeddings(Int8Embedding(words.weight))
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


class Int8Embedding(nn.Module):
    """An int8 embedding table with a scale per row. Embedding tables are over half of all the weights."""

    rows: Tensor
    scales: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        table = table.detach()
        scales = torch.maximum(table.amax(1, keepdim=True), -table.amin(1, keepdim=True)).clamp(min=1e-12) / 127
        rows = torch.empty_like(table, dtype=torch.int8)
        for start in range(0, len(table), 1024):  # The whole table at once would be copied twice.
            part = slice(start, start + 1024)
            rows[part] = (table[part] / scales[part]).round()
        self.register_buffer("rows", rows)
        self.register_buffer("scales", scales)

    def forward(self, ids: Tensor) -> Tensor:  # (B, m) → (B, m, d)
        return functional.embedding(ids, self.rows).float() * functional.embedding(ids, self.scales)


@torch.no_grad()
def round_to_half(module: nn.Module) -> None:
    """Round each weight matrix to the nearest fp16 values, in place. The module still computes in fp32."""
    for parameter in module.parameters():
        if parameter.ndim > 1:
            parameter.copy_(parameter.half())
