"""The locate task, loaded: by phrases, or by a trained localizer."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np

from kinelens.bundle import Bundle
from kinelens.choice import Choice
from kinelens.defaults import MIN_SCORE
from kinelens.encoder import LoadedEncoder
from kinelens.errors import UsageError
from kinelens.live.tracks import PhraseTrack, Track, TrainedTrack
from kinelens.manifest import PhraseTask, TrainedTask
from kinelens.media.folders import video_path
from kinelens.media.video import Video
from kinelens.progress import progress_bar
from kinelens.results import Result
from kinelens.tasks.locate.checks import check_localizer, checked_probes
from kinelens.tasks.locate.moments import steps_between
from kinelens.tasks.locate.phrases import Probes, clean_phrases
from kinelens.tasks.locate.pipeline import Locator
from kinelens.tasks.locate.reader import PhraseReader, cannot_read_phrases
from kinelens.tasks.locate.tcn.locator import TrainedLocator
from kinelens.tasks.locate.tcn.window import Window
from kinelens.tasks.settings import Settings
from kinelens.viewing import Eyes


class Finder:
    def __init__(self, bundle: Bundle, task: PhraseTask | TrainedTask, choice: Choice) -> None:
        self._bundle, self.task, self.labels = bundle, task, list(task.labels)
        self.min_score = task.learned.min_score if isinstance(task, TrainedTask) else MIN_SCORE
        self.probes: Probes | None = None
        self._trained: TrainedLocator | None = None
        # Without baked phrases the text tower is sure to be needed, so both load at once.
        with ThreadPoolExecutor(1) as pool:
            reads = isinstance(task, PhraseTask) and task.text_encoder
            reading = pool.submit(PhraseReader, bundle, choice.backend, choice.precision) if reads else None
            self.eyes = _load_eyes(bundle, task.encoder, choice) if task.encoder else None
        self._phrase_reader = reading.result() if reading else None
        if isinstance(task, TrainedTask):
            self._trained = TrainedLocator(bundle, task, choice.backend, self.eyes)
            check_localizer(bundle, task)
        elif self.labels:
            self.probes = checked_probes(bundle, task)

    def with_phrases(self, phrases: str | Sequence[str]) -> "Finder":
        if self._phrase_reader is None:
            raise cannot_read_phrases(self._bundle)
        described = copy.copy(self)
        described.labels = clean_phrases(phrases)
        described.probes = self._phrase_reader.probes(described.labels)
        return described

    def find(
        self, source: object, settings: Settings, opened: Callable[[Video], None] | None = None
    ) -> Result:
        """If the image tasks listen to the video that is `opened`, `fps` is theirs."""
        given = source if self._trained and isinstance(source, np.ndarray) else video_path(source)
        if settings.feature_fps is not None and self.task.encoder is not None:
            raise UsageError("feature_fps is for .npy features, and this model reads videos.")
        rate, least = self._rate_and_threshold(settings, opened is not None)
        opened = opened or (lambda _: None)
        with progress_bar(getattr(given, "name", ""), enabled=settings.progress) as advance:
            if self._trained is None:
                return self._locator().locate(video_path(given), rate, least, advance, opened)
            return self._trained.locate(given, settings.feature_fps, least, advance, opened)

    def live(
        self, settings: Settings, beside_others: bool, pool: Executor
    ) -> tuple[float, int, Callable[[], Track]]:
        """The rate, the steps from one sample to the next, and what starts a track."""
        (rate, least), eyes, task = self._rate_and_threshold(settings, beside_others), self.eyes, self.task
        if self._trained is None:
            return rate, steps_between(rate), partial(PhraseTrack, self._locator(), rate, least, pool)
        assert isinstance(task, TrainedTask)
        if eyes is None or (detector := self._trained.detector).margin is None:
            why = (
                "reads features, not frames"
                if eyes is None
                else "is the paper's, which needs the whole video"
            )
            raise UsageError(
                f"This model {why}, so it cannot follow a live source. Train the default on videos."
            )
        return rate, 1, lambda: TrainedTrack(eyes, Window(detector, task, least), pool)

    def _rate_and_threshold(self, settings: Settings, beside_others: bool) -> tuple[float, float]:
        rate = self.task.rate if beside_others else settings.fps or self.task.rate
        if self._trained and rate != self.task.rate:
            raise UsageError(
                f"This model was trained at {self.task.rate:g} samples a second and works only at that "
                "rate, so leave out fps. Features at another rate are described by feature_fps."
            )
        return rate, self.min_score if settings.min_score is None else settings.min_score

    def _locator(self) -> Locator:
        if self.probes is None or self.eyes is None:
            raise UsageError(
                f"The bundle {self._bundle.folder} has no phrases baked in. Give them to `kinelens find`, "
                "or bake them with `kinelens describe locate`."
            )
        return Locator(self.eyes, self.probes, self.labels)


def _load_eyes(bundle: Bundle, encoder: str, choice: Choice) -> Eyes:
    return Eyes(LoadedEncoder(bundle, bundle.manifest.encoders[encoder], choice.backend, choice.precision))
