"""Chooses the streams' encoders, and exports each once into the cache."""

import numpy as np
import torch
from torch import Tensor, nn

from kinelens.bundle import Bundle
from kinelens.defaults import OBJECT_ENCODER, SCENE_ENCODER
from kinelens.encoder import POOLED
from kinelens.errors import UsageError
from kinelens.precision import OverBudgetError
from kinelens.training import TrainingOptions
from kinelens_export.checked_export import Stage
from kinelens_export.encoder_export import (
    Report,
    exported_encoder,
    exported_network,
    exported_stages,
    for_crops,
)
from kinelens_export.events.head import MAPS
from kinelens_export.image_encoders import ImageEncoder, load_encoder
from kinelens_export.precision.dynamic_int8 import smooth
from kinelens_export.sample_media import sample_pictures
from kinelens_export.siglip import MERGES
from kinelens_export.vit import ClassTokenTower, is_plain_vit

_OBJECT_SIZE, _LIGHT_SIZE = 168, 140


def load_streams(options: TrainingOptions) -> dict[str, tuple[str, ImageEncoder]]:
    """By role, with where each came from. Of two streams, only the object stream takes the image size."""
    streams = {}
    for role, source in (sources := _sources(options)).items():
        size = options.image_size if role == "object" or len(sources) == 1 else None
        size = size or (_LIGHT_SIZE if options.light else _OBJECT_SIZE if source == OBJECT_ENCODER else None)
        streams[role] = source, load_encoder(source, size, lambda own: own)
    return streams


def _sources(options: TrainingOptions) -> dict[str, str]:
    if options.light or options.encoder:
        named = {"object": options.encoder or OBJECT_ENCODER}
    else:
        named = {
            "object": options.object_encoder or OBJECT_ENCODER,
            "scene": options.scene_encoder or SCENE_ENCODER,
        }
    sources = {role: str(source) for role, source in named.items() if str(source).lower() != "none"}
    if not sources:
        raise UsageError("A model of events needs a stream. Name an encoder for the objects or the scene.")
    if len(set(sources.values())) < len(sources):
        raise UsageError(f"Both streams would be {sources['scene']}. For one stream, give it as --encoder.")
    return sources


class StreamNetwork(nn.Module):
    """The vector before the classifier, which is the paper's fc7; then, if asked, the last map."""

    def __init__(self, encoder: ImageEncoder, with_maps: bool) -> None:
        super().__init__()
        self.encoder, self.with_maps = encoder, with_maps

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        if self.encoder.spec.library == "siglip":
            return (self.encoder(pixels),)
        network, pictures = self.encoder.network, self.encoder.normalise(pixels)
        if not self.with_maps:
            return (network.forward_head(network.forward_features(pictures), pre_logits=True),)
        features, (maps,) = network.forward_intermediates(pictures, indices=1, norm=True)
        last = features if features.shape == maps.shape else maps
        return network.forward_head(features, pre_logits=True), last.permute(0, 2, 3, 1)


@torch.no_grad()
def exported_stream(role: str, encoder: ImageEncoder, with_maps: bool, report: Report) -> Bundle:
    """A transformer's global vector also comes in int8, if that is accurate. Single cells are too noisy."""
    if not with_maps:
        try:
            return _exported(role, encoder, False, "int8", report)
        except OverBudgetError as refusal:
            report(f"Left out: {refusal.reason}.")
    return _exported(role, encoder, with_maps, "fp32", report)


def _exported(role: str, encoder: ImageEncoder, with_maps: bool, precision: str, report: Report) -> Bundle:
    size, prefix = encoder.spec.size, f"{role}_"
    if encoder.spec.library == "siglip":
        share = (size // encoder.network.config.patch_size / 14) ** 2
        merges = [int(share * count) for count in MERGES] if precision == "int8" else [0]
        return for_crops(exported_encoder(encoder, "frames", precision, report, prefix, merges))
    if precision == "int8" and is_plain_vit(encoder):
        return for_crops(
            exported_stages(encoder, "frames", "tower", lambda: [_tower(encoder)], report, prefix)
        )
    names, network = [POOLED, *[MAPS] * with_maps], StreamNetwork(encoder, with_maps)
    return exported_network(
        f"{prefix}encoder", encoder, network, names, lambda: sample_pictures(size)[::10], report
    )


def _tower(encoder: ImageEncoder) -> Stage:
    samples = torch.from_numpy(np.stack(sample_pictures(encoder.spec.size)))

    def smoothed() -> nn.Module:
        smooth(tower := ClassTokenTower(encoder), samples[1::2])
        return tower

    builders = {"fp32": lambda: ClassTokenTower(encoder), "int8": smoothed}
    return Stage("encoder", "pixels", samples[::4], POOLED, encoder(samples[::4]), builders)
