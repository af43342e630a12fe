"""The checkpoint of a model of events."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import nn

from kinelens.defaults import Scenario
from kinelens.manifest import check_labels
from kinelens_export.checkpoints import load_weights, opening, read_config, save_checkpoint
from kinelens_export.events.encoders import StreamNetwork
from kinelens_export.events.head import Head, Term
from kinelens_export.image_encoders import EncoderSpec, ImageEncoder
from kinelens_export.stored_encoders import blank_picture, stored_encoder

_LARGEST_CODEBOOK_SIDE = 4096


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
        check_labels(self.labels)
        if not self.labels or len({term.name for term in self.terms}) < len(self.terms):
            raise ValueError("it needs labels, and each of its terms once")
        for term in self.terms:
            if term.fisher and not (
                self.has_maps
                and term.width == term.fisher.length
                and all(0 < side <= _LARGEST_CODEBOOK_SIDE for side in astuple(term.fisher))
            ):
                raise ValueError(f"it cannot have the Fisher vector of {term.name}")

    @property
    def has_maps(self) -> bool:
        return "local" in self.scenario


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    head: Head
    encoders: dict[str, ImageEncoder]

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        config = read_config(folder, Config)
        with opening(folder):
            encoders = {role: stored_encoder(spec) for role, spec in config.streams.items()}
            checkpoint = cls(config, Head(config.terms, len(config.labels), config.mixes), encoders)
            load_weights(folder, checkpoint._modules())
            checkpoint._check_widths()
        return checkpoint

    @torch.no_grad()
    def _check_widths(self) -> None:
        for role, encoder in self.encoders.items():
            outputs = StreamNetwork(encoder, self.config.has_maps)(blank_picture(encoder))
            for term in (term for term in self.config.terms if term.role == role):
                wanted = (4, term.fisher.channels) if term.fisher else (2, term.width)
                if ((given := outputs[-1 if term.fisher else 0]).ndim, given.shape[-1]) != wanted:
                    raise ValueError(f"{term.name} does not fit its encoder")

    def save(self, folder: Path) -> None:
        save_checkpoint(folder, self.config, self._modules())

    def _modules(self) -> dict[str, nn.Module]:
        return {"events": self.head, **{f"{role}_encoder": own for role, own in self.encoders.items()}}
