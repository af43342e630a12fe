"""The encoders of a model of people, exported once into the cache. Training runs what will be deployed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from kinelens.backends.base import Backend
from kinelens.bundle import Bundle
from kinelens.defaults import PARTS
from kinelens.encoder import POOLED
from kinelens.errors import UsageError
from kinelens.manifest import Design
from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.network import LoadedNetwork
from kinelens.tasks.people.networks import ENCODER, PART_ENCODERS, PYRAMID_ENCODER, encoder_part
from kinelens.tasks.people.pyramid import CANVAS, STRIDE, patchwork
from kinelens_export.encoder_export import Report, exported_encoder, exported_network, for_crops
from kinelens_export.image_encoders import ImageEncoder, map_shapes
from kinelens_export.map_encoder import exported_maps
from kinelens_export.sample_media import sample_pictures


class PyramidEncoder(nn.Module):
    """The pooled vector, and the stage before the last with the 3 x 3 maximum of the paper's "max5"."""

    def __init__(self, encoder: ImageEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def examples(self) -> list[Picture]:
        photos = map(Photo, sample_pictures(CANVAS[0])[:2])
        return [patchwork(photo, np.array(photo.box, np.float64)) for photo in photos]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = nn.functional.max_pool2d(self.encoder.maps(pixels)[-2].permute(0, 3, 1, 2), 3, 1, 1)
        return features.mean(dim=(2, 3)), features.permute(0, 2, 3, 1)


@dataclass(frozen=True)
class Encoders:
    main: ImageEncoder
    parts: list[ImageEncoder]
    """A stream for each part, after joint fine-tuning of the paper's network."""
    pyramid: ImageEncoder | None

    def modules(self) -> dict[str, ImageEncoder | None]:
        streams = {f"{part}_encoder": own for part, own in zip(PARTS, self.parts, strict=False)}
        return {"encoder": self.main, **streams, "pyramid_encoder": self.pyramid}

    def exported(self, design: Design, precision: str, report: Report) -> dict[str, Bundle]:
        """By each network's name, a bundle that holds only that encoder."""
        if design.views == "shared":
            return {ENCODER: exported_maps(self.main, report)}
        bundles = {ENCODER: for_crops(exported_encoder(self.main, "frames", precision, report))}
        for name, part, own in zip(PART_ENCODERS, PARTS, self.parts, strict=False):
            bundles[name] = for_crops(exported_encoder(own, "frames", precision, report, f"{part}_"))
        if self.pyramid is not None:
            network, names = PyramidEncoder(self.pyramid), [POOLED, "features"]
            bundles[PYRAMID_ENCODER] = exported_network(
                "pyramid_encoder", self.pyramid, network, names, network.examples, report
            )
        return bundles


def pyramid_channels(encoder: ImageEncoder) -> int:
    *earlier, _ = map_shapes(encoder, *CANVAS[:2])
    if not earlier or earlier[-1][:2] != (CANVAS[0] // STRIDE, CANVAS[1] // STRIDE):
        raise UsageError(
            f"{encoder.spec.name} has no stage of stride {STRIDE}. Choose another --part-encoder."
        )
    return earlier[-1][2]


def loaded(bundles: Mapping[str, Bundle], backend: Backend, regions: int = 1) -> dict[str, LoadedNetwork]:
    """In fp32, a lane for each call."""
    return {
        name: LoadedNetwork(
            bundle, replace(encoder_part(name, encoder, regions), wide=False), backend, "fp32"
        )
        for name, bundle in bundles.items()
        for encoder in bundle.manifest.encoders.values()
    }
