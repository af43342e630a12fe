"""As published: every box is cut out, warped to a square and encoded on its own."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from kinelens.ahead import each_in_lanes
from kinelens.backends.base import Buffer, Device
from kinelens.manifest import Design
from kinelens.media.images import Photo
from kinelens.network import Floats, Network
from kinelens.tasks.people.boxes import Boxes, clipped
from kinelens.tasks.people.networks import AT_ONCE, ENCODER, PART_ENCODERS, PYRAMID_ENCODER
from kinelens.tasks.people.pyramid import Poselets, patchwork
from kinelens.tasks.people.scores import sigmoid
from kinelens.tasks.people.sight import PRESENT, Sight, fixed_regions


class WarpingLooker:
    def __init__(
        self,
        device: Device,
        design: Design,
        side: int,
        networks: Mapping[str, Network],
        poselets: Poselets | None,
    ) -> None:
        self._design, self._side, self._poselets = design, side, poselets
        encoders = {n: device.step(n, networks[n]) for n in (ENCODER, *PART_ENCODERS) if n in networks}
        self._encode = encoders[ENCODER]
        self._encode_parts = [encoders.get(name, self._encode) for name in PART_ENCODERS]
        self._slide = device.step("pyramid and poselets", partial(_slide, networks))
        self._classify = device.step("people_classifier", networks["people_classifier"])

    def look(self, photo: Photo, people: Boxes, lanes: int = 1) -> Sight:
        design, image = self._design, np.array(photo.box, np.float64)
        regions = fixed_regions(design, people, image)
        presence = np.ones(regions.shape[:2], np.float32)
        if poselets := self._poselets:
            slid = each_in_lanes(people, lambda person: self._slide(patchwork(photo, person)[None])[0], lanes)
            for row, scores in enumerate(slid):
                regions[row, 1:4], margins = poselets.best(scores, people[row])
                presence[row, 1:4] = sigmoid(margins)
        regions, found = clipped(regions, image), presence >= PRESENT
        encoders = [self._encode, *self._encode_parts][: design.regions - design.has_context]

        def embed(stream: int, box: Boxes) -> Floats:
            vector: Floats = encoders[stream](photo.view(box.tolist(), self._side, self._side)[None])[0][0]
            return vector

        rows, streams = np.nonzero(found[:, : len(encoders)])
        boxes = zip(streams.tolist(), regions[rows, streams], strict=True)
        vectors = list(each_in_lanes(boxes, lambda pair: embed(*pair), lanes))
        features = np.zeros((*found.shape, len(vectors[0])), np.float32)
        features[rows, streams] = vectors
        if design.has_context:
            features[:, -1] = embed(0, image)
        batches = (slice(first, first + AT_ONCE) for first in range(0, len(people), AT_ONCE))
        values = [self._classify(features[some], found[some].astype(np.float32))[0] for some in batches]
        return Sight(regions, presence, np.concatenate(values))


def _slide(networks: Mapping[str, Network], canvas: Buffer) -> Sequence[Buffer]:
    return networks["pyramid_poselets"](networks[PYRAMID_ENCODER](canvas)[-1])
