"""The networks of a model of people and of its detector, as a device runs them."""

from collections.abc import Mapping

from kinelens.bundle import Bundle, damaged
from kinelens.defaults import PARTS
from kinelens.manifest import Design, DetectorTask, Encoder, Graph, PeopleTask
from kinelens.network import Part

ENCODER, PYRAMID_ENCODER = "encoder", "pyramid encoder"
PART_ENCODERS = tuple(f"{part} encoder" for part in PARTS)
AT_ONCE = 64
"""The most people in one step of a GPU."""


def encoder_part(name: str, encoder: Encoder, regions: int = 1) -> Part:
    return Part(name, list(encoder.graphs.values()), 1, regions=regions, wide=True)


def graph_lengths(design: Design) -> dict[str, int]:
    """The graphs that follow the encoders, and the most rows that each is given."""
    people = 1 if design.views == "own" else AT_ONCE
    if design.parts != "detected":
        return {"people_classifier": people}
    finders = {"pyramid_poselets": 1} if design.views == "warped" else {"neck": 1, "poselets": people}
    return {**finders, "people_classifier": people}


def people_parts(bundle: Bundle, task: PeopleTask) -> list[Part]:
    design, encoders, lengths = task.design, bundle.manifest.encoders, graph_lengths(task.design)
    has_pyramid = "pyramid_poselets" in lengths
    if set(task.graphs) != set(lengths) or has_pyramid != (task.pyramid_encoder is not None):
        raise damaged(bundle.folder, "it does not list the graphs that its design needs")
    _check_classifier(bundle, task.graphs["people_classifier"], design)
    if not (_warping_fits if design.views == "warped" else _pooling_fits)(task, encoders):
        raise damaged(bundle.folder, "its graphs were not made for its encoder")
    regions = 1 if design.views == "warped" else design.regions * lengths["people_classifier"]
    parts = [encoder_part(ENCODER, encoders[task.encoder], regions)]
    parts += [
        encoder_part(n, encoders[own]) for n, own in zip(PART_ENCODERS, task.part_encoders, strict=False)
    ]
    if task.pyramid_encoder is not None:
        parts.append(encoder_part(PYRAMID_ENCODER, encoders[task.pyramid_encoder]))
    return parts + [
        Part(name, [task.graphs[name]], longest, exact=True, wide=name == "pyramid_poselets")
        for name, longest in lengths.items()
    ]


def _check_classifier(bundle: Bundle, graph: Graph, design: Design) -> None:
    rows = [shape[:1] for shape in graph.input_shapes]
    if (rows, graph.output_shapes) != ([[design.regions]] * 2, [[design.columns]]):
        raise damaged(bundle.folder, "its classifier was not made for the labels and parts that it lists")


def _warping_fits(task: PeopleTask, encoders: Mapping[str, Encoder]) -> bool:
    widths = {encoders[name].width for name in (task.encoder, *task.part_encoders)}
    filters = task.graphs.get("pyramid_poselets")
    return len(widths) == 1 and None not in widths and (filters is None or len(filters.inputs) == 1)


def _pooling_fits(task: PeopleTask, encoders: Mapping[str, Encoder]) -> bool:
    trunk, *head = encoders[task.encoder].graphs.values()
    maps, regions = [shape for shape in trunk.output_shapes if len(shape) == 3], task.design.regions
    if not maps or not all(maps[-1]) or [(len(g.inputs), len(g.outputs)) for g in head] not in ([], [(1, 1)]):
        return False
    if task.design.parts != "detected":
        return True
    neck, poselets = task.graphs["neck"], task.graphs["poselets"]
    return (
        neck.input_shapes == maps
        and len(neck.output_shapes[0]) == 3
        and all(neck.output_shapes[0])
        and (len(poselets.inputs), poselets.output_shapes) == (2, [[regions, 5], [regions]])
    )


def detector_parts(bundle: Bundle, task: DetectorTask) -> list[Part]:
    if set(task.graphs) != {"detections"}:
        raise damaged(bundle.folder, "it does not list the graphs of a detector")
    encoder, graph = bundle.manifest.encoders[task.encoder], task.graphs["detections"]
    count = graph.output_shapes[0][:1]
    if not count or (graph.input_shapes, graph.output_shapes) != (
        encoder.output_shapes,
        [count, [*count, 4]],
    ):
        raise damaged(bundle.folder, "its detector's graphs were not made for each other")
    return [encoder_part("detector", encoder), Part("detections", [graph], 1, exact=True, wide=True)]
