"""From annotations to what training needs: the labels, the truth, the folds and the design."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from kinelens.cache import digest
from kinelens.defaults import ENCODER
from kinelens.errors import DataError, UsageError
from kinelens.evaluation.people.dataset import PeopleSet, read_people
from kinelens.evaluation.people.labels import LabelledImage
from kinelens.evaluation.people.metrics import truth_table
from kinelens.evaluation.readers.listing import quoted, some_of
from kinelens.evaluation.spelling import label_key
from kinelens.evaluation.subsets import subsets_to_train_on
from kinelens.files import fingerprint
from kinelens.manifest import Design
from kinelens.training import TrainingOptions
from kinelens_export.folds import deal
from kinelens_export.footage import MOST_IMAGES, note_media
from kinelens_export.image_encoders import load_encoder
from kinelens_export.map_encoder import SHARED_SIZE
from kinelens_export.people.encoders import Encoders

_MOST_LABELS = 1000


@dataclass(frozen=True)
class Course:
    images: list[LabelledImage]
    truth: Tensor
    """A row for each person, in the images' order."""
    folds: Tensor
    design: Design
    keypoints: list[LabelledImage]
    identity: str
    """Changes with any image or annotation."""


def prepare_course(data: Path, options: TrainingOptions) -> tuple[Course, Encoders]:
    known = read_people(
        data, options.media_folder, lambda marks: subsets_to_train_on(marks, options.subset, "image")
    )
    keypoints = PeopleSet([], [])
    if options.keypoints is not None:
        source = Path(options.keypoints).expanduser()
        keypoints = read_people(source, None, lambda marks: subsets_to_train_on(marks, None, "image"))
    contents = {image.path: fingerprint(image.path) for image in (*known.images, *keypoints.images)}
    # By content, so that neither the order of the images nor their names change the model.
    images, posed = (sorted(own.images, key=lambda image: contents[image.path]) for own in (known, keypoints))
    images = [image for image in images if image.people]
    people = [person for image in images for person in image.people]
    actions = sorted({action for person in people for action in person.actions or ()}, key=str.casefold)
    attributes = list(dict.fromkeys(name for person in known.people for name in person.attributes))
    _check_names(actions, attributes)
    truth = truth_table(people, actions, attributes)
    _check_truth(truth, actions + attributes)
    if options.rescore and not actions:
        raise UsageError("--rescore is for actions, and these people have only attributes. Leave it out.")

    encoders = _encoders(options)
    is_siglip = encoders.main.spec.library == "siglip"
    views: Literal["shared", "own", "warped"] = (
        "warped" if options.arch == "paper" else "own" if is_siglip else "shared"
    )
    parts = options.parts or ("detected" if posed else "strips")
    exclusive = bool(actions) and all(len(p.actions) == 1 for p in people if p.actions is not None)
    seen = list(dict.fromkeys(contents[image.path] for image in images))
    design = Design(views, parts, actions, attributes, exclusive, 0, options.rescore, seen)
    for image in images[:MOST_IMAGES]:
        note_media(image.path, contents[image.path])
    folds = _folds(images, contents, options.seed)
    described = [
        (contents[i.path], [(p.box.tolist(), str(p.joints)) for p in i.people]) for i in (*images, *posed)
    ]
    identity = digest([described, truth.tobytes().hex()])
    return Course(images, torch.from_numpy(truth).float(), folds, design, posed, identity), encoders


def _folds(images: list[LabelledImage], contents: dict[Path, str], seed: int) -> Tensor:
    fold_of = deal({contents[image.path]: sorted(image.people[0].actions or ()) for image in images}, seed)
    return torch.tensor([fold_of[contents[image.path]] for image in images for _ in image.people])


def _encoders(options: TrainingOptions) -> Encoders:
    is_paper = options.arch == "paper"
    main = load_encoder(
        str(options.encoder or ENCODER), options.image_size, lambda own: own if is_paper else SHARED_SIZE
    )
    has_pyramid = is_paper and options.keypoints is not None
    return Encoders(
        main, [], load_encoder(str(options.part_encoder or ENCODER), None) if has_pyramid else None
    )


def _check_names(actions: list[str], attributes: list[str]) -> None:
    if not (actions or attributes):
        raise DataError(
            "Nobody in the training images has an action or an attribute. Joints go in --keypoints."
        )
    if len(actions + attributes) > _MOST_LABELS:
        raise DataError(
            f"There are {len(actions + attributes):,} labels, and at most {_MOST_LABELS:,} can train."
        )
    keys = [label_key(attribute) for attribute in attributes]
    if alike := [quoted(name) for name, key in zip(attributes, keys, strict=True) if keys.count(key) > 1]:
        raise DataError(f"The attributes {some_of(alike)} are spelled alike. Join or rename them.")


def _check_truth(truth: np.ndarray, labels: list[str]) -> None:
    for value, who in ((0, "everyone"), (1, "nobody")):
        if odd := [quoted(label) for label, own in zip(labels, truth.T, strict=True) if value not in own]:
            raise DataError(
                f"In the training images, {who} who is labelled has {some_of(odd)}. A label needs people "
                "with and without it: write no for an attribute, or none for an action."
            )
