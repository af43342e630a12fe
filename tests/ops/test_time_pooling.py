import naive
import numpy as np
import pytest
import samples
import torch
from hypothesis import strategies as st

from kinelens import ops

MODES = ["nearest", "linear", "mean", "max"]


@pytest.mark.parametrize("mode", MODES)
def test_matches_exact_arithmetic(device, mode):
    layouts = st.sampled_from(["planar", "transposed", "sliced_planar", "reversed", "cropped"])

    @device.for_all(
        samples.generators, samples.channel_counts, samples.feature_types, layouts, st.integers(1, 12)
    )
    def _(rng, channels, dtype, layout, count):
        rows = int(rng.integers(1, 40))
        values = (rng.standard_normal((rows, channels)) - 1).astype(dtype)
        features = (
            np.asfortranarray(values) if layout == "transposed" else samples.with_layout(values, layout)
        )
        segments = np.sort(rng.uniform(-8, rows + 8, (6, 2)), axis=1)
        segments[:3] = np.round(segments[:3] * 2) / 2
        segments[0, 1] = segments[0, 0]
        actual = ops.temporal_roi_pool(features, segments, count, mode)
        assert actual.dtype == dtype
        tolerance = 0 if mode in ("nearest", "max") else 1e-5 if dtype == np.float32 else 1e-3
        wanted = naive.temporal_roi_pool(features, segments, count, mode)
        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [
        ("nearest", [0, -4, -8, 0]),
        ("linear", [-1, -3, -7, 0]),
        ("mean", [-1, -3, -7, 0]),
        ("max", [0, -2, -6, 0]),
    ],
)
def test_a_worked_example(device, mode, wanted):
    features = np.float32([[-2], [-4], [-6], [-8]])
    segments = np.float64([[-1.0, 0.999999999], [0, 4], [4, 9]])
    pooled = np.concatenate(
        [ops.temporal_roi_pool(features, segments[[i]], n, mode)[0] for i, n in enumerate([1, 2, 1])]
    )
    np.testing.assert_allclose(pooled[:, 0], wanted, atol=1e-6)


def test_linear_is_grid_sample_with_zero_padding(device):
    rng = np.random.default_rng(0)
    features, segments = (
        rng.standard_normal((30, 5), np.float32),
        np.sort(rng.uniform(-5, 35, (9, 2)), axis=1),
    )
    centres = segments[:, :1] + np.diff(segments) * (np.arange(8) + 0.5) / 8
    grid = torch.from_numpy(np.stack([centres / 15 - 1, 0 * centres], axis=-1))[None]
    image = torch.from_numpy(features).double().T[None, :, None]
    wanted = torch.nn.functional.grid_sample(image, grid, align_corners=False)[0].permute(1, 2, 0)
    np.testing.assert_allclose(
        ops.temporal_roi_pool(features, segments, 8, "linear"), wanted.numpy(), atol=1e-5
    )


def test_the_mean_of_a_million_rows_stays_accurate(device):
    features = np.broadcast_to(np.float32(0.1), (10**6, 1))
    np.testing.assert_allclose(
        ops.temporal_roi_pool(features, np.float64([[0, 1e6]]), 1, "mean"), 0.1, rtol=5e-5
    )


@pytest.mark.parametrize("mode", MODES)
def test_far_away_and_empty_timelines_give_zeros(device, mode):
    far = np.float64([[-1e37, -1e30], [1e17, 1e17], [3e9, 1e37]])
    assert not ops.temporal_roi_pool(np.ones((5, 9), np.float32, order="F"), far, 3, mode).any()
    near = np.float64([[-1, 2], [-0.25, 0.25]])
    assert np.array_equal(
        ops.temporal_roi_pool(np.ones((0, 4), np.float32), near, 3, mode), np.zeros((2, 3, 4))
    )
    assert ops.temporal_roi_pool(np.ones((5, 4), np.float32), far[:0], 3, mode).shape == (0, 3, 4)
