"""What differs between array libraries: allocation and streams. The extension module calls into this.

A library is used only once the caller has passed one of its arrays, so nothing here imports one.
"""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A numpy array, or any array with ``__dlpack__``."""
Stream: TypeAlias = Any
"""A torch or CuPy stream, an object with ``__cuda_stream__``, or a ``cudaStream_t`` as an integer."""

_GPU_DEVICE_TYPES = (2, 13)  # DLPack's CUDA and CUDA-managed memory
_LEGACY_DEFAULT_STREAM = 1  # DLPack's name for stream 0
_NO_SYNCHRONISATION = -1
_MOST_VALUES_COPIED = 2**31 - 1


class Library:
    """Any library that follows DLPack and the array API standard."""

    def export(self, name: str, array: Array, stream: int) -> object:
        try:
            if array.__dlpack_device__()[0] not in _GPU_DEVICE_TYPES:
                return array.__dlpack__()
            return array.__dlpack__(stream=self._consumer_stream(stream))
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be shared through DLPack: {error}") from error

    def _consumer_stream(self, stream: int) -> int:
        return stream or _LEGACY_DEFAULT_STREAM

    def namespace(self, like: Array) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise ValueError(
                f"cannot allocate results for a {type(like).__name__} on a GPU: "
                "wrap it with torch.from_dlpack or cupy.from_dlpack"
            )
        return like.__array_namespace__()

    def empty(self, like: Array, shape: tuple[int, ...], dtype: str, channels_last: bool) -> Array:
        if channels_last:
            count, channels, height, width = shape
            dense = self.empty(like, (count, height, width, channels), dtype, False)
            return self.namespace(like).moveaxis(dense, 3, 1)
        return self._empty_dense(like, shape, dtype)

    def _empty_dense(self, like: Array, shape: tuple[int, ...], dtype: str) -> Array:
        namespace = self.namespace(like)
        return namespace.empty(shape, dtype=getattr(namespace, dtype), device=like.device)

    def from_numpy(self, array: Array) -> Array:
        return array

    def current_stream(self, like: Array) -> int:
        raise ValueError(f"the current stream of {type(like).__name__} arrays is not known: pass stream=")

    def using_stream(self, like: Array, stream: int) -> contextlib.AbstractContextManager[object]:
        """Make allocations belong to ``stream``, so that freed memory is not reused too early."""
        return contextlib.nullcontext()


class _StreamOrdered(Library):
    """A library whose work already runs on the stream that the kernels use."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def _consumer_stream(self, stream: int) -> int:
        return _NO_SYNCHRONISATION

    def namespace(self, like: Array) -> Any:
        return self._module


class _Torch(_StreamOrdered):
    def empty(self, like: Array, shape: tuple[int, ...], dtype: str, channels_last: bool) -> Array:
        if channels_last:
            _, channels, height, width = shape
            return like.new_empty_strided(shape, (height * width * channels, 1, width * channels, channels))
        return like.new_empty(shape, dtype=getattr(self._module, dtype))

    def from_numpy(self, array: Array) -> Array:
        return self._module.from_numpy(array)

    def current_stream(self, like: Array) -> int:
        return int(self._module.cuda.current_stream(like.device).cuda_stream)

    def using_stream(self, like: Array, stream: int) -> Any:
        if not like.is_cuda:
            return contextlib.nullcontext()
        cuda = self._module.cuda
        return cuda.stream(
            cuda.ExternalStream(stream, like.device) if stream else cuda.default_stream(like.device)
        )


class _CuPy(_StreamOrdered):
    def _empty_dense(self, like: Array, shape: tuple[int, ...], dtype: str) -> Array:
        with like.device:
            return self._module.empty(shape, dtype)

    def current_stream(self, like: Array) -> int:
        return int(self._module.cuda.get_current_stream(like.device.id).ptr)

    def using_stream(self, like: Array, stream: int) -> Any:
        cuda = self._module.cuda
        if hasattr(cuda.Stream, "from_external"):
            return cuda.Stream.from_external(_StreamHandle(stream))
        return cuda.ExternalStream(stream)


class _StreamHandle(int):
    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, int(self)


@functools.cache
def library_of(array_type: type) -> Library:
    for module_name, type_name, library in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        module = sys.modules.get(module_name)
        if module and issubclass(array_type, getattr(module, type_name)):
            return library(module)
    return getattr(array_type, "kinelens_library", Library())


def as_numpy(name: str, value: object) -> Array:
    """Copy a list, or an array that is misaligned or in foreign byte order, into a plain array."""
    try:
        array = np.asarray(value)
    except (MemoryError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array: {error}") from error
    if array.size > _MOST_VALUES_COPIED:
        raise ValueError(f"{name} has {array.size} values, too many to copy: pass an aligned, native array")
    return array.astype(array.dtype.newbyteorder("="))


def without_gradient(name: str, tensor: Array) -> Array:
    torch = sys.modules.get("torch")
    if torch is None or torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires a gradient, but kinelens.ops has no backward pass: "
            f"pass {name}.detach(), or call under torch.no_grad()"
        )
    return tensor.detach()


def _stream_handle(stream: Stream) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle: Any = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    with contextlib.suppress(TypeError):
        if (number := operator.index(handle)) >= 0:
            return number
    raise ValueError(f"stream must be a torch or CuPy stream, or a stream's handle, got {stream!r:.80}")


def launch(kernel: Callable[..., Any], stream: Stream, *arguments: Any) -> Any:
    """Call a function of the extension module, on ``stream`` if one is given."""
    if stream is None:
        return kernel(*arguments, None)
    handle, first = _stream_handle(stream), arguments[0]
    with library_of(type(first)).using_stream(first, handle):  # type: ignore[arg-type]
        return kernel(*arguments, handle)
