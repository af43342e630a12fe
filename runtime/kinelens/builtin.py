"""The built-in models, which are prepared into the cache on first use, in a subprocess."""

import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from kinelens.bundle import MANIFEST_NAME, Bundle, is_checkpoint
from kinelens.cache import cache_folder, cache_path, unusable_cache
from kinelens.defaults import BUILT_IN, EVENTS, FIND, IMAGE_TASKS, PEOPLE, SALIENCY
from kinelens.errors import BundleError, UsageError
from kinelens.files import PathLike
from kinelens.progress import say

# Raise this when export's output changes, so that caches are prepared again.
_RECIPES = {FIND: 2, PEOPLE: 1, EVENTS: 1, SALIENCY: 1}
FIND_WEIGHTS, DETECTOR_WEIGHTS = "KINELENS_FIND_WEIGHTS", "KINELENS_DETECTOR_WEIGHTS"
SALIENCY_WEIGHTS = "KINELENS_SALIENCY_WEIGHTS"
_WEIGHTS = {
    FIND: [FIND_WEIGHTS],
    PEOPLE: [FIND_WEIGHTS, DETECTOR_WEIGHTS],
    EVENTS: [FIND_WEIGHTS],
    SALIENCY: [SALIENCY_WEIGHTS],
}
_EXPORT_NEEDS = ("torch", "transformers", "onnx", "onnxscript", "onnxruntime", "sentencepiece", "skvideo")


def open_bundle(name_or_path: PathLike) -> Bundle:
    """The strings in BUILT_IN name built-in models; anything else, "./find" included, is a path."""
    own = Path(name_or_path)
    if name_or_path in IMAGE_TASKS and (is_checkpoint(own) or (own / MANIFEST_NAME).exists()):
        raise UsageError(
            f"{own} is both a built-in model and a folder here. Write ./{own} for the folder, or "
            "rename it to use the built-in."
        )
    is_built_in = name_or_path in BUILT_IN
    return Bundle.open(_prepared(str(name_or_path)) if is_built_in else Path(name_or_path).expanduser())


def own_weights(variable: str) -> Path | None:
    """The folder that this environment variable puts in the place of a download."""
    return Path(folder).expanduser().resolve() if (folder := os.environ.get(variable)) else None


def missing_for_export(*more: str) -> str | None:
    """The first package of the `export` extra that is not installed."""
    return next((name for name in (*_EXPORT_NEEDS, *more) if importlib.util.find_spec(name) is None), None)


def require_export_extra(action: str, *more: str) -> None:
    if missing := missing_for_export("timm", "safetensors", *more):
        raise BundleError(
            f'{action} needs {missing}. In the kinelens folder, run `pip install ".[export]"`. '
            "A device needs only the exported bundle."
        )


def _prepared(name: str) -> Path:
    weights = {variable: own for variable in _WEIGHTS[name] if (own := own_weights(variable))}
    marks = [hashlib.sha256(os.fsencode(own)).hexdigest()[:8] for own in weights.values()]
    folder = cache_path("-".join([name, str(_RECIPES[name]), *marks]))
    if not (folder / MANIFEST_NAME).exists():
        _prepare(name, folder, {variable: str(own) for variable, own in weights.items()})
    return folder


def _prepare(name: str, folder: Path, weights: dict[str, str]) -> None:
    from filelock import FileLock, Timeout

    if missing := missing_for_export(*["timm"] * (name != FIND)):
        how = "with --model" if name == FIND else "in place of that name"
        raise BundleError(
            f"The {name} model is not prepared yet, and that needs {missing}. In the kinelens folder, "
            f'run `pip install ".[export]"`. Or run `kinelens export {name} -o {name}.kinelens` on a '
            f"workstation, copy that folder here and pass it {how}."
        )
    if name in (PEOPLE, EVENTS):
        _prepared(FIND)
    try:
        lock = FileLock(cache_folder() / "prepare.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another process to prepare the {name} model.")
            lock.acquire()
    except OSError as error:
        raise unusable_cache(error) from None
    try:
        if not (folder / MANIFEST_NAME).exists():
            _run_export(name, folder, weights)
    finally:
        lock.release()


def _run_export(name: str, folder: Path, weights: dict[str, str]) -> None:
    wait = "under a minute" if name == SALIENCY else "a few minutes"
    say(f"Preparing the {name} model in {folder}. This happens once and takes {wait}.")
    # A subprocess takes PyTorch's memory with it when it ends. Running from the cache keeps a stray
    # torch.py in the user's folder from being imported.
    finished = subprocess.run(
        [sys.executable, "-m", "kinelens_export", name, str(folder.resolve())],
        cwd=folder.parent,
        env={**os.environ, **weights, "KINELENS_CACHE": str(folder.parent.resolve())},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    if finished.returncode:
        reason = finished.stdout.decode(errors="replace").strip() or (
            f"export stopped with status {finished.returncode}. If it was killed, free 5 GB of memory."
        )
        raise BundleError(f"The {name} model could not be prepared: {reason}")
