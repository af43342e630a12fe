"""The kernels that only the runtime calls, against plain numpy, on every build and device."""

import numpy as np
import pytest
from devices import Gpu, Runner
from hypothesis import strategies
from PIL import Image

from kinelens import _kernels, ops
from kinelens.ops import _pooling

ON_CPUS = ["extension", "aarch64", *(f"sanitized_{n}" for n in ops.build_info().supported_instruction_sets)]


def call(name, *arguments, writes_to=None):
    """Gives the results or, if the kernel `writes_to` an argument, that."""
    kernels = _pooling._kernels
    if isinstance(kernels, Runner):
        return getattr(kernels, name)(*arguments, None)
    if writes_to is None:
        return getattr(kernels, name)(*arguments)
    if isinstance(kernels, Gpu):
        arguments = [kernels.upload(a) if isinstance(a, np.ndarray) else a for a in arguments]
    getattr(_kernels, name)(*arguments)
    return kernels.download(arguments[writes_to]) if isinstance(kernels, Gpu) else arguments[writes_to]


def resizing(size, to):
    """The (to, size) matrix of a bicubic resize with sharpness 0.6, widened when it shrinks."""
    widened = max(size / to, 1)
    reach = int(2 * widened) + 2
    places = np.arange(-reach, size + reach)
    x = np.abs(places - ((np.arange(to)[:, None] + 0.5) * size / to - 0.5)) / widened
    weights = np.select(
        [x < 1, x < 2], [np.polyval([1.4, -2.4, 0, 1], x), np.polyval([-0.6, 3, -4.8, 2.4], x)]
    )
    return weights / weights.sum(axis=1, keepdims=True) @ np.eye(size)[places.clip(0, size - 1)]


