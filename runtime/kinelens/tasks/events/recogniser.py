"""The events task, loaded: from photos to a score for each occasion."""

from collections.abc import Mapping, Sequence

import numpy as np

from kinelens.backends.base import Buffer
from kinelens.bundle import Bundle
from kinelens.choice import Choice
from kinelens.manifest import EventsTask
from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.network import LoadedNetwork
from kinelens.results import listed
from kinelens.tasks.events.networks import CLASSIFIER, events_parts, stream_name
from kinelens.tasks.events.views import views_of
from kinelens.tasks.loading import batch_for, loaded_steps
from kinelens.tasks.settings import Settings
from kinelens.weak import weakly

# Enough to rank the unlikely ones too.
_DIGITS = 8


class Recogniser:
    field = "events"

    def __init__(self, bundle: Bundle, task: EventsTask, choice: Choice) -> None:
        self.labels, self.rate, self.task = task.labels, task.rate, task
        self._rows = batch_for(choice.backend.device)
        parts = events_parts(bundle, task, choice.backend.device)
        self._sides = [bundle.manifest.encoders[name].input_shape[0] for name in task.streams.values()]
        self._steps = loaded_steps(
            "streams and classifier", bundle, parts, choice.backend, choice.precision, weakly(self._work)
        )

    def load(self) -> None:
        self._steps.get(wide=True)

    def _work(self, networks: Mapping[str, LoadedNetwork], *views: Buffer) -> Sequence[Buffer]:
        outputs = {
            f"{role}_{name}": buffer
            for role, pixels in zip(self.task.streams, views, strict=True)
            for name, buffer in networks[stream_name(role)].named(pixels).items()
        }
        return networks[CLASSIFIER](*(outputs[name] for name in self.task.graphs[CLASSIFIER].inputs))

    def see(self, photo: Photo, boxes: object, settings: Settings, wide: bool) -> list[Picture]:
        return [views_of(photo, side, settings.crops or 1) for side in self._sides]

    def tell(self, seen: Sequence[list[Picture]], wide: bool) -> list[dict[str, float]]:
        step, rows = self._steps.get(wide), self._rows
        streams = [np.concatenate(views) for views in zip(*seen, strict=True)]
        batches = (
            [own[first : first + rows] for own in streams] for first in range(0, len(streams[0]), rows)
        )
        logits = np.concatenate([step(*batch)[0] for batch in batches])
        logits = logits.reshape(len(seen), -1, logits.shape[1]).mean(axis=1, dtype=np.float64)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        # Any rivals come last, and count for the last label, which is then the background.
        scores = np.add.reduceat(odds, np.arange(len(self.labels)), axis=1) / odds.sum(axis=1, keepdims=True)
        return [dict(zip(self.labels, row, strict=True)) for row in listed(scores, _DIGITS)]
