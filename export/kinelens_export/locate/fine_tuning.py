"""Fine-tunes the encoder to tell which labels hold in a single sample."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kinelens.defaults import InputKind, views_of
from kinelens.evaluation.locate.dataset import LabelledVideo
from kinelens.media.video import Video
from kinelens.tasks.locate.tcn.encoding import encoder_inputs
from kinelens_export.image_encoders import ImageEncoder
from kinelens_export.locate.extraction import path_of
from kinelens_export.training_loop import standardised_head, warm_cosine

_MOST_BYTES = 1_500_000_000
_BATCH, _EPOCHS, _FEWEST_UPDATES = 16, 1, 100
_LEARNING_RATE = 1e-4
_LARGEST_SHIFT = 0.08


def draw_samples(
    videos: Sequence[LabelledVideo], labels: list[str], rate: float, size: int, kind: InputKind, seed: int
) -> tuple[Tensor, Tensor]:
    """As many samples as fit in memory, half from events if they are rare: their views, and their labels."""
    room = _MOST_BYTES // (2 * len(views_of(kind)) * size * size * 3)
    chance = np.random.default_rng(seed)
    kept: dict[bool, list[tuple[Tensor, Tensor]]] = {False: [], True: []}
    seen = {False: 0, True: 0}
    for labelled in videos:
        spans = np.array([(event.start, event.end) for event in labelled.events]).reshape(-1, 2)
        classes = torch.tensor([labels.index(event.label) for event in labelled.events], dtype=torch.int64)
        with Video(path_of(labelled), torch.get_num_threads()) as video:
            for tick, views in enumerate(encoder_inputs(video, rate, size, kind)):
                holding = classes[
                    torch.from_numpy((spans[:, 0] <= tick / rate) & (tick / rate < spans[:, 1]))
                ]
                busy = bool(len(holding))
                seen[busy] += 1
                # Reservoir sampling, since a header's duration cannot be trusted.
                place = seen[busy] - 1 if seen[busy] <= room else int(chance.integers(seen[busy]))
                if place < room:
                    targets = torch.zeros(len(labels)).index_fill(0, holding, 1)
                    kept[busy][place : place + 1] = [(torch.from_numpy(np.stack(views)), targets)]
    pictures, all_targets = zip(*kept[False], *kept[True], strict=True)
    return torch.stack(pictures), torch.stack(all_targets)


class FineTuning:
    gradient_limit: float | None = 1.0

    def __init__(
        self, encoder: ImageEncoder, pictures: Tensor, targets: Tensor, device: torch.device
    ) -> None:
        self._pictures, self._targets, self._device = pictures, targets, device
        channels = encoder(pictures[0]).numel()
        head = standardised_head(channels, targets.shape[1], eps=1e-3)
        head.get_parameter("1.bias").data = targets.mean(dim=0).logit(eps=1e-3)
        self.model = nn.ModuleDict({"encoder": encoder, "head": head}).to(device).requires_grad_(True)
        self.updates = max(_FEWEST_UPDATES, _EPOCHS * len(pictures) // _BATCH)
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(self.model.parameters(), _LEARNING_RATE)

    def learning_rate(self, update: int) -> float:
        return _LEARNING_RATE * warm_cosine(update, self.updates)

    def loss(self, chance: np.random.Generator) -> Tensor:
        chosen = torch.from_numpy(chance.integers(len(self._pictures), size=_BATCH))
        reach = round(_LARGEST_SHIFT * self._pictures.shape[2])
        shift = chance.integers(-reach, reach + 1, size=2).tolist()
        pictures = self._pictures[chosen].to(self._device).roll(shift, dims=(2, 3))
        # Its batch norms keep their statistics, which a batch this small would spoil.
        features = self.model["encoder"].eval()(pictures.flatten(0, 1))
        logits = self.model["head"](features.reshape(_BATCH, -1))
        targets = self._targets[chosen].to(self._device)
        return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / _BATCH
