"""A checkpoint is a folder with a JSON config and safetensors weights."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.modules import module as hooks

from kinelens.bundle import check_ours, checkpoint_task
from kinelens.defaults import CHECKPOINT_CONFIG, EVENTS, LOCATE, PARTS, PEOPLE, SALIENCY
from kinelens.errors import BundleError
from kinelens.files import staged_folder
from kinelens.manifest import NewerFormatError, parse_record
from kinelens.own_files import own_file, reading, record_text

FORMAT_VERSION = 1
MAX_WEIGHT_BYTES = 8_000_000_000
MAX_PIECES = 50_000
"""Layers, weights and buffers in all of a checkpoint's modules."""
# Some buffers are not stored, and a library may build a layer and then replace it.
_SPARE_VALUES = 1 << 24
_MODULES = {
    LOCATE: ("localizer", "encoder"),
    PEOPLE: ("people", "encoder", "pyramid_encoder", *(f"{part}_encoder" for part in PARTS)),
    EVENTS: ("events", "object_encoder", "scene_encoder"),
    SALIENCY: ("saliency", "encoder"),
}
_Config = TypeVar("_Config")


def weights_of(module: nn.Module) -> bytes:
    return save({name: value.cpu().contiguous().clone() for name, value in module.state_dict().items()})


def save_checkpoint(folder: Path, config: Any, modules: Mapping[str, nn.Module | None]) -> None:
    check_replaceable(folder)
    with staged_folder(folder) as staging:
        for name, module in modules.items():
            if module is not None:
                (staging / f"{name}.safetensors").write_bytes(weights_of(module))
        (staging / CHECKPOINT_CONFIG).write_text(json.dumps(asdict(config), indent=2) + "\n", "utf-8")


def check_replaceable(folder: Path) -> None:
    def own_names() -> set[str]:
        weights = [f"{name}.safetensors" for name in _MODULES.get(str(checkpoint_task(folder)), ())]
        if not any((folder / name).exists() for name in weights):
            raise _damaged(folder, "it has no task, or no weights")
        return {CHECKPOINT_CONFIG, *weights}

    check_ours(folder, "checkpoint", own_names)


def read_config(folder: Path, kind: type[_Config]) -> _Config:
    with reading(folder, CHECKPOINT_CONFIG, _damaged):
        text = record_text(folder, CHECKPOINT_CONFIG)
    try:
        return parse_record(text, kind, "config", FORMAT_VERSION)
    except NewerFormatError as error:
        raise BundleError(f"{folder} is too new: {error}. Upgrade kinelens.") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"in {CHECKPOINT_CONFIG}, {error}") from None


def load_weights(folder: Path, modules: Mapping[str, nn.Module | None]) -> None:
    for name, module in modules.items():
        if module is not None:
            with reading(folder, file := f"{name}.safetensors", _damaged):
                module.load_state_dict(load_file(own_file(folder, file, MAX_WEIGHT_BYTES)))
                if not all(own.isfinite().all() for own in module.state_dict().values()):
                    raise ValueError("holds NaN or infinity")
            module.eval().requires_grad_(False)


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Explains what goes wrong in building a checkpoint's modules and loading their weights."""
    try:
        with _no_larger_than_its_weights(folder):
            yield
    except BundleError:
        raise
    except (SafetensorError, RuntimeError, MemoryError):
        raise _damaged(folder, f"its weights are cut short, or do not fit {CHECKPOINT_CONFIG}") from None
    except Exception as error:  # timm and transformers pass on whatever a wrong argument causes
        raise _damaged(folder, f"its networks cannot be built ({error!s:.200})") from None


@contextmanager
def _no_larger_than_its_weights(folder: Path) -> Iterator[None]:
    """Stops a config that asks for an absurd network. A layer is registered before its memory is filled."""
    stored = sum(file.stat().st_size for file in folder.glob("*.safetensors") if file.is_file())
    thread, pieces, values = threading.get_ident(), 0, 0

    def count(_owner: nn.Module, _name: str, piece: Tensor | nn.Module | None) -> None:
        nonlocal pieces, values
        if threading.get_ident() == thread:
            pieces, values = pieces + 1, values + (piece.numel() if isinstance(piece, Tensor) else 0)
            if pieces > MAX_PIECES or values > stored + _SPARE_VALUES:
                raise _damaged(
                    folder, f"its weights are missing or cut short, or do not fit {CHECKPOINT_CONFIG}"
                )

    with ExitStack() as stack:
        stack.enter_context(hooks.register_module_parameter_registration_hook(count))
        stack.enter_context(hooks.register_module_buffer_registration_hook(count))
        stack.enter_context(hooks.register_module_module_registration_hook(count))
        yield


def _damaged(folder: Path, reason: str) -> BundleError:
    return BundleError(f"The checkpoint {folder} is damaged: {reason}. Copy it again, or train it again.")
