"""A checkpoint is a folder with a JSON config and safetensors weights."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from kinelens.bundle import check_ours, checkpoint_task
from kinelens.defaults import CHECKPOINT_CONFIG, EVENTS, LOCATE, PARTS, PEOPLE, SALIENCY
from kinelens.errors import BundleError
from kinelens.files import staged_folder
from kinelens.manifest import NewerFormatError, parse_record

FORMAT_VERSION = 1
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
    try:
        text = (folder / CHECKPOINT_CONFIG).read_text(encoding="utf-8-sig")
        return parse_record(text, kind, "config", FORMAT_VERSION)
    except NewerFormatError as error:
        raise BundleError(f"{folder} is too new: {error}. Upgrade kinelens.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise _damaged(folder, f"in {CHECKPOINT_CONFIG}, {error}") from None


def load_weights(folder: Path, modules: Mapping[str, nn.Module | None]) -> None:
    for name, module in modules.items():
        if module is not None:
            module.load_state_dict(load_file(folder / f"{name}.safetensors"))
            module.eval().requires_grad_(False)


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Explains what goes wrong in building a checkpoint's modules and loading their weights."""
    try:
        yield
    except FileNotFoundError:
        raise _damaged(folder, "a .safetensors file is missing") from None
    except (SafetensorError, RuntimeError):
        raise _damaged(folder, f"its weights are cut short, or do not fit {CHECKPOINT_CONFIG}") from None
    except (ValueError, TypeError, KeyError) as error:
        raise _damaged(folder, f"its encoder cannot be built ({error})") from None


def _damaged(folder: Path, reason: str) -> BundleError:
    return BundleError(f"The checkpoint {folder} is damaged: {reason}. Copy it again, or train it again.")
