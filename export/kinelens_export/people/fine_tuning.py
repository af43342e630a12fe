"""Fine-tunes the encoder on the whole box alone, or jointly on it and its parts, under one loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from kinelens.media.images import Photo
from kinelens.media.scaling import Picture
from kinelens.tasks.people.boxes import Boxes, clipped, mirrored, relative, sizes
from kinelens.tasks.people.sight import PRESENT, Sight, fixed_regions
from kinelens.tasks.people.views import own_views, shared_views
from kinelens_export.image_encoders import ImageEncoder
from kinelens_export.people.classifier import describe_regions
from kinelens_export.people.course import Course
from kinelens_export.people.linear import cross_entropy
from kinelens_export.training_loop import standardised_head, warm_cosine

_BATCH, _EPOCHS, _FEWEST_UPDATES = 16, 4, 100
_LEARNING_RATE = 5e-5
_JITTER = 0.06


class FineTuning:
    gradient_limit: float | None = 1.0

    def __init__(
        self,
        streams: Sequence[ImageEncoder],
        course: Course,
        rows: Tensor,
        joint: bool,
        found: Sight | None,
        device: torch.device,
    ) -> None:
        """It sees only these `rows` of the people. For the paper's network, parts are `found` already."""
        self._streams, self._course, self._found, self._device = streams, course, found, device
        self._rows, self._design = rows.numpy(), course.design
        self._people = [(image, place) for image in course.images for place in range(len(image.people))]
        self._regions = len(streams) if self._design.views == "warped" or not joint else self._design.regions
        with torch.no_grad():
            width = self._features(self._rows[:1], np.random.default_rng(0), torch.device("cpu")).shape[1]
        self._head = standardised_head(width, course.truth.shape[1])
        self.model = nn.ModuleList([*streams, self._head]).to(device).requires_grad_(True)
        self.updates = max(_FEWEST_UPDATES, _EPOCHS * len(rows) // _BATCH)
        self.optimiser: torch.optim.Optimizer = torch.optim.AdamW(self.model.parameters(), _LEARNING_RATE)

    def learning_rate(self, update: int) -> float:
        return _LEARNING_RATE * warm_cosine(update, self.updates)

    def loss(self, chance: np.random.Generator) -> Tensor:
        rows, actions = chance.choice(self._rows, _BATCH), len(self._design.actions)
        logits = self._head(self._features(rows, chance, self._device))
        truth = self._course.truth[rows].to(self._device)
        doing = cross_entropy(logits[:, :actions], truth[:, :actions], exclusive=self._design.exclusive)
        return (doing + cross_entropy(logits[:, actions:], truth[:, actions:], exclusive=False)) / _BATCH

    def _features(self, rows: np.ndarray, chance: np.random.Generator, device: torch.device) -> Tensor:
        columns = zip(*(self._example(row, chance) for row in rows), strict=True)
        pictures, boxes, presence = (torch.from_numpy(np.stack(column)).to(device) for column in columns)
        # Their batch norms keep their statistics, which a batch this small would spoil.
        streams, squared = [stream.eval() for stream in self._streams], self._design.views == "shared"
        if self._design.views == "warped":
            regions = torch.stack([stream(pictures[:, box]) for box, stream in enumerate(streams)], dim=1)
        else:
            planes = streams[0].maps(pictures[:, 0])[-1].permute(0, 3, 1, 2)
            values, side = planes * planes.abs() if squared else planes, planes.shape[2]
            pooled = roi_align(values, list(boxes.float()), 1 if squared else side, side, aligned=True)
            pooled = pooled if squared else streams[0].network.head(pooled.flatten(2).transpose(1, 2))
            regions = pooled.reshape(len(rows), self._regions, -1)
        return describe_regions(regions, presence.float(), squared=squared)

    def _example(self, row: int, chance: np.random.Generator) -> tuple[Picture, Boxes, Boxes]:
        """The views, the regions in fractions of the first, and whether each region is there."""
        image, place = self._people[row]
        photo, people = Photo(image.path), image.boxes
        whole, presence = np.array(photo.box, np.float64), np.ones(self._regions)
        if self._design.views == "warped":
            views = regions = fixed_regions(self._design, people[[place]], whole)[0, : self._regions]
            if self._found is not None:
                presence[:] = self._found.presence[row, : self._regions] >= PRESENT
                views = np.where(presence[:, None], self._found.regions[row, : self._regions], regions)
        else:
            plan = own_views if self._design.views == "own" or chance.random() < 0.5 else shared_views
            view = next(view for view in plan(people, whole) if place in view.people)
            regions = fixed_regions(self._design, people[view.people], view.contexts)[view.people == place][0]
            views, regions = view.box[None], regions[: self._regions]
        views = clipped(
            views + np.tile(sizes(views), 2) * chance.uniform(-_JITTER, _JITTER, views.shape), whole
        )
        side, boxes = self._streams[0].spec.size, relative(regions, views[0]).clip(0, 1)
        pictures = np.stack([photo.view(view, side, side) for view in views.tolist()])
        return (
            (pictures[:, :, ::-1], mirrored(boxes, 1), presence)
            if chance.random() < 0.5
            else (pictures, boxes, presence)
        )
