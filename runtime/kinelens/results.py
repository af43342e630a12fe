"""What a model returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinelens.files import PathLike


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

    @property
    def scores(self) -> NDArray[np.float32]:
        """The same in [0, 1]."""
        return np.asarray((1 + np.tanh(self.log_odds / 2)) / 2)


@dataclass(frozen=True)
class Result:
    source: str
    duration: float
    segments: list[Segment]
    """In order of start."""
    damage: str | None
    """Where the file broke, if it could not be read whole."""
    timeline: Timeline = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        segments = [segment.to_dict() for segment in self.segments]
        content = {"source": self.source, "duration": self.duration, "segments": segments}
        return content if self.damage is None else {**content, "damage": self.damage}

    def save(self, path: PathLike) -> None:
        """Writes .json, .csv, .vtt or an .html report, by the file's suffix."""
        from kinelens.outputs import save

        save([self], Path(path))
