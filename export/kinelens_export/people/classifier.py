"""One linear layer on a person's boxes, side by side."""

import torch
from torch import Tensor, nn

from kinelens.bundle import BundleWriter
from kinelens.manifest import Graph
from kinelens_export.checked_export import export_network
from kinelens_export.vectors import noise, signed_root


def describe_regions(regions: Tensor, presence: Tensor, *, squared: bool) -> Tensor:
    """A unit vector for each box, which fades to zeros if it is missing. `squared` ones are mean squares."""
    vectors = nn.functional.normalize(signed_root(regions) if squared else regions, dim=-1)
    return (vectors * presence[:, :, None]).flatten(1)


class Classifier(nn.Module):
    def __init__(self, regions: int, channels: int, columns: int, *, squared: bool) -> None:
        super().__init__()
        self.regions, self.squared = regions, squared
        self.linear = nn.Linear(regions * channels, columns)

    def forward(self, regions: Tensor, presence: Tensor) -> tuple[Tensor]:
        return (self.linear(describe_regions(regions, presence, squared=self.squared)),)

    def export(self, writer: BundleWriter) -> Graph:
        regions = noise(2, self.regions, self.linear.in_features // self.regions)
        inputs = {"regions": regions, "presence": torch.ones(2, self.regions)}
        return export_network(writer, "people_classifier", self, inputs, ["logits"], slice(1))
