import numpy as np
import pytest
import samples
import torch
import torchvision
from hypothesis import strategies as st

from kinelens import ops

output_sizes = st.tuples(st.integers(1, 7), st.integers(1, 7))


def expected(name, features, boxes, *arguments):
    tensors = (torch.from_numpy(np.array(array, np.float32, order="C")) for array in (features, boxes))
    with np.errstate(over="ignore"):
        return getattr(torchvision.ops, name)(*tensors, *arguments).numpy().astype(features.dtype)


def assert_same_bits(actual, wanted):
    assert actual.dtype == wanted.dtype
    np.testing.assert_array_equal(actual.view(f"i{actual.itemsize}"), wanted.view(f"i{wanted.itemsize}"))


def assert_close(actual, wanted):
    assert actual.dtype == wanted.dtype
    tolerance = 1e-5 if actual.dtype == np.float32 else 1e-3
    np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)


def check_both(features, boxes, size):
    assert_same_bits(ops.roi_pool(features, boxes, size), expected("roi_pool", features, boxes, size))
    assert_close(ops.roi_align(features, boxes, size), expected("roi_align", features, boxes, size))


def test_roi_pool_is_torchvisions_bit_for_bit(device):
    @device.for_all(samples.maps_and_boxes(), output_sizes)
    def _(case, size):
        features, boxes, scale = case
        actual = ops.roi_pool(features, boxes, size, scale)
        assert_same_bits(actual, expected("roi_pool", features, boxes, size, scale))


def test_roi_align_is_torchvisions(device):
    @device.for_all(samples.maps_and_boxes(), output_sizes, st.sampled_from([-1, 0, 1, 2, 5]), st.booleans())
    def _(case, size, sampling_ratio, aligned):
        features, boxes, scale = case
        arguments = (features, boxes, size, scale, sampling_ratio, aligned)
        assert_close(ops.roi_align(*arguments), expected("roi_align", *arguments))


@pytest.mark.parametrize("layout", samples.LAYOUTS)
@pytest.mark.parametrize(("channels", "dtype"), [(3, np.float32), (22, np.float16), (136, np.float32)])
def test_every_layout_with_few_and_many_boxes(device, layout, channels, dtype):
    rng = np.random.default_rng(0)
    features = samples.with_layout(rng.standard_normal((2, channels, 9, 11)).astype(dtype), layout)
    corners = np.sort(rng.uniform(-1, 12, (24, 2, 2)), axis=1).reshape(-1, 4)
    boxes = np.column_stack([rng.integers(0, 2, 24), corners]).astype(np.float32)
    check_both(features, boxes, (3, 4))
    check_both(features, np.float32([[0, 0, 0, 1, 1], [0, 9, 7, 10, 8]]), 2)


@pytest.mark.parametrize("layout", ["planar", "channels_last"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("channels", "size"), [(37, 8), (1, 3), (2, 3), (3, 3), (7, 2)])
def test_roi_pool_treats_special_values_as_torchvision_does(device, layout, dtype, channels, size):
    rng = np.random.default_rng(0)
    values = rng.choice([np.nan, -np.inf, 0.0, -0.0, -1.0, -6e-8], (1, channels, 16, 16))
    values[0, :, 0, 0] = np.inf
    features = samples.with_layout(values.astype(dtype), layout)
    boxes = np.float32([[0, 0, 0, 15, 15], [0, 2, 2, 5, 5], [0, 1, 3, 14, 4], [0, 0, -30, 15, 1]])
    assert_same_bits(ops.roi_pool(features, boxes, size), expected("roi_pool", features, boxes, size))


def test_every_half_value_survives_and_means_round_to_even(device):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = np.sort(halves[np.isfinite(halves)])
    features = np.stack([values[:-64], values[1:-63]], axis=-1).reshape(1, -1, 1, 2)
    boxes = np.float32([[0, 0, 0, 1, 0]])
    assert_same_bits(ops.roi_pool(features, boxes, 1), expected("roi_pool", features, boxes, 1))
    np.testing.assert_array_equal(
        ops.roi_align(features, boxes, 1), expected("roi_align", features, boxes, 1)
    )


def test_bins_of_many_pixels(device):
    features = np.random.default_rng(0).standard_normal((1, 5, 70, 90), np.float32)
    check_both(features, np.float32([[0, -20, -9, 100, 80], [0, 3.3, 1.2, 88.8, 9.1]]), (1, 2))


def test_a_huge_box_costs_no_more_than_the_map(device):
    features = np.random.default_rng(0).uniform(1, 2, (1, 4, 6, 6)).astype(np.float32)
    boxes = np.float32([[0, -1e9, -1e9, 1e9, 1e9], [0, 0, 0, 1e9, 1e9]])
    np.testing.assert_array_equal(ops.roi_pool(features, boxes, 1)[..., 0, 0], [features.max((0, 2, 3))] * 2)
    means = ops.roi_align(features, boxes, 1)
    assert ((means > 0) & (means < 1e-12)).all()


@pytest.mark.parametrize("operator", [ops.roi_pool, ops.roi_align])
def test_output_follows_the_memory_order_of_the_features(device, operator):
    features, boxes = np.ones((2, 6, 5, 4), np.float32), np.float32([[0, 0, 0, 3, 3], [1, 0, 0, 3, 3]])
    assert operator(features, boxes, 3).flags.c_contiguous
    assert (
        operator(samples.with_layout(features, "channels_last"), boxes, 3)
        .transpose(0, 2, 3, 1)
        .flags.c_contiguous
    )


@pytest.mark.parametrize("operator", [ops.roi_pool, ops.roi_align])
def test_empty_input_gives_empty_output(device, operator):
    no_boxes, box = np.zeros((0, 5), np.float32), np.zeros((1, 5), np.float32)
    assert operator(np.ones((1, 3, 4, 4), np.float32), no_boxes, (2, 5)).shape == (0, 3, 2, 5)
    assert operator(np.ones((0, 3, 4, 4), np.float32), no_boxes, 2).shape == (0, 3, 2, 2)
    assert operator(np.ones((1, 0, 4, 4), np.float32), box, 2).shape == (1, 0, 2, 2)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int32, np.int64])
def test_boxes_of_other_types(device, dtype):
    features = np.random.default_rng(0).standard_normal((2, 4, 9, 9), np.float32)
    check_both(features, np.array([[1, 1, 2, 7, 8], [0, -3, 0, 4, 4]], dtype, order="F"), 3)


@pytest.mark.parametrize("layout", ["planar", "channels_last"])
@pytest.mark.parametrize(("channels", "side", "count"), [(256, 40, 150), (3, 200, 100), (1024, 150, 3)])
def test_large_jobs_that_threads_share(device, layout, channels, side, count):
    if device.name in ("cuda_on_host", "aarch64") and channels > 3:
        channels //= 8
    rng = np.random.default_rng(0)
    features = samples.with_layout(rng.standard_normal((1, channels, side, side), np.float32), layout)
    corners = np.sort(rng.uniform(0, side, (count, 2, 2)), axis=1).reshape(-1, 4)
    boxes = np.column_stack([np.zeros(count), corners]).astype(np.float32)
    threads = None if device.runs_cuda_source else 5
    assert_same_bits(
        ops.roi_pool(features, boxes, 5, threads=threads), expected("roi_pool", features, boxes, 5)
    )
    assert_close(
        ops.roi_align(features, boxes, 5, threads=threads), expected("roi_align", features, boxes, 5)
    )
