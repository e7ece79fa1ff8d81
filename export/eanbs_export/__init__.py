"""From PyTorch to a bundle of ONNX graphs."""
