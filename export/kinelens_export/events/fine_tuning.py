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
# A transformer, which has no batch norms, is thrown off by a convolutional network's rate.
_RATE, _TRANSFORMER_RATE = 4e-5, 4e-6
# Adam moves every weight alike, so this is shared among the features.
_HEAD_RATE = 0.8
# A ResNet-50 is tuned whole, and SigLIP in its last two layers and its head.
_MOST_WEIGHTS = 25_000_000


class FineTuning:
    gradient_limit: float | None = 1.0

    def __init__(self, encoder: ImageEncoder, course: Course, device: torch.device) -> None:
        self._network, self._course, self._device = StreamNetwork(encoder, with_maps=False), course, device
        # One fold stays unseen, since scores on the rest would be too good to learn the fusion from.
        self._rows = np.flatnonzero(course.folds != 0)
        self._network.to(device)
        with torch.no_grad():
            chance = np.random.default_rng(0)
            sample = torch.cat([self._vectors(chance.choice(self._rows, _BATCH), chance) for _ in range(4)])
        # Standardised features let a fresh layer learn at once, before its noise can harm the encoder.
        variances = sample.var(dim=0)
        self._centre, self._spread = sample.mean(dim=0), (variances + 0.1 * variances.mean() + 1e-10).sqrt()
        self._linear = nn.Linear(sample.shape[1], len(course.labels), device=device)
        for parameter in self._linear.parameters():
            nn.init.zeros_(parameter)
        self.model = nn.ModuleList([self._network, self._linear])
        tuned, count = list[Tensor](), 0
        for parameter in reversed(list(encoder.parameters())):
            if (count := count + parameter.numel()) > _MOST_WEIGHTS and tuned:
                break
            tuned.append(parameter.requires_grad_(True))
        self.updates = max(_FEWEST_UPDATES, _EPOCHS * len(self._rows) // _BATCH)
        has_batch_norms = any(isinstance(module, nn.BatchNorm2d) for module in encoder.modules())
        groups: list[dict[str, Any]] = [
            {"params": tuned, "pace": _RATE if has_batch_norms else _TRANSFORMER_RATE},
            {"params": self._linear.parameters(), "pace": _HEAD_RATE / sample.shape[1]},
        ]
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(groups, fused=True)

    def learning_rate(self, update: int) -> float:
        return warm_cosine(update, self.updates)

    def loss(self, chance: np.random.Generator) -> Tensor:
        rows = chance.choice(self._rows, _BATCH)
        logits = self._linear((self._vectors(rows, chance) - self._centre) / self._spread)
        return nn.functional.cross_entropy(logits, self._course.truth[rows].to(self._device))

    def softmax_weights(self) -> Tensor:
        """For unit vectors: (width + 1, labels), with the biases last. The model must be on the CPU."""
        weights = self._linear.weight.T / self._spread.cpu()[:, None]
        return torch.vstack([weights, self._linear.bias - self._centre.cpu() @ weights])

    def _vectors(self, rows: np.ndarray, chance: np.random.Generator) -> Tensor:
        pixels = torch.from_numpy(np.stack([self._view(row, chance) for row in rows])).to(self._device)
        # Its batch norms keep their statistics, which a batch this small would spoil.
        with lower_precision(self._device):
            (pooled,) = self._network.eval()(pixels)
        return nn.functional.normalize(pooled.float(), dim=1)

    def _view(self, row: int, chance: np.random.Generator) -> Picture:
        photo, side = Photo(self._course.paths[row]), self._network.encoder.spec.size
        boxes = [photo.box] if chance.random() < 0.5 else crop_boxes(photo)
        return photo.view(boxes[chance.integers(len(boxes))], side, side)[:, :: chance.choice([1, -1])]
