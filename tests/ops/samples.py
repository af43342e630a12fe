"""Random inputs. Hypothesis picks their kind and size, and a seed that numpy turns into values."""

import numpy as np
from hypothesis import strategies as st

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)

# Around every vector width, register block and slab width.
channel_counts = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 12, 16, 19, 33, 64, 70, 130, 260, 340])
feature_types = st.sampled_from([np.float32, np.float16])
LAYOUTS = [
    "channels_last",
    "planar",
    "sliced_planar",
    "sliced_channels_last",
    "cropped",
    "reversed",
    "broadcast",
]


def with_layout(array, layout):
    """The same values (but for "broadcast") in other memory. Dimension 1 holds the channels."""
    if layout == "planar":
        return np.ascontiguousarray(array)
    if layout == "channels_last":
        return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)
    if layout == "broadcast":
        return np.broadcast_to(array[:, :1], array.shape)
    if layout == "reversed":
        return np.flip(with_layout(np.flip(array), "channels_last"))
    if layout == "cropped":
        return with_layout(np.pad(array, 1), "channels_last")[(slice(1, -1),) * array.ndim]
    doubled = array.repeat(2, axis=1).repeat(2, axis=-1)
    return with_layout(doubled, layout.removeprefix("sliced_"))[:, ::2][..., ::2]


@st.composite
def maps_and_boxes(draw):
    """Features, boxes and a spatial scale. Boxes may leave the map, have no size, or lie on half pixels."""
    rng = draw(generators)
    images, height, width = draw(st.integers(1, 3)), draw(st.integers(1, 24)), draw(st.integers(1, 24))
    values = rng.standard_normal((images, draw(channel_counts), height, width))
    if draw(st.booleans()):
        values = -1 - np.abs(values)
    features = with_layout(values.astype(draw(feature_types)), draw(st.sampled_from(LAYOUTS)))

    count, scale = draw(st.sampled_from([1, 2, 5, 14])), draw(st.sampled_from([1.0, 0.25, 1 / 3, 2.0]))
    corners = np.sort(rng.uniform(-0.4, 1.4, (count, 2, 2)), axis=1) * (width, height)
    if draw(st.booleans()):
        corners = np.round(corners * 2) / 2
    corners[:, 1] = np.where(rng.random((count, 1)) < 0.15, corners[:, 0], corners[:, 1])
    boxes = np.column_stack([rng.integers(0, images, count), corners.reshape(count, 4) / scale])
    return features, boxes.astype(np.float32), scale


SEGMENT_KINDS = ["scattered", "grid", "heap", "disjoint", "chain", "nested", "mixed_scales", "late"]


def segments_of_kind(kind, count, rng):
    steps = np.arange(count, dtype=np.float64)
    starts, lengths = {
        "scattered": lambda: (rng.uniform(0, count / 5, count), 2 ** rng.uniform(0, 6, count)),
        # Equal segments, segments of no length, and IoUs exactly at the threshold.
        "grid": lambda: (rng.integers(-10, 10 + count // 8, count), rng.integers(0, 11, count)),
        "heap": lambda: (rng.uniform(0, 10, count), rng.uniform(50, 60, count)),
        "disjoint": lambda: (rng.permutation(steps), np.ones(count)),
        "chain": lambda: (steps, np.full(count, 4)),
        "nested": lambda: (-steps, 2 * steps + 1),
        "mixed_scales": lambda: (rng.uniform(-500, 500, count), 10 ** rng.uniform(-3, 4, count)),
        "late": lambda: (1e6 + rng.uniform(0, count / 20, count), rng.uniform(0, 4, count)),
    }[kind]()
    return np.stack([starts, starts + lengths], axis=1).astype(np.float64)


@st.composite
def candidates(draw, counts):
    """Segments, scores, and the keywords labels and groups."""
    rng, count = draw(generators), draw(st.sampled_from(counts))
    segments = segments_of_kind(draw(st.sampled_from(SEGMENT_KINDS)), count, rng)
    scores = draw(
        st.sampled_from(
            [
                rng.random(count),
                rng.integers(0, 4, count) / 4,
                np.linspace(1, 0, count),
                rng.normal(size=count),
            ]
        )
    )
    segments = segments.astype(
        draw(st.sampled_from([np.float32, np.float64])), order=draw(st.sampled_from("CF"))
    )
    scores = scores.astype(draw(st.sampled_from([np.float32, np.float32, np.float64, np.float16])))

    def ids():
        values = draw(st.sampled_from([None, None, [0, 1, 2], [-(2**63), -1, 2**40, 2**63 - 1], range(20)]))
        if values is None:
            return None
        return rng.choice(np.array(values, np.int32 if len(values) == 3 else np.int64), count)

    return segments, scores, {"labels": ids(), "groups": ids()}
