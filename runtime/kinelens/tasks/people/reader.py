"""The people task, loaded: from photos to the people in them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from kinelens.backends import Request
from kinelens.bundle import Bundle
from kinelens.choice import Choice, choose, for_detector
from kinelens.defaults import DETECTOR, LOCATE, PARTS
from kinelens.errors import UsageError
from kinelens.manifest import DetectorTask, PeopleTask
from kinelens.media.images import Photo
from kinelens.network import Floats
from kinelens.results import Person, listed
from kinelens.tasks.loading import BothWays, lanes_for_many
from kinelens.tasks.people.boxes import Boxes, checked_boxes, clipped
from kinelens.tasks.people.detector import Detector
from kinelens.tasks.people.loading import checked_arrays, load_detector, load_looker
from kinelens.tasks.people.scores import scores_of
from kinelens.tasks.people.sight import PRESENT, Sight
from kinelens.tasks.people.views import shared_views
from kinelens.tasks.settings import Settings
from kinelens.weak import weakly

_DIGITS = 6

BoxesFor = Callable[[Photo], Boxes]


def given_boxes(boxes: Any) -> BoxesFor | None:
    return None if boxes is None else lambda photo: checked_boxes(boxes, photo.width, photo.height)


class PeopleReader:
    field = "people"

    def __init__(self, bundle: Bundle, task: PeopleTask, choice: Choice, request: Request) -> None:
        self.design, self.rate, device = task.design, task.rate, choice.backend.device
        self.labels, self._backend = task.design.actions + task.design.attributes, choice.backend
        self._bundle, self._arrays, self._may_build = bundle, checked_arrays(bundle, task), request.build
        self._lookers = BothWays(device, partial(load_looker, bundle, task, choice.backend, choice.precision))
        detector = bundle.manifest.tasks.get(DETECTOR)
        self.detector_task = detector if isinstance(detector, DetectorTask) else None
        self._detector_choice = cache(lambda: choose(*for_detector(bundle, request)))
        self._detectors = BothWays(device, weakly(self._load_detector))

    def load(self) -> None:
        self._lookers.get(wide=True)
        # A service must learn of a missing engine when it starts. Others may never need the detector.
        if self.detector_task and not self._may_build:
            self._detectors.get(wide=True)

    def _load_detector(self, wide: bool) -> Detector:
        if self.detector_task is None:
            raise UsageError(
                f"The bundle {self._bundle.folder} has no detector. Give the people's boxes, or export it "
                "again with a --detector."
            )
        choice = self._detector_choice()
        return load_detector(self._bundle, self.detector_task, choice.backend, choice.precision, wide)

    def see(self, photo: Photo, given: BoxesFor | None, settings: Settings, wide: bool) -> list[Person]:
        if given is None:
            detector = self._detectors.get(wide)
            assert self.detector_task is not None
            # Beside a localizer, the minimum score is that one's.
            least = None if LOCATE in self._bundle.manifest.tasks else settings.min_score
            photo = photo.for_views([photo.box], detector.side)
            boxes, scores = detector.find(photo, self.detector_task.min_score if least is None else least)
        else:
            scores = np.ones(len(boxes := given(photo)), np.float32)
        if not len(boxes):
            return []
        people = clipped(boxes, image := np.array(photo.box, np.float64))
        lanes = self._lanes_for(people, image) if wide else 1
        sight = self._lookers.get(wide and lanes == 1).look(photo, people, lanes)
        return self._described(boxes, scores, sight)

    def _lanes_for(self, people: Boxes, image: Boxes) -> int:
        """A crowd needs many views, unless its people are large enough to share them."""
        lanes = lanes_for_many(self._backend, len(people))
        if lanes > 1 and self.design.views == "shared":
            return lanes_for_many(self._backend, len(shared_views(people, image)))
        return lanes

    def tell(self, seen: Sequence[list[Person]], wide: bool) -> Sequence[list[Person]]:
        return seen

    def _described(self, boxes: Boxes, scores: Floats, sight: Sight) -> list[Person]:
        design, parts = self.design, slice(1, 1 if self.design.parts == "none" else 4)
        actions, attributes = scores_of(sight.values, design, self._arrays)
        columns = (scores, sight.presence[:, parts], actions, attributes)
        rows = zip(
            boxes.tolist(),
            sight.regions[:, parts].round(1).tolist(),
            *(listed(c, _DIGITS) for c in columns),
            strict=True,
        )
        return [
            Person(
                box,
                score,
                dict.fromkeys(PARTS)
                | {name: part for name, part, p in zip(PARTS, found, presence, strict=False) if p >= PRESENT},
                dict(zip(design.actions, doing, strict=True)),
                dict(zip(design.attributes, wearing, strict=True)),
                dict(zip(PARTS, presence, strict=False)),
            )
            for box, found, score, presence, doing, wearing in rows
        ]
