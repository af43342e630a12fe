"""What happens in a video or a picture. Importing loads no framework and uses no GPU."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kinelens import ops
    from kinelens.api import describe, export, find, load, train
    from kinelens.errors import DamagedVideoWarning, KinelensError, SkippedInputWarning
    from kinelens.evaluation.evaluate import evaluate
    from kinelens.live.updates import Update
    from kinelens.model import Model
    from kinelens.results import Frame, Person, Result, Segment

    __version__: str

__all__ = [
    "DamagedVideoWarning",
    "Frame",
    "KinelensError",
    "Model",
    "Person",
    "Result",
    "Segment",
    "SkippedInputWarning",
    "Update",
    "describe",
    "evaluate",
    "export",
    "find",
    "load",
    "ops",
    "train",
]

_HOMES = {
    **dict.fromkeys(("describe", "export", "find", "load", "train"), "api"),
    "evaluate": "evaluation.evaluate",
    **dict.fromkeys(("DamagedVideoWarning", "KinelensError", "SkippedInputWarning"), "errors"),
    **dict.fromkeys(("Frame", "Person", "Result", "Segment"), "results"),
    "Model": "model",
    "Update": "live.updates",
}


def _imported(name: str) -> object:
    if name == "ops":
        return importlib.import_module("kinelens.ops")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("kinelens")
    if name not in _HOMES:
        raise AttributeError(f"module 'kinelens' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kinelens.{_HOMES[name]}"), name)


# A type checker that saw this would let any misspelt name pass.
if not TYPE_CHECKING:
    __getattr__ = _imported


def __dir__() -> list[str]:
    return __all__
