from pathlib import Path

import huggingface_hub
import numpy as np
import transformers

from eanbs.encoders.loading import load_tokenizer
from eanbs.encoders.table import IMAGE_ENCODERS
from eanbs.encoders.weights import Weights
from tests.helpers import picture


def test_our_inputs_are_those_of_the_published_processor():
    text_row, image_row = IMAGE_ENCODERS["siglip2"]
    folder = Path(huggingface_hub.snapshot_download(text_row.repository, allow_patterns=["*.json"]))
    tokenizer = load_tokenizer(Weights(folder, "", ""), text_row.preprocessing, max_tokens=128)

    texts = ["A SHARK on the Motorway! 🦈", "北京发生地震", "long " * 100]
    theirs = transformers.AutoProcessor.from_pretrained(folder)(
        text=[text.lower() for text in texts], images=[picture(0)], padding="max_length", max_length=64, truncation=True
    )
    np.testing.assert_array_equal(text_row.preprocessing.inputs(tokenizer, texts)["caption_ids"], theirs["input_ids"])
    # Its resize is torchvision's, which may round one grey level the other way.
    np.testing.assert_allclose(image_row.preprocessing.pixels(picture(0)), theirs["pixel_values"][0], atol=2.01 / 255)
