"""Export each frozen encoder once. Only the first time needs PyTorch."""
