"""A trained task, loaded: from a video or its features to segments."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens.backends.base import Backend, Device
from kinelens.bundle import Bundle, damaged
from kinelens.errors import MediaError
from kinelens.manifest import Learned, Tensor, TrainedTask
from kinelens.media.features import Features, holds_features
from kinelens.media.video import Video
from kinelens.network import Floats, Network, Part
from kinelens.progress import Progress
from kinelens.results import Result, Timeline
from kinelens.tasks.loading import BothWays, load_networks
from kinelens.tasks.locate.tcn.encoding import encoded_rows
from kinelens.tasks.locate.tcn.found import Detector
from kinelens.tasks.locate.tcn.modern import ModernDetector, margin_of
from kinelens.tasks.locate.tcn.paper import AT_ONCE, PaperDetector
from kinelens.tasks.locate.tcn.stream import Block, Stream, longest_block
from kinelens.viewing import Eyes

GRAPHS = {"modern": ("timeline", "head"), "paper": ("timeline", "ranker", "classifier")}
# So few are one or two blocks, which are quickest with all the lanes in each.
_ROWS_FOR_ONE_LANE = 30_000


def make_detector(
    device: Device, learned: Learned, networks: Mapping[str, Network], threads: int = 1
) -> Detector:
    if learned.arch == "paper":
        return PaperDetector(device, learned.anchors, **networks)
    return ModernDetector(device, learned.anchors, learned.min_score, threads, **networks)


def _first_shape(tensors: Mapping[str, Tensor]) -> list[int]:
    return next((tensor.shape for tensor in tensors.values()), [])


def _channels(task: TrainedTask) -> int:
    return math.prod(_first_shape(task.graphs["timeline"].inputs))


def localizer_parts(bundle: Bundle, task: TrainedTask) -> list[Part]:
    names, anchors = GRAPHS[task.learned.arch], task.learned.anchors
    if set(task.graphs) != set(names):
        raise damaged(bundle.folder, f"it does not list the graphs of a {task.learned.arch} localizer")
    if _first_shape(task.graphs[names[-1]].outputs) != [len(task.labels) + (task.learned.arch == "paper")]:
        raise damaged(bundle.folder, f"its graphs were not trained on {len(task.labels)} labels")
    longest = dict.fromkeys(names, AT_ONCE)
    if task.learned.arch == "modern":
        steps = longest_block(margin_of(anchors), anchors, _channels(task))
        longest = {"timeline": steps, "head": sum(steps // stride + 2 for stride in anchors.strides)}
    return [Part(name, [task.graphs[name]], longest[name], exact=True, wide=True) for name in names]


class TrainedLocator:
    def __init__(self, bundle: Bundle, task: TrainedTask, backend: Backend, eyes: Eyes | None) -> None:
        parts = localizer_parts(bundle, task)
        self._task, self._eyes, self._channels = task, eyes, _channels(task)
        self._lanes = backend.device.lanes if backend.device.is_host else 1

        def load(wide: bool) -> Detector:
            networks = load_networks(bundle, parts, backend, "fp32", wide)
            return make_detector(backend.device, task.learned, networks, backend.device.lanes if wide else 1)

        self._detectors = BothWays(backend.device, load)
        self.detector = self._detectors.get(wide=eyes is None)
        """Beside an encoder it keeps to one lane."""

    def locate(
        self,
        source: Path | NDArray[Any],
        feature_fps: float | None,
        min_score: float,
        progress: Progress,
        opened: Callable[[Video], None],
    ) -> Result:
        is_video = isinstance(source, Path) and not holds_features(source)
        if self._eyes is None:
            if is_video:
                raise MediaError(
                    f"{source} is not an .npy file. This model was trained on features and has no encoder: "
                    "give it features from the same extractor, or train on videos."
                )
            features, rate = Features(source), feature_fps or self._task.rate
            lanes = self._lanes if features.rows > _ROWS_FOR_ONE_LANE else 1
            blocks = self._run(features.chunks(self._channels, rate, self._task.rate), min_score, lanes)
            return self._result(features.name, features.rows / rate, blocks, None, frames_encoded=0)
        if not (is_video and isinstance(source, Path)):
            raise MediaError(
                f"{source if isinstance(source, Path) else 'An array'} is not a video. This model was "
                "trained on videos and makes its own features, so give it a video's path."
            )
        return self._watch(source, self._eyes, min_score, progress, opened)

    def _watch(
        self, path: Path, eyes: Eyes, min_score: float, progress: Progress, opened: Callable[[Video], None]
    ) -> Result:
        encoded = 0

        def chunks() -> Iterator[Floats]:
            nonlocal encoded
            for count, (row, fresh) in enumerate(rows, 1):
                encoded += fresh
                progress(count / self._task.rate, video.stated_duration)
                yield row[None]

        with eyes.open(path, opened) as video, closing(encoded_rows(eyes, video, self._task.rate)) as rows:
            blocks = self._run(chunks(), min_score)
        return self._result(str(path), video.duration, blocks, video.damage, encoded)

    def _run(self, chunks: Iterable[Floats], min_score: float, lanes: int = 1) -> list[Block]:
        detector = self.detector if lanes == 1 else self._detectors.get(wide=False)
        return Stream(detector, self._task.learned.anchors, min_score).run(chunks, lanes)

    def _result(
        self, source: str, duration: float, blocks: list[Block], damage: str | None, frames_encoded: int
    ) -> Result:
        labels, rate = self._task.labels, self._task.rate / self._task.learned.anchors.step_rows
        segments = [segment for block in blocks for segment in block.segments(labels, rate, duration)]
        segments.sort(key=lambda segment: segment.start)
        log_odds = np.concatenate([block.log_odds for block in blocks])
        timeline = Timeline(list(labels), rate, log_odds, frames_encoded)
        return Result(source, round(duration, 3), segments, damage, timeline)
