"""The checkpoint of a model of saliency."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kinelens.defaults import SaliencyArch
from kinelens.errors import UsageError
from kinelens_export.checkpoints import load_weights, opening, read_config, save_checkpoint
from kinelens_export.image_encoders import EncoderSpec, ImageEncoder, map_shapes
from kinelens_export.saliency.paper import Deep, Shallow
from kinelens_export.saliency.readout import Readout
from kinelens_export.stored_encoders import stored_encoder

Network = Readout | Shallow | Deep


@dataclass(frozen=True)
class Config:
    format: int
    task: Literal["saliency"]
    arch: SaliencyArch
    encoder: EncoderSpec | None
    images: list[str]

    def __post_init__(self) -> None:
        if (self.arch == "modern") != (self.encoder is not None):
            raise ValueError("the modern network has an encoder, and the others have none")


def build_network(arch: SaliencyArch, encoder: ImageEncoder | None) -> Network:
    if encoder is None:
        return Deep() if arch == "deep" else Shallow()
    if len(shapes := map_shapes(encoder, encoder.spec.size, encoder.spec.size)) < 3:
        raise UsageError(
            f"The readout takes three stages, and {encoder.spec.name} gives one. Choose a timm model."
        )
    return Readout(shapes)


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    network: Network
    encoder: ImageEncoder | None

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        config = read_config(folder, Config)
        with opening(folder):
            encoder = stored_encoder(config.encoder) if config.encoder else None
            network = build_network(config.arch, encoder)
            load_weights(folder, {"saliency": network, "encoder": encoder})
        return cls(config, network, encoder)

    def save(self, folder: Path) -> None:
        save_checkpoint(folder, self.config, {"saliency": self.network, "encoder": self.encoder})
