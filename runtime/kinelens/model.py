"""A loaded bundle, ready to be called on videos."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import overload

from kinelens.backends.base import Backend
from kinelens.bundle import Bundle, damaged
from kinelens.defaults import LOCATE, MAX_FPS, MIN_FPS, MIN_SCORE
from kinelens.encoder import LoadedEncoder
from kinelens.errors import BundleError, DamagedVideoWarning, UsageError
from kinelens.files import PathLike
from kinelens.progress import progress_bar
from kinelens.results import Result
from kinelens.tasks.locate.phrases import Background, Floats, Probes, clean_phrases, make_probes
from kinelens.tasks.locate.pipeline import Locator
from kinelens.text import Tokenizer


class Model:
    """Call it on a path, or a list of paths. One model may be called from several threads at once."""

    def __init__(self, bundle: Bundle, backend: Backend, precision: str) -> None:
        if LOCATE not in bundle.manifest.tasks:
            raise damaged(bundle.folder, f"it has no {LOCATE} task")
        self.bundle = bundle
        self._task = bundle.manifest.tasks[LOCATE]
        self._lanes = backend.device.lanes
        graphs = list(bundle.manifest.encoders[self._task.encoder].graphs.values())
        # Without baked phrases the text tower is sure to be needed, so both load at once.
        with ThreadPoolExecutor(self._lanes) as pool:
            reading = (
                pool.submit(_PhraseReader, bundle, backend, precision) if self._task.text_encoder else None
            )
            self._encoder = pool.submit(LoadedEncoder, bundle, graphs, backend, precision).result()
        self._phrase_reader = reading.result() if reading else None
        self.device, self.backend, self.precision = backend.device.name, backend.name, self._encoder.precision
        self.labels = list(self._task.labels)
        self.probes = Probes(**bundle.arrays(self._task.arrays)) if self.labels else None
        if self.probes is not None and len(self.probes.first_cases) != len(self.labels):
            raise damaged(
                bundle.folder,
                f"it lists {len(self.labels)} labels for {len(self.probes.first_cases)} phrases",
            )

    def with_phrases(self, phrases: str | Sequence[str]) -> "Model":
        """A model that looks for these phrases, sharing this one's loaded graphs."""
        if self._phrase_reader is None:
            raise BundleError(
                f"The bundle {self.bundle.folder} has its phrases baked in and cannot read new ones. "
                "Run it with `kinelens run`, or use a copy made by `kinelens export find`."
            )
        described = copy.copy(self)
        described.labels = clean_phrases(phrases)
        described.probes = self._phrase_reader.probes(described.labels)
        return described

    @overload
    def __call__(
        self, source: PathLike, *, fps: float | None = ..., min_score: float = ..., progress: bool = ...
    ) -> Result: ...

    @overload
    def __call__(
        self,
        source: list[str] | list[Path],
        *,
        fps: float | None = ...,
        min_score: float = ...,
        progress: bool = ...,
    ) -> list[Result]: ...

    def __call__(
        self,
        source: PathLike | Iterable[PathLike],
        *,
        fps: float | None = None,
        min_score: float = MIN_SCORE,
        progress: bool = False,
    ) -> Result | list[Result]:
        """Finds the model's labels in a video.

        `fps` is how many frames are sampled each second; the default is the bundle's rate. Segments that
        score under `min_score` are left out. `progress` shows a bar if standard error is a terminal.
        """
        if isinstance(source, list | tuple):
            return [self(item, fps=fps, min_score=min_score, progress=progress) for item in source]
        path = video_path(source)
        check_search(fps, min_score)
        if self.probes is None:
            raise UsageError(
                f"The bundle {self.bundle.folder} has no phrases baked in. Give them to `kinelens find`, "
                "or bake them with `kinelens describe locate`."
            )
        locator = Locator(self._encoder, self.probes, self.labels, self._lanes)
        with progress_bar(path.name, enabled=progress) as advance:
            result = locator.locate(path, fps or self._task.rate, min_score, advance)
        if result.damage:
            warnings.warn(f"{path}: {result.damage}.", DamagedVideoWarning, stacklevel=2)
        return result


def video_path(source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"A video is given by its path, not as {type(source).__name__}.")
    return Path(source).expanduser()


def check_search(fps: float | None, min_score: float) -> None:
    if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
        raise UsageError(f"fps must be from {MIN_FPS:g} to {MAX_FPS:g}, not {fps}.")
    if not 0 <= min_score <= 1:
        raise UsageError(f"The minimum score must be from 0 to 1, not {min_score}.")


class _PhraseReader:
    """The text tower, and the background that its embeddings are judged against."""

    def __init__(self, bundle: Bundle, backend: Backend, precision: str) -> None:
        task = bundle.manifest.tasks[LOCATE]
        tower = bundle.manifest.encoders[task.text_encoder or ""]
        if tower.tokenizer is None:
            raise damaged(bundle.folder, "its text tower has no tokenizer")
        encoder = LoadedEncoder(bundle, list(tower.graphs.values()), backend, precision)
        tokenize = Tokenizer(bundle.path_of(tower.tokenizer), encoder.input_shape[0])
        self._embed: Callable[[str], Floats] = lambda prompt: encoder.embed(tokenize(prompt))
        self._background = Background(**bundle.arrays(task.arrays))
        self._lanes = backend.device.lanes

    def probes(self, phrases: Sequence[str]) -> Probes:
        with ThreadPoolExecutor(self._lanes) as pool:
            return make_probes(phrases, partial(pool.map, self._embed), self._background)
