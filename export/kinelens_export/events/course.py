"""From labelled photos to what training needs: the labels, the truth and the folds."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from kinelens.cache import digest
from kinelens.errors import DataError
from kinelens.evaluation.events.dataset import read_photos
from kinelens.evaluation.readers.listing import quoted, some_of
from kinelens.evaluation.subsets import subsets_to_train_on
from kinelens.progress import say
from kinelens.training import TrainingOptions
from kinelens_export.folds import deal
from kinelens_export.footage import readable_images

_MOST_LABELS = 1000
# The SVM on Fisher vectors works from every pair of images.
_MOST_FOR_FISHER = 10_000


@dataclass(frozen=True)
class Course:
    paths: list[Path]
    contents: list[str]
    labels: list[str]
    truth: Tensor
    """Each photo's label, by its place."""
    folds: Tensor
    """-1 for the only photo of an event, which is never held out."""
    skipped: list[str]

    @property
    def identity(self) -> str:
        return digest([self.contents, self.truth.tolist(), self.folds.tolist()])


def prepare_course(data: Path, options: TrainingOptions) -> Course:
    known = read_photos(
        data, options.media_folder, lambda marks: subsets_to_train_on(marks, options.subset, "image")
    )
    labels = sorted({photo.label for photo in known.photos}, key=str.casefold)
    if not 1 < len(labels) <= _MOST_LABELS:
        advice = "Add a background of photos that show none." if len(labels) == 1 else "Check the labels."
        raise DataError(
            f"Training takes 2 to {_MOST_LABELS:,} events, and {data} has "
            f"{some_of(map(quoted, labels))}. {advice}"
        )
    if "local" in options.events_method[0] and len(known.photos) > _MOST_FOR_FISHER:
        raise DataError(
            f"Local features take at most {_MOST_FOR_FISHER:,} images, not {len(known.photos):,}. "
            "Use fewer, or --scenario tuned."
        )
    for note in known.notes:
        say(note)
    contents, skipped = readable_images([photo.path for photo in known.photos], options)
    # By content, so that neither the order of the images nor their names change the model.
    photos = sorted((contents[p.path], p.label, p.path) for p in known.photos if p.path in contents)
    distinct = Counter(label for _, label in {photo[:2] for photo in photos})
    if lost := [quoted(label) for label in labels if not distinct[label]]:
        raise DataError(f"No image of {some_of(lost)} can be read. Replace or remove those.")
    fold_of = deal({content: [label] for content, label, _ in photos}, options.seed)
    places = {label: place for place, label in enumerate(labels)}
    return Course(
        [path for _, _, path in photos],
        [content for content, _, _ in photos],
        labels,
        torch.tensor([places[label] for _, label, _ in photos]),
        torch.tensor([fold_of[content] if distinct[label] > 1 else -1 for content, label, _ in photos]),
        skipped,
    )
