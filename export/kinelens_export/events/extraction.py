"""Runs a stream on photos, through the runtime's own views and back end."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from kinelens.backends import reference_backend
from kinelens.bundle import Bundle
from kinelens.media.images import Photo
from kinelens.tasks.events.views import views_of
from kinelens.training import TrainingOptions
from kinelens_export.encoder_export import loaded_encoder, only_encoder
from kinelens_export.passes import each_encoded


def encoded(
    bundle: Bundle, paths: Sequence[Path], mirrored: bool, options: TrainingOptions
) -> Iterator[list[dict[str, Tensor]]]:
    """The outputs by name, for each photo and any mirror image, in the stream's fastest precision."""
    backend, (_, encoder) = reference_backend(options.threads), only_encoder(bundle)
    network = loaded_encoder(bundle, backend)

    def encode(path: Path) -> list[dict[str, Tensor]]:
        view = views_of(Photo(path), encoder.input_shape[0], crops=1)
        views = [view, view[:, :, ::-1].copy()] if mirrored else [view]
        return [
            {name: torch.from_numpy(array) for name, array in network.named(own).items()} for own in views
        ]

    return each_encoded(paths, encode, backend.device.lanes, options)
