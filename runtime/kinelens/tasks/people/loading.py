"""Loads a model of people and its detector."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kinelens.backends.base import Backend, Device
from kinelens.bundle import Bundle, damaged
from kinelens.manifest import Design, DetectorTask, PeopleTask
from kinelens.media.images import Photo
from kinelens.network import LoadedNetwork, Network
from kinelens.tasks.loading import load_networks
from kinelens.tasks.people.boxes import Boxes
from kinelens.tasks.people.detector import Detector
from kinelens.tasks.people.networks import ENCODER, detector_parts, people_parts
from kinelens.tasks.people.pooling import PoolingLooker
from kinelens.tasks.people.pyramid import CANVAS, STRIDE, Poselets
from kinelens.tasks.people.sight import Looker, Sight
from kinelens.tasks.people.warping import WarpingLooker


def make_looker(
    device: Device,
    design: Design,
    side: int,
    encoders: Mapping[str, LoadedNetwork],
    graphs: Mapping[str, Network],
    arrays: Mapping[str, NDArray[Any]],
) -> Looker:
    if design.views != "warped":
        return PoolingLooker(device, design, side, *encoders[ENCODER].split(), graphs)
    poselets = Poselets(arrays["shapes"], arrays["parts"]) if design.parts == "detected" else None
    return WarpingLooker(device, design, side, {**encoders, **graphs}, poselets)


def checked_arrays(bundle: Bundle, task: PeopleTask) -> dict[str, NDArray[Any]]:
    actions, layout = len(task.design.actions), dict[str, tuple[str | int, ...]]()
    if task.design.rescores:
        layout["rescoring"] = ("float32", 3 * actions + 1, actions)
    if filters := task.graphs.get("pyramid_poselets"):
        (margins, *others), places = filters.output_shapes, [side // STRIDE + 1 for side in CANVAS[:2]]
        if others or margins[:-1] != places or not margins[-1]:
            raise damaged(bundle.folder, "its poselets were not made for the pyramid")
        layout |= {"shapes": ("float32", margins[-1], 2), "parts": ("int64", margins[-1])}
    return bundle.fitting_arrays(task.arrays, layout)


class _BundleLooker(NamedTuple):
    """Parts are boxes that the bundle's graphs give, and a kernel may refuse them."""

    bundle: Bundle
    looker: Looker

    def look(self, photo: Photo, people: Boxes, lanes: int = 1) -> Sight:
        try:
            return self.looker.look(photo, people, lanes)
        except ValueError as error:
            raise damaged(self.bundle.folder, f"its graphs give parts that are no boxes ({error})") from error


def load_looker(bundle: Bundle, task: PeopleTask, backend: Backend, precision: str, wide: bool) -> Looker:
    networks = load_networks(bundle, people_parts(bundle, task), backend, precision, wide)
    side, arrays = bundle.manifest.encoders[task.encoder].input_shape[0], checked_arrays(bundle, task)
    return _BundleLooker(bundle, make_looker(backend.device, task.design, side, networks, networks, arrays))


def load_detector(
    bundle: Bundle, task: DetectorTask, backend: Backend, precision: str, wide: bool
) -> Detector:
    networks = load_networks(bundle, detector_parts(bundle, task), backend, precision, wide)
    return Detector(backend.device, bundle.manifest.encoders[task.encoder].input_shape[0], networks)
