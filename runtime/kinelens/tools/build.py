"""`kinelens build`: the engines that loading a bundle would otherwise build."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kinelens import machine
from kinelens.backends import Request, is_installed, not_installed, usable_backends
from kinelens.backends.cuda.device import CudaDevice
from kinelens.backends.engine_builder import RTX, EngineBuilder, load_library
from kinelens.backends.engine_store import engine_folder
from kinelens.backends.tensorrt import TensorRtBackend
from kinelens.bundle import Bundle
from kinelens.errors import BackendError, UsageError
from kinelens.files import is_same
from kinelens.parts import parts_at, precisions_of


def build_engines(
    bundle: Bundle, request: Request, precisions: Sequence[str] | None, compute_capability: str | None
) -> Iterator[Path]:
    """Yields each engine's file. Those that are there already, and whole, stay."""
    folder = engine_folder(request.engines)
    if is_same(folder, bundle.folder):
        raise UsageError(
            "Engines belong to one machine, so they live outside the bundle. Name another folder."
        )
    context: AbstractContextManager[None]
    if compute_capability is None:
        backend = _for_this_gpu(request)
        builder, context = backend.builder, backend.cuda.gpu.current()
    else:
        builder, context = _for_another_gpu(request, compute_capability, folder), nullcontext()
        backend = TensorRtBackend(RTX, CudaDevice(), folder, may_build=True)
    sources = {
        builder.entry(source).path: source
        for own in bundle.by_task().values()
        for precision in _precisions(own, backend, precisions)
        for part, nearest in parts_at(own, backend, precision)
        for source in part.sources(own, backend, nearest)
    }
    with context:
        for path, source in sources.items():
            builder.engine(source)
            yield path


def _precisions(bundle: Bundle, backend: TensorRtBackend, named: Sequence[str] | None) -> Sequence[str]:
    offered = precisions_of(bundle, backend)
    # As in `auto`, fp32 is for a bundle that has nothing lower.
    wanted = named or [precision for precision in offered if precision != "fp32"] or offered
    if lacking := [precision for precision in wanted or ["usable"] if precision not in offered]:
        raise BackendError(
            f"The bundle has no {lacking[0]} variant for TensorRT; "
            f"it offers: {', '.join(offered) or 'none'}. `kinelens export` makes variants."
        )
    return wanted


def _for_this_gpu(request: Request) -> TensorRtBackend:
    if not request.device.startswith("cuda"):
        raise UsageError("Engines are for GPUs. Give cuda or cuda:N as the device.")
    if not machine.has_gpu():
        raise BackendError(
            "No NVIDIA GPU is in sight. Build on the device, or on an identical one. With tensorrt-rtx, "
            "--compute-capability builds without a GPU."
        )
    backend = usable_backends(request)[0]
    if not isinstance(backend, TensorRtBackend):
        raise BackendError(not_installed("tensorrt", "cuda"))
    return backend


def _for_another_gpu(request: Request, compute_capability: str, folder: Path) -> EngineBuilder:
    if request.backend not in ("auto", RTX):
        raise UsageError(f"Only {RTX} builds without the GPU. Leave out --compute-capability or --backend.")
    if not is_installed(RTX, "cuda"):
        raise BackendError(f"{RTX} is not installed. Run: pip install {RTX}")
    library, digits = load_library(RTX), re.sub(r"^sm_?|\.", "", compute_capability.strip().lower())
    listed = [name[2:] for name in dir(library.module.ComputeCapability) if name.startswith("SM")]
    if digits not in listed:
        known = ", ".join(f"{number / 10:.1f}" for number in sorted(map(int, listed)))
        raise UsageError(f"{RTX} {library.version} builds for {known}, not for {compute_capability}.")
    return EngineBuilder(library, f"compute capability {int(digits) / 10}", divmod(int(digits), 10), folder)
