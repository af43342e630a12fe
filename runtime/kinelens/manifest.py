"""The contents of a bundle's manifest.json; docs/bundles.md describes each field."""

import json
import math
import types
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from kinelens.defaults import (
    DETECTOR,
    EVENTS,
    LOCATE,
    MAX_FEATURE_FPS,
    MAX_FPS,
    MIN_FPS,
    PEOPLE,
    SALIENCY,
    Arch,
    InputKind,
    Parts,
    SaliencyArch,
)

FORMAT_VERSION = 4
GRAPH_SUFFIX = ".onnx"
MAX_ANCHOR_STEPS = 4096
MAX_TENSOR_VALUES = 1 << 26
MAX_INPUT_SIDE = 4096
MAX_LABELS = 4096
_MOST_AXES = 4
_MOST_STEP_ROWS = 1 << 30
_LONGEST_NAME = 255  # bytes

VideoUse = Literal["training", "threshold"]
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class StoredFile:
    name: str
    sha256: str

    def __post_init__(self) -> None:
        is_plain = self.name.isprintable() and not set(self.name) & set("/\\:")
        if self.name in ("", ".", "..") or not is_plain or len(self.name.encode()) > _LONGEST_NAME:
            raise ValueError(f"{self.name!r:.80} is not a plain file name")


@dataclass(frozen=True)
class Tensor:
    dtype: Literal["uint8", "int64", "float32"]
    shape: list[int]  # of one item: the batch axis is left out

    def __post_init__(self) -> None:
        if len(self.shape) > _MOST_AXES or min(self.shape, default=0) < 0:
            raise ValueError(f"a tensor cannot have the shape {self.shape!r:.60}")
        if math.prod(filter(None, self.shape)) > MAX_TENSOR_VALUES:
            raise ValueError(
                f"a tensor of shape {self.shape} is over the limit of {MAX_TENSOR_VALUES:,} values"
            )


@dataclass(frozen=True)
class Variant:
    precision: str
    file: StoredFile
    backends: list[str]
    loss: float  # against PyTorch: half the squared relative error, which is 1 - cosine for unit vectors

    def __post_init__(self) -> None:
        # Back ends choose a parser by the name, and a bundle checks a file's content by it.
        if not self.file.name.endswith(GRAPH_SUFFIX) or self.file.name == GRAPH_SUFFIX:
            raise ValueError(f"the graph {self.file.name!r} is not an {GRAPH_SUFFIX} file")


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    variants: list[Variant]
    reference: StoredFile

    def __post_init__(self) -> None:
        if not (self.inputs and self.variants and {t.dtype for t in self.outputs.values()} == {"float32"}):
            raise ValueError("a graph needs inputs, outputs of float32 and a variant")

    @property
    def input_shapes(self) -> list[list[int]]:
        return [tensor.shape for tensor in self.inputs.values()]

    @property
    def output_shapes(self) -> list[list[int]]:
        return [tensor.shape for tensor in self.outputs.values()]


@dataclass(frozen=True)
class Encoder:
    """Graphs that run in order, each fed by name from those before it."""

    weights: str
    input_kind: Literal[InputKind, "text"]
    preprocessing: Literal["stretch-bicubic-rgb", "crop-bilinear-rgb", "siglip-sentencepiece"]
    graphs: dict[str, Graph]
    tokenizer: StoredFile | None

    def __post_init__(self) -> None:
        if not self.graphs:
            raise ValueError("an encoder has no graphs to run")
        (first, *others), shape = self.trunk.inputs.values(), self.input_shape
        usual = ("int64", shape[:1]) if self.input_kind == "text" else ("uint8", (*shape[:2], 3))
        if others or (first.dtype, shape) != usual or len(shape) not in (1, 3):
            raise ValueError(f"an encoder of {self.input_kind} cannot take {first.dtype} of shape {shape}")
        if not all(0 < side <= MAX_INPUT_SIDE for side in shape):
            raise ValueError(
                f"each side of an encoder's input must be from 1 to {MAX_INPUT_SIDE}, not {shape}"
            )
        given = dict(self.trunk.inputs)
        for name, graph in self.graphs.items():
            if any(given.get(own) != tensor for own, tensor in graph.inputs.items()):
                raise ValueError(f"the graph {name!r} takes what no graph before it gives")
            given |= graph.outputs

    @property
    def trunk(self) -> Graph:
        """The first graph, whose variants are the encoder's. Any later ones are small, and in fp32."""
        return next(iter(self.graphs.values()))

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(next(iter(self.trunk.inputs.values())).shape)

    @property
    def output_shapes(self) -> list[list[int]]:
        return next(reversed(self.graphs.values())).output_shapes

    @property
    def width(self) -> int | None:
        """Of its pooled vector, if it gives one. That is its first output."""
        return (shape[0] or None) if len(shape := self.output_shapes[0]) == 1 else None

    def with_variants(self, variants: list[Variant]) -> "Encoder":
        return replace(
            self, graphs={**self.graphs, next(iter(self.graphs)): replace(self.trunk, variants=variants)}
        )


