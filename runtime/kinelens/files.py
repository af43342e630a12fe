"""Writes that leave either the old content or the new, never a part of one."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

PathLike = str | os.PathLike[str]

STAGING_SUFFIX = ".partial"


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fingerprint(path: Path) -> str:
    """Short enough to keep one for each of many files."""
    return sha256_of(path)[:16]


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Unless `durable`, it does not wait for the disk, so only a kill is sure to leave it whole."""
    with staged_text(path) if isinstance(content, str) else _staged_file(path, "wb", durable) as file:
        file.write(content)


def staged_text(path: Path) -> AbstractContextManager[IO[Any]]:
    """A file that takes the place of `path` if the block ends without an error."""
    return _staged_file(path, "w", True, encoding="utf-8", errors="backslashreplace", newline="")


def staged_bytes(path: Path) -> AbstractContextManager[IO[Any]]:
    return _staged_file(path, "wb", True)


@contextmanager
def _staged_file(path: Path, mode: str, durable: bool, **options: Any) -> Iterator[IO[Any]]:
    path = path.resolve()
    staging = _staging_name(path)
    try:
        with staging.open(mode, **options) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, staging)
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `path` if the block ends without an error."""
    path = path.resolve()
    staging, previous = _staging_name(path), _staging_name(path)
    staging.mkdir(parents=True)
    try:
        yield staging
        for written in staging.iterdir():
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        if path.exists():
            path.rename(previous)
        staging.rename(path)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        for leftover in (staging, previous):
            shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An empty folder on the same disk, which is gone after the block."""
    (scratch := _staging_name(path.resolve())).mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _staging_name(path: Path) -> Path:
    return path.with_name(f".kinelens-{uuid.uuid4().hex[:12]}{STAGING_SUFFIX}")
