"""onnxruntime's real CUDA provider, over a pretend GPU. It shows what the host does, and no number of a GPU."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from eanbs_export.encoders.fp16 import write_fp16
from tests.system.placement import build_library, copies_to_and_from_the_host, gpu_graphs, on_pretend_gpu


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("gpu"))


def result(output):
    return json.loads(output.splitlines()[-1])


def test_no_graph_of_the_default_recipe_leaves_the_gpu(finished):
    copies = copies_to_and_from_the_host(gpu_graphs(finished / "bundle"))
    assert len(copies) == 11
    assert not any(copies.values()), copies


def test_a_node_that_has_no_cuda_kernel_is_noticed(tmp_path):
    nodes = [helper.make_node(name, [x], [y]) for name, x, y in [("Exp", *"ab"), ("Det", *"bc"), ("Exp", *"cd")]]
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "ad")
    graph = helper.make_graph(nodes, "detour", [first], [last])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), tmp_path / "g.onnx")
    assert copies_to_and_from_the_host([tmp_path / "g.onnx"]) == {tmp_path / "g.onnx": 2}


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_every_graph_of_the_default_recipe_runs_with_launches_that_a_gpu_takes(gpu, finished, precision):
    found = result(on_pretend_gpu(gpu, "whole_detector", finished / "bundle", precision))
    assert (found["ran"], found["bad"]) == (["cuda", precision], 0)
    assert {"ok", "no_image"} <= set(found["statuses"])
    assert found["launches"] > 1000


def test_a_convolution_takes_the_tensor_cores_at_fp16_and_no_tf32_at_fp32(gpu, tmp_path):
    x, y = (helper.make_tensor_value_info(a, TensorProto.FLOAT, [1, 64, b, b]) for a, b in (("x", 56), ("y", 54)))
    kernel = numpy_helper.from_array(np.zeros((64, 64, 3, 3), np.float32), "kernel")
    graph = helper.make_graph([helper.make_node("Conv", ["x", "kernel"], ["y"])], "conv", [x], [y], [kernel])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), tmp_path / "g.onnx")
    write_fp16(tmp_path / "g.onnx", tmp_path / "g.fp16.onnx")
    assert result(on_pretend_gpu(gpu, "plans", tmp_path / "g.fp16.onnx")) == {"on": 1, "off": 0}
    assert result(on_pretend_gpu(gpu, "plans", tmp_path / "g.onnx")) == {"on": 0, "off": 1}


def test_memory_does_not_grow_with_the_threads_that_read_words(gpu):
    alone, together = result(on_pretend_gpu(gpu, "memory_for_finding_lines", RUN_MS=20))
    assert 0 < together < 1.2 * alone


def test_a_batch_that_does_not_fit_is_halved_and_then_the_error_says_what_to_do(gpu):
    output = on_pretend_gpu(gpu, "rows_of_a_batch", 32, LIMIT_MB=600)
    assert ("Trying batches of 16" in output, result(output)) == (True, 32)
    assert "or use --device cpu" in on_pretend_gpu(gpu, "rows_of_a_batch", 32, LIMIT_MB=40, succeeds=False)


@pytest.mark.parametrize(
    ("settings", "cause"), [({}, "gives wrong numbers"), ({"LIMIT_MB": 0}, "too little free memory")]
)
def test_auto_says_why_it_passes_over_a_gpu_and_scores_on_the_cpu(gpu, finished, posts, tmp_path, settings, cause):
    arguments = ("score", posts, "--model", finished / "bundle", "--out", tmp_path / "scores.csv")
    output = on_pretend_gpu(gpu, "command", *arguments, **settings)
    assert all(each in output for each in (cause, "Using the CPU", "scored on cpu at int8"))
    assert "Traceback" not in output
