import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import polars as pl
import pytest
import torch
import transformers

from eanbs import Detector, EanbsError, runtime
from eanbs.bundle import Manifest
from eanbs.config import Source
from eanbs.encoders import folder
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.encoders.weights import Weights
from eanbs.preprocessing.images.decoding import decode
from eanbs.preprocessing.images.quality import QualityFilter
from eanbs.scoring.batch import score_file
from eanbs.training.description import FeatureDescription
from eanbs_export.bundle import variants
from eanbs_export.bundle.variants import validate_variant
from eanbs_export.encoders import exporting
from eanbs_export.encoders.fp16 import fits_fp16
from tests import screenshots, tiny
from tests.helpers import break_int8, encoded, picture, run_stages, text_posts, write_table


@pytest.fixture(scope="module")
def some_posts(posts):
    return [(text, image and posts.parent / image) for text, image in pl.read_csv(posts)["text", "image"].rows()[:40]]


def p_fake(detector, posts):
    return np.array([score.p_fake for score in detector.predict_many(posts)])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("int8", 1e-3)])
def test_a_score_is_the_same_alone_in_any_batch_and_from_the_cache(trained, some_posts, precision, tolerance):
    one, two, three = (Detector.load(trained.bundle, "cpu", precision) for _ in range(3))
    together = p_fake(one, some_posts)
    np.testing.assert_allclose([two.predict(*post).p_fake for post in some_posts], together, atol=tolerance)
    np.testing.assert_allclose(p_fake(three, some_posts[::-3]), together[::-3], atol=tolerance)
    np.testing.assert_array_equal(p_fake(one, some_posts), together)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_a_variant_is_close_to_full_precision_but_is_not_it(trained, detector, some_posts, precision):
    lower = Detector.load(trained.bundle, "cpu", precision)
    assert lower.precision == precision
    assert 1e-6 < np.abs(p_fake(lower, some_posts) - p_fake(detector, some_posts)).mean() < 0.02


def test_variants_share_the_weights_and_have_fused_attention(trained):
    assert not list(trained.bundle.glob("*.fp16.weights"))
    for precision in ("int8", "fp16"):
        graph = onnx.load(trained.bundle / f"text.{precision}.onnx", load_external_data=False).graph
        assert "text.weights" in {entry.value for tensor in graph.initializer for entry in tensor.external_data}
        assert "Attention" in {node.op_type for node in graph.node}


def test_repeats_and_missing_modalities_reach_no_encoder(trained, some_posts, monkeypatch):
    detector, seen, run = Detector.load(trained.bundle, "cpu"), [], runtime.Graph.run

    def counting(graph, arrays):
        seen.extend([next(iter(graph.shapes))] * len(arrays[graph.inputs[0]]))
        return run(graph, arrays)

    monkeypatch.setattr(runtime.Graph, "run", counting)
    text, image = some_posts[0]
    p_fake(detector, [(text, image), (text, None), (None, image.read_bytes())] * 200)
    assert [seen.count(name) for name in ("text_vector", "regions", "p_fake")] == [1, 1, 600]


def test_only_a_close_variant_ships():
    labels, expected = np.repeat([0, 0, 1, 1], 10), np.repeat([0.1, 0.5, 0.51, 0.9], 10)
    scatter = np.repeat([1, 0, 0, 1], 10) * np.tile([-1, 1], 20)
    assert validate_variant(labels, expected, expected + 0.01 + 0.04 * scatter).shipped
    assert not validate_variant(labels, expected, expected + 0.03).shipped
    assert not validate_variant(labels, expected, expected + 0.11 * scatter).shipped
    assert not validate_variant(labels, expected, np.repeat([0.1, 0.51, 0.5, 0.9], 10)).shipped
    assert not validate_variant(labels, expected, expected * np.nan).shipped


def test_full_precision_is_refused_too_if_the_model_is_not_right_at_it(scratch, monkeypatch):
    monkeypatch.setattr(variants, "MAX_MEAN_DIFFERENCE", 0)
    run_stages(scratch, "export", "export")
    assert Detector.load(scratch.bundle, "cpu").precision == "int8"
    assert not [*scratch.bundle.glob("model.onnx"), *scratch.bundle.glob("*.fp16.*")]
    with pytest.raises(EanbsError, match="has no fp32"):
        Detector.load(scratch.bundle, "cpu", "fp32")


