"""Takes one stream through training: any fine-tuning, then each photo's representations."""

from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor, nn

from kinelens.cache import cache_folder, digest
from kinelens.encoder import POOLED
from kinelens.training import TrainingOptions
from kinelens_export.events.course import Course
from kinelens_export.events.encoders import exported_stream
from kinelens_export.events.extraction import encoded
from kinelens_export.events.fine_tuning import FineTuning
from kinelens_export.events.fisher import FisherEncoder
from kinelens_export.events.head import MAPS, Term
from kinelens_export.image_encoders import ImageEncoder, map_shapes
from kinelens_export.training_loop import choose_device, descend

_CELLS_TO_FIT_ON = 50_000


@dataclass
class Stream:
    role: str
    encoder: ImageEncoder
    names: Tensor | None = None
    """What the labels' own words look for in the global vector: (width + 1, labels)."""
    softmax: Tensor | None = None
    """The weights that fine-tuning learned."""
    fisher: FisherEncoder | None = None
    vectors: dict[Term, Tensor] = field(default_factory=dict)
    """Each is (copies, photos, width), of unit length. A second copy is of the mirror images."""

    def tune(self, course: Course, options: TrainingOptions) -> Path:
        """Gives the file that it resumes from."""
        device = choose_device(options.device)
        options.report(f"Fine-tuning the {self.role} stream on {device.type}")
        key = digest([course.identity, self.encoder.identity(), options.updates, options.seed])
        recipe, state = FineTuning(self.encoder, course, device), cache_folder("training") / f"events-{key}"
        recipe.updates = options.updates or recipe.updates
        descend(recipe, state, options)
        recipe.model.cpu().eval().requires_grad_(False)
        self.softmax = recipe.softmax_weights()
        return state

    @torch.no_grad()
    def describe(self, course: Course, with_maps: bool, options: TrainingOptions) -> None:
        bundle = exported_stream(self.role, self.encoder, with_maps, options.report)
        options.report(f"Encoding the images for the {self.role} stream")
        photos = encoded(bundle, course.paths, not with_maps, options)
        if with_maps:
            rows, columns, _ = map_shapes(self.encoder, self.encoder.spec.size, self.encoder.spec.size, 1)[-1]
            # The photos are in the order of their hashes, so the first are a random sample.
            sample = list(islice(photos, _CELLS_TO_FIT_ON // (rows * columns)))
            options.report("Fitting the PCA and the Gaussian mixture")
            self.fisher = FisherEncoder.fitted([outputs[0][MAPS] for outputs in sample], options.seed)
            photos = chain(sample, photos)
        for row, copies in enumerate(photos):
            for copy, outputs in enumerate(copies):
                for term, vector in self.represent(outputs).items():
                    if term not in self.vectors:
                        self.vectors[term] = torch.empty(len(copies), len(course.paths), term.width)
                    self.vectors[term][copy, row] = vector[0]

    def represent(self, outputs: dict[str, Tensor]) -> dict[Term, Tensor]:
        vectors = {
            Term(self.role, outputs[POOLED].shape[1], None): nn.functional.normalize(outputs[POOLED], dim=1)
        }
        if self.fisher is not None:
            vectors[Term(self.role, self.fisher.shape.length, self.fisher.shape)] = self.fisher(outputs[MAPS])
        return vectors