@dataclass(frozen=True)
class PhraseTask:
    method: Literal["phrases"]
    encoder: str
    text_encoder: str | None  # present until labels are baked in
    graphs: dict[str, Graph]
    arrays: StoredFile
    labels: list[str]
    rate: float
    look_ahead: float

    def __post_init__(self) -> None:
        check_rate(self.rate, from_features=False)


@dataclass(frozen=True)
class Anchors:
    """Where a trained localizer looks. Everything is counted in steps, each the mean of `step_rows` rows."""

    step_rows: int
    lengths: list[float]
    strides: list[int]
    """For each length, the distance between two anchors."""
    reach: int
    """How far from a step the timeline graph may read."""
    delay: int | None
    """If set, nothing later than this after a segment's end has a say in it."""

    def __post_init__(self) -> None:
        sizes = [*self.lengths, *self.strides, self.reach + 1, 1 if self.delay is None else self.delay]
        if not 0 < len(self.lengths) == len(self.strides) <= 64 or not 0 < self.step_rows < _MOST_STEP_ROWS:
            raise ValueError("the anchors' lengths, strides and step do not fit together")
        if not all(1 <= size <= MAX_ANCHOR_STEPS for size in [*sizes, math.lcm(*self.strides)]):
            raise ValueError(f"the anchors' sizes must be from 1 to {MAX_ANCHOR_STEPS} steps")


@dataclass(frozen=True)
class Learned:
    """What training settled, besides the weights. A checkpoint and its bundle hold the same."""

    arch: Arch
    anchors: Anchors
    min_score: float
    videos: dict[str, VideoUse]
    """By the SHA-256 of each file."""
    tolerance: float | None = None
    """The loss in its encoder that is still small beside how much the features change within a video."""

    def __post_init__(self) -> None:
        _check_score(self.min_score)


@dataclass(frozen=True)
class TrainedTask:
    method: Literal["trained"]
    encoder: str | None  # none if it reads features from .npy files
    graphs: dict[str, Graph]
    labels: list[str]
    rate: float
    look_ahead: float | None  # none if it needs the whole video
    learned: Learned

    def __post_init__(self) -> None:
        check_rate(self.rate, from_features=self.encoder is None)


@dataclass(frozen=True)
class Design:
    """How a model of people looks at them, and what it tells. A checkpoint and its bundle hold the same."""

    views: Literal["shared", "own", "warped"]
    """What is encoded: the picture or a tile, for all in it; each person's surroundings; or every box."""
    parts: Parts
    actions: list[str]
    attributes: list[str]
    exclusive: bool
    """Whether a person's actions share one probability."""
    rivals: int
    """How many unnamed actions share it too."""
    rescores: bool
    images: list[str]
    """The training images, by the start of each file's SHA-256."""

    def __post_init__(self) -> None:
        check_labels(self.actions)
        check_labels(self.attributes)
        if self.rivals < 0 or (self.rivals and self.rescores):
            raise ValueError(f"this design cannot have {self.rivals} rivals")

    @property
    def has_context(self) -> bool:
        return self.views != "warped" or self.rescores

    @property
    def regions(self) -> int:
        """How many boxes describe a person: the whole one, any parts, then any context."""
        return 1 + 3 * (self.parts != "none") + self.has_context

    @property
    def columns(self) -> int:
        """The classifier's outputs: actions, attributes, then rivals or the scene's actions."""
        return len(self.actions) * (1 + self.rescores) + len(self.attributes) + self.rivals


