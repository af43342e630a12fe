"""Runs an image task on the images that are to be scored."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from kinelens.errors import MediaError
from kinelens.files import fingerprint
from kinelens.formats import counted
from kinelens.results import Result
from kinelens.tasks.observer import Job, Observer
from kinelens.tasks.settings import Settings


def results_of(
    observer: Observer, jobs: Sequence[Job], settings: Settings, failures: list[str]
) -> Iterator[Result | None]:
    """An image that cannot be read gives None, and its error joins `failures`."""
    with closing(observer.each(jobs, settings)) as outcomes:
        for outcome in outcomes:
            try:
                yield outcome()
            except MediaError as error:
                failures.append(str(error))
                yield None


def notes_on_reuse(paths: Sequence[Path], trained_on: Sequence[str]) -> list[str]:
    known = set(trained_on)
    seen = known and sum(fingerprint(path) in known for path in paths if os.access(path, os.R_OK))
    return [f"{counted(seen, 'image')} also trained the model, so these figures flatter it."] if seen else []
