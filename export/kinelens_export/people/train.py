"""`kinelens train people`."""

import copy
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from kinelens.backends import reference_backend
from kinelens.cache import cache_folder, digest
from kinelens.defaults import MIN_SCORE, PEOPLE
from kinelens.formats import counted
from kinelens.tasks.people.networks import ENCODER, PYRAMID_ENCODER
from kinelens.tasks.people.sight import Sight
from kinelens.training import Training, TrainingOptions
from kinelens_export.checkpoints import FORMAT_VERSION, check_replaceable
from kinelens_export.people.checkpoint import Checkpoint, Config, Networks
from kinelens_export.people.course import Course, prepare_course
from kinelens_export.people.encoders import Encoders, loaded
from kinelens_export.people.extraction import describing_looker, extract
from kinelens_export.people.fine_tuning import FineTuning
from kinelens_export.people.fitting import fit_classifier
from kinelens_export.people.poselets import PoseletRecipe
from kinelens_export.people.poses import Examples
from kinelens_export.people.pyramid_poselets import PyramidRecipe
from kinelens_export.people.words import name_vectors
from kinelens_export.quiet import borrowed_torch
from kinelens_export.training_loop import Recipe, choose_device, descend


def train_people(data: Path, output: Path, options: TrainingOptions) -> Training:
    check_replaceable(output)
    with borrowed_torch(options.threads):
        torch.default_generator.manual_seed(options.seed)
        trainer = _Trainer(*prepare_course(data, options), options)
        score = trainer.train()
        trainer.checkpoint().save(output)
    shutil.rmtree(trainer.progress_folder, ignore_errors=True)
    design = trainer.course.design
    return Training(output, design.actions + design.attributes, MIN_SCORE, score)


class _Trainer:
    def __init__(self, course: Course, encoders: Encoders, options: TrainingOptions) -> None:
        self.course, self._encoders, self._options = course, encoders, options
        self._tuning = None if (tuning := options.tuning_for(PEOPLE)) == "none" else tuning
        self._device = choose_device(options.device)
        self._networks = Networks(course.design, encoders)
        self._examples = Examples(course.keypoints, options.seed) if course.keypoints else None
        weights = [encoder.identity() for encoder in encoders.modules().values() if encoder]
        settings = [asdict(course.design), self._tuning, options.updates, options.seed]
        self.progress_folder = cache_folder("training", digest([course.identity, weights, settings]))

    def train(self) -> float | None:
        course, report, is_paper = self.course, self._options.report, self.course.design.views == "warped"
        labels = [
            counted(len(course.design.actions), "action"),
            counted(len(course.design.attributes), "attribute"),
        ]
        report(
            f"{len(course.truth):,} people in {counted(len(course.images), 'image')}: {' and '.join(labels)}"
        )
        # The paper's parts have an encoder of their own. Ours read the maps, which fine-tuning changes.
        for step in (self._learn_parts, self._tune) if is_paper else (self._tune, self._learn_parts):
            step()
        report("Encoding the people")
        features, _ = self._extract()
        has_names = course.design.views == "own" and course.design.actions
        names = name_vectors(str(self._options.encoder), course.design.actions) if has_names else None
        report("Fitting the classifier")
        trusted = course.folds == 0 if self._tuning else torch.ones(len(course.folds), dtype=torch.bool)
        score = fit_classifier(
            self._networks, course, features, None if names is None else torch.from_numpy(names), trusted
        )
        if score is not None:
            report(f"Cross-validated mAP: {100 * score:.1f}")
        return score

    def checkpoint(self) -> Checkpoint:
        encoders = self._encoders
        pyramid = encoders.pyramid.spec if encoders.pyramid else None
        config = Config(
            FORMAT_VERSION, "people", self.course.design, encoders.main.spec, len(encoders.parts), pyramid
        )
        return Checkpoint(config, self._networks, encoders)

    def _extract(self) -> tuple[Tensor, Sight]:
        design, options = self.course.design, self._options
        bundles = self._encoders.exported(design, "fp32", options.report)
        looker = describing_looker(
            design, bundles, self._networks, self._encoders.main.spec.size, options.threads
        )
        return extract(looker, self.course.images, design, options)

    def _descend(self, recipe: Recipe, name: str) -> None:
        recipe.updates = self._options.updates or recipe.updates
        descend(recipe, self.progress_folder / name, self._options)
        recipe.model.cpu().eval().requires_grad_(False)

    def _learn_parts(self) -> None:
        if self._examples is None:
            return
        networks, options, backend = self._networks, self._options, reference_backend(self._options.threads)
        name = PYRAMID_ENCODER if networks.pyramid_poselets else ENCODER
        bundle = self._encoders.exported(self.course.design, "fp32", options.report)[name]
        encode = backend.device.step(name, loaded({name: bundle}, backend)[name].split()[0])
        options.report(f"Learning the parts of {len(self._examples):,} people")
        with ThreadPoolExecutor(backend.device.lanes) as pool:
            if networks.pyramid_poselets:
                recipe: Recipe = PyramidRecipe(
                    networks.pyramid_poselets, self._examples, encode, pool, options.seed, options.updates
                )
            else:
                assert networks.neck and networks.poselets
                side = self._encoders.main.spec.size
                recipe = PoseletRecipe(networks.neck, networks.poselets, self._examples, encode, side, pool)
            self._descend(recipe, "parts")

    def _tune(self) -> None:
        if self._tuning is None:
            return
        design, joint, found = self.course.design, self._tuning == "joint", None
        if joint and design.views == "warped" and design.parts != "none":
            found = self._extract()[1] if design.parts == "detected" else None
            self._encoders = replace(
                self._encoders, parts=[copy.deepcopy(self._encoders.main) for _ in range(3)]
            )
        self._options.report(f"Fine-tuning on {self._device.type}")
        # One fold stays unseen, since scores on the rest would be too good to calibrate on.
        rows = torch.nonzero((self.course.folds != 0) | (self.course.folds == 0).all())[:, 0]
        streams = [self._encoders.main, *self._encoders.parts]
        self._descend(FineTuning(streams, self.course, rows, joint, found, self._device), "encoder")
