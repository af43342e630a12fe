"""Reads an .npz file without unpickling, and without taking more memory than the file is long."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_ARRAYS = 1000


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Raises ValueError, in words that follow the file's name, unless numpy.savez could have written it."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if (
                len(members) > MAX_ARRAYS
                or any(member.compress_type != zipfile.ZIP_STORED for member in members)
                or sum(member.file_size for member in members) > path.stat().st_size
            ):
                raise ValueError
            return {member.filename.removesuffix(".npy"): _array(archive, member) for member in members}
    except Exception:  # both libraries pass on whatever a damaged header causes
        raise ValueError("is not a whole, uncompressed archive of plain arrays") from None


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) != (1, 0):
            raise ValueError
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        # numpy would allocate whatever the header asks for.
        if dtype.kind not in "fiubU" or math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
            raise ValueError
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
