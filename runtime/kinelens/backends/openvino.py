"""OpenVINO on the CPU."""

import functools
import io
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from kinelens.backends.base import Buffer, Device, Source
from kinelens.backends.engine_store import Entry
from kinelens.cache import cache_path
from kinelens.errors import BackendError
from kinelens.machine import cpu_features, cpu_name, package_version

_TELEMETRY = "openvino_telemetry"
# Bytes of a graph. For a larger one, reading the weights takes longer than compiling.
_LARGEST_KEPT = 64_000_000
_importing = threading.Lock()


def _import() -> Any:
    """Importing OpenVINO sends a usage event, unless its telemetry package seems to be absent."""
    with _importing:
        own = {name: sys.modules[name] for name in (_TELEMETRY,) if name in sys.modules}
        sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
        try:
            import openvino
        except ImportError as error:
            raise BackendError(
                f"OpenVINO cannot be imported ({error}). Run: pip install --force-reinstall openvino"
            ) from None
        finally:
            del sys.modules[_TELEMETRY]
            sys.modules.update(own)
    return openvino


@functools.cache
def _core() -> Any:
    return _import().Core()


class OpenVinoBackend:
    name = family = "openvino"
    spare_lanes = 1

    def __init__(self, device: Device) -> None:
        self.device = device
        bf16 = {"bf16": "fp32"} if "avx512_bf16" in cpu_features() else {}
        self.precisions: Mapping[str, str] = {"int8": "int8", **bf16, "fp32": "fp32"}

    def describe(self) -> str:
        return f"openvino {package_version('openvino')} on {cpu_name()}"

    def load(self, source: Source) -> "_Compiled":
        return _Compiled(source, self.device.lanes)


def _compiled(path: Path, source: Source, settings: dict[str, Any]) -> Any:
    """Compiling is most of a light model's start, so the result is kept in the cache."""
    is_static = source.longest == 1
    key = {
        "graph": source.variant.file.sha256,
        "settings": f"{settings} {is_static and source.graph.inputs}",
        "platform": [_import().get_version(), cpu_name(), cpu_features()],
    }
    entry = Entry(cache_path("openvino"), path.stem, ".blob", key)
    if stored := entry.read():
        with suppress(RuntimeError):
            return _core().import_model(io.BytesIO(stored), "CPU", settings)
    model = _core().read_model(path)
    if is_static:
        model.reshape({name: [1, *tensor.shape] for name, tensor in source.graph.inputs.items()})
    compiled = _core().compile_model(model, "CPU", settings)
    if path.stat().st_size <= _LARGEST_KEPT:
        with suppress(BackendError):  # the cache may be read-only
            entry.write(compiled.export_model().getvalue())
    return compiled


class _Compiled:
    def __init__(self, source: Source, lanes: int) -> None:
        self._library, path = _import(), source.bundle.path_of(source.variant.file)
        arithmetic = self._library.Type.bf16 if source.precision == "bf16" else self._library.Type.f32
        settings = {
            "NUM_STREAMS": str(1 if source.wide else lanes),
            "INFERENCE_NUM_THREADS": lanes,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            # Left alone, it would lower fp32 to bf16 unasked.
            "INFERENCE_PRECISION_HINT": arithmetic,
        }
        try:
            self._compiled = _compiled(path, source, settings)
        except RuntimeError as error:
            raise BackendError(f"OpenVINO cannot load {path}: {' '.join(str(error).split())}") from None
        if self._compiled.get_property("INFERENCE_PRECISION_HINT") != arithmetic:
            raise BackendError(f"OpenVINO cannot compute in {source.precision} on this processor.")
        self._idle: SimpleQueue[Any] = SimpleQueue()

    def enqueue(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> None:
        try:
            request = self._idle.get_nowait()
        except Empty:
            request = self._compiled.create_infer_request()
        # It shares only memory that it could write to, and holds no reference to it.
        buffers = {name: np.require(array, requirements="W") for name, array in inputs.items()} | dict(
            outputs
        )
        try:
            for name, array in buffers.items():
                request.set_tensor(name, self._library.Tensor(array, shared_memory=True))
            request.infer(share_outputs=True)
        except RuntimeError as error:
            raise BackendError(f"OpenVINO failed: {' '.join(str(error).split())}") from None
        self._idle.put(request)
