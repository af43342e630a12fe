"""Hands each model to its task's exporter, and joins what they write."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kinelens.baking import Order, check_distinct, copy_bundle
from kinelens.builtin import open_bundle, require_export_extra
from kinelens.bundle import Bundle, checkpoint_task, is_checkpoint
from kinelens.defaults import BUILT_IN, DETECTOR, EVENTS, FIND, LOCATE, PEOPLE, SALIENCY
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
    if len(models) == 1:
        _export(models[0], order, detector, detector_size)
        return
    for own in filter(None, (*models, detector)):
        check_distinct(Path(own).expanduser(), order.folder)
    with scratch_beside(order.folder) as scratch:
        for number, own in enumerate(models):
            finding = (detector, detector_size) if PEOPLE in tasks[str(own)] else (None, None)
            _export(own, replace(order, folder=scratch / str(number)), *finding)
        merge([Bundle.open(scratch / str(n)) for n in range(len(models))], order.folder, order.report)


def _tasks_in(model: PathLike) -> list[str]:
    """Without preparing a built-in."""
    if model in BUILT_IN:
        return [LOCATE if model == FIND else str(model)]
    folder = Path(model).expanduser()
    return (
        [str(checkpoint_task(folder))] if is_checkpoint(folder) else list(Bundle.open(folder).manifest.tasks)
    )


def _export(model: PathLike, order: Order, detector: PathLike | None, detector_size: int | None) -> None:
    folder, tasks = Path(model).expanduser(), _tasks_in(model)
    bundle = open_bundle(model) if model in BUILT_IN or not is_checkpoint(folder) else None

    def detectors() -> list[Bundle]:
        require_export_extra("Choosing a detector")
        from kinelens_export.people.detector import chosen_detector

        return chosen_detector(detector, detector_size, order)

    if bundle is not None:
        rest = {name: task for name, task in bundle.manifest.tasks.items() if name != DETECTOR}
        undetecting = Bundle(bundle.folder, Manifest.of(bundle.manifest.encoders, rest))
        copy_bundle([undetecting, *detectors()] if detector or detector_size else [bundle], order)
        return
    require_export_extra("Exporting a checkpoint")
    if PEOPLE in tasks:
        from kinelens_export.people.export import export_people

        export_people(folder, detectors, order)
    elif EVENTS in tasks:
        from kinelens_export.events.export import export_events

        export_events(folder, order)
    elif SALIENCY in tasks:
        from kinelens_export.saliency.export import export_saliency

        export_saliency(folder, order)
    else:
        from kinelens_export.locate.export import export_locate

        export_locate(folder, order)


def refuse_unless_people(tasks: Sequence[str], **options: object) -> None:
    refuse_foreign(options, dict.fromkeys(options, (PEOPLE,)), tasks)
