"""ONNX Runtime, on the CPU or on our CUDA stream."""

import functools
import io
import os
import re
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from typing import Any

from kinelens.backends.base import Buffer, Device, Source
from kinelens.backends.cuda.device import CudaDevice
from kinelens.backends.cuda.driver import with_cure
from kinelens.errors import BackendError
from kinelens.machine import cpu_name, package_version

_CUDA = "CUDAExecutionProvider"
GPU_PACKAGE = "onnxruntime-gpu"


def check_one_package() -> None:
    if package_version("onnxruntime") and package_version(GPU_PACKAGE):
        raise BackendError(
            f"Both onnxruntime and {GPU_PACKAGE} are installed, and each overwrites the other. Run: "
            f"pip uninstall -y onnxruntime {GPU_PACKAGE} && pip install '{GPU_PACKAGE}[cuda,cudnn]'"
        )


def _import() -> Any:
    # Read once, when the library loads; kinelens causes no usage events.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from onnxruntime import InferenceSession  # noqa: F401 (an uninstall can leave an empty package)
    except ImportError as error:
        raise BackendError(
            f"ONNX Runtime cannot be imported ({error}). Run: pip uninstall -y onnxruntime {GPU_PACKAGE}, "
            "then install the cpu or the gpu extra again."
        ) from None
    import onnxruntime

    return onnxruntime


class OnnxRuntimeBackend:
    name = family = "onnxruntime"
    spare_lanes = 0

    def __init__(self, device: Device) -> None:
        self.device = device
        # Its CUDA provider has no int8 kernels for these graphs, and its CPU provider widens fp16.
        self.precisions: Mapping[str, str] = {p: p for p in ("int8" if device.is_host else "fp16", "fp32")}

    def describe(self) -> str:
        if isinstance(self.device, CudaDevice):
            return f"{GPU_PACKAGE} {package_version(GPU_PACKAGE)} on {self.device.gpu.name}"
        return f"onnxruntime {package_version('onnxruntime') or package_version(GPU_PACKAGE)} on {cpu_name()}"

    def load(self, source: Source) -> "_Session":
        if isinstance(self.device, CudaDevice):
            return _Session(source, self.device, threads=1)
        return _Session(source, None, self.device.lanes if source.wide else 1)


class _Session:
    def __init__(self, source: Source, cuda: CudaDevice | None, threads: int) -> None:
        library, path, self._cuda = _import(), source.bundle.path_of(source.variant.file), cuda
        options, self._run_options = library.SessionOptions(), library.RunOptions()
        options.intra_op_num_threads = threads
        # Its threads would go on spinning after a call, while the next graph needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4
        providers = ["CPUExecutionProvider"] if cuda is None else [_cuda_provider(library, cuda)]
        if cuda is not None:
            self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        with nullcontext() if cuda is None else cuda.gpu.alone():
            try:
                self._session = library.InferenceSession(path, options, providers, enable_fallback=False)
            except Exception as error:  # its exception types share no base class
                raise BackendError(
                    f"ONNX Runtime {library.__version__} cannot load {path}: {with_cure(error)}"
                ) from None
        self._session.disable_fallback()
        if cuda is not None and _CUDA not in self._session.get_providers():
            raise BackendError(
                "ONNX Runtime's CUDA provider did not start, so it would run on the CPU. Check that the "
                f"driver supports its CUDA version, and run: pip install '{GPU_PACKAGE}[cuda,cudnn]'"
            )

    def enqueue(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> None:
        binding, cuda = self._session.io_binding(), self._cuda
        for bind, buffers in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, buffer in buffers.items():
                if cuda is None:
                    bind(name, "cpu", 0, buffer.dtype, buffer.shape, buffer.ctypes.data)
                else:
                    bind(name, "cuda", cuda.index, buffer.dtype, buffer.shape, buffer.address)
        if cuda is not None:
            # It allocates as it runs, and works out shapes on the host.
            cuda.running.may_capture = False
        try:
            self._session.run_with_iobinding(binding, self._run_options)
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {with_cure(error)}") from None


def _cuda_provider(library: Any, device: CudaDevice) -> Any:
    check_one_package()
    if _CUDA not in library.get_available_providers():
        raise BackendError(
            "This ONNX Runtime has no CUDA provider. Run: "
            f"pip uninstall -y onnxruntime && pip install '{GPU_PACKAGE}[cuda,cudnn]'"
        )
    if missing := _preload_cuda(library):
        raise BackendError(
            f"ONNX Runtime cannot find {missing}. Run: pip install '{GPU_PACKAGE}[cuda,cudnn]'"
        )
    settings = {"device_id": device.index, "user_compute_stream": device.gpu.stream, "use_tf32": 0}
    # The default search times every algorithm again for each new length.
    return _CUDA, {"cudnn_conv_algo_search": "HEURISTIC", **{k: str(v) for k, v in settings.items()}}


@functools.cache
def _preload_cuda(library: Any) -> str:
    """Loads CUDA and cuDNN from NVIDIA's wheels, and names what is missing. It would print that as output."""
    with redirect_stdout(io.StringIO()) as printed:
        library.preload_dlls()
    return ", ".join(dict.fromkeys(re.findall(r"(lib[\w.]+): cannot open", printed.getvalue())))
