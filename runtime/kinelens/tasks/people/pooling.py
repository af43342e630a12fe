"""Encodes a view once, and pools every box of everyone in it from that map with the ROI kernel."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from kinelens import ops, timing
from kinelens.ahead import each_in_lanes
from kinelens.backends.base import Buffer, Device
from kinelens.manifest import Design
from kinelens.media.images import Photo
from kinelens.network import Network
from kinelens.tasks.people.boxes import Boxes, absolute, relative
from kinelens.tasks.people.networks import AT_ONCE
from kinelens.tasks.people.sight import Sight, fixed_regions, joined
from kinelens.tasks.people.views import View, own_views, shared_views
from kinelens.weak import weakly

GRID = 8
"""Poselets slide over this many cells along each side of a person."""
# A GPU replays a step only while its shapes stay the same.
_GPU_ROWS = 16


class PoolingLooker:
    def __init__(
        self,
        device: Device,
        design: Design,
        side: int,
        trunk: Network,
        head: Network | None,
        graphs: Mapping[str, Network],
    ) -> None:
        """`trunk` gives its deepest map last. `head` turns a region of that map into a vector."""
        self._device, self._design, self._side = device, design, side
        self._trunk, self._head, self._graphs = trunk, head, graphs
        self._threads = 1 if device.is_host else None
        self._step = device.step("encoder and classifier", weakly(self._work))

    def look(self, photo: Photo, people: Boxes, lanes: int = 1, views: Sequence[View] | None = None) -> Sight:
        plan = own_views if self._design.views == "own" else shared_views
        views = views or plan(people, np.array(photo.box, np.float64))
        photo = photo.for_views((view.box.tolist() for view in views), self._side)
        sights = each_in_lanes(views, partial(self._look_in, photo, people), lanes)
        return joined([sight for own in sights for sight in own], [view.people for view in views])

    def _look_in(self, photo: Photo, people: Boxes, view: View) -> list[Sight]:
        pixels = photo.view(view.box.tolist(), self._side, self._side)[None]
        regions = relative(fixed_regions(self._design, people[view.people], view.contexts), view.box)
        # Each step encodes the view again, and only a GPU's sizes are fixed.
        size = len(regions) if self._device.is_host else AT_ONCE
        return [
            self._look_at(pixels, regions[at : at + size], view.box) for at in range(0, len(regions), size)
        ]

    def _look_at(self, pixels: NDArray[np.uint8], regions: Boxes, view: Boxes) -> Sight:
        count = rows = len(regions)
        if not self._device.is_host and self._design.views == "shared":
            rows = _GPU_ROWS if count <= _GPU_ROWS else AT_ONCE
        rois = np.zeros((rows, self._design.regions, 5), np.float32)
        rois[:count, :, 1:] = regions
        presence = np.ones(rois.shape[:2], np.float32)
        values, *found = self._step(pixels, rois[:, 0], rois, presence)
        if found:
            regions, presence = found[0][:count, :, 1:].astype(np.float64), found[1]
        return Sight(absolute(regions, view), presence[:count], values[:count])

    def _work(self, pixels: Buffer, wholes: Buffer, rois: Buffer, presence: Buffer) -> Sequence[Buffer]:
        maps = [output for output in self._trunk(pixels) if len(output.shape) == 4]
        found: list[Buffer] = []
        if self._design.parts == "detected":
            grids = self._pool(self._graphs["neck"](*maps)[0], wholes, GRID, samples=1)
            rois, presence = found = list(self._graphs["poselets"](grids, rois))
        cells = 1 if self._head is None else maps[-1].shape[1]
        pooled = self._pool(maps[-1], rois.reshape(-1, 5), cells, samples=-1)
        if self._head is not None:
            (pooled,) = self._head(pooled)
        return [*self._graphs["people_classifier"](pooled.reshape(*presence.shape, -1), presence), *found]

    def _pool(self, features: Buffer, rois: Buffer, cells: int, samples: int) -> Buffer:
        """Maps are square and channels-last, and boxes are in fractions of them."""
        with timing.stage("roi_align"):
            planes, scale = features.transpose(0, 3, 1, 2), features.shape[1]
            pooled = ops.roi_align(planes, rois, cells, scale, samples, aligned=True, threads=self._threads)
        return pooled.transpose(0, 2, 3, 1)
