from pathlib import Path

import huggingface_hub
import numpy as np
import transformers

from eanbs.model.encoders import IMAGE_NETWORKS, load_caption_tokenizer
from eanbs.model.weights import Weights
from eanbs.preprocessing.inputs import InputFormat, Preprocessor
from tests.helpers import picture


def test_our_inputs_are_those_of_the_published_processor(tmp_path):
    network = IMAGE_NETWORKS["siglip2"]
    folder = Path(huggingface_hub.snapshot_download(network.repository, allow_patterns=["*.json"]))
    tokenizer = load_caption_tokenizer(Weights(folder, "", ""))
    for name in ("tokenizer.json", "caption_tokenizer.json"):
        tokenizer.save(str(tmp_path / name))
    ours = Preprocessor(tmp_path, InputFormat("light", network.pixels))

    texts = ["A SHARK on the Motorway! 🦈", "北京发生地震", "long " * 100]
    theirs = transformers.AutoProcessor.from_pretrained(folder)(
        text=[text.lower() for text in texts], images=[picture(0)], padding="max_length", max_length=64, truncation=True
    )
    np.testing.assert_array_equal(ours.caption_inputs(texts)["caption_ids"], theirs["input_ids"])
    # Its resize is torchvision's, which may round one grey level the other way.
    np.testing.assert_allclose(network.pixels.pixels(picture(0)), theirs["pixel_values"][0], atol=2.01 / 255)
