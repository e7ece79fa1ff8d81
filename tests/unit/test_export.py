import json
import shutil

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer

from eanbs import Detector, EanbsError
from eanbs.bundle import model_id
from eanbs.config import Params
from eanbs.curation.posts import raw_post
from eanbs.curation.shards import Shards
from eanbs.encoders.pretrained import find_copy_encoder
from eanbs.model.predictor import Predictor
from eanbs.preprocessing.text.cleaning import clean
from eanbs.preprocessing.text.normaliser import prepend_cleaning
from eanbs.runtime import Graph, graph_path
from eanbs.storage.cache import DiskCache
from eanbs.training.dataset import Dataset
from eanbs.training.description import FeatureDescription
from eanbs.training.loop import predict
from eanbs.training.record import FIRST_FOLD, out_of_fold_posts
from eanbs_export.bundle.parity import check_parity, parity_posts
from eanbs_export.encoders import exporting
from eanbs_export.encoders.storing import store_encoders
from tests.helpers import picture, run_stages


def test_the_evaluated_predictions_are_the_default_scores_and_the_bundle_has_their_figures(trained, posts):
    rows = pl.read_parquet(trained.predictions).join(pl.read_csv(posts), on="id")
    raw = [(text, image and posts.parent / image) for text, image in rows["text", "image"].rows()]
    detector = Detector.load(trained.bundle, fake_share=rows["label"].mean())
    scores = list(detector.predict_many(raw))
    np.testing.assert_allclose([score.p_fake for score in scores], rows["p_fake"], atol=1e-6)
    assert [(score.verdict, score.familiar) for score in scores] == rows["verdict", "familiar"].rows()
    assert FeatureDescription.load(trained.features).precision == detector.precision != "fp32"
    assert detector.manifest.metrics.model_dump() == json.loads(trained.metrics.read_text())
    assert (trained.bundle / "model_card.html").read_text() == trained.model_card.read_text()


def test_the_fused_graph_takes_any_batch_and_length_and_shares_the_weights(trained):
    path = trained.bundle / "model.onnx"
    onnx.checker.check_model(path)
    assert path.stat().st_size < sum(each.stat().st_size for each in trained.bundle.glob("*.weights")) / 4
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for batch, tokens in [(1, 1), (3, 100)]:
        ones = np.ones((batch, tokens), np.int64)
        inputs = {"input_ids": ones, "attention_mask": ones, "text_mask": ones[:, 0], "image_mask": ones[:, 0]}
        inputs |= {"caption_ids": np.ones((batch, 64), np.int64)}
        (p_fake,) = session.run(["p_fake"], inputs | {"pixel_values": np.zeros((batch, 3, 224, 224), np.float32)})
        assert p_fake.shape == (batch,)
        assert ((p_fake > 0) & (p_fake < 1)).all()


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_test_vectors_follow_from_the_manual_and_each_fused_graph_gives_the_scorers_scores(trained, precision):
    bundle, manifest = trained.bundle, json.loads((trained.bundle / "manifest.json").read_text())
    session = onnxruntime.InferenceSession(graph_path(bundle, "model", precision), providers=["CPUExecutionProvider"])
    detector, vectors = Detector.load(bundle, "cpu", precision), json.loads((bundle / "test_vectors.json").read_text())
    assert {vector["case"] for vector in vectors} == {"both", "text", "image"}
    for vector in vectors:
        inputs = {name: np.array(values) for name, values in vector["inputs"].items()}
        for name, file in (("input_ids", "tokenizer.json"), ("caption_ids", "caption_tokenizer.json")):
            assert [Tokenizer.from_file(str(bundle / file)).encode(vector["text"]).ids] == vector["inputs"][name]
        inputs["pixel_values"] = np.zeros((1, 3, 224, 224), np.float32)
        if image := vector["image"] and bundle / vector["image"]:
            recipe = manifest["inputs"]["encoders"]["image"]
            resized = np.asarray(Image.open(image).resize((recipe["resize"],) * 2, Image.Resampling.BILINEAR))
            inputs["pixel_values"][0] = ((resized / 255 - recipe["mean"]) / recipe["std"]).transpose(2, 0, 1)
            stored = np.fromfile(bundle / vector["pixel_values"], "<f4")
            np.testing.assert_allclose(inputs["pixel_values"].ravel(), stored, atol=1e-5)
        (p_fake,), score = session.run(["p_fake"], inputs)[0], detector.predict(vector["text"], image)
        assert p_fake == pytest.approx(score.p_fake, abs=2e-3)
        if precision == "fp32":
            assert (score.p_fake, score.verdict) == (
                pytest.approx(vector["outputs"]["p_fake"], abs=2e-4),
                vector["verdict"],
            )


