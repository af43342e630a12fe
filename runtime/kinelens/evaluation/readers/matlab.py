"""Reads MATLAB's files. SciPy believes every size and type in one, so its structure is checked first."""

import io
import itertools
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kinelens.errors import DataError
from kinelens.evaluation.readers.text import MAX_BYTES, read_bytes

_MARK = slice(124, 128)
"""Where the header ends with the version and the byte order."""
_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
# The types of elements, and then the classes of matrices.
_PLAIN, _MATRIX, _COMPRESSED = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18), 14, 15
_CELLS, _STRUCT, _VALUES = 1, 2, (4, *range(6, 16))
_COMPLEX = 0x800
_DEEPEST = 16


def read_matlab(path: Path, names: list[str], *, simplified: bool = False) -> tuple[str, Any]:
    """The first of these variables that it holds. If `simplified`, structs are dicts and cells are lists."""
    try:
        from scipy.io import loadmat
    except ImportError:
        raise DataError(f"Reading {path} needs scipy. Run: pip install scipy") from None
    content = read_bytes(path)
    try:
        variables = loadmat(io.BytesIO(_only(names, content, path)), simplify_cells=simplified)
        return next((name, variables[name]) for name in names if name in variables)
    except DataError:
        raise
    except Exception as error:  # scipy passes on whatever a damaged file causes
        raise DataError(
            f"{path} holds no matrix called {' or '.join(names)} that can be read ({type(error).__name__}). "
            "Check the path, or save it again with MATLAB's -v7."
        ) from None


def _only(names: list[str], content: bytes, path: Path) -> bytes:
    """A file with just these variables, unpacked."""
    order, room = _ORDERS[content[_MARK]], MAX_BYTES
    kept: list[bytes | memoryview] = [b"MATLAB".ljust(_MARK.start), content[_MARK]]
    for kind, matrix in _elements(memoryview(content)[_MARK.stop :], order):
        if kind == _COMPRESSED:
            unpacked = zlib.decompressobj().decompress(matrix, room + 1)
            if (room := room - len(unpacked)) < 0:
                raise DataError(f"{path} unpacks to over the limit of {MAX_BYTES // 10**6} MB. Split it.")
            kind, matrix = next(_elements(memoryview(unpacked), order))
        _, _, (_, name) = itertools.islice(_elements(matrix, order), 3)
        if kind == _MATRIX and bytes(name).decode("latin-1") in names:
            _check_matrix(matrix, order, _DEEPEST)
            kept += [struct.pack(f"{order}II", _MATRIX, len(matrix)), matrix]
    return b"".join(kept)


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        if is_small := kind >> 16:
            kind, size = kind & 0xFFFF, kind >> 16
        start = at + (4 if is_small else 8)
        if size > (4 if is_small else len(content) - start) or (is_small and kind not in _PLAIN):
            raise ValueError
        yield kind, content[start : start + size]
        at = at + 8 if is_small else start + size + (0 if kind == _COMPRESSED else -size % 8)


def _check_matrix(matrix: memoryview, order: str, depth: int) -> None:
    """Raises unless it holds as many items as its sizes say."""
    elements = _elements(matrix, order)
    (_, flags), (_, sizes), _ = itertools.islice(elements, 3)
    bits, _ = struct.unpack(f"{order}II", flags)
    shape = struct.unpack(f"{order}{len(sizes) // 4}I", sizes)
    if not depth or len(shape) > _DEEPEST or max(math.prod(shape), *shape) > len(matrix):
        raise ValueError
    if bits & 0xFF in _VALUES:
        kinds = [kind for kind, _ in elements]
        if len(kinds) != 1 or kinds[0] not in _PLAIN or bits & _COMPLEX:
            raise ValueError
        return
    count = math.prod(shape)
    if bits & 0xFF == _STRUCT:
        (_, length), (_, fields) = itertools.islice(elements, 2)
        count *= len(fields) // struct.unpack(f"{order}I", length)[0]
    elif bits & 0xFF != _CELLS:
        raise ValueError
    for _, (kind, item) in zip(range(count), elements, strict=True):
        if kind != _MATRIX:
            raise ValueError
        if item:
            _check_matrix(item, order, depth - 1)
