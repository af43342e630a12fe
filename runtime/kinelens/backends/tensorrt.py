"""TensorRT and TensorRT for RTX, on our CUDA stream."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from kinelens.backends.base import Buffer, Device, Source
from kinelens.backends.cuda.device import CudaDevice
from kinelens.backends.engine_builder import EngineBuilder, load_library
from kinelens.backends.engine_store import engine_folder
from kinelens.errors import BackendError
from kinelens.files import PathLike

_FEW_LENGTHS = 8


class TensorRtBackend:
    family, spare_lanes = "tensorrt", 0

    def __init__(self, name: str, device: CudaDevice, engines: PathLike | None, *, may_build: bool) -> None:
        self.name, self.cuda, self._engines, self._may_build = name, device, engines, may_build
        self.device: Device = device
        self.precisions: Mapping[str, str] = {precision: precision for precision in ("fp16", "int8", "fp32")}

    @cached_property
    def builder(self) -> EngineBuilder:
        gpu, folder = self.cuda.gpu, engine_folder(self._engines)
        return EngineBuilder(
            load_library(self.name), gpu.name, gpu.compute_capability, folder, self._may_build
        )

    def describe(self) -> str:
        return f"{self.name} {self.builder.library.version} on {self.builder.gpu_name}"

    def load(self, source: Source) -> "_Engine":
        with self.cuda.gpu.current():
            return _Engine(source, self.builder, self.cuda)


class _Engine:
    def __init__(self, source: Source, builder: EngineBuilder, device: CudaDevice) -> None:
        self._library, self._device, self._name = builder.library, device, source.variant.file.name
        # It must outlive the engine.
        self._runtime = self._library.module.Runtime(self._library.logger)
        self._engine = self._runtime.deserialize_cuda_engine(builder.engine(source))
        if self._engine is None:
            self._engine = self._runtime.deserialize_cuda_engine(builder.engine(source, refused=True))
        if self._engine is None:
            raise self._library.failure(f"load its engine for {self._name}")
        self._rtx = _RtxSettings(self._engine, builder, source) if self._library.is_rtx else None

    def __del__(self) -> None:
        self._rtx = self._engine = None

    def _new_context(self) -> Any:
        context = self._engine.create_execution_context(*([self._rtx.config] if self._rtx else []))
        if context is None:
            raise self._library.failure(f"start its engine for {self._name}")
        return context

    def enqueue(self, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> None:
        step, stream = self._device.running, self._device.gpu.stream
        context = step.keep(self, self._new_context)
        reshaped = [
            name for name, buffer in inputs.items() if tuple(context.get_tensor_shape(name)) != buffer.shape
        ]
        buffers = {**inputs, **outputs}
        if not all(context.set_input_shape(name, inputs[name].shape) for name in reshaped):
            raise self._library.failure(f"give {self._name} its input")
        # TensorRT takes bare addresses, and would write past a buffer that is too small.
        for name, buffer in buffers.items():
            own = tuple(context.get_tensor_shape(name)), self._engine.get_tensor_dtype(name).itemsize
            if own != (buffer.shape, buffer.dtype.itemsize):
                raise BackendError(f"The bundle's manifest describes {name} unlike {self._name} does.")
        if not (
            all(context.set_tensor_address(name, buffer.address) for name, buffer in buffers.items())
            and context.execute_async_v3(stream)
        ):
            raise self._library.failure(f"run {self._name}")
        if self._rtx and reshaped:
            step.may_capture &= context.is_stream_capturable(stream)
            self._rtx.save_kernels()


class _RtxSettings:
    """TensorRT for RTX compiles its kernels on the device. They are kept beside the engine."""

    def __init__(self, engine: Any, builder: EngineBuilder, source: Source) -> None:
        stored = builder.entry(source)
        self._entry = replace(stored, suffix=".kernels", key={**stored.key, "gpu": builder.gpu_name})
        self.config = engine.create_runtime_config()
        # By default it compiles in the background, and a captured graph would keep the slow stand-ins.
        # Compiling for each length pays only where there are few.
        strategies = builder.library.module.DynamicShapesKernelSpecializationStrategy
        self.config.dynamic_shapes_kernel_specialization_strategy = (
            strategies.EAGER if source.longest <= _FEW_LENGTHS else strategies.NONE
        )
        self._cache, self._saved = self.config.create_runtime_cache(), self._entry.read()
        if self._saved:
            self._cache.deserialize(self._saved)
        self.config.set_runtime_cache(self._cache)

    def save_kernels(self) -> None:
        if (compiled := bytes(self._cache.serialize())) != self._saved:
            self._saved = compiled
            with suppress(BackendError):  # a service's engines may be read-only
                self._entry.write(compiled)
