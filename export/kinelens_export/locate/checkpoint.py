"""A localizer's checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torch import nn

from kinelens.defaults import InputKind, views_of
from kinelens.manifest import Learned, check_rate
from kinelens_export.checkpoints import load_weights, opening, read_config, save_checkpoint
from kinelens_export.image_encoders import EncoderSpec, ImageEncoder
from kinelens_export.locate.networks import build_networks
from kinelens_export.stored_encoders import stored_encoder, width_of


@dataclass(frozen=True)
class Config:
    format: int
    task: Literal["locate"]
    labels: list[str]
    rate: float
    channels: int
    learned: Learned
    encoder: EncoderSpec | None
    input_kind: InputKind | None

    def __post_init__(self) -> None:
        check_rate(self.rate, from_features=self.encoder is None)
        if not self.labels or self.channels < 1 or (self.encoder is None) != (self.input_kind is None):
            raise ValueError("it needs labels and channels, and an input_kind just if it has an encoder")


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    networks: nn.ModuleDict
    encoder: ImageEncoder | None

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        config = read_config(folder, Config)
        with opening(folder):
            networks = build_networks(
                config.learned.arch, config.channels, len(config.labels), config.learned.anchors
            )
            encoder = stored_encoder(config.encoder) if config.encoder else None
            load_weights(folder, {"localizer": networks, "encoder": encoder})
            views = len(views_of(config.input_kind or ""))
            if encoder is not None and views * width_of(encoder) != config.channels:
                raise ValueError("the localizer does not fit its encoder")
        return cls(config, networks, encoder)

    def save(self, folder: Path) -> None:
        save_checkpoint(folder, self.config, {"localizer": self.networks, "encoder": self.encoder})
