import onnx
from onnx import TensorProto, helper

from tests.system.placement import copies_to_and_from_the_host, gpu_graphs


def test_no_graph_of_the_default_recipe_leaves_the_gpu(finished):
    copies = copies_to_and_from_the_host(gpu_graphs(finished / "bundle"))
    assert len(copies) == 10
    assert not any(copies.values()), copies


def test_a_node_that_has_no_cuda_kernel_is_noticed(tmp_path):
    nodes = [helper.make_node(name, [x], [y]) for name, x, y in [("Exp", *"ab"), ("Det", *"bc"), ("Exp", *"cd")]]
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "ad")
    graph = helper.make_graph(nodes, "detour", [first], [last])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), tmp_path / "g.onnx")
    assert copies_to_and_from_the_host([tmp_path / "g.onnx"]) == {tmp_path / "g.onnx": 2}
