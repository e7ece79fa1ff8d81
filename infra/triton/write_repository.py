"""Write a model repository for Triton, from a bundle's fused graph.

python infra/triton/write_repository.py BUNDLE REPOSITORY [model.fp16.onnx]
"""

import shutil
import sys
from pathlib import Path

import onnx

_TYPES = {onnx.TensorProto.FLOAT: "FP32", onnx.TensorProto.INT64: "INT64", onnx.TensorProto.BOOL: "BOOL"}


def describe(kind: str, value: onnx.ValueInfoProto) -> str:
    """Triton leaves the batch's axis out, and wants a scalar for each post as a vector of one."""
    tensor = value.type.tensor_type
    sizes = [each.dim_value or -1 for each in tensor.shape.dim[1:]]
    shape = f"dims: {sizes}" if sizes else "dims: [1] reshape { shape: [] }"
    return f'{kind} {{ name: "{value.name}" data_type: TYPE_{_TYPES[tensor.elem_type]} {shape} }}'


def write_repository(bundle: Path, repository: Path, name: str = "model.onnx") -> None:
    graph = onnx.load(bundle / name, load_external_data=False).graph
    (version := repository / "eanbs/1").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(bundle / name, version / "model.onnx")
    for weights in {a.value for tensor in graph.initializer for a in tensor.external_data if a.key == "location"}:
        shutil.copyfile(bundle / weights, version / weights)
    lines = ['name: "eanbs"', 'backend: "onnxruntime"', "max_batch_size: 64", "dynamic_batching {}"]
    lines += [describe("input", each) for each in graph.input] + [describe("output", each) for each in graph.output]
    (version.parent / "config.pbtxt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_repository(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
