"""Writes that leave either the old content or the new, never a part of one.

The new content is staged under a hidden name beside the old. Its writer holds a lock on that name, which
the system drops when the writer dies, so the next write in that folder knows what it may sweep away.
"""

import errno
import fcntl
import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from kinelens.errors import KinelensError

PathLike = str | os.PathLike[str]

_PREFIX, _FILE_SUFFIX, _FOLDER_SUFFIX = ".kinelens-", ".writing", ".partial"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class WriteError(KinelensError, OSError):
    """An output could not be written. Whatever had its name is as it was."""

    def __str__(self) -> str:
        advice = "Free some space on that disk" if self.errno in _NO_ROOM else "Check its folder"
        return f"Cannot write {self.filename}: {self.strerror}. {advice}."


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fingerprint(path: Path) -> str:
    """Short enough to keep one for each of many files."""
    return sha256_of(path)[:16]


def real_path(path: Path) -> Path:
    """As `resolve`, which in some Pythons raises RuntimeError for a loop of links."""
    return Path(os.path.realpath(path))


def is_same(path: Path, other: Path) -> bool:
    """Whether both name one existing file or folder, through any link or spelling."""
    with suppress(OSError):
        return path.samefile(other)
    return False


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    with staged_file(path, durable=durable) as file:
        file.write(encoded(content) if isinstance(content, str) else content)


def encoded(text: str) -> bytes:
    """A file's name need not be UTF-8."""
    return text.encode(errors="backslashreplace")


@contextmanager
def staged_file(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block ends without an error.

    Unless `durable`, it does not wait for the disk, so only a kill is sure to leave it whole.
    """
    target = real_path(path)
    _sweep_once(target.parent)
    with _claimed(target.parent, path) as (staging, raw):
        file = io.BufferedWriter(raw)
        yield file
        with _explained(path):
            file.flush()
            if durable:
                os.fsync(raw.fileno())
            if target.exists():
                shutil.copymode(target, staging)
            staging.replace(target)


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `path` if the block ends without an error."""
    target = real_path(path)
    with scratch_beside(path) as staging:
        yield staging
        with _explained(path):
            for written in staging.iterdir():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, staging)
                _swap(staging, target)
            else:
                staging.rename(target)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An empty folder on the same disk, which is gone after the block. Its errors are told as `path`'s."""
    parent = real_path(path).parent
    with _explained(path):
        parent.mkdir(parents=True, exist_ok=True)
    _sweep(parent)
    with _claimed(parent, path) as (claim, _):
        scratch = claim.with_suffix(_FOLDER_SUFFIX)
        try:
            scratch.mkdir()
            yield scratch
        except OSError as error:
            names = [str(name) for name in (error.filename, error.filename2) if name]
            if any(scratch.name in name for name in names) or (error.errno in _NO_ROOM and not names):
                raise WriteError(error.errno, error.strerror, str(path)) from None
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class _Staging(io.FileIO):
    """Several may be open at once, so each tells its own errors."""

    def __init__(self, staging: Path, output: Path) -> None:
        super().__init__(staging, "x")
        self._output = output

    def write(self, content: Any) -> int:
        with _explained(self._output):
            return super().write(content)


@contextmanager
def _explained(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror, str(output)) from None


@contextmanager
def _claimed(folder: Path, output: Path) -> Iterator[tuple[Path, _Staging]]:
    """A new, locked file. It also stands for the folder with the same stem."""
    while True:
        claim = folder / f"{_PREFIX}{uuid.uuid4().hex[:12]}{_FILE_SUFFIX}"
        with _explained(output):
            file = _Staging(claim, output)
        try:
            with suppress(OSError):  # a file system without locks is never swept
                fcntl.flock(file, fcntl.LOCK_EX)
            # Another process may have swept it before it was locked.
            if claim.exists():
                yield claim, file
                return
        finally:
            claim.unlink(missing_ok=True)
            file.close()


def _sweep(folder: Path) -> None:
    """Deletes what killed writers left."""
    for suffix in (_FOLDER_SUFFIX, _FILE_SUFFIX):
        for leftover in folder.glob(f"{_PREFIX}*{suffix}"):
            claim = leftover.with_suffix(_FILE_SUFFIX)
            with (
                suppress(OSError),
                os.fdopen(os.open(claim, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)) as lock,
            ):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(claim.with_suffix(_FOLDER_SUFFIX), ignore_errors=True)
                claim.unlink()


# Listing a folder for each of the many maps that go into it would take quadratic time.
_sweep_once = lru_cache(maxsize=1024)(_sweep)


def _swap(new: Path, old: Path) -> None:
    """Each folder takes the other's name."""
    if _exchanged(new, old):
        return
    # Network file systems need two steps. A kill between them leaves the old folder in sight, and unswept.
    aside = old.with_name(f"{old.name}.previous-{new.stem.removeprefix(_PREFIX)}")
    try:
        old.rename(aside)
        new.rename(old)
    finally:
        if aside.exists():
            aside.rename(new if old.exists() else old)


def _exchanged(first: Path, second: Path) -> bool:
    """In one step, as Linux can on a local disk."""
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and not rename(
        _AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE
    )
