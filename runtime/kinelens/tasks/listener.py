"""Looks at a video's frames at its own rate, while someone else reads the video."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from av.video.frame import VideoFrame

from kinelens.media.scaling import Picture, as_displayed, displayed_size
from kinelens.media.thinning import Ticks
from kinelens.media.video import Video
from kinelens.results import Frame

Shot = tuple[float, Callable[[], Picture]]
"""A time, and what gives the picture then."""


class Listener:
    def __init__(
        self, look: Callable[[Sequence[Shot], bool], list[Frame]], rate: float, lanes: int, many: int
    ) -> None:
        """Under `many` frames are looked at one by one, each with all the lanes."""
        self._look, self._rate, self._lanes, self._many = look, rate, lanes, many
        self._pool, self._wide = ThreadPoolExecutor(lanes, thread_name_prefix="kinelens"), False
        self._frames, self._coming, self._ticks = list[Frame](), deque[Future[list[Frame]]](), Ticks(rate)
        self.size = 0, 0
        """The height and width of the first frame. A video may change its size, but boxes stay in these."""

    def attach(self, video: Video) -> None:
        self._wide = 0 < (video.stated_duration or 0) * self._rate < self._many
        video.listener = self._rate, partial(self._hear, video.pixel_aspect)

    def frames(self) -> list[Frame]:
        self._collect(0)
        return self._frames

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _hear(self, pixel_aspect: float, until: float, frame: VideoFrame) -> None:
        for tick in self._ticks.before(until):
            self.size = self.size if tick else displayed_size(frame, pixel_aspect)
            shot = tick / self._rate, partial(as_displayed, frame, pixel_aspect, self.size)
            self._collect(0 if self._wide else self._lanes)
            self._coming.append(self._pool.submit(self._look, [shot], self._wide))

    def _collect(self, most_left: int) -> None:
        while len(self._coming) > most_left:
            self._frames += self._coming.popleft().result()