@dataclass(frozen=True)
class PeopleTask:
    method: Literal["wholes-and-parts"]
    encoder: str
    part_encoders: list[str]  # none, unless each part has a stream of its own
    pyramid_encoder: str | None
    graphs: dict[str, Graph]
    arrays: StoredFile
    rate: float
    design: Design

    def __post_init__(self) -> None:
        check_rate(self.rate, from_features=False)


@dataclass(frozen=True)
class DetectorTask:
    method: Literal["detector"]
    encoder: str
    graphs: dict[str, Graph]
    min_score: float

    def __post_init__(self) -> None:
        _check_score(self.min_score)


@dataclass(frozen=True)
class EventsTask:
    method: Literal["object-scene"]
    streams: dict[str, str]
    """The encoder of the "object" stream, the "scene" stream or both, the slower first."""
    graphs: dict[str, Graph]
    labels: list[str]
    rivals: int
    """How many more logits there are, which all count for the last label."""
    rate: float
    images: list[str]
    """The training images, by the start of each file's SHA-256."""

    def __post_init__(self) -> None:
        check_rate(self.rate, from_features=False)
        check_labels(self.labels)
        if not (self.streams and self.labels) or self.rivals < 0:
            raise ValueError("a model of events needs a stream and labels")

    @property
    def encoder(self) -> str:
        return next(iter(self.streams.values()))


@dataclass(frozen=True)
class SaliencyTask:
    method: Literal["saliency"]
    encoder: str
    graphs: dict[str, Graph]  # none if the encoder gives the map itself
    arch: SaliencyArch
    rate: float
    images: list[str]

    def __post_init__(self) -> None:
        check_rate(self.rate, from_features=False)


Task = PhraseTask | TrainedTask | PeopleTask | DetectorTask | EventsTask | SaliencyTask
_KINDS = {
    LOCATE: (PhraseTask, TrainedTask),
    PEOPLE: (PeopleTask,),
    DETECTOR: (DetectorTask,),
    EVENTS: (EventsTask,),
    SALIENCY: (SaliencyTask,),
}
_FIRST_FORMATS = {LOCATE: 2, PEOPLE: 3, DETECTOR: 3, EVENTS: 4, SALIENCY: 4}


def encoders_of(task: Task) -> list[str]:
    names = [task.encoder]
    if isinstance(task, PhraseTask):
        names.append(task.text_encoder)
    elif isinstance(task, PeopleTask):
        names += [*task.part_encoders, task.pyramid_encoder]
    elif isinstance(task, EventsTask):
        return list(task.streams.values())
    return [name for name in names if name is not None]


def check_rate(rate: float, *, from_features: bool) -> None:
    most = MAX_FEATURE_FPS if from_features else MAX_FPS
    if not MIN_FPS <= rate <= most:
        raise ValueError(f"a task's rate must be from {MIN_FPS:g} to {most:g}, not {rate:g}")


def check_labels(labels: list[str]) -> None:
    """Results have a key for each."""
    if len(labels) > MAX_LABELS:
        raise ValueError(f"{len(labels):,} labels are over the limit of {MAX_LABELS:,}")
    if len(set(labels)) < len(labels):
        raise ValueError(f"the label {Counter(labels).most_common(1)[0][0]!r:.60} is listed twice")


def _check_score(score: float) -> None:
    if not 0 <= score <= 1:
        raise ValueError(f"min_score must be from 0 to 1, not {score:g}")


