"""The contents of a bundle's manifest.json; docs/bundles.md describes each field."""

import json
import math
import types
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import Any, Literal, get_args, get_origin

from kinelens.defaults import MAX_FPS, MIN_FPS

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StoredFile:
    name: str
    sha256: str

    def __post_init__(self) -> None:
        if self.name in ("", ".", "..") or set(self.name) & set("/\\:\0"):
            raise ValueError(f"{self.name!r} is not a plain file name")


@dataclass(frozen=True)
class Tensor:
    dtype: Literal["uint8", "int64", "float32"]
    shape: list[int]  # of one item: the batch axis is left out


@dataclass(frozen=True)
class Variant:
    precision: str
    file: StoredFile
    backends: list[str]
    loss: float  # mean of 1 - cosine between the encoder's embeddings and PyTorch's


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    variants: list[Variant]
    reference: StoredFile


@dataclass(frozen=True)
class Encoder:
    """Graphs that run in order, each fed by name from those before it."""

    weights: str
    input_kind: Literal["frames", "text"]
    preprocessing: Literal["stretch-bicubic-rgb", "siglip-sentencepiece"]
    graphs: dict[str, Graph]
    tokenizer: StoredFile | None

    def __post_init__(self) -> None:
        if not self.graphs or not all(graph.inputs and graph.variants for graph in self.graphs.values()):
            raise ValueError("an encoder has no graphs to run")


@dataclass(frozen=True)
class Task:
    method: Literal["phrases"]
    encoder: str
    text_encoder: str | None  # present until labels are baked in
    graphs: dict[str, Graph]
    arrays: StoredFile
    labels: list[str]
    rate: float
    look_ahead: float

    def __post_init__(self) -> None:
        if not MIN_FPS <= self.rate <= MAX_FPS:
            raise ValueError(f"a task's rate must be from {MIN_FPS:g} to {MAX_FPS:g}, not {self.rate:g}")


@dataclass(frozen=True)
class Manifest:
    format: int
    encoders: dict[str, Encoder]
    tasks: dict[str, Task]

    def __post_init__(self) -> None:
        for name, task in self.tasks.items():
            for encoder in (task.encoder, task.text_encoder):
                if encoder is not None and encoder not in self.encoders:
                    raise ValueError(f"task {name!r} names an unknown encoder, {encoder!r}")

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def files(self) -> list[StoredFile]:
        return list(dict.fromkeys(_stored_files(self)))


class NewerFormatError(ValueError):
    """The manifest was written by a later release."""


def parse_manifest(text: str) -> Manifest:
    """Raises ValueError, naming the field, unless `text` is a whole manifest of a known version."""
    content = json.loads(text)
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormatError(f"it has format {version}, and this release reads up to {FORMAT_VERSION}")
    manifest: Manifest = _convert(content, Manifest, "manifest")
    return manifest


def _convert(value: Any, expected: Any, where: str) -> Any:
    origin, arguments = get_origin(expected), get_args(expected)
    if origin is types.UnionType:
        return None if value is None else _convert(value, arguments[0], where)
    if origin is Literal and value in arguments:
        return value
    if origin is list and isinstance(value, list):
        return [_convert(item, arguments[0], f"{where}[{index}]") for index, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _convert(item, arguments[1], f"{where}.{key}") for key, item in value.items()}
    if isinstance(expected, type) and is_dataclass(expected) and isinstance(value, dict):
        members = fields(expected)
        return expected(**{m.name: _convert(value.get(m.name), m.type, f"{where}.{m.name}") for m in members})
    if expected is float and type(value) in (int, float) and -math.inf < value < 1e300:
        return float(value)
    if expected in (int, str) and type(value) is expected:
        return value
    raise ValueError(f"{where} is missing" if value is None else f"{where} cannot be {value!r:.60}")


def _stored_files(node: object) -> Iterator[StoredFile]:
    if isinstance(node, StoredFile):
        yield node
    elif is_dataclass(node):
        yield from _stored_files(vars(node))
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _stored_files(child)
