"""What the compiled kernels can do on this machine."""

from typing import NamedTuple

from kinelens import _kernels


class BuildInfo(NamedTuple):
    instruction_set: str
    """The CPU build in use: avx512, avx2, sse2, neon or generic."""
    supported_instruction_sets: tuple[str, ...]
    """The builds that this processor runs, best first. The variable KINELENS_CPU may name any of them."""
    cuda_architectures: tuple[str, ...]
    """The GPU architectures compiled in; empty in a build without CUDA."""


def build_info() -> BuildInfo:
    """Describe the compiled kernels, without touching a GPU."""
    return BuildInfo(
        _kernels.instruction_set(),
        tuple(_kernels.supported_instruction_sets()),
        tuple(_kernels.cuda_architectures().split()),
    )