def test_a_frame_is_resized_converted_and_turned(device):
    sides, flags = strategies.integers(1, 150), strategies.booleans()

    @device.for_all(
        strategies.tuples(*[sides] * 4), strategies.tuples(*[flags] * 7), strategies.integers(0, 99)
    )
    def _(sizes, choices, seed):
        height, width, rows, columns = sizes
        transposed, flip_rows, flip_columns, full_range, halved, interleaved, coarse = choices
        chance, chroma = np.random.default_rng(seed), (-(-height // (1 + halved)), -(-width // (1 + halved)))
        planes = [
            chance.integers(0, 256, (down, across + seed % 3), np.uint8)[:, :across]  # decoders pad rows
            for down, across in ((height, width), chroma, chroma)
        ]
        y, u, v = (
            (resizing(len(p), rows) @ p @ resizing(p.shape[1], -(-columns // shared)).T).repeat(shared, 1)[
                :, :columns
            ]
            for p, shared in zip(planes, (1, 1 + coarse, 1 + coarse), strict=True)
        )
        y, gain = (y, 1) if full_range else ((y - 16 - 1.15 * coarse) * 255 / 219, 255 / 224)
        bt709 = np.array([[0, 1.5748], [-0.1873, -0.4681], [1.8556, 0]])
        wanted = (y[..., None] + gain * (np.stack([u, v], axis=-1) - 128) @ bt709.T).clip(0, 255)
        wanted = (wanted.swapaxes(0, 1) if transposed else wanted)[
            :: 1 - 2 * flip_rows, :: 1 - 2 * flip_columns
        ]
        given = [np.stack(planes[1:], axis=-1), None] if interleaved else planes[1:]
        settings = transposed, flip_rows, flip_columns, 0.2126, 0.0722, full_range, coarse
        picture = call(
            "scale_frame", planes[0], *given, np.zeros(wanted.shape, np.uint8), *settings, writes_to=3
        )
        np.testing.assert_allclose(picture, wanted, atol=0.53)


def test_every_pair_of_levels_has_its_difference(device):
    now, before = (levels.astype(np.uint8)[..., None].repeat(3, 2) for levels in np.mgrid[:256, :256])
    change = call("picture_difference", now, before, np.zeros_like(now), writes_to=2)
    np.testing.assert_array_equal(change, 128 + 2 * (now.astype(int) - before).clip(-64, 63))


def test_candidates_come_in_order_moved_clipped_and_padded(device):
    counts = strategies.sampled_from([0, 1, 5, 63, 300, 1500])

    @device.for_all(
        counts, strategies.integers(1, 5), strategies.sampled_from([None, 4]), strategies.integers(0, 99)
    )
    def _(count, labels, delay, seed):
        chance = np.random.default_rng(seed)
        starts, lengths = chance.uniform(-10, 100, count), chance.uniform(1, 20, count)
        anchors = np.stack([starts, lengths, (starts + 1.2 * lengths).round()], axis=1).astype(np.float32)
        scores, shifts = (
            chance.random((count, labels), np.float32),
            chance.normal(0, 0.5, (count, 2)).astype("f"),
        )
        scores[::17] = np.nan
        starts, lengths, horizons = anchors.T
        ends = starts + (1 + shifts[:, 1]) * lengths
        ends = ends if delay is None else ends.clip(horizons - delay, horizons)
        spans = np.stack([np.maximum(starts + shifts[:, 0] * lengths, 0), np.minimum(ends, 90)], axis=1)
        owners, found = np.nonzero((scores >= 0.75) & (np.diff(spans) >= 0.25))
        wanted = spans[owners], scores[owners, found], found, horizons[owners]
        for room in (len(owners) // 2, len(owners) + 70):
            *results, total = call("anchor_candidates", anchors, scores, shifts, 90, delay, 0.75, 0.25, room)
            assert total == len(owners)
            for result, values in zip(results, wanted, strict=True):
                np.testing.assert_array_equal(result[: len(owners)], values[:room])
                assert len(result) == room and not result[len(owners) :].any()


@pytest.mark.parametrize(
    ("previous", "complaint"),
    [
        (np.zeros((4, 5, 3), np.uint8), "previous must have shape"),
        (np.zeros((4, 4, 3), np.float32), "previous must be uint8"),
        (np.zeros((4, 8, 3), np.uint8)[:, ::2], "previous must be contiguous"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(previous, complaint):
    picture = np.zeros((4, 4, 3), np.uint8)
    with pytest.raises(ValueError, match=complaint):
        _kernels.picture_difference(picture, previous, picture.copy())


@pytest.mark.parametrize("device", ON_CPUS, indirect=True)
def test_a_crop_matches_pillow(device):
    sides = strategies.integers(1, 70)

    @device.for_all(sides, sides, sides, sides, strategies.integers(0, 2**32 - 1))
    def check(height, width, to_height, to_width, seed):
        chance = np.random.default_rng(seed)
        stride, reverse, step = chance.choice([3, 4]), bool(chance.integers(2)), chance.choice([1, -1])
        picture = chance.integers(256, size=(height, width, stride), dtype=np.uint8)[::step, :, :3]
        (x0, x1), (y0, y1) = np.sort(chance.uniform(0, [[width], [height]], (2, 2))).astype("f4").tolist()
        box = [0, 0, width, height] if seed % 4 == 0 else [x0, y0, x1, y1]
        output = np.zeros((to_height, to_width, 3), np.uint8)
        cropped = call("crop_picture", picture, box, output, reverse, 2, writes_to=2)
        wanted = Image.fromarray(picture).resize((to_width, to_height), Image.Resampling.BILINEAR, box)
        assert np.abs(cropped[..., :: -1 if reverse else 1] - np.asarray(wanted, int)).max() <= 1


@pytest.mark.parametrize("box", [[-1, 0, 4, 4], [0, 0, 9, 4], [3, 0, 2, 4], [0, np.nan, 4, 4]])
def test_a_crop_outside_the_picture_is_refused(box):
    with pytest.raises(ValueError, match="box"):
        _kernels.crop_picture(np.zeros((8, 8, 3), np.uint8), box, np.zeros((4, 4, 3), np.uint8), False, 1)
