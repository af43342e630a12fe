"""The options of one call to a model, and which tasks each is for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kinelens.defaults import (
    CROPS,
    EVENTS,
    IMAGE_TASKS,
    LOCATE,
    MAX_FEATURE_FPS,
    MAX_FPS,
    MIN_FPS,
    MODEL_OF,
    PEOPLE,
)
from kinelens.errors import UsageError

_TASKS_OF = {
    "boxes": (PEOPLE,),
    "color": IMAGE_TASKS,
    "crops": (EVENTS,),
    "feature_fps": (LOCATE,),
    "min_score": (LOCATE, PEOPLE),
}


@dataclass(frozen=True)
class Settings:
    color: str = "rgb"
    crops: int | None = None
    fps: float | None = None
    feature_fps: float | None = None
    min_score: float | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        for name, most in (("fps", MAX_FPS), ("feature_fps", MAX_FEATURE_FPS)):
            if (rate := getattr(self, name)) is not None and not MIN_FPS <= rate <= most:
                raise UsageError(f"{name} must be from {MIN_FPS:g} to {most:g}, not {rate}.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UsageError(f"The minimum score must be from 0 to 1, not {self.min_score}.")
        if self.crops not in (None, *CROPS):
            raise UsageError(f"crops must be one of {', '.join(map(str, CROPS))}, not {self.crops!r}.")

    def check_for(self, tasks: Collection[str], boxes: object = None) -> None:
        given = {**vars(self), "boxes": boxes, "color": None if self.color == "rgb" else self.color}
        refuse_foreign(given, _TASKS_OF, tasks)


def refuse_foreign(
    options: Mapping[str, object], tasks_of: Mapping[str, Sequence[str]], tasks: Collection[str]
) -> None:
    """An option that is not None must be for one of these tasks."""
    for name, owners in tasks_of.items():
        if options.get(name) is not None and not set(owners) & set(tasks):
            wanted, given = (
                " or ".join(MODEL_OF[t] for t in own if t in MODEL_OF) for own in (owners, tasks)
            )
            raise UsageError(
                f"--{name.replace('_', '-')} is for {wanted}, and this is {given}. Leave it out."
            )