def test_an_encoder_that_moves_the_scores_costs_only_its_own_variant(scratch, monkeypatch):
    encode = variants._PrecisionCheck._encode

    def with_a_bad_caption(trial, name, precision):
        outputs = encode(trial, name, precision)
        return {key: a * np.nan for key, a in outputs.items()} if (name, precision) == ("caption", "int8") else outputs

    monkeypatch.setattr(variants._PrecisionCheck, "_encode", with_a_bad_caption)
    FeatureDescription.load(scratch.features).model_copy(update={"precision": "fp16"}).save(
        scratch.features
    )  # As on a GPU.
    run_stages(scratch, "export", "export")
    at_int8 = sorted(path.name.partition(".")[0] for path in scratch.bundle.glob("[!o]*.int8.onnx"))
    assert at_int8 == ["image", "model", "text"]
    assert Detector.load(scratch.bundle, "cpu", "int8").predict("OMG", picture(0)).status == "ok"


@pytest.mark.parametrize(("value", "fits"), [(10, True), (1000, False)])
def test_an_activation_that_would_overflow_fp16_is_found_though_the_output_is_small(tmp_path, value, fits):
    weights = [onnx.numpy_helper.from_array(np.eye(4, dtype="f") * a, b) for a, b in ((1024, "up"), (1 / 1024, "down"))]
    nodes = [onnx.helper.make_node("MatMul", ["x", "up"], ["h"]), onnx.helper.make_node("MatMul", ["h", "down"], ["y"])]
    graph = onnx.helper.make_graph(
        nodes, "g", *([onnx.helper.make_tensor_value_info(a, 1, [1, 4])] for a in "xy"), weights
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)], ir_version=10)
    onnx.save(model, tmp_path / "g.onnx")
    assert fits_fp16(tmp_path / "g.onnx", [{"x": np.full((1, 4), value, "f")}]) == fits


def test_a_job_without_pictures_loads_only_the_text_encoder_and_scores_alike(trained, tmp_path, monkeypatch):
    loaded, load = [], runtime.Graph.__init__
    monkeypatch.setattr(runtime.Graph, "__init__", lambda *job: (loaded.append(job[1].name), load(*job))[1])
    rows = text_posts(5)
    score_file(
        Source(path=str(write_table(tmp_path / "a.csv", rows))),
        Detector.load(trained.bundle, lazy=True),
        str(tmp_path / "b.csv"),
    )
    assert sorted(loaded) == ["head.onnx", "text.int8.onnx"]
    expected = p_fake(Detector.load(trained.bundle), rows)
    np.testing.assert_allclose(pl.read_csv(tmp_path / "b.csv")["p_fake"], expected, atol=1e-6)
    with pytest.raises(EanbsError, match="loaded for texts alone"):
        replace(Detector.load(trained.bundle), with_pictures=False).predict("OMG", picture(0))


def test_a_deeper_encoder_of_another_family_gives_its_middle_layers_at_every_precision(tmp_path):
    sizes = tiny.SMALL | {"num_hidden_layers": 6, "vocab_size": tiny.write_tokenizer(tmp_path), "pad_token_id": 0}
    (roberta := transformers.RobertaModel(transformers.RobertaConfig(**sizes)).eval()).save_pretrained(tmp_path)
    (out := tmp_path / "out").mkdir()
    exported = exporting.export_encoder(Pretrained(TEXT_ENCODER, Weights(tmp_path, "", ""), 128), out)
    assert exported.errors.keys() == {"int8", "fp16"}
    ids = np.array([[2, 5, 9, 7, 3]])
    layers = torch.cat(roberta(torch.tensor(ids), output_hidden_states=True).hidden_states[3:6], 2).mean(1).detach()
    outputs = runtime.Graph(out / "text.onnx", "cpu").run({"input_ids": ids, "attention_mask": np.ones_like(ids)})
    np.testing.assert_allclose(outputs["middle_layers"], layers, atol=0.02)  # Ours has narrow weights.


def test_a_layer_that_int8_ruins_stays_in_full_precision(tmp_path):
    """The input's first channel is large only in the probes, so a scale from the samples cuts it off."""
    rng = np.random.default_rng(0)
    kernels = {f"w{at}": np.eye(8, dtype="f")[:, :, None, None] for at in range(6)}
    kernels["w0"] = kernels["w0"] * np.array([0.01, *[1] * 7], "f")[:, None, None, None]
    nodes = [onnx.helper.make_node("Conv", [f"x{at}", f"w{at}"], [f"x{at + 1}"], f"layer{at}") for at in range(6)]
    ends = [[onnx.helper.make_tensor_value_info(name, 1, [1, 8, 4, 4])] for name in ("x0", "x6")]
    graph = onnx.helper.make_graph(nodes, "g", *ends, [onnx.numpy_helper.from_array(a, b) for b, a in kernels.items()])
    source, path = tmp_path / "g.onnx", tmp_path / "g.int8.onnx"
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)], ir_version=10), source)
    samples = [{"x0": rng.uniform(size=(1, 8, 4, 4)).astype("f")} for _ in range(3)]
    probes = {"x0": samples[0]["x0"] * np.array([100, *[0.1] * 7], "f")[:, None, None]}
    probes |= runtime.Graph(source, "cpu").run(probes)

    exporting._write_close_int8(source, path, samples, probes)
    layers = [node.op_type for node in onnx.load(path).graph.node if "Conv" in node.op_type]
    assert layers == ["Conv", *["QLinearConv"] * 5]


