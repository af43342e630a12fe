"""The checkpoint of a model of people."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from kinelens.manifest import Design
from kinelens_export.checkpoints import load_weights, opening, read_config, save_checkpoint
from kinelens_export.image_encoders import EncoderSpec, map_shapes
from kinelens_export.people.classifier import Classifier
from kinelens_export.people.encoders import Encoders, pyramid_channels
from kinelens_export.people.poselets import Neck, Poselets
from kinelens_export.people.pyramid_poselets import PyramidPoselets
from kinelens_export.stored_encoders import blank_picture, stored_encoder


@dataclass(frozen=True)
class Config:
    format: int
    task: Literal["people"]
    design: Design
    encoder: EncoderSpec
    part_streams: int
    pyramid_encoder: EncoderSpec | None

    def __post_init__(self) -> None:
        is_warped = self.design.views == "warped"
        has_pyramid = is_warped and self.design.parts == "detected"
        if has_pyramid != (self.pyramid_encoder is not None) or self.part_streams not in (0, 3 * is_warped):
            raise ValueError("its encoders are not those that its design needs")


class Networks(nn.Module):
    """All but the encoders."""

    @torch.no_grad()
    def __init__(self, design: Design, encoders: Encoders) -> None:
        super().__init__()
        side, actions, squared = encoders.main.spec.size, len(design.actions), design.views == "shared"
        self.map_shapes = [] if design.views == "warped" else map_shapes(encoders.main, side, side)
        blank = blank_picture(encoders.main)
        channels = self.map_shapes[-1][2] if squared else encoders.main(blank).shape[1]
        self.classifier = Classifier(design.regions, channels, design.columns, squared=squared)
        self.rescoring: Tensor = nn.Buffer(torch.zeros(3 * actions + 1, actions * design.rescores))
        on_maps = design.parts == "detected" and design.views != "warped"
        self.neck = Neck(self.map_shapes, squared=squared) if on_maps else None
        self.poselets = Poselets() if on_maps else None
        self.pyramid_poselets = (
            PyramidPoselets(pyramid_channels(encoders.pyramid)) if encoders.pyramid else None
        )

    def part_finders(self) -> dict[str, nn.Module]:
        """By the names of their graphs."""
        return {name: module for name, module in self.named_children() if module is not self.classifier}

    def arrays(self) -> dict[str, NDArray[Any]]:
        windows = vars(self.pyramid_poselets.windows()) if self.pyramid_poselets else {}
        return {"rescoring": self.rescoring.numpy(), **windows}


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    networks: Networks
    encoders: Encoders

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        config = read_config(folder, Config)
        with opening(folder):
            main, *parts = (stored_encoder(config.encoder) for _ in range(4 if config.part_streams else 1))
            pyramid = stored_encoder(config.pyramid_encoder) if config.pyramid_encoder else None
            encoders = Encoders(main, parts, pyramid)
            networks = Networks(config.design, encoders)
            load_weights(folder, {"people": networks, **encoders.modules()})
        return cls(config, networks, encoders)

    def save(self, folder: Path) -> None:
        save_checkpoint(folder, self.config, {"people": self.networks, **self.encoders.modules()})
