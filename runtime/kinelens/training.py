"""What training takes and gives. The work is done in `kinelens_export`, which needs PyTorch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from kinelens.backends import check_threads
from kinelens.defaults import (
    ENCODER,
    EVENTS,
    LOCATE,
    PEOPLE,
    SALIENCY,
    AnyArch,
    Arch,
    Fusion,
    InputKind,
    Parts,
    SaliencyArch,
    Scenario,
    Tuning,
)
from kinelens.errors import UsageError
from kinelens.files import PathLike
from kinelens.progress import say
from kinelens.tasks.settings import Settings

_FOR_VIDEOS = ("encoder", "input_kind", "image_size", "fps", "fine_tune")
_ONLY_FOR = {
    LOCATE: ("max_delay", "input_kind", "fps", "feature_fps", "label_fps", "from_words"),
    PEOPLE: ("keypoints", "parts", "part_encoder", "tuning", "rescore"),
    EVENTS: ("scenario", "fusion", "light", "object_encoder", "scene_encoder"),
    SALIENCY: ("sigma",),
}
_CHOICES = {"input_kind": InputKind, "parts": Parts, "tuning": Tuning, "scenario": Scenario, "fusion": Fusion}
_MOST_UPDATES = 10_000_000


@dataclass(frozen=True)
class TrainingOptions:
    """The keywords of `kinelens.train`; docs/train.md describes them."""

    media: PathLike | None = None
    subset: str | None = None
    arch: AnyArch = "modern"
    max_delay: float | None = None
    encoder: PathLike | None = None
    input_kind: InputKind | None = None
    image_size: int | None = None
    fps: float | None = None
    fine_tune: bool = False
    feature_fps: float | None = None
    label_fps: float | None = None
    from_words: str | Sequence[str] | None = None
    model: PathLike | None = None
    keypoints: PathLike | None = None
    parts: Parts | None = None
    part_encoder: PathLike | None = None
    tuning: Tuning | None = None
    rescore: bool = False
    scenario: Scenario | None = None
    fusion: Fusion | None = None
    light: bool = False
    object_encoder: PathLike | None = None
    scene_encoder: PathLike | None = None
    sigma: float | None = None
    updates: int | None = None
    seed: int = 0
    device: str = "auto"
    threads: int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        Settings(fps=self.fps, feature_fps=self.feature_fps)
        check_threads(self.threads)
        if self.arch not in get_args(AnyArch):
            raise UsageError(f"arch must be one of {', '.join(get_args(AnyArch))}, not {self.arch!r}.")
        for name, kind in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *get_args(kind)):
                raise UsageError(f"{name} must be one of {', '.join(get_args(kind))}, not {value!r}.")
        if self.max_delay is not None and not 0 < self.max_delay < math.inf:
            raise UsageError(f"The delay must be a number of seconds above 0, not {self.max_delay}.")
        if self.max_delay is not None and self.arch == "paper":
            raise UsageError("The paper's network needs the whole video. Leave out --max-delay or --arch.")
        if not (isinstance(self.seed, int) and 0 <= self.seed < 2**32):
            raise UsageError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {self.seed!r}.")
        if self.updates is not None and not (
            isinstance(self.updates, int) and 0 < self.updates <= _MOST_UPDATES
        ):
            raise UsageError(
                f"updates must be a whole number from 1 to {_MOST_UPDATES:,}, not {self.updates!r}."
            )
        if self.from_words is not None and self.media is None:
            raise UsageError("--from-words labels the videos in a folder. Give that as --media.")
        if self.model is not None and self.from_words is None:
            raise UsageError("--model is the copy of find that --from-words uses. Leave it out.")
        if self.fine_tune and self.tuning == "none":
            raise UsageError("--fine-tune contradicts --tuning none. Leave one out.")

    def tuning_for(self, task: str) -> Tuning:
        """Unasked, only the default encoder of people is tuned: it gains, and it is light enough."""
        is_usual = task == PEOPLE and self.arch == "modern" and self.encoder in (None, ENCODER)
        return self.tuning or ("joint" if self.fine_tune or is_usual else "none")

    @property
    def events_method(self) -> tuple[Scenario, Fusion]:
        if self.arch == "paper":
            return self.scenario or "global-local", self.fusion or "equal"
        return self.scenario or ("tuned" if self.fine_tune else "frozen"), self.fusion or "learned"

    def check_for(self, task: str) -> None:
        tunes = self.events_method[0] != "frozen" if task == EVENTS else self.tuning_for(task) != "none"
        if self.arch not in (known := get_args(SaliencyArch if task == SALIENCY else Arch)):
            raise UsageError(f"For {task}, arch must be one of {', '.join(known)}, not {self.arch!r}.")
        if task == SALIENCY:
            self._check_for_saliency()
        elif self.device not in ("auto", "cpu") and not tunes:
            raise UsageError(
                f"Only fine-tuning can use the device {self.device!r}. Add --fine-tune, or use 'cpu'."
            )
        for other, names in _ONLY_FOR.items():
            if other != task and (given := [name for name in names if getattr(self, name)]):
                raise UsageError(f"--{given[0].replace('_', '-')} is for {other}, not {task}. Leave it out.")
        if (self.parts or "detected") == "detected" and self.keypoints is None:
            if self.parts or self.part_encoder:
                raise UsageError("Detected parts are learned from keypoints. Give --keypoints.")
        elif self.keypoints is not None and self.parts not in (None, "detected"):
            raise UsageError(f"--keypoints trains detected parts. Leave it out, or --parts {self.parts}.")
        if self.part_encoder and not (self.arch == "paper" and self.keypoints):
            raise UsageError("--part-encoder is for --arch paper with --keypoints. Leave it out.")
        if task in (PEOPLE, EVENTS) and self.updates and not (self.keypoints or tunes):
            uses = "--keypoints and fine-tuning" if task == PEOPLE else "fine-tuning"
            raise UsageError(f"--updates is for {uses}: the classifier is solved exactly.")
        if self.fine_tune and not tunes:
            raise UsageError("--fine-tune contradicts --scenario frozen. Leave one out.")
        if (
            task == EVENTS
            and sum(map(bool, (self.light, self.encoder, self.object_encoder or self.scene_encoder))) > 1
        ):
            raise UsageError(
                "--light, --encoder, and --object-encoder with --scene-encoder each choose the streams. "
                "Use one of these ways."
            )

    def _check_for_saliency(self) -> None:
        unused: dict[str, object] = {
            "fine-tune": self.fine_tune,
            "device": self.arch == "modern" and self.device not in ("auto", "cpu"),
            "image-size": self.arch != "modern" and self.image_size,
            "encoder": self.arch == "shallow" and self.encoder,
        }
        if given := [name for name, value in unused.items() if value]:
            raise UsageError(f"--{given[0]} is not for the {self.arch} network of saliency. Leave it out.")

    @property
    def media_folder(self) -> Path | None:
        return None if self.media is None else Path(self.media).expanduser()

    @property
    def temporal_arch(self) -> Arch:
        return "paper" if self.arch == "paper" else "modern"

    def refuse_video_options(self) -> None:
        for name in _FOR_VIDEOS:
            if getattr(self, name):
                option = name.replace("_", "-")
                raise UsageError(f"--{option} is for videos, but these annotations name .npy features.")

    def report(self, message: str) -> None:
        if self.progress:
            say(message)


@dataclass(frozen=True)
class Training:
    checkpoint: Path
    labels: list[str]
    min_score: float
    """The threshold that the model will use by default."""
    validation_map: float | None
    """A fraction, or None if nothing was held out: over tIoU 0.3 to 0.7 or, for images, cross-validated."""
    skipped: list[str] = field(default_factory=list)
    """Why each image that could not be read was left out."""
