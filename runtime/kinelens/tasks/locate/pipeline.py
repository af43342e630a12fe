"""From a video file to segments: this thread decodes while a pool of lanes encodes."""

from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinelens import timing
from kinelens.ahead import computed_ahead
from kinelens.media.thumbnails import thumbnail
from kinelens.media.video import Video
from kinelens.progress import Progress
from kinelens.results import Result, Segment, Timeline
from kinelens.tasks.locate.localizer import Localizer
from kinelens.tasks.locate.moments import Evidence, Look, Moment, steps_between, watch
from kinelens.tasks.locate.phrases import Probes
from kinelens.tasks.locate.spans import Span
from kinelens.viewing import Eyes, View


@dataclass(frozen=True)
class Locator:
    eyes: Eyes
    probes: Probes
    labels: Sequence[str]

    def judge(self, view: View) -> Evidence:
        return self.probes.evidence(self.eyes.embedding(view))

    def locate(
        self, path: Path, rate: float, min_score: float, progress: Progress, opened: Callable[[Video], None]
    ) -> Result:
        eyes = self.eyes
        encoded = array("b")  # appending is atomic, so lanes can count without a lock

        def judge(view: View) -> Evidence:
            encoded.append(1)
            return self.judge(view)

        localizer = Localizer[Moment](len(self.labels), rate)
        evidence = array("f")
        found: list[Future[Segment]] = []
        pool = ThreadPoolExecutor(eyes.lanes, thread_name_prefix="kinelens")
        try:
            with eyes.open(path, opened) as video, eyes.samples(video, rate, steps_between(rate)) as samples:

                def report(spans: list[Span[Moment]]) -> None:
                    wanted = (span for span in spans if span.score(rate) >= min_score)
                    found.extend(pool.submit(self.segment, span, rate, video.duration) for span in wanted)

                moments = watch(samples, eyes.viewer(), judge, video.pixel_aspect)
                judged = computed_ahead(moments, lambda m: [m.look], Look.evidence, pool, eyes.lanes)
                for row, (moment, (log_odds,), _) in enumerate(judged):
                    evidence.frombytes(log_odds.tobytes())
                    with timing.stage("localizer"):
                        report(localizer.push(log_odds, moment))
                    progress((row + 1) / rate, video.stated_duration)
                report(localizer.flush())
            segments = sorted((future.result() for future in found), key=lambda segment: segment.start)
        finally:
            pool.shutdown(cancel_futures=True)
        tracks = np.frombuffer(evidence, np.float32).reshape(-1, len(self.labels))
        timeline = Timeline(list(self.labels), rate, tracks, frames_encoded=len(encoded))
        return Result(str(path), round(video.duration, 3), segments, video.damage, timeline)

    def segment(self, span: Span[Moment], rate: float, duration: float) -> Segment:
        def time_of(row: int, moment: Moment) -> float:
            return (row - 1 + moment.boundary(span.label)) / rate

        start = time_of(span.start, span.first_tag) if span.start else 0.0
        end = duration if span.next_tag is None else time_of(span.end, span.next_tag)
        label, score = self.labels[span.label], round(span.score(rate), 4)
        picture = thumbnail(span.peak_tag.look.picture, span.peak_tag.aspect)
        return Segment(round(start, 3), round(end, 3), label, score, picture)
