"""Tells from a packet's headers whether other frames may refer to its frame."""

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

import av
from av.video.stream import VideoStream

_START_CODE = re.compile(b"\x00\x00\x01")
_RESET_BY_KEY_FRAMES = ("vp8", "vp9", "av1")
_H264_SLICE, _H264_IDR, _H264_ASIDES = 1, 5, (6, 9, 12)
_HEVC_LEAVES, _HEVC_IDRS, _HEVC_SPS, _HEVC_ASIDES = (0, 2, 4, 6, 8), (19, 20), 33, (35, 38, 39)
_HEVC_LAST_PLAIN_SLICE, _HEVC_LAST_SLICE = 9, 31


class Role(Enum):
    LEAF = auto()
    """No frame refers to it."""
    LINK = auto()
    """Frames may refer to it until the next reset."""
    RESET = auto()
    """Neither it nor any later frame refers to an earlier one."""
    OTHER = auto()
    """It may hold what any later frame needs."""


Roles = Callable[["av.Packet[Any]"], Role]


def roles_in(stream: VideoStream) -> Roles | None:
    """None if this codec's headers are not known."""
    context = stream.codec_context
    name, setup = context.codec.canonical_name, context.extradata or b""
    if context.codec.intra_only:
        return lambda _: Role.LEAF
    if name in _RESET_BY_KEY_FRAMES:
        return lambda packet: Role.RESET if packet.is_keyframe else Role.LINK
    return _H264(setup) if name == "h264" else _Hevc(setup) if name == "hevc" else None


def _length_bytes(setup: bytes, place: int) -> int:
    """How each unit's length is stored. With 0, start codes divide them."""
    return 1 + setup[place] % 4 if len(setup) > place and setup[0] == 1 else 0


def _headers(data: memoryview, length_bytes: int) -> Iterator[memoryview]:
    """The first three bytes of each NAL unit."""
    if not length_bytes:
        yield from (
            data[at : at + 3] for code in _START_CODE.finditer(data) if (at := code.end()) + 3 <= len(data)
        )
        return
    at = length_bytes
    while at + 3 <= len(data):
        yield data[at : at + 3]
        at += int.from_bytes(data[at - length_bytes : at], "big") + length_bytes


class _H264:
    def __init__(self, setup: bytes) -> None:
        self._length_bytes = _length_bytes(setup, 4)

    def __call__(self, packet: "av.Packet[Any]") -> Role:
        has_settings = False
        for header in _headers(memoryview(packet), self._length_bytes):
            importance, kind = divmod(header[0], 32)
            if kind == _H264_IDR:
                return Role.RESET
            if kind == _H264_SLICE:
                return (
                    Role.OTHER
                    if has_settings or packet.is_keyframe
                    else Role.LINK
                    if importance
                    else Role.LEAF
                )
            has_settings |= kind not in _H264_ASIDES
        return Role.OTHER


class _Hevc:
    """A frame that is marked as no reference may still serve a higher temporal layer."""

    def __init__(self, setup: bytes) -> None:
        self._length_bytes = _length_bytes(setup, 21)
        self._layers = setup[21] >> 3 & 7 if self._length_bytes else 0
        """0 while that is not known."""

    def __call__(self, packet: "av.Packet[Any]") -> Role:
        has_settings = False
        for header in _headers(memoryview(packet), self._length_bytes):
            kind, layer = header[0] >> 1, header[1] & 7
            if kind in _HEVC_IDRS:
                return Role.RESET
            if kind <= _HEVC_LAST_SLICE:
                if has_settings or kind > _HEVC_LAST_PLAIN_SLICE:
                    return Role.OTHER
                return Role.LEAF if kind in _HEVC_LEAVES and layer == self._layers else Role.LINK
            if kind == _HEVC_SPS:
                self._layers = 1 + (header[2] >> 1 & 7)
            has_settings |= kind not in _HEVC_ASIDES
        return Role.OTHER
