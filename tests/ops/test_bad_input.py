import numpy as np
import pytest

from kinelens import ops

FEATURES = np.ones((2, 4, 5, 5), np.float32)
BOXES = np.float32([[0, 0, 0, 3, 3]])
SEGMENTS, SCORES = np.float32([[0, 2], [5, 9]]), np.float32([0.5, 0.9])
GOOD = {
    "roi_pool": {"features": FEATURES, "boxes": BOXES, "output_size": 2},
    "roi_align": {"features": FEATURES, "boxes": BOXES, "output_size": 2},
    "temporal_roi_pool": {"features": FEATURES[0, 0], "segments": SEGMENTS, "samples": 2},
    "temporal_nms": {"segments": SEGMENTS, "scores": SCORES, "iou_threshold": 0.5},
    "soft_temporal_nms": {"segments": SEGMENTS, "scores": SCORES},
    "vote_boundaries": {"segments": SEGMENTS, "scores": SCORES, "kept": np.int64([1])},
}

BAD_BOXES = [
    *([image, 0, 0, 3, 3] for image in (-1, 2, 0.5, np.nan, np.inf, 1e30)),
    *([0, 0, 0, x1, 3] for x1 in (np.nan, np.inf, 3e38, -1)),
    *([0, 0, y0, 3, 3] for y0 in (np.nan, -np.inf, -2e9, 4)),
]
BAD_SEGMENTS = [[np.nan, 1], [0, np.nan], [0, np.inf], [-np.inf, 0], [3, 2], [-3e38, 3e38]]


def call(operator, **changes):
    return getattr(ops, operator)(**{**GOOD[operator], **changes})


def assert_refused(operator, argument, value, **changes):
    with pytest.raises(ValueError, match=argument):
        call(operator, **{argument: value}, **changes)


@pytest.mark.parametrize("operator", ["roi_pool", "roi_align"])
def test_bad_boxes_are_refused_on_the_cpu_and_give_zeros_on_a_gpu(device, operator):
    for box in BAD_BOXES:
        boxes = np.float32([BOXES[0], box])
        if device.runs_cuda_source:
            assert call(operator, boxes=boxes).mean(axis=(1, 2, 3)).round(5).tolist() == [1, 0]
        else:
            with pytest.raises(ValueError, match=r"boxes\[1\]"):
                call(operator, boxes=boxes)


@pytest.mark.parametrize("segment", BAD_SEGMENTS)
def test_bad_segments(device, segment):
    segments = np.float32([[0, 2], segment])
    assert_refused("temporal_nms", "segments", segments)
    assert_refused("soft_temporal_nms", "segments", segments)
    if device.runs_cuda_source:
        assert call("temporal_nms", segments=segments, padded=True)[0].tolist() == [0, -1]
        assert call("soft_temporal_nms", segments=segments, padded=True)[0].tolist() == [0, -1]
        assert call("temporal_roi_pool", segments=segments).mean(axis=(1, 2)).tolist() == [1, 0]
        assert call("vote_boundaries", segments=segments).tolist() == [[0, 0]]
    else:
        assert_refused("temporal_roi_pool", "segments", segments)
        assert_refused("vote_boundaries", "segments", segments)


@pytest.mark.parametrize("score", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("operator", ["temporal_nms", "soft_temporal_nms"])
def test_bad_scores(device, operator, score):
    scores = np.float32([0.5, score])
    assert_refused(operator, "scores", scores)
    assert_refused(operator, "scores", scores, max_output=0)
    if device.runs_cuda_source:
        assert call(operator, scores=scores, segments=SEGMENTS[[0, 0]], padded=True)[0].tolist() == [0, -1]


@pytest.mark.parametrize("index", [-2, 2, 2**40])
def test_kept_indices_out_of_range(device, index):
    if device.runs_cuda_source:
        assert call("vote_boundaries", kept=np.int64([index])).tolist() == [[0, 0]]
    else:
        assert_refused("vote_boundaries", "kept", np.int64([index]))


BAD_ARGUMENTS = {
    "roi_pool": {
        "features": [
            FEATURES[0],
            FEATURES[None],
            FEATURES.astype(np.float64),
            FEATURES[:, :, :0],
            None,
            "text",
        ],
        "boxes": [BOXES[:, 1:], BOXES[0], BOXES.astype(np.uint8), [BOXES], [[0, 1], [2]], None],
        "output_size": [0, -1, (2, 0), 2.5, (1, 2, 3), 2**16, 2**31, 2**70, None],
        "spatial_scale": [0, -1, np.nan, np.inf, "1"],
        "threads": [0, -1, 1.5, 10**6],
        "stream": [0, "default", -1],
    },
    "roi_align": {"sampling_ratio": [1.5, 2**31, None]},
    "temporal_roi_pool": {
        "features": [FEATURES, np.ones((5, 5), np.int32), np.broadcast_to(np.float32(1), (2**31, 1))],
        "segments": [SEGMENTS[0], SEGMENTS.astype(np.float16), np.broadcast_to(SEGMENTS[0], (2**40, 2))],
        "samples": [0, 1.5, 2**40],
        "mode": ["cubic", None],
    },
    "temporal_nms": {
        "segments": [np.ones((2, 4), np.float32), SEGMENTS.astype(np.complex64), SEGMENTS.astype(object)],
        "scores": [SCORES[:1], SCORES[None], np.int64([1, 2]), np.float32(1)],
        "iou_threshold": [-0.1, 1.1, np.nan, None],
        "labels": [np.int64([1]), np.float32([0, 1]), ["a", "b"]],
        "groups": [np.int64([1, 2, 3]), np.array([True, False])],
        "max_output": [-1, 1.5],
    },
    "soft_temporal_nms": {
        "method": ["hard", 2],
        "sigma": [0, -1, np.nan],
        "min_score": [-0.1, np.nan],
        "iou_threshold": [2],
    },
    "vote_boundaries": {"kept": [np.float32([0]), np.int64([[0]])], "iou_threshold": [0, 1.5]},
}


@pytest.mark.parametrize(
    ("operator", "argument"),
    [(operator, name) for operator, names in BAD_ARGUMENTS.items() for name in names],
)
def test_wrong_shapes_types_and_sizes_name_the_argument(operator, argument):
    for value in BAD_ARGUMENTS[operator][argument]:
        assert_refused(operator, argument, value)


def test_options_that_cannot_take_effect_or_cannot_fit():
    assert_refused("soft_temporal_nms", "sigma", 0.3, method="linear")
    assert_refused("temporal_nms", "max_output", 2**40, padded=True)


def test_an_error_says_what_it_got_and_what_it_wants():
    with pytest.raises(ValueError, match=r"^features must be float32 or float16, got uint8$"):
        call("roi_pool", features=FEATURES.astype(np.uint8))
    with pytest.raises(
        ValueError, match=r"^segments\[1\] is \(9, 5\): the end must not come before the start$"
    ):
        call("temporal_nms", segments=[[0, 1], [9, 5]])
