"""From a video file to segments: this thread decodes while a pool of lanes encodes."""

import io
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from kinelens.encoder import LoadedEncoder
from kinelens.media.scaling import Picture, Scaler
from kinelens.media.video import Video
from kinelens.results import Result, Segment, Timeline
from kinelens.tasks.locate.localizer import Localizer
from kinelens.tasks.locate.moments import Evidence, Moment, watch
from kinelens.tasks.locate.phrases import Probes
from kinelens.tasks.locate.spans import Span

Progress = Callable[[float, float | None], None]
"""Called with the seconds done and, if the file states it, the seconds in all."""

_THUMBNAIL_SIDE = 288
# Decoding runs this far ahead of the encoder, so that a still stretch does not leave lanes idle.
_QUEUED_PER_LANE = 8


@dataclass(frozen=True)
class Locator:
    encoder: LoadedEncoder
    probes: Probes
    labels: Sequence[str]
    lanes: int

    def locate(self, path: Path, rate: float, min_score: float, progress: Progress) -> Result:
        encoded = array("b")  # appending is atomic, so lanes can count without a lock

        def judge(picture: Picture) -> Evidence:
            encoded.append(1)
            return self.probes.evidence(self.encoder.embed(picture))

        localizer = Localizer[Moment](len(self.labels), rate)
        evidence = array("f")
        found: list[Future[Segment]] = []
        pool = ThreadPoolExecutor(self.lanes, thread_name_prefix="kinelens")
        try:
            with Video(path, self.lanes) as video:

                def report(spans: list[Span[Moment]]) -> None:
                    wanted = (span for span in spans if span.score(rate) >= min_score)
                    found.extend(pool.submit(self._segment, span, rate, video.duration) for span in wanted)

                moments = watch(video, rate, Scaler(*self.encoder.input_shape[:2]), judge)
                for row, moment in enumerate(_encode_ahead(moments, pool, _QUEUED_PER_LANE * self.lanes)):
                    evidence.frombytes(moment.look.evidence().tobytes())
                    report(localizer.push(moment.look.evidence(), moment))
                    progress((row + 1) / rate, video.stated_duration)
                report(localizer.flush())
            segments = sorted((future.result() for future in found), key=lambda segment: segment.start)
        finally:
            pool.shutdown(cancel_futures=True)
        tracks = np.frombuffer(evidence, np.float32).reshape(-1, len(self.labels))
        timeline = Timeline(list(self.labels), rate, tracks, frames_encoded=len(encoded))
        return Result(str(path), round(video.duration, 3), segments, video.damage, timeline)

    def _segment(self, span: Span[Moment], rate: float, duration: float) -> Segment:
        def time_of(row: int, moment: Moment) -> float:
            return (row - 1 + moment.boundary(span.label)) / rate

        start = time_of(span.start, span.first_tag) if span.start else 0.0
        end = duration if span.next_tag is None else time_of(span.end, span.next_tag)
        label, score = self.labels[span.label], round(span.score(rate), 4)
        return Segment(round(start, 3), round(end, 3), label, score, _thumbnail(span.peak_tag))


def _encode_ahead(moments: Iterator[Moment], pool: Executor, depth: int) -> Iterator[Moment]:
    """Yields the moments in order, each once its evidence is ready."""
    queue: deque[tuple[Moment, Future[Evidence]]] = deque()
    latest: tuple[Moment, Future[Evidence]] | None = None
    for moment in moments:
        same_look = latest is not None and moment.look is latest[0].look
        latest = (moment, latest[1] if latest and same_look else pool.submit(moment.look.evidence))
        queue.append(latest)
        while queue and (len(queue) > depth or queue[0][1].done()):
            yield _when_ready(*queue.popleft())
    for entry in queue:
        yield _when_ready(*entry)


def _when_ready(moment: Moment, encoding: Future[Evidence]) -> Moment:
    encoding.result()
    return moment


def _thumbnail(moment: Moment) -> bytes:
    width = max(1, round(_THUMBNAIL_SIDE * min(1.0, moment.aspect)))
    height = max(1, round(_THUMBNAIL_SIDE / max(1.0, moment.aspect)))
    jpeg = io.BytesIO()
    Image.fromarray(moment.look.picture).resize((width, height)).save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()
