"""Opens a local video file, or says plainly why it is not one."""

import re
from pathlib import Path
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from kinelens.errors import MediaError
from kinelens.media.folders import IMAGE_SUFFIXES

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 7 * 24 * 3600
# Opening a file decodes a frame, and frames may grow later. FFmpeg counts the padding of each row too.
DECODER_LIMITS = {"max_pixels": str(MAX_PIXELS + 2**20)}

# Self-contained formats only: FFmpeg would otherwise follow playlists to other files and hosts,
# and play a text file as a film of its characters.
VIDEO_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,nut,ivf,dv,rm,wtv,dhav,gif,apng,"
    "h264,hevc,vvc,m4v,obu,av1,mjpeg,yuv4mpegpipe"
)
# Opened only so that the message can name what they are.
_SOUND_FORMATS = "wav,mp3,flac,aac,aiff"
_PICTURE_FORMATS = "jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe"
# Before 19, which Python 3.10 cannot have, PyAV refuses a file whose tags are not UTF-8.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


def check_video(path: Path) -> None:
    """Raises what `open_video` would, for callers that are about to start slow work."""
    open_video(path)[0].close()


def _check_readable(path: Path) -> None:
    # An address may hold a password, so the message gives only its scheme.
    if (address := re.match(r"(\w{2,}):/", str(path))) and not path.exists():
        raise MediaError(
            f"{address[1]}:// addresses are live sources, for `run`, `find` and model.stream. Give a file."
        )
    try:
        if path.is_dir():
            raise MediaError(
                f"{path} is a folder. Name a video, or give `kinelens run` a folder with videos."
            )
        if path.exists() and not path.is_file():
            raise MediaError(
                f"{path} is a pipe or a device, for `run`, `find` and model.stream. Give a file."
            )
        with path.open("rb") as file:
            if not file.read(1):
                raise MediaError(f"{path} is empty. Check that it was copied or recorded in full.")
    except FileNotFoundError:
        raise MediaError(f"{path} does not exist. Give the path of a local video file.") from None
    except OSError as error:
        raise MediaError(f"{path} cannot be read: {error.strerror}.") from None


def open_video(path: Path, decoder: HWAccel | None = None) -> tuple[InputContainer, VideoStream]:
    _check_readable(path)
    options = {
        "format_whitelist": ",".join((VIDEO_FORMATS, _SOUND_FORMATS, _PICTURE_FORMATS)),
        "protocol_whitelist": "file",
    }
    try:
        container = av.open(
            f"file:{path}",
            "r",
            options=DECODER_LIMITS,
            container_options=options,
            hwaccel=decoder,
            **ANY_TAGS,
        )
    except av.FFmpegError:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            raise _still_picture(path) from None
        raise MediaError(
            f"{path} is not a video, or was cut off before its index was written. Check that it plays."
        ) from None
    try:
        return container, _video_stream(container, path)
    except MediaError:
        container.close()
        raise


def _still_picture(path: Path) -> MediaError:
    return MediaError(f"{path} is a still picture, not a video. Give a video file.")


def _video_stream(container: InputContainer, path: Path) -> VideoStream:
    if container.format.name in _PICTURE_FORMATS.split(","):
        raise _still_picture(path)
    streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not streams:
        holds = "only sound" if container.streams.audio else "no video"
        raise MediaError(f"{path} holds {holds}. Give a file with a video track.")
    stream = max(streams, key=lambda candidate: Disposition.default in candidate.disposition)
    if (codec := stream.codec_context) is None:
        raise MediaError(f"{path} uses a video codec that PyAV cannot decode. Convert it to H.264.")
    if codec.width * codec.height > MAX_PIXELS:
        raise MediaError(
            f"{path} has {codec.width}x{codec.height} frames; "
            f"the limit is {MAX_PIXELS:,} pixels. Scale it down."
        )
    codec.options |= DECODER_LIMITS
    # Other formats only guess their length, and Matroska counts a late start as part of it.
    is_timed = container.format.name.startswith(("mov", "matroska")) and container.start_time is not None
    if (
        is_timed
        and (container.duration or 0) - max(container.start_time or 0, 0) > MAX_SECONDS * av.time_base
    ):
        raise too_long(path)
    return stream


def too_long(path: Path) -> MediaError:
    return MediaError(f"{path} runs past the limit of 7 days. Split it into shorter files.")
