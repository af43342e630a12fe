"""What a model returns."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens.defaults import EVENTS, LOCATE, PEOPLE, SALIENCY
from kinelens.files import PathLike
from kinelens.heat import Heat


@dataclass(frozen=True)
class Segment:
    """`label` holds from `start` to `end`, in seconds from the first displayed frame."""

    start: float
    end: float
    label: str
    score: float
    thumbnail: bytes = field(default=b"", repr=False, compare=False)
    """A JPEG of the frame that matched best."""

    def to_dict(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end, "label": self.label, "score": self.score}


@dataclass(frozen=True)
class Timeline:
    """The evidence behind the segments: row `i` is the frame on screen at `i / rate` seconds."""

    labels: list[str]
    rate: float
    log_odds: NDArray[np.float32]  # (rows, labels)
    frames_encoded: int

    @classmethod
    def unlabelled(cls, rate: float, frames: int) -> "Timeline":
        return cls([], rate, np.empty((frames, 0), np.float32), frames)

    @property
    def scores(self) -> NDArray[np.float32]:
        """The same in [0, 1]."""
        return np.asarray((1 + np.tanh(self.log_odds / 2)) / 2)


@dataclass(frozen=True)
class Person:
    """A box is (x0, y0, x1, y1) in pixels of the image as displayed: from 0, and without its ends."""

    box: list[float]
    score: float
    """The detector's, or 1 for a box that was given."""
    parts: dict[str, list[float] | None]
    """The head, torso and legs. One that is missing is None."""
    actions: dict[str, float]
    attributes: dict[str, float]
    part_scores: dict[str, float] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("box", "score", "parts", "actions", "attributes")}


@dataclass(frozen=True, kw_only=True, repr=False)
class Seen:
    """What the image tasks tell of one picture. One that did not run leaves its field empty."""

    tasks: tuple[str, ...] = (LOCATE,)
    """Those that ran."""
    people: list[Person] = field(default_factory=list)
    events: dict[str, float] = field(default_factory=dict)
    heat: Heat | None = field(default=None, compare=False)

    @cached_property
    def saliency(self) -> NDArray[np.float32] | None:
        """(height, width), from 0 to a peak of 1. It is enlarged when it is first read."""
        return self.heat.drawn() if self.heat else None

    def __getstate__(self) -> dict[str, Any]:
        """Without the enlarged map, which can be drawn again."""
        return {name: value for name, value in vars(self).items() if name != "saliency"}

    def _filled(self) -> dict[str, Any]:
        values = {PEOPLE: self.people, EVENTS: self.events, SALIENCY: self.heat}
        return {task: value for task, value in values.items() if task in self.tasks}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={value!r}' for k, value in self._filled().items())})"

    def to_dict(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in self._filled().items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [item.to_dict() for item in value]
    return value.file if isinstance(value, Heat) else copy.copy(value)


@dataclass(frozen=True, repr=False)
class Frame(Seen):
    """What is on screen at `time`."""

    time: float

    def _filled(self) -> dict[str, Any]:
        return {"time": self.time, **super()._filled()}


@dataclass(frozen=True, repr=False)
class Result(Seen):
    """`segments` are locate's. In a video, what the image tasks tell goes under `frames`."""

    source: str
    duration: float = 0.0
    segments: list[Segment] = field(default_factory=list)
    """In order of start."""
    damage: str | None = None
    """Where the file broke, if it could not be read whole."""
    timeline: Timeline = field(default=Timeline.unlabelled(1.0, 0), compare=False)
    width: int = 0
    height: int = 0
    frames: list[Frame] = field(default_factory=list)
    fps: float = 0.0
    """How many of those there are in a second."""

    def moments(self) -> list[tuple[float | None, Seen]]:
        """A video's frames with their times, or an image with none."""
        return [(frame.time, frame) for frame in self.frames] or [(None, self)]

    def _filled(self) -> dict[str, Any]:
        names = ["source", *["width", "height"] * bool(self.width)]
        names += ["duration", "segments"] if LOCATE in self.tasks else ["duration"] * bool(self.frames)
        seen = {"frames": self.frames} if self.frames else super()._filled()
        damage = {"damage": self.damage} if self.damage else {}
        return {**{name: getattr(self, name) for name in names}, **seen, **damage}

    def save(self, path: PathLike, *, image: object = None) -> None:
        """Writes .json, .csv, .vtt, an .html report, an annotated .mp4 or a .png map, by the suffix.

        A report reads the source again. If that was an RGB array or a PIL image, give it as `image`.
        """
        from kinelens.outputs import save

        save(self, Path(path), image)


def listed(scores: NDArray[Any], digits: int) -> Any:
    """As short Python floats."""
    return scores.astype(np.float64).round(digits).tolist()
