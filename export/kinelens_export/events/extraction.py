"""Runs a stream on photos, through the runtime's own views and back end."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from kinelens.ahead import in_lanes
from kinelens.backends import reference_backend
from kinelens.bundle import Bundle
from kinelens.media.images import Photo
from kinelens.network import LoadedNetwork, Part
from kinelens.progress import progress_bar
from kinelens.tasks.events.views import views_of
from kinelens.training import TrainingOptions


def encoded(
    bundle: Bundle, paths: Sequence[Path], mirrored: bool, options: TrainingOptions
) -> Iterator[list[dict[str, Tensor]]]:
    """The outputs by name, for each photo and any mirror image, in the stream's fastest precision."""
    backend, (encoder,) = reference_backend(options.threads), bundle.manifest.encoders.values()
    part = Part("stream", list(encoder.graphs.values()), 1)
    network = LoadedNetwork(bundle, part, backend, part.precisions(backend)[0])

    def encode(path: Path) -> list[dict[str, Tensor]]:
        view = views_of(Photo(path), encoder.input_shape[0], crops=1)
        views = [view, view[:, :, ::-1].copy()] if mirrored else [view]
        return [
            {name: torch.from_numpy(array) for name, array in network.named(own).items()} for own in views
        ]

    with (
        progress_bar("encoding", enabled=options.progress, unit="images") as advance,
        closing(in_lanes(paths, encode, backend.device.lanes)) as outcomes,
    ):
        for done, outcome in enumerate(outcomes, 1):
            yield outcome()
            advance(done, len(paths))
