"""Reads just enough of an ONNX file to know that it is one, is whole, and names no other file.

The weights are stepped over, so the cost follows the number of nodes and not the file's size.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kinelens.manifest import Graph, Tensor

MAX_FIELDS = 500_000
_NOT_ONNX = "is not a whole ONNX graph"
_DTYPES = {1: "float32", 2: "uint8", 7: "int64"}
_NUMBER, _EIGHT_BYTES, _BYTES, _FOUR_BYTES = 0, 1, 2, 5

# Field numbers from onnx.proto: every way that leads from a model to a tensor.
_INNER = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_IR_VERSION, _MODEL_VERSION, _GRAPH, _OPSET = 1, 5, 7, 8
_INPUT, _OUTPUT, _OPERATOR, _EXTERNAL_DATA, _DATA_LOCATION = 11, 12, 4, 13, 14

_Value = int | slice
"""A number, or where a field's bytes are."""


class _Declared(NamedTuple):
    dtype: str | None
    shape: list[int | None]
    """Without the batch axis. None is a size that the graph leaves open."""

    def allows(self, tensor: Tensor) -> bool:
        return (self.dtype, len(self.shape)) == (tensor.dtype, len(tensor.shape)) and all(
            own in (None, size) for own, size in zip(self.shape, tensor.shape, strict=True)
        )


class Signature(NamedTuple):
    inputs: dict[str, _Declared]
    outputs: dict[str, _Declared]

    def fits(self, graph: Graph) -> bool:
        return all(
            list(own) == list(listed) and all(own[name].allows(listed[name]) for name in own)
            for own, listed in ((self.inputs, graph.inputs), (self.outputs, graph.outputs))
        )


def read_signature(path: Path) -> Signature:
    """Raises ValueError, in words that follow the file's name, unless it is safe to give to a back end."""
    if not path.stat().st_size:
        raise ValueError(_NOT_ONNX)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            return _Reader(content).signature()
        except IndexError:
            raise ValueError(_NOT_ONNX) from None


class _Reader:
    def __init__(self, content: mmap.mmap) -> None:
        self._content, self._fields_left = content, MAX_FIELDS

    def signature(self) -> Signature:
        model = slice(0, len(self._content))
        graph = self._only_graph(model)
        self._check_contained(model)
        inputs, outputs = ([*self._messages(graph, field)] for field in (_INPUT, _OUTPUT))
        return Signature(dict(map(self._declared, inputs)), dict(map(self._declared, outputs)))

    def _only_graph(self, model: slice) -> slice:
        """Back ends guess a file's format from how it opens, so that must be as ONNX's own writer has it."""
        fields = list(self._fields(model))
        numbers, graphs = [n for n, _ in fields], [value for n, value in fields if n == _GRAPH]
        if not (
            {_IR_VERSION, _OPSET} <= set(numbers)
            and len(graphs) == 1
            and isinstance(graphs[0], slice)
            and _IR_VERSION == numbers[0] < numbers[1] < numbers[2] <= _OPSET
            and all(isinstance(value, int) == (n in (_IR_VERSION, _MODEL_VERSION)) for n, value in fields)
            and self._content[4:8] not in (b"ORTM", b"TFL3")
        ):
            raise ValueError(_NOT_ONNX)
        return graphs[0]

    def _check_contained(self, model: slice) -> None:
        waiting = [("model", model)]
        while waiting:
            kind, message = waiting.pop()
            inner = _INNER[kind]
            for field, value in self._fields(message):
                if field in inner and isinstance(value, slice):
                    waiting.append((inner[field], value))
                elif kind == "tensor" and (field == _EXTERNAL_DATA or (field == _DATA_LOCATION and value)):
                    raise ValueError("keeps weights in another file, which a bundle's graph may not")
                elif kind == "node" and field == _OPERATOR and self._text(value) == "EPContext":
                    raise ValueError("loads compiled code, which a bundle's graph may not")

    def _declared(self, described: slice) -> tuple[str, _Declared]:
        name, dtype, shape = "", None, list[int | None]()
        for text in self._messages(described, 1):
            name = self._text(text)
        for tensor in self._messages(described, 2, 1):
            dtype = _DTYPES.get(self._number(tensor, 1) or 0)
            shape += [self._number(dimension, 1) for dimension in self._messages(tensor, 2, 1)]
        return name, _Declared(dtype, shape[1:])

    def _messages(self, message: slice, first: int, *further: int) -> Iterator[slice]:
        """Those that this path of field numbers leads to."""
        for field, value in self._fields(message):
            if field == first and isinstance(value, slice):
                yield from self._messages(value, *further) if further else (value,)

    def _number(self, message: slice, field: int) -> int | None:
        return value if isinstance(value := dict(self._fields(message)).get(field), int) else None

    def _text(self, value: _Value) -> str:
        return self._content[value].decode(errors="replace") if isinstance(value, slice) else ""

    def _fields(self, message: slice) -> Iterator[tuple[int, _Value]]:
        """Stricter than protobuf, so that no bytes mean one thing here and another to a back end."""
        at, end = message.start, message.stop
        while at < end:
            self._fields_left -= 1
            if self._fields_left < 0:
                raise ValueError(f"is over the limit of {MAX_FIELDS:,} nodes, names and attributes")
            tag, at = self._varint(at)
            field, wire = tag >> 3, tag & 7
            value: _Value
            if wire == _NUMBER:
                value, at = self._varint(at)
            elif wire == _BYTES:
                length, start = self._varint(at)
                value = slice(start, at := start + length)
            elif wire in (_EIGHT_BYTES, _FOUR_BYTES):
                value, at = -1, at + (8 if wire == _EIGHT_BYTES else 4)
            else:
                raise ValueError(_NOT_ONNX)
            if at > end or not 0 < field < 1 << 29:
                raise ValueError(_NOT_ONNX)
            yield field, value

    def _varint(self, at: int) -> tuple[int, int]:
        if (byte := self._content[at]) < 0x80:
            return byte, at + 1
        value = byte & 0x7F
        for place in range(1, 10):
            byte = self._content[at + place]
            value |= (byte & 0x7F) << 7 * place
            if 0 < byte < 0x80:
                return value, at + place + 1
            if not byte:
                break
        raise ValueError(_NOT_ONNX)
