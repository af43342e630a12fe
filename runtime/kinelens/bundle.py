"""Opens and writes bundles: folders of ONNX graphs and arrays, described by a manifest."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens.array_file import read_arrays
from kinelens.defaults import CHECKPOINT_CONFIG, DETECTOR, PEOPLE, TASKS
from kinelens.errors import BundleError
from kinelens.files import is_same, real_path, sha256_of, staged_folder
from kinelens.graph_file import read_signature
from kinelens.manifest import (
    FORMAT_VERSION,
    GRAPH_SUFFIX,
    Manifest,
    NewerFormatError,
    StoredFile,
    parse_manifest,
)
from kinelens.own_files import own_file, reading, record_text

MANIFEST_NAME = "manifest.json"
MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit

Layout = Mapping[str, Sequence[str | int]]
"""For each array, its type and then its sizes. A named size is any above 0, and the same wherever it is."""


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        manifest_path = folder / MANIFEST_NAME
        if is_checkpoint(folder):
            raise BundleError(
                f"{folder} is a checkpoint, not a bundle. Run `kinelens export {folder} -o BUNDLE` first."
            )
        if not manifest_path.is_file():
            reason = f"it has no {MANIFEST_NAME}" if folder.is_dir() else "there is no such folder"
            raise BundleError(
                f"{folder} is not a bundle: {reason}. Make one with `kinelens describe` or `kinelens export`."
            )
        with reading(folder, MANIFEST_NAME, damaged):
            text = record_text(folder, MANIFEST_NAME)
        try:
            return cls(folder, parse_manifest(text))
        except NewerFormatError as error:
            raise BundleError(f"{folder} is too new: {error}. Upgrade kinelens.") from None
        except (ValueError, RecursionError) as error:
            raise damaged(folder, f"in {MANIFEST_NAME}, {error}") from None

    def path_of(self, file: StoredFile) -> Path:
        """The file's path, once its content is known to be what the manifest recorded.

        A hash says nothing of who wrote the file, so a graph is also checked for what it takes and reads.
        """
        with reading(self.folder, file.name, damaged):
            if sha256_of(path := own_file(self.folder, file.name, MAX_FILE_BYTES)) != file.sha256:
                raise ValueError("does not match its hash")
            if file.name.endswith(GRAPH_SUFFIX):
                signature = read_signature(path)
                graphs = (g for g in self.manifest.graphs() if any(v.file == file for v in g.variants))
                if not all(map(signature.fits, graphs)):
                    raise ValueError("does not take and give what the manifest says")
        return path

    def only(self, task: str) -> "Bundle":
        return Bundle(self.folder, Manifest.of(self.manifest.encoders, {task: self.manifest.tasks[task]}))

    def by_task(self) -> dict[str, "Bundle"]:
        """A bundle for each, in their usual order. People keep their detector."""
        every, encoders = self.manifest.tasks, self.manifest.encoders
        groups = {
            task: [task, *[DETECTOR] * (task == PEOPLE and DETECTOR in every)]
            for task in TASKS
            if task in every
        }
        if not groups:
            raise damaged(self.folder, "it holds a detector and nothing else" if every else "it has no task")
        return {
            t: Bundle(self.folder, Manifest.of(encoders, {n: every[n] for n in own}))
            for t, own in groups.items()
        }

    def arrays(self, file: StoredFile) -> dict[str, NDArray[Any]]:
        path = self.path_of(file)
        with reading(self.folder, file.name, damaged):
            return read_arrays(path)

    def fitting_arrays(
        self, file: StoredFile, layout: Layout, *, finite: bool = True
    ) -> dict[str, NDArray[Any]]:
        """Just those of the layout."""
        arrays, named = self.arrays(file), dict[str, int]()
        for name, (dtype, *sizes) in layout.items():
            if (array := arrays.get(name)) is None:
                raise damaged(self.folder, f"{file.name} has no {name}")
            wanted = [
                named.setdefault(size, max(own, 1)) if isinstance(size, str) else size
                for size, own in zip(sizes, array.shape, strict=False)
            ]
            if not (
                (array.dtype.kind == "U" if dtype == "str" else array.dtype == dtype)
                and (array.ndim, list(array.shape)) == (len(sizes), wanted)
                and (not finite or array.dtype.kind != "f" or np.isfinite(array).all())
            ):
                raise damaged(
                    self.folder, f"{file.name} does not hold the {name} that the manifest describes"
                )
        return {name: arrays[name] for name in layout}


def is_checkpoint(folder: Path) -> bool:
    return (folder / CHECKPOINT_CONFIG).is_file() and not (folder / MANIFEST_NAME).exists()


def checkpoint_task(folder: Path) -> object:
    """What its config says, if that can be read. Opening the checkpoint tells why not."""
    with suppress(OSError, ValueError, RecursionError, AttributeError):
        return json.loads(record_text(folder, CHECKPOINT_CONFIG)).get("task")
    return None


def damaged(folder: Path, reason: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {reason}. Delete it, then copy or make it again.")


@dataclass(frozen=True)
class BundleWriter:
    folder: Path

    def record(self, name: str) -> StoredFile:
        """Describes a file that the caller has put into `folder`."""
        return StoredFile(name, sha256_of(self.folder / name))

    def so_far(self) -> Bundle:
        """For reading back the files written."""
        return Bundle(self.folder, Manifest(FORMAT_VERSION, {}, {}))

    def add_arrays(self, name: str, arrays: Mapping[str, Any]) -> StoredFile:
        np.savez(self.folder / name, **arrays)
        return self.record(name)

    def finish(self, manifest: Manifest, copy_from: Sequence[Bundle] = ()) -> None:
        """Writes the manifest; the files it names that are not here yet come from `copy_from`."""
        holders = {file: bundle for bundle in copy_from for file in bundle.manifest.files()}
        for file in manifest.files():
            if not (self.folder / file.name).exists():
                shutil.copyfile(holders[file].path_of(file), self.folder / file.name)
        (self.folder / MANIFEST_NAME).write_text(manifest.to_json(), encoding="utf-8")


def check_replaceable(folder: Path) -> None:
    check_ours(
        folder, "bundle", lambda: {MANIFEST_NAME, *(f.name for f in Bundle.open(folder).manifest.files())}
    )


def check_ours(folder: Path, kind: str, own_names: Callable[[], set[str]]) -> None:
    """Refuses a destination that cannot be written, or holds anything but the files of one `kind`."""
    parent = next((parent for parent in real_path(folder).parents if parent.exists()), folder)
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise BundleError(f"Cannot write {folder}: {parent} is not a writable folder.")
    if os.path.ismount(real_path(folder)) or is_same(folder, Path()):
        raise BundleError(
            f"A {kind} replaces its folder whole, and {folder} is a mount point or the working folder. "
            "Name a new folder inside it."
        )
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        own = own_names()
    except BundleError:
        raise BundleError(f"{folder} exists and is not a {kind}. Choose another name.") from None
    if foreign := sorted(entry.name for entry in folder.iterdir() if entry.name not in own):
        raise BundleError(f"{folder} also holds {foreign[0]}. Move that out, or choose another name.")


@contextmanager
def write_bundle(folder: Path) -> Iterator[BundleWriter]:
    check_replaceable(folder)
    with staged_folder(folder) as staging:
        yield BundleWriter(staging)
