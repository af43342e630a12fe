"""The models that are timed, the inputs of each, and the leads that it should have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.events.data import recipe
from benchmarks.locate.data import FIR, SALADS, default_localizer
from benchmarks.people.data import light
from benchmarks.saliency import data as gaze
from benchmarks.speed import inputs
from benchmarks.speed.inputs import Input
from kinelens.builtin import open_bundle

HOUR = "1080p, 1 hour"
INPUTS: dict[str, Callable[[], Input]] = {
    "720p, 1 s": inputs.clip,
    "1080p, 1 minute": inputs.minute,
    "4K, 10 s": inputs.four_k,
    HOUR: inputs.hour,
    "thumbnail": inputs.thumbnail,
    "12 MP photo": inputs.large_photo,
    "100 small photos": partial(inputs.album, 100, (640, 480)),
    "16 photos of 12 MP": partial(inputs.album, 16, (4000, 3000)),
    "16 large people": inputs.group,
    "100 people in 4K": inputs.crowd,
    "10 minutes": partial(inputs.features, 10),
    "10 hours": partial(inputs.features, 600),
}
_CLIP, MINUTE, _4K, _, _THUMBNAIL, _PHOTO, _SMALL, _LARGE, _GROUP, _CROWD, *_FEATURES = INPUTS
_PICTURES, _VIDEOS = [_THUMBNAIL, _PHOTO], [MINUTE, _4K, HOUR]


@dataclass(frozen=True)
class Subject:
    script: str
    """The name of a function in scripts.py, or "detect"."""
    bundle: Callable[[], Path]
    inputs: list[str]
    """The smallest comes first, and is also timed from a cold start."""
    targets: tuple[float, ...] = ()
    """The leads that it should have over PyTorch and ONNX Runtime."""

    def targets_for(self, title: str) -> tuple[float, ...]:
        """One for each peer. No script may be faster, and a crowd is meant to gain the most."""
        own = (30,) if title in (_GROUP, _CROWD) else self.targets
        return (*own, 1, 1, 1)[:3]


SUBJECTS = {
    "find": Subject("find", lambda: open_bundle("find").folder, [_CLIP, *_VIDEOS], (3, 2.5)),
    "locate": Subject("locate", partial(default_localizer, FIR), [_CLIP, *_VIDEOS], (3,)),
    "locate, from features": Subject("locate", partial(default_localizer, SALADS), _FEATURES, (4,)),
    "people, given boxes": Subject("people", light, [*_PICTURES, _GROUP, _CROWD, _SMALL, *_VIDEOS], (5,)),
    "people, detected": Subject("detect", light, _PICTURES),
    "events": Subject("events", partial(recipe, "default"), [*_PICTURES, _SMALL, _LARGE, _4K], (3, 2.5)),
    "events, light": Subject(
        "events", partial(recipe, "light"), [*_PICTURES, _SMALL, _LARGE, *_VIDEOS], (4, 1.5)
    ),
    "saliency": Subject("saliency", gaze.default, [*_PICTURES, _SMALL, *_VIDEOS], (4,)),
    "saliency, shallow": Subject("saliency", gaze.shallow, _PICTURES, (2,)),
    "saliency, deep": Subject("saliency", gaze.deep, _PICTURES, (2,)),
}
HEADLINES = [
    ("find", MINUTE),
    ("locate", MINUTE),
    ("people, given boxes", _SMALL),
    ("events", _SMALL),
    ("saliency", _SMALL),
]
"""The README's rows: each task's default model, on an ordinary job."""
