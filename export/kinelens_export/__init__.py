"""Everything that needs PyTorch: models, ONNX export and precision."""

import os

# Both libraries read these when they are first imported; kinelens causes no usage events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
