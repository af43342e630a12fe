"""Joins the bundles of different tasks into one, in which tasks with the same encoder share it."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kinelens.bundle import Bundle, write_bundle
from kinelens.defaults import TASKS
from kinelens.errors import UsageError
from kinelens.manifest import Encoder, Manifest, StoredFile, Task, encoders_of

_ENCODER_FIELDS = ("encoder", "text_encoder", "pyramid_encoder", "part_encoders", "streams")


def check_mergeable(tasks: Mapping[str, Sequence[str]]) -> None:
    """`tasks` has those of each model, by its name."""
    owners: dict[str, str] = {}
    for model, own in tasks.items():
        for task in own:
            if task in TASKS and owners.setdefault(task, model) != model:
                raise UsageError(
                    f"{owners[task]} and {model} are both for {task}. A bundle holds one of each task."
                )


def merge(bundles: Sequence[Bundle], folder: Path, report: Callable[[str], None]) -> None:
    if any(bundle.manifest.reads_features() for bundle in bundles):
        raise UsageError("A localizer of .npy features cannot share a pass over a video. Export it alone.")
    held = [
        (bundle, name, encoder) for bundle in bundles for name, encoder in bundle.manifest.encoders.items()
    ]
    # Those that give the most come first, and stand in for any that give a part of the same.
    held.sort(key=lambda entry: -len(entry[2].trunk.outputs))
    kept: dict[str, tuple[Bundle, Encoder]] = {}
    names: dict[tuple[Path, str], str] = {}
    for bundle, name, encoder in held:
        same = (own for own, other in kept.items() if _stands_in(*other, bundle, encoder))
        names[bundle.folder, name] = own = next(same, f"{name}-{len(kept)}" if name in kept else name)
        kept.setdefault(own, (bundle, encoder))
    with write_bundle(folder) as writer:
        files: dict[str, StoredFile] = {}

        def copied(bundle: Bundle, record: Any) -> Any:
            def copy(file: StoredFile) -> StoredFile:
                if file.sha256 not in files:
                    name = f"{len(files)}-{file.name}" if (writer.folder / file.name).exists() else file.name
                    shutil.copyfile(bundle.path_of(file), writer.folder / name)
                    files[file.sha256] = replace(file, name=name)
                return files[file.sha256]

            return _with_files(record, copy)

        encoders = {name: copied(*pair) for name, pair in kept.items()}
        tasks = {
            name: _with_encoders(
                copied(bundle, task), {old: new for (at, old), new in names.items() if at == bundle.folder}
            )
            for bundle in bundles
            for name, task in bundle.manifest.tasks.items()
        }
        writer.finish(Manifest.of(encoders, tasks))
    for name, encoder in encoders.items():
        users = [task for task, own in tasks.items() if name in encoders_of(own)]
        report(f"{' and '.join(users)} {'share' if len(users) > 1 else 'has its own'} {encoder.weights}")


def _stands_in(bundle: Bundle, encoder: Encoder, other_bundle: Bundle, other: Encoder) -> bool:
    """Whether it is fed alike, and gave all that the other did for the reference picture."""
    ours, theirs = ((e.input_kind, e.preprocessing, list(e.graphs), e.trunk.inputs) for e in (encoder, other))
    if ours != theirs or not other.trunk.outputs.items() <= encoder.trunk.outputs.items():
        return False
    for graph, other_graph in zip(encoder.graphs.values(), other.graphs.values(), strict=True):
        stored, wanted = bundle.arrays(graph.reference), other_bundle.arrays(other_graph.reference)
        if not all(
            name in stored and np.allclose(stored[name], array, 1e-4, 1e-5) for name, array in wanted.items()
        ):
            return False
    return True


def _with_files(node: Any, change: Callable[[StoredFile], StoredFile]) -> Any:
    if isinstance(node, StoredFile):
        return change(node)
    if is_dataclass(node) and not isinstance(node, type):
        return replace(node, **{f.name: _with_files(getattr(node, f.name), change) for f in fields(node)})
    if isinstance(node, dict):
        return {key: _with_files(value, change) for key, value in node.items()}
    return [_with_files(item, change) for item in node] if isinstance(node, list) else node


def _with_encoders(task: Task, names: Mapping[str, str]) -> Task:
    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {role: names[name] for role, name in value.items()}
        return [names[name] for name in value] if isinstance(value, list) else value and names[value]

    return replace(
        task, **{f.name: renamed(getattr(task, f.name)) for f in fields(task) if f.name in _ENCODER_FIELDS}
    )
