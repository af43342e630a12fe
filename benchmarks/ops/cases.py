"""The work that is timed, with seeded random data."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
BINS = 7
IOU_THRESHOLD = 0.5


@dataclass(frozen=True)
class BoxCase:
    """Boxes with uniformly random corners, so that on average one spans a third of each side of the map."""

    operator: Literal["roi_pool", "roi_align"]
    boxes: int
    shape: tuple[int, int, int, int] = (1, 256, 38, 50)
    sampling_ratio: int = -1
    dtype: str = "float32"
    box_scale: float = 1.0

    @property
    def name(self) -> str:
        parts = [self.operator, "x".join(map(str, self.shape)), f"{self.boxes} boxes"]
        parts += [f"{self.sampling_ratio} samples"] * (self.sampling_ratio > 0)
        parts += [self.dtype] * (self.dtype != "float32") + ["small boxes"] * (self.box_scale < 1)
        return ", ".join(parts)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return (BINS,) if self.operator == "roi_pool" else (BINS, 1.0, self.sampling_ratio)

    def data(self) -> tuple[NDArray[Any], Floats]:
        rng = np.random.default_rng(0)
        images, _, height, width = self.shape
        corners = np.sort(rng.random((self.boxes, 2, 2)), axis=1) * (width - 1, height - 1)
        corners[:, 1] = corners[:, 0] + (corners[:, 1] - corners[:, 0]) * self.box_scale
        boxes = np.column_stack([rng.integers(0, images, self.boxes), corners.reshape(-1, 4)])
        # torchvision wants boxes of the features' type, so every side gets values that the type can hold.
        boxes = boxes.astype(self.dtype).astype(np.float32)
        return rng.standard_normal(self.shape, np.float32).astype(self.dtype), boxes

    def least_bytes(self, boxes: Floats) -> int:
        """Each pixel under a box read once, and the output written once."""
        images, channels, height, width = self.shape
        covered = np.zeros((images, height, width), bool)
        for image, x0, y0, x1, y1 in boxes.round().astype(int):
            covered[image, y0 : y1 + 1, x0 : x1 + 1] = True
        return int(covered.sum() + len(boxes) * BINS**2) * channels * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class SegmentCase:
    count: int
    kind: Literal["scattered", "overlapping", "disjoint", "sliding"] = "scattered"
    cap: int | None = None
    classes: int = 1

    @property
    def name(self) -> str:
        parts = [f"{self.count} {self.kind}"]
        parts += [f"cap {self.cap}"] * bool(self.cap) + [f"{self.classes} classes"] * (self.classes > 1)
        return ", ".join(parts)

    def data(self) -> tuple[Floats, Floats, NDArray[np.int64] | None]:
        rng = np.random.default_rng(0)
        count, steps = self.count, np.arange(self.count, dtype=np.float64)
        starts, lengths = {
            "scattered": (rng.uniform(0, count / 5, count), 2 ** rng.uniform(0, 6, count)),
            "overlapping": (rng.uniform(0, 32, count), 2 ** rng.uniform(5, 7, count)),
            "disjoint": (2 * rng.permutation(steps), np.ones(count)),
            "sliding": (steps, np.full(count, 4.0)),
        }[self.kind]
        segments = np.stack([starts, starts + lengths], axis=1)
        # Scores are distinct, since the peers leave ties open. Falling along sliding windows, they make every
        # decision depend on the one before.
        scores = 1 - (steps if self.kind == "sliding" else rng.permutation(steps)) / count
        labels = rng.integers(0, self.classes, count) if self.classes > 1 else None
        if labels is not None:
            segments = (
                np.round(segments * 4) / 4
            )  # torchvision shifts each class in time, which must be exact
        return segments.astype(np.float32), scores.astype(np.float32), labels


def _box_cases(operator: Literal["roi_pool", "roi_align"]) -> list[BoxCase]:
    return [
        *(BoxCase(operator, boxes) for boxes in (1, 8, 64, 512)),
        BoxCase(operator, 64, dtype="float16"),
        BoxCase(operator, 64, box_scale=0.1),
        BoxCase(operator, 1, (1, 1, 8, 8)),
        BoxCase(operator, 64, (1, 1, 224, 224)),
        BoxCase(operator, 1, (1, 3, 224, 224)),
        BoxCase(operator, 64, (1, 3, 224, 224)),
        BoxCase(operator, 64, (1, 2048, 14, 14)),
        BoxCase(operator, 8, (1, 256, 128, 256), box_scale=0.1),
        BoxCase(operator, 256, (4, 256, 100, 152)),
    ]


BOX_CASES = [
    *_box_cases("roi_pool"),
    *_box_cases("roi_align"),
    *(BoxCase("roi_align", boxes, sampling_ratio=2) for boxes in (8, 64, 512)),
    BoxCase("roi_align", 8, (1, 256, 128, 256), sampling_ratio=2),
    BoxCase("roi_align", 64, (1, 3, 224, 224), sampling_ratio=2),
]

HARD_CASES = [
    *(SegmentCase(count) for count in (10, 100, 2_000, 20_000, 100_000)),
    *(SegmentCase(count, cap=200) for count in (2_000, 20_000, 100_000)),
    SegmentCase(20_000, cap=1),
    *(SegmentCase(count, "overlapping") for count in (200, 2_000, 20_000)),
    SegmentCase(20_000, "overlapping", cap=5),
    SegmentCase(20_000, "overlapping", cap=10),
    SegmentCase(20_000, "overlapping", cap=200),
    *(SegmentCase(count, "disjoint") for count in (2_000, 20_000)),
    SegmentCase(20_000, "disjoint", cap=200),
    SegmentCase(20_000, "sliding"),
    SegmentCase(20_000, classes=20),
]

SOFT_CASES = [
    SegmentCase(10),
    SegmentCase(2_000, cap=200),
    SegmentCase(20_000, cap=200),
    SegmentCase(2_000),
    SegmentCase(2_000, "overlapping", cap=200),
    SegmentCase(2_000, "disjoint", cap=200),
]


def channels_last(features: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(features.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
