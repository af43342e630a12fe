"""The networks of a model of events, as a device runs them."""

from kinelens.backends.base import Device
from kinelens.bundle import Bundle, damaged
from kinelens.manifest import EventsTask
from kinelens.network import Part
from kinelens.tasks.loading import batch_for

CLASSIFIER = "event_classifier"


def stream_name(role: str) -> str:
    return f"{role} stream"


def events_parts(bundle: Bundle, task: EventsTask, device: Device) -> list[Part]:
    graphs = {
        role: list(bundle.manifest.encoders[name].graphs.values()) for role, name in task.streams.items()
    }
    given = {
        f"{role}_{name}": t for role, own in graphs.items() for g in own for name, t in g.outputs.items()
    }
    classifier = task.graphs.get(CLASSIFIER)
    if classifier is None or any(given.get(name) != tensor for name, tensor in classifier.inputs.items()):
        raise damaged(bundle.folder, "it has no classifier that fits its streams")
    if classifier.output_shapes != [[len(task.labels) + task.rivals]]:
        raise damaged(bundle.folder, "its classifier was not made for the labels that it lists")
    rows = batch_for(device)
    streams = [Part(stream_name(role), own, rows, wide=True) for role, own in graphs.items()]
    return [*streams, Part(CLASSIFIER, [classifier], rows, exact=True)]
