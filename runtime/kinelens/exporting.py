"""Hands each model to its task's exporter, and joins what they write."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from kinelens.baking import Order, check_distinct, copy_bundle
from kinelens.builtin import open_bundle, require_export_extra
from kinelens.bundle import Bundle, checkpoint_task, is_checkpoint
from kinelens.defaults import BUILT_IN, DETECTOR, FIND, LOCATE, PEOPLE, TASKS
from kinelens.errors import UsageError
from kinelens.files import PathLike, scratch_beside
from kinelens.manifest import Manifest
from kinelens.merging import check_mergeable, merge
from kinelens.tasks.settings import refuse_foreign


def export_models(
    models: Sequence[PathLike], order: Order, detector: PathLike | None, detector_size: int | None
) -> None:
    if not models or len(tasks := {str(own): _tasks_in(own) for own in models}) < len(models):
        raise UsageError("Name each checkpoint, bundle or built-in to export once.")
    check_mergeable(tasks)
    every = [task for own in tasks.values() for task in own]
    refuse_unless_people(every, detector=detector, detector_size=detector_size)
    order = replace(order, detector=detector, detector_size=detector_size)
    if len(models) == 1:
        _export(models[0], order)
        return
    for own in filter(None, (*models, detector)):
        check_distinct(Path(own).expanduser(), order.folder)
    with scratch_beside(order.folder) as scratch:
        for number, own in enumerate(models):
            _export(own, replace(order, folder=scratch / str(number)))
        merge([Bundle.open(scratch / str(n)) for n in range(len(models))], order.folder, order.report)


def _tasks_in(model: PathLike) -> list[str]:
    """Without preparing a built-in."""
    if model in BUILT_IN:
        return [LOCATE if model == FIND else str(model)]
    folder = Path(model).expanduser()
    return (
        [str(checkpoint_task(folder))] if is_checkpoint(folder) else list(Bundle.open(folder).manifest.tasks)
    )


def _export(model: PathLike, order: Order) -> None:
    if model in BUILT_IN or not is_checkpoint(folder := Path(model).expanduser()):
        copy_bundle(_with_detector(open_bundle(model), order), order)
        return
    require_export_extra("Exporting a checkpoint")
    # If the config names no task, opening it as a localizer's tells what is wrong.
    task = named if (named := checkpoint_task(folder)) in TASKS else LOCATE
    import_module(f"kinelens_export.{task}.export").export_checkpoint(folder, order)


def _with_detector(bundle: Bundle, order: Order) -> list[Bundle]:
    """One that the order names takes the place of the bundle's own."""
    if PEOPLE not in bundle.manifest.tasks or not (order.detector or order.detector_size):
        return [bundle]
    require_export_extra("Choosing a detector")
    from kinelens_export.people.detector import chosen_detector

    rest = {name: task for name, task in bundle.manifest.tasks.items() if name != DETECTOR}
    undetecting = Bundle(bundle.folder, Manifest.of(bundle.manifest.encoders, rest))
    return [undetecting, *chosen_detector(order.detector, order.detector_size, order)]


def refuse_unless_people(tasks: Sequence[str], **options: object) -> None:
    refuse_foreign(options, dict.fromkeys(options, (PEOPLE,)), tasks)
