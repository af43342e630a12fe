"""Fine-tunes one stream under a softmax, on whole photos and on the paper's crops."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.tasks.events.views import crop_boxes
from kinelens_export.events.course import Course
from kinelens_export.events.encoders import StreamNetwork
from kinelens_export.image_encoders import ImageEncoder
from kinelens_export.training_loop import lower_precision, warm_cosine

_BATCH, _EPOCHS, _FEWEST_UPDATES = 16, 4, 60
_LEARNING_RATE, _HEAD_PACE = 2e-5, 50
# A ResNet-50 is tuned whole, and SigLIP in its last two layers and its head.
_MOST_WEIGHTS = 25_000_000


class FineTuning:
    gradient_limit: float | None = 1.0

    def __init__(self, encoder: ImageEncoder, course: Course, device: torch.device) -> None:
        self._network, self._course, self._device = StreamNetwork(encoder, with_maps=False), course, device
        # One fold stays unseen, since scores on the rest would be too good to learn the fusion from.
        self._rows = np.flatnonzero(course.folds != 0)
        blank = torch.zeros(1, encoder.spec.size, encoder.spec.size, 3, dtype=torch.uint8)
        # Standardised features let a fresh layer learn at once, before its noise can harm the encoder.
        self._standardise = nn.BatchNorm1d(width := self._network(blank)[0].shape[1], eps=1e-7, affine=False)
        self._linear = nn.Linear(width, len(course.labels))
        nn.init.zeros_(self._linear.weight)
        self.model = nn.ModuleList([self._network, self._standardise, self._linear]).to(device)
        tuned, count = list[Tensor](), 0
        for parameter in reversed(list(encoder.parameters())):
            if (count := count + parameter.numel()) > _MOST_WEIGHTS and tuned:
                break
            tuned.append(parameter.requires_grad_(True))
        self.updates = max(_FEWEST_UPDATES, _EPOCHS * len(self._rows) // _BATCH)
        groups: list[dict[str, Any]] = [
            {"params": tuned},
            {"params": self._linear.parameters(), "pace": _HEAD_PACE},
        ]
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(groups, _LEARNING_RATE, fused=True)

    def learning_rate(self, update: int) -> float:
        return _LEARNING_RATE * warm_cosine(update, self.updates)

    def loss(self, chance: np.random.Generator) -> Tensor:
        rows = chance.choice(self._rows, _BATCH)
        pixels = torch.from_numpy(np.stack([self._view(row, chance) for row in rows])).to(self._device)
        # Its batch norms keep their statistics, which a batch this small would spoil.
        with lower_precision(self._device):
            (pooled,) = self._network.eval()(pixels)
        logits = self._linear(self._standardise(nn.functional.normalize(pooled.float(), dim=1)))
        return nn.functional.cross_entropy(logits, self._course.truth[rows].to(self._device))

    def softmax_weights(self) -> Tensor:
        """For unit vectors: (width + 1, labels), with the biases last."""
        norm = self._standardise
        assert norm.running_var is not None and norm.running_mean is not None
        weights = self._linear.weight.T / (norm.running_var[:, None] + norm.eps).sqrt()
        return torch.vstack([weights, self._linear.bias - norm.running_mean @ weights])

    def _view(self, row: int, chance: np.random.Generator) -> Picture:
        photo, side = Photo(self._course.paths[row]), self._network.encoder.spec.size
        boxes = [photo.box] if chance.random() < 0.5 else crop_boxes(photo)
        return photo.view(boxes[chance.integers(len(boxes))], side, side)[:, :: chance.choice([1, -1])]
