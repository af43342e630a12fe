"""The checkpoint of a model of events."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torch import nn

from kinelens.defaults import Scenario
from kinelens_export.checkpoints import load_weights, opening, read_config, save_checkpoint
from kinelens_export.events.head import Head, Term
from kinelens_export.image_encoders import EncoderSpec, ImageEncoder, build_encoder


@dataclass(frozen=True)
class Config:
    format: int
    task: Literal["events"]
    scenario: Scenario
    labels: list[str]
    streams: dict[str, EncoderSpec]
    terms: list[Term]
    mixes: bool
    images: list[str]

    def __post_init__(self) -> None:
        if not (
            self.terms and {term.role for term in self.terms} == set(self.streams) <= {"object", "scene"}
        ):
            raise ValueError("its streams and its terms do not fit together")


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    head: Head
    encoders: dict[str, ImageEncoder]

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        config = read_config(folder, Config)
        with opening(folder):
            encoders = {role: build_encoder(spec) for role, spec in config.streams.items()}
            checkpoint = cls(config, Head(config.terms, len(config.labels), config.mixes), encoders)
            load_weights(folder, checkpoint._modules())
        return checkpoint

    def save(self, folder: Path) -> None:
        save_checkpoint(folder, self.config, self._modules())

    def _modules(self) -> dict[str, nn.Module]:
        return {"events": self.head, **{f"{role}_encoder": own for role, own in self.encoders.items()}}
