import gc
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import diskcache
import numpy as np
import pytest
import torch
import torchvision
import transformers
from safetensors.torch import load_file

from eanbs import Detector, EanbsError, runtime
from eanbs.bundle import Manifest
from eanbs.config import PAPER_ON_WEIBO, RECIPES, Params, Source
from eanbs.encoders import cnn, siglip, table
from eanbs.encoders.bert import MeanPooling
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.weights import PINNED, find_weights
from eanbs.runtime import Graph
from eanbs.storage.cache import DiskCache
from eanbs.training.loop import training_device
from tests import tiny
from tests.helpers import picture

ROOT = Path(__file__).parents[2]


def test_every_encoder_that_a_recipe_names_is_pinned():
    named = set()
    for settings in (*RECIPES.values(), PAPER_ON_WEIBO):
        params = Params(sources=[Source(path="posts.csv")]).updated(settings)
        named |= {params.text.encoder, params.dedupe.encoder}
    named |= {row.repository for rows in table.IMAGE_ENCODERS.values() for row in rows}
    assert named - PINNED.keys() == {"timm/vgg19.tv_in1k"}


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
        MeanPooling(find_weights(str(tmp_path), Path(), ""))


@pytest.fixture
def counting(trained, monkeypatch, tmp_path):
    """Encodes some texts, and returns their vectors with the number that the cache did not have."""
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path))
    folder, run = EncoderFolder(trained.bundle, Manifest.load(trained.bundle)), Graph.run

    def encode(texts, precision="fp32", stop_at=None):
        encoder, sizes = folder.load(["text"], "cpu", precision, DiskCache())["text"], []

        def counted(self, arrays):
            if sum(sizes) == stop_at:
                raise KeyboardInterrupt
            sizes.append(len(arrays["input_ids"]))
            return run(self, arrays)

        with monkeypatch.context() as patch, ThreadPoolExecutor(1) as runners:
            patch.setattr(Graph, "run", counted)
            encoded = dict(encoder.encode_texts(texts, runners))
        return np.array([encoded[text]["text_vector"] for text in texts]), sum(sizes)

    return encode


def test_the_cache_resumes_and_keeps_each_precision_apart(counting):
    texts = ["a", "a b", "a b c"]
    with pytest.raises(KeyboardInterrupt):
        counting(texts, "int8", stop_at=2)
    rough, encoded = counting(texts, "int8")
    exact, encoded_again = counting(texts)
    assert (encoded, encoded_again, counting(texts)[1]) == (1, 3, 0)
    np.testing.assert_allclose(rough, exact, atol=0.02)


@pytest.mark.parametrize(("damage", "encoded_again"), [(b"text_vector", 1), (b"SQLite", 2)])
def test_what_is_damaged_in_the_cache_is_encoded_again(counting, tmp_path, damage, encoded_again):
    vectors, _ = counting(["a", "b"])
    gc.collect()  # Closing the last connection writes the entries into the database's own file.
    file = tmp_path / "entries/cache.db"
    file.write_bytes(file.read_bytes().replace(damage, bytes(len(damage)), 1))
    again, count = counting(["a", "b"])
    assert count == encoded_again
    np.testing.assert_array_equal(again, vectors)


def test_the_cache_keeps_to_its_limit_and_to_what_is_in_use_and_holds_no_pickle(monkeypatch, tmp_path):
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path))
    monkeypatch.setenv("EANBS_CACHE_GB", "0.003")
    cache = DiskCache()
    for number in range(100):
        cache.set(str(number), {"values": np.zeros(100_000, np.uint8)})
        assert cache.get("0")
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.val")) < 3.1e6
    assert (cache.get("1"), bool(cache.get("99"))) == (None, True)
    with closing(sqlite3.connect(tmp_path / "entries/cache.db")) as db:
        assert db.execute("SELECT DISTINCT raw, mode FROM Cache").fetchall() == [(1, diskcache.core.MODE_BINARY)]


def test_training_takes_no_gpu_for_which_pytorch_has_no_kernels(monkeypatch, caplog):
    def no_kernel(*arguments, **options):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(runtime, "gpu_present", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert training_device.__wrapped__().type == "cpu"
    assert "no kernel image" in caplog.text
    monkeypatch.setenv("EANBS_DEVICE", "cuda")
    with pytest.raises(EanbsError, match=r"no kernel image.*--device cpu"):
        training_device.__wrapped__()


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
from eanbs.encoders.pretrained import TEXT_ENCODER, Pretrained, Weights
from eanbs_export.encoders.storing import identity_of
print(identity_of(Pretrained(TEXT_ENCODER, Weights(None, "name", "revision"))))
"""
    loader, before = package / "encoders/bert.py", run(script)
    loader.write_text(loader.read_text().replace("Gives the mean", "Returns the mean") + "# A remark.\n")
    (package / "config.py").write_text((package / "config.py").read_text() + "UNRELATED = 1\n")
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
