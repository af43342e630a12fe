"""The verbs that `kinelens` exports."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from kinelens.backends import select_backend
from kinelens.baking import bake, copy_bundle
from kinelens.builtin import open_bundle
from kinelens.bundle import Bundle, check_replaceable
from kinelens.defaults import FIND, LOCATE, MIN_SCORE
from kinelens.errors import UsageError
from kinelens.files import PathLike
from kinelens.media.container import check_video
from kinelens.model import Model, check_search, video_path
from kinelens.results import Result
from kinelens.tasks.locate.phrases import clean_phrases


def load(
    bundle: PathLike,
    *,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> Model:
    """Loads a bundle's folder, or the built-in "find". What is asked for is used, or it is an error."""
    engine = select_backend(device, backend, threads)
    return Model(open_bundle(bundle), engine, precision)


def find(
    video: PathLike,
    phrases: str | Sequence[str],
    *,
    fps: float | None = None,
    min_score: float = MIN_SCORE,
    progress: bool = False,
    model: PathLike = FIND,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> Result:
    """Finds when each phrase describes the video.

    The first call ever prepares the model, and it then stays loaded for the next call. The options are
    those of `load` and of calling a `Model`.
    """
    # A mistake must not cost the minutes that preparing takes.
    phrases = clean_phrases(phrases)
    check_search(fps, min_score)
    select_backend(device, backend, threads)
    check_video(video_path(video))
    bundle = open_bundle(model)
    loaded = _last_loaded(
        bundle.folder.resolve(), bundle.manifest.to_json(), device, backend, precision, threads
    )
    return loaded.with_phrases(phrases)(video, fps=fps, min_score=min_score, progress=progress)


@lru_cache(maxsize=1)
def _last_loaded(
    folder: Path, _manifest: str, device: str, backend: str, precision: str, threads: int | None
) -> Model:
    """The manifest is part of the key, so that a rewritten bundle is loaded afresh."""
    return Model(Bundle.open(folder), select_backend(device, backend, threads), precision)


def describe(
    task: str,
    labels: str | Sequence[str],
    output: PathLike,
    *,
    precision: str | None = None,
    model: PathLike = FIND,
) -> None:
    """Writes a bundle that looks for `labels`, with every precision or only the one named."""
    if task != LOCATE:
        raise UsageError(f"There is no task called {task!r}. Use {LOCATE!r}.")
    labels, folder = clean_phrases(labels), Path(output).expanduser()
    check_replaceable(folder)
    described = load(model).with_phrases(labels)
    assert described.probes is not None
    bake(described.bundle, labels, described.probes, folder, precision)


def export(model: PathLike, output: PathLike, *, precision: str | None = None) -> None:
    """Writes a copy of the built-in "find", or of a bundle, with every precision or only the one named."""
    folder = Path(output).expanduser()
    check_replaceable(folder)
    copy_bundle(open_bundle(model), folder, precision)