@pytest.fixture
def bundle(trained, tmp_path):
    return shutil.copytree(trained.bundle, tmp_path / "bundle")


def test_a_variant_that_fails_its_probes_here_is_not_used(bundle, caplog):
    assert Detector.load(bundle, "cpu").precision == "int8"
    break_int8(bundle, "text")
    Manifest.load(bundle).seal(bundle)
    assert Detector.load(bundle, "cpu").precision == "fp32"
    assert "int8 fails the probes" in caplog.text
    with pytest.raises(EanbsError, match="fails the probes"):
        Detector.load(bundle, "cpu", "int8")


def test_a_variant_that_did_not_ship_is_refused_by_name(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["variants"]["int8"]["shipped"] = False
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    assert Detector.load(bundle, "cpu").precision == "fp32"
    with pytest.raises(EanbsError, match="has no int8"):
        Detector.load(bundle, "cpu", "int8")


@pytest.mark.skipif(not runtime.gpu_present(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("fp16", 0.02)])
def test_cuda_agrees_with_the_cpu(trained, detector, some_posts, precision, tolerance):
    on_gpu = Detector.load(trained.bundle, "cuda", precision)
    np.testing.assert_allclose(p_fake(on_gpu, some_posts), p_fake(detector, some_posts), atol=tolerance)


@pytest.fixture
def pretend_gpu(monkeypatch):
    """The engine takes its path for CUDA, over graphs that run on the CPU. This yields the shapes that they get."""
    shapes = set()

    class OnTheCpu(runtime.Graph):
        failure = wrong_in = None

        def __init__(self, path, device):
            super().__init__(path, "cpu")
            self.device, self.name = device, path.name

        def run(self, arrays):
            if self.failure and self.device == "cuda" and "p_fake" in self.shapes:
                raise RuntimeError(self.failure)
            if self.device == "cuda":
                shapes.update(arrays[name].shape for name in self.inputs)
            is_wrong = self.device == "cuda" and self.wrong_in and self.name.startswith(self.wrong_in)
            return {name: a * 0 if is_wrong else a for name, a in super().run(arrays).items()}

    monkeypatch.setattr(folder, "Graph", OnTheCpu)
    monkeypatch.setattr(runtime, "gpu_present", lambda: True)
    return OnTheCpu, shapes


def test_a_gpu_gets_few_shapes_and_padding_changes_no_score(trained, detector, some_posts, pretend_gpu):
    padded = Detector.load(trained.bundle, "cuda", "fp32")
    np.testing.assert_allclose(p_fake(padded, some_posts), p_fake(detector, some_posts), atol=1e-5)
    assert {shape[0] for shape in pretend_gpu[1]} <= {1, 4, 16, 64}
    assert all(shape[1] % 16 == 0 for shape in pretend_gpu[1] if len(shape) == 2)


def test_a_gpu_reads_words_in_few_shapes(trained, pretend_gpu):
    examiner, claim = Detector.load(trained.bundle, "cuda").engine().examiner, "The harbour bridge has collapsed"
    pretend_gpu[1].clear()
    assert all(claim in examiner.examine(encoded(look(claim))).words for look in screenshots.LOOKS)
    assert {side for shape in pretend_gpu[1] for side in shape[2:]} <= {48, 192, 256, 384, 512, 768, 1024, 1536}


def test_a_gpu_that_cannot_run_a_graph_is_found_out_at_load(trained, pretend_gpu, caplog):
    pretend_gpu[0].failure = "no kernel image is available"
    assert Detector.load(trained.bundle, "auto", "fp32").device == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(EanbsError, match=r"no kernel image.*R580"):
        Detector.load(trained.bundle, "cuda")


@pytest.mark.parametrize("graph", ["text", "head", "ocr.det", "ocr.rec"])
def test_a_gpu_that_gives_wrong_numbers_is_passed_over_with_a_warning(trained, pretend_gpu, caplog, graph):
    pretend_gpu[0].wrong_in = graph
    assert Detector.load(trained.bundle).device == "cpu"
    assert "There is a GPU, but it gives" in caplog.text
    with pytest.raises(EanbsError, match="CUDA is not usable"):
        Detector.load(trained.bundle, "cuda")


def test_a_large_jpeg_is_decoded_small_and_scores_nearly_alike(detector):
    content = encoded(picture(0).resize((2048, 1536)), "JPEG")
    assert decode(content, 360).size == (512, 384)
    assert QualityFilter(1000).check(decode(content, 360))
    assert 0 < abs(detector.predict(None, content).p_fake - detector.predict(None, decode(content)).p_fake) < 0.01
