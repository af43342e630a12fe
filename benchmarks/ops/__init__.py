"""Times kinelens.ops beside torchvision, ONNX Runtime, OpenVINO and a plain soft-NMS loop."""
