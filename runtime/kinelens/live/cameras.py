"""Reads a network camera, a V4L2 device or a pipe. The first two are opened again whenever they break."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags

from kinelens.addresses import STANDARD_INPUT, scheme_of
from kinelens.errors import MediaError
from kinelens.live.feeds import Feed
from kinelens.live.inbox import MAX_LAG_SECONDS
from kinelens.media.container import ANY_TAGS, DECODER_LIMITS, MAX_PIXELS, VIDEO_FORMATS
from kinelens.media.video import UNTIMED_FRAME_RATE

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp")
_TIMEOUT_SECONDS = 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 3.0
_QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}
# A packet that took this long to come was not waiting for us, so the reader is not behind.
_IDLE_SECONDS = 0.005


class CameraFeed(Feed):
    def __init__(self, address: str, name: str, threads: int, *common: Any) -> None:
        super().__init__(*common)
        self._address, self._name, self._threads = address, name, threads
        if (scheme := scheme_of(address)) not in (None, *SCHEMES):
            raise MediaError(f"{scheme}:// addresses cannot be read. Use one of: {', '.join(SCHEMES)}.")
        self.is_camera = bool(scheme) or (address != STANDARD_INPUT and not Path(address).is_fifo())
        self._began: float | None = None

    def read(self) -> None:
        pause = _FIRST_PAUSE
        while not self.stopping.is_set():
            before = self.last
            try:
                with self._open() as container:
                    self._follow(container)
                detail = None
            except (av.FFmpegError, OSError) as error:
                # The error's own text has the whole address.
                detail = "it timed out" if isinstance(error, av.error.ExitError) else str(error.strerror)
            if not self.is_camera:
                if not self.has_shown:
                    raise MediaError(f"{self._name} gave no video. Pipe in MPEG-TS or Matroska.")
                if detail:
                    raise MediaError(f"{self._name} broke off at {self.until:.1f} s: {detail}.")
                return
            self.lose(detail or "it ended")
            pause = _FIRST_PAUSE if self.last > before else min(2 * pause, _LONGEST_PAUSE)
            self.stopping.wait(pause)

    def _open(self) -> InputContainer:
        options: dict[str, Any] = {
            **ANY_TAGS,
            "options": DECODER_LIMITS,
            "container_options": dict(_QUICK_START),
        }
        if scheme := scheme_of(self._address):
            # Never "file": a server must not be able to point at this machine's own.
            options["container_options"] |= {
                "protocol_whitelist": ",".join((*SCHEMES, "rtp", "tls", "crypto"))
            }
            options["container_options"] |= {"rtsp_transport": "tcp", "allowed_media_types": "video"}
            address, options["timeout"] = scheme + self._address[len(scheme) :], _TIMEOUT_SECONDS
        elif self.is_camera:
            address, options["format"], options["timeout"] = self._address, "v4l2", _TIMEOUT_SECONDS
        else:
            address = "pipe:0" if self._address == STANDARD_INPUT else f"file:{self._address}"
            options["container_options"] |= {
                "format_whitelist": f"{VIDEO_FORMATS},mpjpeg,jpeg_pipe",
                "protocol_whitelist": address.partition(":")[0],
            }
        container: InputContainer = av.open(address, "r", **options)
        return container

    def _follow(self, container: InputContainer) -> None:
        stream = next((own for own in container.streams.video if own.codec_context is not None), None)
        if stream is None or stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise OSError(0, "it has no video that can be decoded")
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", self._threads
        stream.codec_context.options |= DECODER_LIMITS
        self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
        is_untimed = Flags.no_timestamps in Flags(container.format.flags) or container.format.name == "mpjpeg"
        clock, skipping = _Clock(self, by_arrival=is_untimed and self.is_camera), False
        asked = time.monotonic()
        for packet in container.demux(stream):
            if self.stopping.is_set():
                return
            clock.is_idle = time.monotonic() - asked > _IDLE_SECONDS
            stamp = None if packet.pts is None else float(packet.pts * packet.time_base)
            # If even decoding is too slow, only a key frame offers a way back in.
            late = self._drop is not False and self.is_camera and clock.lateness(stamp) > 2 * MAX_LAG_SECONDS
            skipping = (late and not clock.is_idle) or (skipping and not packet.is_keyframe)
            if skipping:
                stream.codec_context.flush_buffers()  # what it still holds would come out too late
                self.skip(clock.reading(stamp))
            else:
                with suppress(av.error.InvalidDataError):  # a packet was lost, and the next may do
                    for frame in packet.decode():
                        self.show(clock.time_of(frame.time), lambda frame=frame: frame)  # type: ignore[misc]
            asked = time.monotonic()

    def now(self) -> float:
        """Seconds since its first frame, by this machine's clock."""
        self._began = self._began or time.monotonic()
        return time.monotonic() - self._began


class _Clock:
    """Puts one connection's timestamps on the source's clock, which outlasts it."""

    def __init__(self, feed: CameraFeed, by_arrival: bool) -> None:
        self._feed, self._by_arrival, self.is_idle = feed, by_arrival, False
        self._shift: float | None = None
        self._is_new = True

    def reading(self, stamp: float | None) -> float:
        return self._feed.last if stamp is None or self._shift is None else stamp + self._shift

    def lateness(self, stamp: float | None) -> float:
        if stamp is None or self._shift is None or self._by_arrival:
            return 0
        return self._feed.now() - self.reading(stamp)

    def time_of(self, stamp: float | None) -> float:
        feed, last = self._feed, max(self._feed.last, -1 / UNTIMED_FRAME_RATE)
        earliest = feed.until if self._is_new else last
        following = max(feed.now(), earliest) if feed.is_camera else last + 1 / UNTIMED_FRAME_RATE
        self._is_new = False
        if stamp is None or self._by_arrival:
            return following
        seconds = math.inf if self._shift is None else stamp + self._shift
        # A camera's clock may restart, leap or run slow. A pipe's holes are its own, up to a minute.
        ahead = following + (2 * feed.hole if feed.is_camera else 60)
        is_slow = feed.is_camera and self.is_idle and seconds < following - feed.hole
        if not last - 0.5 <= seconds <= ahead or is_slow:
            self._shift, seconds = following - stamp, following
        return max(seconds, last)
