"""Finds the people in an image."""

from collections.abc import Mapping, Sequence

import numpy as np

from kinelens.backends.base import Buffer, Device
from kinelens.defaults import MAX_PEOPLE
from kinelens.media.images import Photo
from kinelens.network import Floats, Network
from kinelens.tasks.people.boxes import Boxes, absolute, clipped, sizes


class Detector:
    def __init__(self, device: Device, side: int, networks: Mapping[str, Network]) -> None:
        def work(pixels: Buffer) -> Sequence[Buffer]:
            return networks["detections"](*networks["detector"](pixels))

        self.side, self._step = side, device.step("detector", work)

    def find(self, photo: Photo, min_score: float) -> tuple[Boxes, Floats]:
        """The likeliest comes first."""
        (scores,), (fractions,) = self._step(photo.view(photo.box, self.side, self.side)[None])
        image = np.array(photo.box, np.float64)
        boxes = clipped(absolute(fractions, image), image).round(1)
        order = np.argsort(-scores, kind="stable")
        kept = order[(scores[order] >= min_score) & (sizes(boxes[order]) > 1).all(axis=1)][:MAX_PEOPLE]
        return boxes[kept], scores[kept]
