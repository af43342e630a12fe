"""Keeps what a back end has compiled as plain files, each beside a record of what it was made for."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kinelens.cache import cache_path, digest
from kinelens.errors import BackendError
from kinelens.files import PathLike, write_atomically


@dataclass(frozen=True)
class Entry:
    """One file. Everything that makes it valid is in its `key`."""

    folder: Path
    stem: str
    suffix: str
    key: Mapping[str, object]

    @property
    def path(self) -> Path:
        return self.folder / f"{self.stem}-{digest(self.key)}{self.suffix}"

    @property
    def _record_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.json")

    def read(self) -> bytes | None:
        """None if it is missing, damaged or made for something else."""
        with suppress(OSError, ValueError):
            content = self.path.read_bytes()
            if json.loads(self._record_path.read_bytes()) == self._record(content):
                return content
        return None

    def write(self, content: bytes) -> None:
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, content)
            write_atomically(self._record_path, json.dumps(self._record(content), indent=2) + "\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One build at a time: two would time their kernels against each other."""
        from filelock import FileLock

        lock = FileLock(self.folder / ".kinelens.lock")
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _record(self, content: bytes) -> dict[str, object]:
        return {**self.key, "sha256": hashlib.sha256(content).hexdigest()}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BackendError(
                f"Cannot write engines to {self.folder}: {error.strerror}. Choose a writable folder with "
                "room for them, or set KINELENS_CACHE to one."
            ) from None


def engine_folder(given: PathLike | None) -> Path:
    return cache_path("engines") if given is None else Path(given).expanduser()
