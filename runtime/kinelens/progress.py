"""A progress bar, for terminals only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TextIO

from kinelens.formats import printable

Progress = Callable[[float, float | None], None]
"""Called with how much is done and, if that is known, how much there is in all."""


@contextmanager
def progress_bar(name: str, *, enabled: bool, unit: str = "s") -> Iterator[Progress]:
    if not (enabled and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from tqdm import tqdm

    with tqdm(desc=printable(name), unit=f" {unit}", leave=False, dynamic_ncols=True) as bar:

        def advance(done: float, total: float | None) -> None:
            bar.total = max(round(total), int(done)) if total else None
            bar.update(int(done) - bar.n)

        yield advance


def say(message: str) -> None:
    """Prints a line to standard error."""
    emit(printable(message) + "\n", sys.stderr)


def emit(text: str, file: TextIO) -> None:
    """Writes at once, above any bar."""
    bars = sys.modules.get("tqdm")
    with bars.tqdm.external_write_mode(file) if bars and sys.stderr.isatty() else nullcontext():
        print(text, end="", file=file, flush=True)