@dataclass(frozen=True)
class Manifest:
    format: int
    encoders: dict[str, Encoder]
    tasks: dict[str, Task]

    @classmethod
    def of(cls, encoders: dict[str, Encoder], tasks: dict[str, Task]) -> "Manifest":
        """With the encoders that the tasks use, in the oldest format that holds them."""
        used = {name: encoders[name] for task in tasks.values() for name in encoders_of(task)}
        return cls(max(_FIRST_FORMATS[name] for name in tasks), used, tasks)

    def __post_init__(self) -> None:
        for name, task in self.tasks.items():
            if not isinstance(task, _KINDS.get(name, ())):
                raise ValueError(f"task {name!r} cannot have the method {task.method!r}")
            for encoder in encoders_of(task):
                if encoder not in self.encoders:
                    raise ValueError(f"task {name!r} names an unknown encoder, {encoder!r}")
            reading = [own for own in encoders_of(task) if self.encoders[own].input_kind == "text"]
            if reading != ([task.text_encoder] if isinstance(task, PhraseTask) and task.text_encoder else []):
                raise ValueError(f"task {name!r} mixes up its encoders of pictures and of text")
        tensors: dict[str, object] = {}
        for graph in self.graphs():
            own = [*graph.inputs.items()], [*graph.outputs.items()]
            for variant in graph.variants:
                if tensors.setdefault(variant.file.sha256, own) != own:
                    raise ValueError(f"{variant.file.name} is described in two ways")

    def graphs(self) -> list[Graph]:
        holders: list[Encoder | Task] = [*self.encoders.values(), *self.tasks.values()]
        return [graph for holder in holders for graph in holder.graphs.values()]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def reads_features(self) -> bool:
        """Whether its inputs are .npy files, and not videos."""
        return any(task.encoder is None for task in self.tasks.values())

    def files(self) -> list[StoredFile]:
        return list(dict.fromkeys(_stored_files(self)))


class NewerFormatError(ValueError):
    """It was written by a later release."""


def parse_manifest(text: str) -> Manifest:
    return parse_record(text, Manifest, "manifest", FORMAT_VERSION)


def parse_record(text: str, kind: type[_Parsed], name: str, newest: int) -> _Parsed:
    """Raises ValueError, naming the field, unless the JSON is a whole `kind` of a known format version."""
    content = json.loads(text)
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > newest:
        raise NewerFormatError(f"it has format {version}, and this release reads up to {newest}")
    if isinstance(version, int) and version < 1:
        raise ValueError(f"{name}.format cannot be {version}")
    record: _Parsed = _convert(content, kind, name)
    return record


def _convert(value: Any, expected: Any, where: str) -> Any:
    origin, arguments = get_origin(expected), get_args(expected)
    if origin in (types.UnionType, Union):
        if value is None and types.NoneType in arguments:
            return None
        return _convert(value, next((a for a in arguments if _is_method_of(value, a)), arguments[0]), where)
    if origin is Literal and value in arguments:
        return value
    if origin is list and isinstance(value, list):
        if arguments[0] is str and set(map(type, value)) <= {str}:  # a hash for each training image
            return value
        return [_convert(item, arguments[0], f"{where}[{index}]") for index, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _convert(item, arguments[1], f"{where}.{key}") for key, item in value.items()}
    if isinstance(expected, type) and is_dataclass(expected) and isinstance(value, dict):
        members = fields(expected)
        return expected(**{m.name: _convert(value.get(m.name), m.type, f"{where}.{m.name}") for m in members})
    if expected is float and type(value) in (int, float) and abs(value) < 1e300:
        return float(value)
    if expected in (int, str, bool) and type(value) is expected and (expected is str or abs(value) < 1 << 63):
        return value
    raise ValueError(f"{where} is missing" if value is None else f"{where} cannot be {value!r:.60}")


def _is_method_of(value: Any, kind: Any) -> bool:
    """Records that may stand in one place are told apart by their `method`."""
    methods = get_args(getattr(kind, "__annotations__", {}).get("method"))
    return isinstance(value, dict) and value.get("method") in methods


def _stored_files(node: object) -> Iterator[StoredFile]:
    if isinstance(node, StoredFile):
        yield node
    elif is_dataclass(node):
        yield from _stored_files(vars(node))
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _stored_files(child)
