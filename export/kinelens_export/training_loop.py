"""Seeded gradient descent that carries on, to the same weights, after a kill."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from kinelens.errors import BackendError, DataError
from kinelens.files import write_atomically
from kinelens.machine import cpu_features
from kinelens.progress import progress_bar
from kinelens.training import TrainingOptions

_SAVE_SECONDS = 5.0
_REPORTS = 5
_WARM_UP = 30


class Recipe(Protocol):
    optimiser: torch.optim.Optimizer
    """A group's "pace" multiplies its learning rate."""
    updates: int
    gradient_limit: float | None

    @property
    def model(self) -> nn.Module: ...

    def learning_rate(self, update: int) -> float: ...

    def loss(self, chance: np.random.Generator) -> Tensor:
        """On a random batch. PyTorch's own generator is seeded too."""


def warm_cosine(update: int, updates: int) -> float:
    return min((update + 1) / _WARM_UP, (1 + math.cos(math.pi * update / updates)) / 2)


def standardised_head(width: int, labels: int, eps: float = 1e-5) -> nn.Sequential:
    """Standardised features let a fresh layer learn at once, before its noise can harm the encoder."""
    head = nn.Sequential(nn.BatchNorm1d(width, eps, affine=False), linear := nn.Linear(width, labels))
    nn.init.zeros_(linear.weight)
    return head


def descend(recipe: Recipe, state: Path, options: TrainingOptions, score: Callable[[], str] = str) -> None:
    """`state` is named for everything that affects the result. The caller deletes it when all is saved."""
    if done := _restore(recipe, state):
        options.report(f"Resuming after update {done:,}")
    losses, saved_at = [], time.monotonic()
    with progress_bar("training", enabled=options.progress, unit="updates") as advance:
        for update in range(done, recipe.updates):
            losses.append(_update(recipe, options.seed, update))
            done = update + 1
            advance(done, recipe.updates)
            due = done * _REPORTS // recipe.updates > update * _REPORTS // recipe.updates
            if due or time.monotonic() > saved_at + _SAVE_SECONDS:
                started = time.monotonic()
                _save(recipe, done, state)
                # A large model is saved less often.
                saved_at = time.monotonic() + 20 * (time.monotonic() - started)
            if due:
                options.report(
                    f"  update {done:>6,} of {recipe.updates:,}   loss {np.mean(losses):.3f}{score()}"
                )
                losses.clear()


def _update(recipe: Recipe, seed: int, update: int) -> float:
    chance = np.random.default_rng([seed, update])
    torch.default_generator.manual_seed(int(chance.integers(2**62)))
    for group in recipe.optimiser.param_groups:
        group["lr"] = recipe.learning_rate(update) * group.get("pace", 1)
    recipe.model.train()
    recipe.optimiser.zero_grad()
    loss = recipe.loss(chance)
    if not math.isfinite(value := loss.item()):
        raise DataError("Training diverged. Check the features for extreme values, or try another --seed.")
    loss.backward()
    if recipe.gradient_limit is not None:
        nn.utils.clip_grad_norm_(recipe.model.parameters(), recipe.gradient_limit, foreach=True)
    recipe.optimiser.step()
    return value


def _save(recipe: Recipe, done: int, state: Path) -> None:
    tensors = {f"model/{name}": value for name, value in recipe.model.state_dict().items()}
    for index, moments in recipe.optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in moments.items()}
    tensors["done/"] = torch.tensor(done)
    write_atomically(state, save({name: value.cpu().contiguous() for name, value in tensors.items()}))


def _restore(recipe: Recipe, state: Path) -> int:
    try:
        tensors = load_file(state)
    except (FileNotFoundError, SafetensorError):
        return 0
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in tensors.items():
        group, name = key.split("/", 1)
        groups[group][name] = value.clone()
    recipe.model.load_state_dict(groups.pop("model"))
    done = int(groups.pop("done")[""])
    moments = {int(index): values for index, values in groups.items()}
    recipe.optimiser.load_state_dict({**recipe.optimiser.state_dict(), "state": moments})
    return done


def lower_precision(device: torch.device) -> torch.autocast:
    """bf16, where the hardware has it."""
    has_bf16 = (
        "avx512_bf16" in cpu_features() if device.type == "cpu" else torch.cuda.is_bf16_supported(False)
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16)


def choose_device(wanted: str) -> torch.device:
    if wanted not in ("auto", "cpu", "cuda"):
        raise BackendError(f"Fine-tuning cannot run on the device {wanted!r}. Use 'cpu', 'cuda' or 'auto'.")
    if wanted == "cuda" and not torch.cuda.is_available():
        raise BackendError("PyTorch finds no CUDA device. Check the driver, or use 'cpu'.")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")
