import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
import transformers
from safetensors.torch import load_file

from eanbs import Detector, EanbsError
from eanbs.encoders import cnn, siglip, table
from eanbs.encoders.bert import MeanOfTokens
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.encoding import encode_texts
from eanbs.encoders.loading import load_tokenizer
from eanbs.encoders.weights import find_weights
from tests import tiny
from tests.helpers import picture

ROOT = Path(__file__).parents[2]


def test_a_frozen_encoder_has_no_dropout_and_no_gradient(networks):
    network = Encoder(table.TEXT_ENCODER, find_weights(networks["text.encoder"], Path(), "")).network
    inputs = [np.array([[2, 5, 6, 3]]), np.ones((1, 4), np.int64)]
    np.testing.assert_array_equal(network.run(inputs), network.run(inputs))
    assert not any(parameter.requires_grad for parameter in network.module.parameters())


@pytest.fixture
def resnet(tmp_path_factory):
    return tiny.write_torchvision("resnet18", tmp_path_factory.mktemp("resnet") / "resnet18.safetensors")


def test_regions_are_torchvisions_last_map(resnet):
    reference = torchvision.models.resnet18().eval()
    reference.load_state_dict(load_file(resnet))
    reference.fc = torch.nn.Identity()
    pixels = torch.randn(1, 3, 224, 224)
    (regions,) = cnn.resnet18(find_weights(resnet, Path(), "")).eval()(pixels)
    assert regions.shape == (1, 49, 512)
    torch.testing.assert_close(regions.mean(1), reference(pixels), atol=1e-4, rtol=1e-4)


def test_weights_of_another_network_are_refused(networks, resnet, tmp_path):
    with pytest.raises(EanbsError, match="vgg19's tensors"):
        cnn.vgg19(find_weights(resnet, Path(), ""))
    shutil.copytree(networks["text.encoder"], tmp_path, dirs_exist_ok=True)
    shutil.copy(resnet, tmp_path / "model.safetensors")
    with pytest.raises(EanbsError, match="it lacks"):
        MeanOfTokens(find_weights(str(tmp_path), Path(), ""))


@pytest.fixture
def counting(networks, monkeypatch, tmp_path):
    """Encodes some texts, and returns their vectors with the number that the cache did not have."""
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path))
    encoder = Encoder(table.TEXT_ENCODER, find_weights(networks["text.encoder"], Path(), ""))
    tokenizer, run = load_tokenizer(encoder.weights, table.WORDS, 128), Encoder.run

    def encode(texts, rough=(), stop_at=None):
        sizes = []

        def counted(self, arrays, exact):
            if sum(sizes) == stop_at:
                raise KeyboardInterrupt
            sizes.append(len(arrays["input_ids"]))
            return run(self, arrays, exact)

        monkeypatch.setattr(Encoder, "run", counted)
        return np.array([each["text_vector"] for each in encode_texts(encoder, tokenizer, texts, rough)]), sum(sizes)

    return encode


def test_the_cache_resumes_and_gives_no_rough_vector_for_an_exact_one(counting):
    texts = ["a", "a b", "a b c"]
    with pytest.raises(KeyboardInterrupt):
        counting(texts, rough=texts, stop_at=2)
    rough, encoded = counting(texts, rough=texts)
    exact, encoded_again = counting(texts)
    assert (encoded, encoded_again, counting(texts, rough=["a"])[1]) == (1, 3, 0)
    np.testing.assert_allclose(rough, exact, atol=0.02)


@pytest.mark.parametrize(("damage", "encoded_again"), [(b"NUMPY", 1), (b"SQLite", 2)])
def test_what_is_damaged_in_the_cache_is_encoded_again(counting, tmp_path, damage, encoded_again):
    vectors, _ = counting(["a", "b"])
    for file in tmp_path.glob("features/*"):
        file.write_bytes(file.read_bytes().replace(damage, bytes(len(damage)), 1))
    again, count = counting(["a", "b"])
    assert count == encoded_again
    np.testing.assert_allclose(again, vectors, atol=1e-3)


def test_siglips_towers_are_those_of_transformers(networks):
    weights = find_weights(networks["image.weights"], Path(), "")
    theirs = transformers.SiglipModel.from_pretrained(weights.path)
    ids, pixels = torch.randint(4, 50, (2, 64)), torch.randn(2, 3, 224, 224)
    text_tower = siglip.TextTower(weights)
    theirs.text_model.set_input_embeddings(text_tower.tower.get_input_embeddings())
    expected = theirs(ids, pixels)
    torch.testing.assert_close(text_tower(ids)[0], expected.text_embeds)
    torch.testing.assert_close(siglip.ImageTower(weights)(pixels)[1], expected.image_embeds)


@pytest.fixture
def code(tmp_path):
    """A copy of the package to edit, and a way to run Python with it."""
    shutil.copytree(ROOT / "eanbs", tmp_path / "code/eanbs", ignore=shutil.ignore_patterns("__pycache__"))

    def run(script):
        environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'code'}:{ROOT}"}
        result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()[-3000:]
        return result.stdout

    return tmp_path / "code/eanbs", run


def test_the_caches_key_follows_an_encoders_code_but_not_its_prose(code):
    package, run = code
    script = """
from eanbs.encoders.encoder import TEXT_ENCODER, Encoder, Weights
print(Encoder(TEXT_ENCODER, Weights(None, "name", "revision")).identity)
"""
    loader, before = package / "encoders/bert.py", run(script)
    loader.write_text(loader.read_text().replace("Gives the mean", "Returns the mean") + "# A remark.\n")
    assert run(script) == before
    loader.write_text(loader.read_text().replace("sum(1, keepdim=True)", "amax(1, keepdim=True)"))
    assert run(script) != before


def test_the_manuals_row_and_loader_are_all_that_a_new_encoder_needs(code, posts, networks, tmp_path):
    package, run = code
    loader, row = re.findall("```python\n(.*?)```", (ROOT / "docs/encoders.md").read_text(), re.DOTALL)
    (package / "encoders/vit.py").write_text(loader)
    with (package / "encoders/table.py").open("a") as file:
        file.write(row)
    transformers.ViTModel(transformers.ViTConfig(**tiny.SMALL)).save_pretrained(tmp_path / "vit")
    settings = networks | {"image.encoder": "vit", "image.weights": "vit", "train.epochs": 1, "train.folds": 1}
    run(f"from tests.helpers import build; import pathlib; build(pathlib.Path('work'), '{posts}', {settings})")
    # The bundle needs neither the row nor the loader.
    assert Detector.load(tmp_path / "work/bundle").predict("OMG", picture(0)).status == "ok"
