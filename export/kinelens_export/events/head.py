"""All that follows the streams, as one graph: their representations, a linear layer for each, and the sum."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kinelens.bundle import BundleWriter
from kinelens.encoder import POOLED
from kinelens.manifest import Encoder, Graph
from kinelens.tasks.events.networks import CLASSIFIER
from kinelens_export.checked_export import export_network
from kinelens_export.events.fisher import FisherEncoder, FisherShape
from kinelens_export.vectors import noise

MAPS = "features"


@dataclass(frozen=True)
class Term:
    """One representation: a stream's global vector, or the Fisher vector of its map."""

    role: str
    width: int
    fisher: FisherShape | None

    @property
    def name(self) -> str:
        """Of the classifier's input."""
        return f"{self.role}_{MAPS if self.fisher else POOLED}"


class Head(nn.Module):
    def __init__(self, terms: list[Term], columns: int, mixes: bool = False) -> None:
        """If it `mixes`, it adds the terms' probabilities, and not their logits."""
        super().__init__()
        self.terms, self.mixes = terms, mixes
        self.linears = nn.ModuleDict({term.name: nn.Linear(term.width, columns) for term in terms})
        self.fishers = nn.ModuleDict({term.name: FisherEncoder(term.fisher) for term in terms if term.fisher})

    def set_weights(self, term: Term, weights: Tensor) -> None:
        """They are (width + 1, columns), with the biases last."""
        self.linears[term.name].load_state_dict({"weight": weights[:-1].T, "bias": weights[-1]})

    def forward(
        self,
        first: Tensor,
        second: Tensor | None = None,
        third: Tensor | None = None,
        fourth: Tensor | None = None,
    ) -> tuple[Tensor]:
        logits = [
            self.linears[term.name](
                self.fishers[term.name](own) if term.fisher else nn.functional.normalize(own, dim=1)
            )
            for term, own in zip(self.terms, (first, second, third, fourth), strict=False)
            if own is not None
        ]
        parts = [own.softmax(dim=1) for own in logits] if self.mixes else logits
        total = sum(parts[1:], parts[0])
        return (total.clamp(min=1e-30).log() if self.mixes else total,)

    @torch.no_grad()
    def export(self, writer: BundleWriter, streams: Mapping[str, Encoder]) -> dict[str, Graph]:
        shapes = {
            f"{role}_{name}": tensor.shape
            for role, encoder in streams.items()
            for graph in encoder.graphs.values()
            for name, tensor in graph.outputs.items()
        }
        inputs = {term.name: noise(2, *shapes[term.name]) for term in self.terms}
        return {CLASSIFIER: export_network(writer, CLASSIFIER, self, inputs, ["logits"], slice(1))}
