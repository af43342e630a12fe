"""`kinelens train locate`."""

import shutil
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from kinelens.defaults import MIN_SCORE
from kinelens.manifest import Learned
from kinelens.training import Training, TrainingOptions
from kinelens_export.checkpoints import FORMAT_VERSION, check_replaceable
from kinelens_export.locate.checkpoint import Checkpoint, Config
from kinelens_export.locate.course import Course, prepare_course
from kinelens_export.locate.modern_recipe import ModernRecipe
from kinelens_export.locate.networks import build_networks, pytorch_detector
from kinelens_export.locate.paper_recipe import PaperRecipe
from kinelens_export.locate.validation import TIOUS, choose_threshold, mean_ap
from kinelens_export.quiet import borrowed_torch
from kinelens_export.training_loop import descend


def train_locate(data: Path, output: Path, options: TrainingOptions) -> Training:
    check_replaceable(output)
    with borrowed_torch(options.threads):
        course = prepare_course(data, options)
        networks = fresh_networks(course, options)
        learned, score = fit(networks, course, options)
        timeline = networks["timeline"]
        assert isinstance(timeline.embed, nn.Linear)
        timeline.embed = course.projection.folded_into(timeline.embed)
        spec, channels = course.encoder.spec if course.encoder else None, len(course.projection.mean)
        config = Config(
            FORMAT_VERSION, "locate", course.labels, course.rate, channels, learned, spec, course.input_kind
        )
        Checkpoint(config, networks, course.encoder).save(output)
    shutil.rmtree(course.progress_folder, ignore_errors=True)
    return Training(output, course.labels, learned.min_score, score)


def fresh_networks(course: Course, options: TrainingOptions) -> nn.ModuleDict:
    torch.default_generator.manual_seed(options.seed)
    return build_networks(
        options.temporal_arch, course.projection.matrix.shape[1], len(course.labels), course.anchors
    )


def fit(networks: nn.ModuleDict, course: Course, options: TrainingOptions) -> tuple[Learned, float | None]:
    """Trains in place, and also gives the held-out videos' mAP. They never choose the weights."""
    kind = PaperRecipe if options.temporal_arch == "paper" else ModernRecipe
    recipe = kind(networks, course.training, course.anchors, len(course.labels))
    recipe.updates = options.updates or recipe.updates
    learned = Learned(options.temporal_arch, course.anchors, MIN_SCORE, course.uses, course.tolerance)
    can_score = any(len(track.spans) for track in course.held_out)

    def score() -> float:
        return mean_ap(pytorch_detector(networks, learned), course.held_out)

    descend(
        recipe,
        course.progress_folder / "localizer",
        options,
        score=lambda: f"   validation mAP {100 * score():.1f}" if can_score else "",
    )
    threshold = choose_threshold(
        networks,
        learned,
        course.held_out if can_score else course.training + course.held_out,
    )
    learned = replace(learned, min_score=threshold)
    final = score() if can_score else None
    scored = (
        "" if final is None else f" Validation mAP over tIoU {TIOUS[0]} to {TIOUS[-1]}: {100 * final:.1f}."
    )
    options.report(f"Score threshold: {threshold:g}.{scored}")
    return learned, final
