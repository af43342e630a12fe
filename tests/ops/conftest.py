import dataclasses

import hypothesis
import pytest
import toolchain
from devices import CupyGpu, Runner, TorchGpu

from kinelens import _kernels, ops
from kinelens.ops import _pooling, _suppression


@dataclasses.dataclass
class Device:
    name: str
    runs_cuda_source: bool
    examples: int

    def for_all(self, *strategies):
        """Run the decorated function at once, on as many seeded examples as this device has time for."""
        settings = hypothesis.settings(
            max_examples=self.examples,
            deadline=None,
            derandomize=True,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        return lambda check: settings(hypothesis.given(*strategies)(check))()


def _open(name):
    """The device, and what stands in for the extension module on it."""
    if name == "extension":
        return Device(name, False, 200), _kernels
    if name == "aarch64":
        return Device(name, False, 60), Runner("qemu-aarch64", toolchain.aarch64_runner())
    if name == "cuda_on_host":
        return Device(name, True, 25), Runner(toolchain.sanitized_runner(), "cuda")
    if name in ("torch_gpu", "cupy_gpu"):
        return Device(name, True, 60), (TorchGpu if name == "torch_gpu" else CupyGpu)(_kernels)
    instruction_set = name.removeprefix("sanitized_")
    return Device(name, False, 60), Runner(toolchain.sanitized_runner(), KINELENS_CPU=instruction_set)


@pytest.fixture(
    params=[
        "extension",
        *(f"sanitized_{name}" for name in ops.build_info().supported_instruction_sets),
        "aarch64",
        "cuda_on_host",
        pytest.param("torch_gpu", marks=pytest.mark.gpu),
        pytest.param("cupy_gpu", marks=pytest.mark.gpu),
    ]
)
def device(request, _runners, monkeypatch):
    """Sends the calls of kinelens.ops to each build and device in turn."""
    if request.param == "cupy_gpu":
        pytest.importorskip("cupy")  # torch is the only library that the GPU tests require
    if request.param not in _runners:
        _runners[request.param] = _open(request.param)
    opened, kernels = _runners[request.param]
    monkeypatch.setattr(_pooling, "_kernels", kernels)
    monkeypatch.setattr(_suppression, "_kernels", kernels)
    return opened


@pytest.fixture(scope="session")
def _runners():
    opened = {}
    yield opened
    for _, kernels in opened.values():
        if isinstance(kernels, Runner):
            kernels.close()
