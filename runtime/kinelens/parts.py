"""Lists the networks of a bundle as a device will run them, for whatever checks, times or builds them."""

from kinelens.backends.base import Backend, Device
from kinelens.bundle import Bundle, damaged
from kinelens.defaults import DETECTOR, TASKS
from kinelens.encoder import part_of
from kinelens.manifest import (
    DetectorTask,
    EventsTask,
    PeopleTask,
    SaliencyTask,
    Task,
    TrainedTask,
    encoders_of,
)
from kinelens.network import Part
from kinelens.tasks.events.networks import events_parts
from kinelens.tasks.locate.tcn.locator import localizer_parts
from kinelens.tasks.people.networks import detector_parts, people_parts
from kinelens.tasks.saliency.networks import saliency_parts


def task_of(bundle: Bundle) -> Task:
    """The one that the bundle is for."""
    for name in (*TASKS, DETECTOR):
        if name in bundle.manifest.tasks:
            return bundle.manifest.tasks[name]
    raise damaged(bundle.folder, "it has no task")


def _parts_of(bundle: Bundle, task: Task, device: Device) -> list[Part]:
    if isinstance(task, PeopleTask):
        return people_parts(bundle, task)
    if isinstance(task, EventsTask):
        return events_parts(bundle, task, device)
    if isinstance(task, SaliencyTask):
        return saliency_parts(bundle, task, device)
    if isinstance(task, DetectorTask):
        return detector_parts(bundle, task)
    parts = [part_of(bundle.manifest.encoders[name], device) for name in encoders_of(task)]
    return parts + (localizer_parts(bundle, task) if isinstance(task, TrainedTask) else [])


def all_parts(bundle: Bundle, device: Device) -> list[Part]:
    return [part for task in bundle.manifest.tasks.values() for part in _parts_of(bundle, task, device)]


def main_parts(bundle: Bundle, device: Device) -> list[Part]:
    """Those where the time goes: the image encoder, if there is one."""
    parts = _parts_of(bundle, task := task_of(bundle), device)
    return parts if task.encoder is None else parts[:1]


def precisions_of(bundle: Bundle, backend: Backend) -> list[str]:
    return main_parts(bundle, backend.device)[0].precisions(backend)


def parts_at(bundle: Bundle, backend: Backend, precision: str) -> list[tuple[Part, str]]:
    """Each part, and its own precision when the model's is `precision`."""
    return [(part, part.nearest(backend, precision)) for part in all_parts(bundle, backend.device)]
