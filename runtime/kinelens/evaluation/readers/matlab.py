"""Reads MATLAB's files."""

from pathlib import Path
from typing import Any

from kinelens.errors import DataError


def read_matlab(path: Path, names: list[str], *, simplified: bool = False) -> tuple[str, Any]:
    """The first of these variables that it holds. If `simplified`, structs are dicts and cells are lists."""
    try:
        from scipy.io import loadmat
    except ImportError:
        raise DataError(f"Reading {path} needs scipy. Run: pip install scipy") from None
    try:
        variables = loadmat(path, variable_names=names, simplify_cells=simplified)
        return next((name, variables[name]) for name in names if name in variables)
    except Exception as error:  # scipy passes on whatever a damaged file causes
        raise DataError(
            f"{path} holds no matrix called {' or '.join(names)} that can be read ({type(error).__name__}). "
            "Check the path, or save it again with MATLAB's -v7."
        ) from None
