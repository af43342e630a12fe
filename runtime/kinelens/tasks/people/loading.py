"""Loads a model of people and its detector."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from kinelens.backends.base import Backend, Device
from kinelens.bundle import Bundle, damaged
from kinelens.manifest import Design, DetectorTask, PeopleTask
from kinelens.network import LoadedNetwork, Network
from kinelens.tasks.loading import load_networks
from kinelens.tasks.people.detector import Detector
from kinelens.tasks.people.networks import ENCODER, detector_parts, people_parts
from kinelens.tasks.people.pooling import PoolingLooker
from kinelens.tasks.people.pyramid import Poselets
from kinelens.tasks.people.sight import Looker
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
    arrays = bundle.arrays(task.arrays)
    needed = {"rescoring"} if task.design.rescores else set()
    if lacking := (needed | ({"shapes", "parts"} if task.pyramid_encoder else set())) - set(arrays):
        raise damaged(bundle.folder, f"{task.arrays.name} has no {min(lacking)}")
    return arrays


def load_looker(bundle: Bundle, task: PeopleTask, backend: Backend, precision: str, wide: bool) -> Looker:
    networks = load_networks(bundle, people_parts(bundle, task), backend, precision, wide)
    side = bundle.manifest.encoders[task.encoder].input_shape[0]
    return make_looker(backend.device, task.design, side, networks, networks, checked_arrays(bundle, task))


def load_detector(
    bundle: Bundle, task: DetectorTask, backend: Backend, precision: str, wide: bool
) -> Detector:
    networks = load_networks(bundle, detector_parts(bundle, task), backend, precision, wide)
    return Detector(backend.device, bundle.manifest.encoders[task.encoder].input_shape[0], networks)
