"""Times kinelens.ops beside torchvision, ONNX Runtime and a plain soft-NMS loop."""
