"""From a video's frames to an encoder's inputs, on the encoder's device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from av.video.frame import VideoFrame

from kinelens import _kernels, timing
from kinelens.ahead import read_ahead
from kinelens.backends.base import Buffer
from kinelens.backends.cuda.device import CudaDevice
from kinelens.encoder import LoadedEncoder
from kinelens.errors import MediaError
from kinelens.media.change import difference
from kinelens.media.hardware import faster_decoder
from kinelens.media.planes import EncoderScaler, Layout, planes_of
from kinelens.media.sampling import Sample, sample_frames
from kinelens.media.scaling import Picture
from kinelens.media.video import Video
from kinelens.network import Floats
from kinelens.weak import weakly

_ALL_VIEWS = ("frames", "differences")
# Each holds up to four whole frames.
_SAMPLES_AHEAD = 2


@dataclass(eq=False)
class View:
    """A picture for the encoder, and its embedding once that is known."""

    picture: Picture
    embedding: Floats | None = None


class Viewer(Protocol):
    """Serves one video, on one thread."""

    def views(self, frame: VideoFrame, previous: Picture | None) -> dict[str, View]:
        """The frame's picture, as "frames", and the encoder's other views of it if `previous` allows."""

    def glance(self, frame: VideoFrame) -> View:
        """The picture of a frame that is unlikely to be encoded."""


class HostViewer:
    """Leaves the encoding for later, so that lanes can share it, and unchanged pictures can do without."""

    def __init__(self, height: int, width: int, names: Sequence[str]) -> None:
        self._scale, self._names = EncoderScaler(height, width), names

    def views(self, frame: VideoFrame, previous: Picture | None) -> dict[str, View]:
        views = {"frames": self.glance(frame)}
        if previous is not None and "differences" in self._names:
            views["differences"] = View(difference(views["frames"].picture, previous))
        return views

    def glance(self, frame: VideoFrame) -> View:
        with timing.stage("scale"):
            return View(self._scale(frame))


class _GpuViewer:
    """Uploads a frame once; one step scales it, takes its difference, and encodes both."""

    def __init__(self, encoder: LoadedEncoder) -> None:
        self._encoder, self._device = encoder, encoder.device
        self._made = _ALL_VIEWS[: 1 + ("differences" in encoder.views)]
        self._blank: Picture = np.zeros(encoder.input_shape, np.uint8)
        self._see = self._device.step("scale and encoder", weakly(self._scale_and_encode))
        self._glance = self._device.step("scale", weakly(self._scale))

    def views(self, frame: VideoFrame, previous: Picture | None) -> dict[str, View]:
        planes, layout = planes_of(frame, self._encoder.input_shape)
        earlier = [self._blank if previous is None else previous] * (len(self._made) - 1)
        pictures, embeddings = self._see(*earlier, *planes, layout=layout)
        known = dict(zip(self._encoder.views, embeddings, strict=True))
        names = self._made[:1] if previous is None else self._made
        return {name: View(picture, known.get(name)) for name, picture in zip(names, pictures, strict=False)}

    def glance(self, frame: VideoFrame) -> View:
        planes, layout = planes_of(frame, self._encoder.input_shape)
        return View(self._glance(*planes, layout=layout)[0][0])

    def _scale(
        self, luma: Buffer, u: Buffer, v: Buffer = None, *, layout: Layout, room: int = 1
    ) -> list[Buffer]:
        pictures = self._device.empty((room, *self._encoder.input_shape), "uint8")
        _kernels.scale_frame(luma, u, v, pictures[0], *layout)
        return [pictures]

    def _scale_and_encode(self, *buffers: Buffer, layout: Layout) -> list[Buffer]:
        count = len(self._made)
        (pictures,) = self._scale(*buffers[count - 1 :], layout=layout, room=count)
        if count > 1:
            _kernels.picture_difference(pictures[0], buffers[0], pictures[1])
        return [pictures, *self._encoder.network(pictures[count - len(self._encoder.views) :])]


class Eyes:
    """An image encoder, with the decoding and scaling that suit its device. Threads may share it."""

    def __init__(self, encoder: LoadedEncoder) -> None:
        self.encoder, self.lanes = encoder, encoder.device.lanes
        self._gpu_viewer = None if encoder.device.is_host else _GpuViewer(encoder)

    def viewer(self) -> Viewer:
        height, width, _ = self.encoder.input_shape
        return self._gpu_viewer or HostViewer(height, width, self.encoder.views)

    def embedding(self, view: View) -> Floats:
        if view.embedding is None:
            view.embedding = self.encoder.embed(view.picture)
        return view.embedding

    def open(self, path: Path, opened: Callable[[Video], None] = lambda _: None) -> Video:
        """`opened` may give it a listener."""
        opened(video := self._open(path))
        return video

    def _open(self, path: Path) -> Video:
        device = self.encoder.device
        if isinstance(device, CudaDevice) and (
            decoder := faster_decoder(path, self.lanes, device.index, device.gpu.name)
        ):
            # It worked when it was timed, but a container may since have been given no access to it.
            with suppress(MediaError):
                return Video(path, self.lanes, decoder)
        return Video(path, self.lanes)

    @contextmanager
    def samples(self, video: Video, rate: float, steps: int = 1) -> Iterator[Iterator[Sample]]:
        """Beside a GPU they are decoded on another thread, since this one waits for each step."""
        samples = timing.each_as_stage("decode", sample_frames(video, rate, steps))
        with read_ahead(samples, _SAMPLES_AHEAD) if self._gpu_viewer else nullcontext(samples) as coming:
            yield coming
