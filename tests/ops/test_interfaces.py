"""The Python side: kinds of array, imports, threads and the choice of instruction set."""

import concurrent.futures
import os
import platform
import subprocess
import sys
import threading

import numpy as np
import pytest
import toolchain
import torch
import torchvision

from kinelens import ops

RNG = np.random.default_rng(0)
FEATURES = RNG.standard_normal((2, 64, 40, 40), np.float32)
BOXES = np.column_stack([RNG.integers(0, 2, 300), np.sort(RNG.uniform(0, 40, (300, 4)))]).astype(np.float32)
SEGMENTS, SCORES = np.float32([[0, 10], [1, 11], [20, 30]]), np.float32([0.8, 0.9, 0.7])

SMOKE_TEST = """
import numpy as np
from kinelens import _kernels, ops
picture, crop = np.full((30, 30, 3), 7, np.uint8), np.empty((9, 9, 3), np.uint8)
_kernels.crop_picture(picture, (1, 1, 29, 29), crop, False, 1)
assert (crop == 7).all()
features = np.arange(40 * 16, dtype=np.float16).reshape(1, 40, 4, 4)
pooled = ops.roi_pool(features, [[0, 0, 0, 3, 3]], 1).sum(dtype=float)
segments = np.arange(300.0)[:, None] + [0, 4]
kept = ops.temporal_nms(segments, np.ones(300), 0.5), ops.soft_temporal_nms(segments, np.ones(300))[0]
assert (pooled, len(kept[0]), len(kept[1])) == (features[..., 3, 3].sum(dtype=float), 150, 300)
print(ops.build_info().instruction_set)
"""


class PlainDlpack:
    """An array from a library that offers nothing but the DLPack protocol."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_torch_tensors_give_torch_tensors():
    features = torch.from_numpy(FEATURES).contiguous(memory_format=torch.channels_last)
    pooled = ops.roi_pool(features, torch.from_numpy(BOXES), 3)
    assert pooled.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(pooled, torchvision.ops.roi_pool(features, torch.from_numpy(BOXES), 3))
    indices, count = ops.temporal_nms(torch.from_numpy(SEGMENTS), SCORES, 0.5, padded=True)
    assert torch.equal(indices[:count], torch.tensor([1, 2]))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, np.ndarray.tolist])
def test_a_list_of_boxes_for_each_image(convert):
    per_image = [BOXES[:3, 1:], BOXES[3:8, 1:]]
    wanted = torchvision.ops.roi_pool(torch.from_numpy(FEATURES), [torch.from_numpy(b) for b in per_image], 2)
    np.testing.assert_array_equal(ops.roi_pool(FEATURES, [convert(b) for b in per_image], 2), wanted.numpy())


def test_lists_and_plain_dlpack_arrays():
    assert ops.temporal_nms(SEGMENTS.tolist(), SCORES.tolist(), 0.5, labels=[0, 0, 1]).tolist() == [1, 2]
    assert ops.temporal_nms(PlainDlpack(SEGMENTS), PlainDlpack(SCORES), 0.5).tolist() == [1, 2]
    assert ops.temporal_nms([], [], 0.5, labels=[]).shape == (0,)
    assert ops.roi_align(FEATURES, [], 2).shape == (0, 64, 2, 2)


def test_misaligned_and_byte_swapped_arrays():
    records = np.zeros(3, [("flag", "u1"), ("segment", "f4", 2)])
    records["segment"] = SEGMENTS
    assert ops.temporal_nms(records["segment"], SCORES.astype(">f4"), 0.5).tolist() == [1, 2]


def test_a_gradient_is_never_dropped_silently():
    scores = torch.from_numpy(SCORES).requires_grad_()
    with pytest.raises(ValueError, match="scores requires a gradient"):
        ops.temporal_nms(SEGMENTS, scores, 0.5)
    with torch.no_grad():
        assert ops.temporal_nms(SEGMENTS, scores, 0.5).tolist() == [1, 2]


@pytest.mark.parametrize(
    "spoil", [torch.Tensor.bfloat16, torch.Tensor.to_sparse, lambda tensor: tensor.to("meta")]
)
def test_tensors_that_cannot_be_read(spoil):
    with pytest.raises(ValueError, match="features"):
        ops.roi_pool(spoil(torch.from_numpy(FEATURES)), BOXES, 2)


def test_importing_needs_only_numpy():
    script = (
        "import sys, numpy; before = set(sys.modules); import kinelens.ops\n"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert set(toolchain.run(sys.executable, "-c", script).split()) - {"numpy"} == {"kinelens"}


def test_other_python_threads_run_during_a_large_call():
    started, ticks = threading.Event(), []
    watcher = threading.Thread(target=lambda: (started.wait(), ticks.append(1)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now the watcher can only run if the call itself lets go of the GIL
    try:
        watcher.start()
        started.set()
        for _ in range(2000):
            if not ticks:
                ops.roi_align(FEATURES, BOXES, 7, threads=1)
        assert ticks
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


def test_calls_from_several_threads_agree():
    wanted = ops.roi_align(FEATURES, BOXES, 7, threads=1)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for pooled in pool.map(
            lambda threads: ops.roi_align(FEATURES, BOXES, 7, threads=threads), [2, 3, 8] * 8
        ):
            np.testing.assert_allclose(pooled, wanted, atol=1e-6)


def test_a_forked_child_gets_its_own_threads():
    script = """
import os, numpy as np
from kinelens import ops
def pool():
    return ops.roi_pool(np.ones((1, 64, 64, 64), np.float32), [[0, 0, 0, 63, 63]] * 200, 7, threads=3).min()
pool()
if os.fork() == 0:
    os._exit(int(pool() != 1 or len(os.listdir("/proc/self/task")) != 3))
print(os.wait()[1])
"""
    assert toolchain.run(sys.executable, "-c", script, timeout=120).strip() == "0"


@pytest.mark.parametrize("name", ops.build_info().supported_instruction_sets)
def test_the_environment_can_choose_an_instruction_set(name):
    environment = {**os.environ, "KINELENS_CPU": name}
    assert toolchain.run(sys.executable, "-c", SMOKE_TEST, env=environment).strip() == name


def test_an_instruction_set_that_cannot_run_is_an_error():
    environment = {**os.environ, "KINELENS_CPU": "altivec"}
    result = subprocess.run(
        [sys.executable, "-c", SMOKE_TEST], env=environment, capture_output=True, text=True
    )
    assert "ValueError: KINELENS_CPU is 'altivec'" in result.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates older x86 processors")
@pytest.mark.parametrize(("processor", "name"), [("Nehalem", "sse2"), ("Haswell", "avx2")])
def test_older_processors_meet_no_newer_instruction(processor, name, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # it would hold numpy to the real processor
    toolchain.require("qemu-x86_64")
    assert toolchain.run("qemu-x86_64", "-cpu", processor, sys.executable, "-c", SMOKE_TEST).strip() == name
