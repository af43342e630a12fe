"""The networks of a model of saliency, as a device runs them."""

from kinelens.backends.base import Device
from kinelens.bundle import Bundle, damaged
from kinelens.manifest import SaliencyTask
from kinelens.network import Part
from kinelens.tasks.loading import batch_for

ENCODER, READOUT = "encoder", "readout"


def saliency_parts(bundle: Bundle, task: SaliencyTask, device: Device) -> list[Part]:
    """A paper's network is all encoder."""
    graphs, rows = list(bundle.manifest.encoders[task.encoder].graphs.values()), batch_for(device)
    parts, last = [Part(ENCODER, graphs, rows, wide=True)], graphs[-1]
    if readout := task.graphs.get(READOUT):
        if any(last.outputs.get(name) != tensor for name, tensor in readout.inputs.items()):
            raise damaged(bundle.folder, "its readout was not made for its encoder")
        parts.append(Part(READOUT, [last := readout], rows, exact=True, wide=True))
    if [len(shape) == 2 and min(shape) > 1 for shape in last.output_shapes] != [True]:
        raise damaged(bundle.folder, "it has no graph that gives a map")
    return parts
