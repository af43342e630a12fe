"""Everything that needs PyTorch: models, ONNX export and precision."""
