"""The pictures on a page. Results keep none, so they are read again."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from PIL import Image

from kinelens.errors import MediaError
from kinelens.formats import clock
from kinelens.media.images import UNSAVED, Photo
from kinelens.media.sampling import sample_frames
from kinelens.media.scaling import as_displayed
from kinelens.media.video import Video
from kinelens.results import Result, Seen


class Shot(NamedTuple):
    """An image, or one frame of a video, and what was seen in it."""

    source: str
    width: int
    height: int
    rate: float
    time: float | None
    seen: Seen

    @property
    def name(self) -> str:
        return PurePath(self.source).name + ("" if self.time is None else f" at {clock(self.time)}")


def shots_of(result: Result) -> list[Shot]:
    about = result.source, result.width, result.height, result.fps
    return [Shot(*about, time, seen) for time, seen in result.moments()]


def addresses_of(shots: Sequence[Shot], side: int, image: object) -> list[str]:
    """A data URL for each, or "" if its file has gone. `image` stands for a source that is not a file."""
    found: dict[tuple[str, float | None], str] = {}
    by_source: dict[str, list[Shot]] = defaultdict(list)
    for shot in shots:
        by_source[shot.source].append(shot)
    for source, own in by_source.items():
        with suppress(MediaError):
            if ticks := {round(s.time * s.rate): s.time for s in own if s.time is not None}:
                with Video(Path(source), threads=0) as video:
                    samples = zip(range(max(ticks) + 1), sample_frames(video, own[0].rate), strict=False)
                    for tick, sample in (pair for pair in samples if pair[0] in ticks):
                        frame = Photo(as_displayed(sample.frame, video.pixel_aspect))
                        found[source, ticks[tick]] = _shrunk(frame, side)
            elif image is not None or source not in UNSAVED:
                found[source, None] = _shrunk(Photo(source if image is None else image), side)
    return [found.get((shot.source, shot.time), "") for shot in shots]


def address_of(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _shrunk(photo: Photo, side: int) -> str:
    scale = min(1, side / max(photo.width, photo.height))
    small = photo.view(photo.box, max(1, round(scale * photo.height)), max(1, round(scale * photo.width)))
    return address_of(Image.fromarray(small), "jpeg")
