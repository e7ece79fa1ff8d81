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
from eanbs.encoders import cnn, table
from eanbs.encoders.bert import MeanOfTokens
from eanbs.encoders.cache import cached_features
from eanbs.encoders.encoder import Encoder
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


def test_the_cache_resumes_and_keeps_encoders_apart():
    asked = []

    def encode(keys):
        asked.extend(keys)
        if asked == list("1234"):
            raise KeyboardInterrupt
        return {"x": np.array([[int(key)] for key in keys], np.float16)}

    with pytest.raises(KeyboardInterrupt):
        list(cached_features("one", "12345", encode, "", 2))
    assert [each["x"][0] for each in cached_features("one", "12345", encode, "", 2)] == [1, 2, 3, 4, 5]
    list(cached_features("two", "1", encode, "", 2))
    assert "".join(asked) == "1234" + "345" + "1"


@pytest.mark.parametrize(("damage", "encoded_again"), [(b"NUMPY", 1), (b"SQLite", 2)])
def test_what_is_damaged_in_the_cache_is_encoded_again(monkeypatch, tmp_path, damage, encoded_again):
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path))
    asked = []

    def read():
        def encode(keys):
            asked.extend(keys)
            return {"x": np.array([[int(key)] for key in keys], np.float16)}

        return [each["x"][0] for each in cached_features("one", "12", encode, "", 2)]

    read()
    (file,) = tmp_path.glob("features/*")
    file.write_bytes(file.read_bytes().replace(damage, bytes(len(damage)), 1))
    assert (read(), len(asked)) == ([1, 2], 2 + encoded_again)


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
