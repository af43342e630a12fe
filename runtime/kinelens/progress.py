"""A progress bar in seconds of video."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kinelens.formats import printable
from kinelens.tasks.locate.pipeline import Progress


@contextmanager
def progress_bar(name: str, *, enabled: bool) -> Iterator[Progress]:
    if not (enabled and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from tqdm import tqdm

    with tqdm(desc=printable(name), unit=" s", leave=False, dynamic_ncols=True) as bar:

        def advance(done: float, total: float | None) -> None:
            bar.total = max(round(total), int(done)) if total else None
            bar.update(int(done) - bar.n)

        yield advance
