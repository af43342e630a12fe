"""ONNX Runtime on the CPU."""

import os
from collections.abc import Mapping
from pathlib import Path

from kinelens.backends.base import Buffer, Device, Step
from kinelens.errors import BackendError


class OnnxRuntimeBackend:
    name = "onnxruntime"
    precisions: tuple[str, ...] = ("int8", "fp32")

    def __init__(self, device: Device) -> None:
        self.device = device

    def load(self, path: Path) -> "_Session":
        return _Session(path)


class _Session:
    def __init__(self, path: Path) -> None:
        # Read once, when the library loads; kinelens causes no usage events.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
        except ImportError:
            raise BackendError(
                'ONNX Runtime is not installed. In the kinelens folder, run: pip install ".[cpu]"'
            ) from None

        options = onnxruntime.SessionOptions()
        # Whole frames run side by side, a thread each, so no thread waits for another inside a layer.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exception types share no base class
            raise BackendError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load {path}: {error}"
            ) from None

    def bind(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> Step:
        binding = self._session.io_binding()
        for bind_one, buffers in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, array in buffers.items():
                bind_one(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

        # The binding holds bare addresses; the default argument keeps their arrays alive.
        def run(_buffers: object = (dict(inputs), dict(outputs))) -> None:
            self._session.run_with_iobinding(binding)

        return run
