"""The saliency task, loaded: from photos to maps."""

from collections.abc import Mapping, Sequence

import numpy as np

from kinelens.backends.base import Buffer
from kinelens.bundle import Bundle
from kinelens.choice import Choice
from kinelens.heat import Heat
from kinelens.manifest import SaliencyTask
from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.network import LoadedNetwork
from kinelens.tasks.loading import loaded_steps
from kinelens.tasks.saliency.networks import ENCODER, READOUT, saliency_parts
from kinelens.tasks.settings import Settings
from kinelens.weak import weakly


class Mapper:
    field = "heat"

    def __init__(self, bundle: Bundle, task: SaliencyTask, choice: Choice) -> None:
        self.labels, self.rate, self._task = list[str](), task.rate, task
        parts = saliency_parts(bundle, task, choice.backend.device)
        self._height, self._width, _ = bundle.manifest.encoders[task.encoder].input_shape
        self._steps = loaded_steps(
            "saliency", bundle, parts, choice.backend, choice.precision, weakly(self._work)
        )

    def load(self) -> None:
        self._steps.get(wide=True)

    def _work(self, networks: Mapping[str, LoadedNetwork], pixels: Buffer) -> Sequence[Buffer]:
        if READOUT not in networks:
            return networks[ENCODER](pixels)
        maps = networks[ENCODER].named(pixels)
        return networks[READOUT](*(maps[name] for name in self._task.graphs[READOUT].inputs))

    def see(self, photo: Photo, boxes: object, settings: Settings, wide: bool) -> tuple[Picture, int, int]:
        return photo.view(photo.box, self._height, self._width), photo.width, photo.height

    def tell(self, seen: Sequence[tuple[Picture, int, int]], wide: bool) -> list[Heat]:
        (grids,) = self._steps.get(wide)(np.stack([view for view, _, _ in seen]))
        return [
            Heat(grid, width, height, self._task.arch)
            for grid, (_, width, height) in zip(grids, seen, strict=True)
        ]
