"""Decodes a video lazily, timing each frame as a player would."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.format import Flags
from av.video.frame import VideoFrame

from kinelens.errors import MediaError
from kinelens.media.container import MAX_SECONDS, open_video, too_long
from kinelens.media.references import roles_in
from kinelens.media.thinning import thinned, ticks_before

# Transport streams restart their clock when recordings are joined; players carry straight on.
_CLOCK_JUMP_SECONDS = 10.0
_CLOCK_REWIND_SECONDS = 0.5
# A header's duration is often a frame or an audio packet longer than the data.
_HEADER_SLACK_SECONDS = 0.5
UNTIMED_FRAME_RATE = 25
# However brief a video is, it has one sample.
BRIEFEST_SECONDS = 0.002
# Formats that store when each packet is shown; for the others FFmpeg guesses.
_EXACTLY_TIMED = ("mov", "matroska", "mpegts", "flv")


class Video:
    """An open file. `duration` and `damage` are final once `frames` has been read to its end."""

    def __init__(self, path: Path, threads: int, decoder: HWAccel | None = None) -> None:
        self.path = path
        self._container, self._stream = open_video(path, decoder)
        self._stream.codec_context.thread_type = "AUTO"
        # Its threads wait for each other's frames, so it takes one more to keep that many cores busy.
        self._stream.codec_context.thread_count = threads + (threads > 1)
        self.pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        self.duration = 0.0
        self.damage: str | None = None
        self.listener: tuple[float, Callable[[float, VideoFrame], None]] | None = None
        """Another reader's rate, and what it does with each frame and the time at which that goes."""
        self._clock_may_jump = bool(
            Flags(self._container.format.flags) & (Flags.ts_discont | Flags.no_timestamps)
        )
        self._is_interlaced = False
        self._seconds_per_pts = float(self._stream.time_base or 0)
        self._origin: float | None = None
        self._broke_off = False
        self._data_end = 0.0
        self._first_fault: float | None = None

    def __enter__(self) -> "Video":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    @property
    def stated_duration(self) -> float | None:
        """What the header claims: a hint for progress bars, often absent and sometimes wrong."""
        if self._stream.duration:
            return self._stream.duration * self._seconds_per_pts
        return self._container.duration / av.time_base if self._container.duration else None

    def showings(self, *rates: float) -> Iterator[tuple[float, float, VideoFrame]]:
        """Each frame with when it appears and when it goes. Any `listener` is told of each, too."""
        frames = self.frames(*rates, *[self.listener[0]] if self.listener else ())
        start, shown = next(frames)
        for time, frame in itertools.chain(frames, [(None, shown)]):
            end = max(self.duration, BRIEFEST_SECONDS) if time is None else time
            if self.listener:
                self.listener[1](end, shown)
            yield start, end, shown
            start, shown = end, frame

    def frames(self, *rates: float) -> Iterator[tuple[float, VideoFrame]]:
        """Yields (seconds since the first displayed frame, frame), in order of time.

        With `rates`, frames that are not on screen at a multiple of any 1/rate may be left out.
        """
        usual_length = 1 / float(self._stream.guessed_rate or UNTIMED_FRAME_RATE)
        time = 0.0
        for frame in self._decode(rates):
            stamp = None if frame.pts is None else frame.pts * self._seconds_per_pts
            if stamp is None:
                time = self.duration
            else:
                if self._origin is None or self._is_clock_jump(stamp - self._origin - time):
                    self._origin = stamp - self.duration
                time = max(time, stamp - self._origin)
            length = frame.duration * self._seconds_per_pts if frame.duration > 0 else usual_length
            self.duration = time + length
            if self.duration > MAX_SECONDS:
                raise too_long(self.path)
            yield time, frame
        if not self.duration:
            raise MediaError(f"{self.path} has no frame that can be decoded. Check that it plays.")
        self.damage = self._describe_damage()

    def _is_clock_jump(self, step: float) -> bool:
        return step < -_CLOCK_REWIND_SECONDS or (self._clock_may_jump and step > _CLOCK_JUMP_SECONDS)

    def _decode(self, rates: Sequence[float]) -> Iterator[VideoFrame]:
        packets = self._packets()
        is_timed = self._container.format.name.startswith(_EXACTLY_TIMED)
        if (
            rates
            and (is_timed or not self._stream.codec_context.codec.reorder)
            and (roles := roles_in(self._stream))
        ):
            packets = thinned(packets, roles, self._seconds_per_pts, partial(self._is_seen, rates))
        for packet in packets:
            if packet.is_corrupt and not self._clock_may_jump:
                self._note_fault()
            yield from self._frames_of(packet)
        yield from self._frames_of(None)
        if self._broke_off:
            self._note_fault()

    def _is_seen(self, rates: Sequence[float], appears: float, goes: float) -> bool:
        if self._is_interlaced or (origin := self._origin) is None:
            return True
        return any(ticks_before(appears - origin, rate) < ticks_before(goes - origin, rate) for rate in rates)

    def _frames_of(self, packet: "av.Packet[Any] | None") -> list[VideoFrame]:
        """None drains the decoder."""
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._note_fault()
            return []
        for frame in frames:
            if frame.is_corrupt:
                self._note_fault()
            if frame.interlaced_frame:  # its two fields may come in two packets
                self._is_interlaced = True
        return frames

    def _packets(self) -> "Iterator[av.Packet[Any]]":
        try:
            # Every stream counts towards the data's end: sound may rightly outlast the picture.
            for packet in self._container.demux():
                if packet.pts is not None:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._data_end = max(self._data_end, end)
                if packet.size and packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError:
            self._broke_off = True

    def _note_fault(self) -> None:
        # Recordings often begin between key frames; nothing is lost before the first picture.
        if self._first_fault is None and self.duration:
            self._first_fault = self.duration

    def _describe_damage(self) -> str | None:
        stated_end = (self._container.duration or 0) / av.time_base
        if self._container.format.name == "avi":  # FFmpeg shrinks the duration to fit the file's size
            stated_end = self._stream.frames * self._seconds_per_pts
        if (
            not self._clock_may_jump
            and self._data_end
            and stated_end > self._data_end + _HEADER_SLACK_SECONDS
        ):
            return (
                f"it breaks off at {self.duration:.1f} s of {stated_end:.1f} s; "
                "the results cover the part before that"
            )
        if self._first_fault is not None:
            return f"it is damaged near {self._first_fault:.1f} s; some frames may be missing"
        return None
