"""Real networks, small or seeded, that need no download."""

import string

import torch
import torchvision
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

transformers.logging.disable_progress_bar()

WORDS = "shocking leaked omg share unbelievable sharks secretly update council crews confirmed officials 地 震"
SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}


def write_tokenizer(folder):
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS.split(), *letters, *"!#:,", *(f"##{c}" for c in letters)]
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]")
    wrapped.save_pretrained(folder)
    return len(pieces)


def write_bert(folder):
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=write_tokenizer(folder), **SMALL)).save_pretrained(folder)
    return str(folder)


def write_nli(folder):
    """It finds that every post states every claim."""
    torch.manual_seed(0)
    labels = {"contradiction": 0, "entailment": 1, "neutral": 2}
    config = transformers.BertConfig(
        vocab_size=write_tokenizer(folder), id2label=dict(enumerate(labels)), label2id=labels, **SMALL
    )
    model = transformers.BertForSequenceClassification(config)
    model.classifier.bias.data = torch.tensor([-2.0, 2, 0])
    model.save_pretrained(folder)
    return str(folder)


def write_siglip(folder):
    torch.manual_seed(0)
    text = {"vocab_size": write_tokenizer(folder), "bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 0, **SMALL}
    transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=SMALL)).save_pretrained(folder)
    return str(folder)


def write_dinov2(folder):
    torch.manual_seed(0)
    transformers.Dinov2Model(transformers.Dinov2Config(image_size=112, **SMALL)).save_pretrained(folder)
    return str(folder)


def write_torchvision(network, path):
    torch.manual_seed(0)
    tensors = torchvision.models.get_model(network).state_dict()
    save_file({key: value for key, value in tensors.items() if not key.startswith("classifier")}, path)
    return str(path)


def write_networks(folder):
    """The settings that select them."""
    return {
        "text.encoder": write_bert(folder / "bert"),
        "dedupe.encoder": write_dinov2(folder / "dinov2"),
        "image.encoder": "siglip2",
        "image.weights": write_siglip(folder / "siglip"),
        "train.folds": 2,
        "train.confidence": 0.8,  # A hundred posts support no verdict at the usual one.
    }