@pytest.mark.parametrize("cleaning", ["light", "paper"])
def test_a_tokenizer_cleans_a_raw_text_as_we_do(networks, tmp_path, cleaning):
    shutil.copy(f"{networks['text.encoder']}/tokenizer.json", path := tmp_path / "tokenizer.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"normalizer": None}))
    prepend_cleaning(path, cleaning, lower_case=False)
    normalise = Tokenizer.from_file(str(path)).normalizer.normalize_str
    texts = [
        *("", " https://t.co/x ", "Tom &amp;amp; Jerry &lt;3, it&#39;s<br>so\\nodd…", "a\u200bb\tc\n\nＦＵＬＬ é 地震"),
        *("See www.example.com and bit.ly/3xY, E.coli/salmonella", '<a href="x">Go</a> PIC.TWITTER.COM/ab 5<6'),
    ]
    assert list(map(normalise, texts)) == [clean(text, cleaning) for text in texts]
    assert [normalise(clean(text, cleaning)) for text in texts] == [clean(text, cleaning) for text in texts]


def test_parity_covers_missing_modalities_and_can_fail(trained, detector):
    posts, shards = parity_posts(Dataset.open(trained), ["text", "image"]), Shards(trained.images)
    scores = detector.score_posts(raw_post(*post, shards) for post in posts["text", "image"].rows())
    assert {score.status for score in scores} == {"ok", "no_text", "no_image"}
    predictor = Predictor.load(trained.model)
    predictor.config.stackers["both"].bias += 0.05
    with pytest.raises(EanbsError, match="differs from PyTorch"):
        check_parity(trained.bundle, Graph(trained.bundle / "model.onnx", "cpu"), predictor, posts, shards)


def test_an_encoder_that_differs_from_pytorch_is_not_exported(trained, tmp_path, monkeypatch):
    run = Graph.run
    monkeypatch.setattr(Graph, "run", lambda *job: {name: values * 1.001 for name, values in run(*job).items()})
    with pytest.raises(EanbsError, match=r"copies\.onnx differs from PyTorch"):
        exporting.export_encoder(find_copy_encoder(Params.load(trained.params), trained.root), tmp_path)


def test_agreement_is_the_cosine_of_the_transformers_pipeline(detector, networks):
    folder, text = networks["image.weights"], "SHOCKING! Sharks at the station"
    ids = transformers.AutoTokenizer.from_pretrained(folder)(
        text.lower(), padding="max_length", max_length=64
    ).input_ids
    pixels = transformers.SiglipImageProcessorPil(resample=2)(picture(0), return_tensors="pt").pixel_values
    result = transformers.SiglipModel.from_pretrained(folder)(torch.tensor([ids]), pixels)
    expected = (result.text_embeds @ result.image_embeds.T).item()
    assert detector.predict(text=text, image=picture(0)).agreement == pytest.approx(
        expected, abs=2e-3
    )  # Ours has narrow weights.
    assert detector.predict(text=text).agreement is None


def test_the_model_card_is_the_report_without_posts(trained):
    card = (trained.bundle / "model_card.html").read_text()
    assert "It proves nothing false" in card
    assert "synthetic-0" not in card
    assert "synthetic-0" in trained.report.read_text()


def test_a_bundle_names_no_path_of_its_machine(trained):
    for path in trained.bundle.iterdir():
        if path.suffix != ".weights":
            assert b"site-packages" not in path.read_bytes()
            assert str(trained.root.parent).encode() not in path.read_bytes()


@pytest.fixture
def bundle(trained, tmp_path):
    return shutil.copytree(trained.bundle, tmp_path / "bundle")


def test_a_damaged_file_is_refused_by_name(bundle):
    with (bundle / "head.weights").open("r+b") as file:
        file.seek(1000)
        file.write(b"oops")
    with pytest.raises(EanbsError, match=r"head\.weights is damaged"):
        Detector.load(bundle)


def test_a_missing_file_is_refused_by_name(bundle):
    (bundle / "tokenizer.json").unlink()
    with pytest.raises(EanbsError, match=r"tokenizer\.json is missing"):
        Detector.load(bundle)


def test_a_newer_format_is_refused(bundle):
    (bundle / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(EanbsError, match=r"format 99.*Upgrade"):
        Detector.load(bundle)


def test_a_retraining_exports_encodes_and_compares_nothing_again(scratch, trained, monkeypatch):
    def refuse(*arguments):
        raise AssertionError("This was done before.")

    monkeypatch.setattr(DiskCache, "set", refuse)
    monkeypatch.setattr(DiskCache, "set_files", refuse)
    run_stages(scratch, "quality", "features")
    run_stages(scratch, "export", "export")
    assert model_id(scratch.bundle) == model_id(trained.bundle)


def test_a_damaged_graph_in_the_cache_is_exported_again(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path / "cache"))
    encoders = [find_copy_encoder(Params.load(trained.params), trained.root)]
    store_encoders(tmp_path / "first", encoders)
    (entry,) = tmp_path.glob("cache/**/*.val")
    weights = (trained.bundle / "copies.weights").read_bytes()
    entry.write_bytes(entry.read_bytes().replace(weights, bytes(len(weights))))
    store_encoders(tmp_path / "second", encoders)
    assert (tmp_path / "second/copies.weights").read_bytes() == weights


def test_variants_are_judged_on_posts_that_the_judging_model_did_not_learn(trained):
    held_out = out_of_fold_posts(trained.model)
    posts = Dataset.open(trained).where(pl.col("split") != "test")
    posts = posts.where(pl.col("key").is_in(held_out.filter(fold=0)["key"].implode()))
    expected = posts.posts.join(held_out, on="key", maintain_order="left")["p_fake"]
    np.testing.assert_allclose(predict(Predictor.load(trained.model / FIRST_FOLD), posts), expected, atol=1e-5)
