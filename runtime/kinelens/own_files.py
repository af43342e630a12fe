"""The files of a bundle or a checkpoint, either of which may come from anyone.

The checks raise ValueError, in words that follow the file's name.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kinelens.errors import BundleError

MAX_RECORD_BYTES = 64_000_000


@contextmanager
def reading(folder: Path, name: str, damaged: Callable[[Path, str], BundleError]) -> Iterator[None]:
    """Tells whatever goes wrong in the block as this file's fault."""
    try:
        yield
    except ValueError as error:
        raise damaged(folder, f"{name} {error}") from None
    except OSError as error:
        raise BundleError(f"{folder / name} cannot be read: {error.strerror or error}.") from None


def own_file(folder: Path, name: str, most_bytes: int) -> Path:
    """Its path, if it is a regular file inside the folder."""
    if not (path := folder / name).is_file():
        raise ValueError("is not a regular file" if path.exists() else "is missing")
    if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve()):
        raise ValueError("is a link that leaves the folder (`cp -rL` copies what links lead to)")
    if path.stat().st_size > most_bytes:
        raise ValueError(f"is over the limit of {most_bytes // 10**6:,} MB")
    return path


def record_text(folder: Path, name: str) -> str:
    """Of a manifest or a config."""
    try:
        return own_file(folder, name, MAX_RECORD_BYTES).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text") from None
