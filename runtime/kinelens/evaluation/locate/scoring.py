"""Turns findings and the truth into figures for each class and each video."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

from kinelens.evaluation.locate.dataset import LabelledVideo
from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.matching import Matching, match_activitynet, match_thumos
from kinelens.evaluation.locate.metrics import precision_curves
from kinelens.evaluation.locate.overlaps import Floats

ACTIVITYNET, THUMOS = "activitynet", "thumos"


@dataclass(frozen=True)
class Tally:
    """What a user would see at one score threshold."""

    events: int
    recalled: int
    false_alarms: int
    seconds: float | None

    @property
    def recall(self) -> float | None:
        return self.recalled / self.events if self.events else None

    @property
    def precision(self) -> float | None:
        shown = self.recalled + self.false_alarms
        return self.recalled / shown if shown else None

    @property
    def false_alarms_per_hour(self) -> float | None:
        return 3600 * self.false_alarms / self.seconds if self.seconds else None


@dataclass(frozen=True)
class ClassScore:
    label: str
    tally: Tally
    aps: dict[float, float]
    """By tIoU. Empty if the label has no true event."""
    mean_ap: float | None
    curves: dict[float, Floats] = field(repr=False, compare=False)
    """By tIoU, the precision as each true event is recalled."""


@dataclass(frozen=True)
class Verdicts:
    """The true events and the findings that reach the score threshold, by how they fared."""

    recalled: list[Event]
    missed: list[Event]
    right: list[Event]
    wrong: list[Event]


@dataclass(frozen=True)
class Judge:
    """Holds the truth, and applies one protocol."""

    videos: Sequence[LabelledVideo]
    protocol: str

    @property
    def truth(self) -> list[Event]:
        return [event for video in self.videos for event in video.events]

    def verdicts(self, found: Sequence[Event], min_score: float, tiou: float) -> Verdicts:
        shown = [event for event in found if event.score >= min_score]
        matching = self._match(shown, [tiou])
        return Verdicts(
            list(compress(self.truth, matching.recalled[0])),
            list(compress(self.truth, ~matching.recalled[0])),
            list(compress(shown, matching.right[0])),
            list(compress(shown, matching.wrong[0])),
        )

    def curves(self, found: Sequence[Event], tious: Sequence[float]) -> dict[str, dict[float, Floats]]:
        by_label = precision_curves(found, self.truth, self._match(found, tious))
        return {label: dict(zip(tious, curves, strict=True)) for label, curves in by_label}

    def _match(self, found: Sequence[Event], tious: Sequence[float]) -> Matching:
        if self.protocol == ACTIVITYNET:
            return match_activitynet(found, self.truth, tious)
        ambiguous = [Event(video.name, "", *stretch) for video in self.videos for stretch in video.ignored]
        return match_thumos(found, self.truth, tious, ambiguous)


def class_scores(
    labels: Sequence[str],
    curves: dict[str, dict[float, Floats]],
    averaged_tious: Sequence[float],
    verdicts: Verdicts,
    seconds: float | None,
) -> list[ClassScore]:
    recalled, missed, wrong = (
        Counter(event.label for event in events)
        for events in (verdicts.recalled, verdicts.missed, verdicts.wrong)
    )
    scores = []
    for label in labels:
        tally = Tally(recalled[label] + missed[label], recalled[label], wrong[label], seconds)
        aps = {tiou: float(curve.sum()) / tally.events for tiou, curve in curves.get(label, {}).items()}
        mean_ap = sum(aps[tiou] for tiou in averaged_tious) / len(averaged_tious) if aps else None
        scores.append(ClassScore(label, tally, aps, mean_ap, curves.get(label, {})))
    return scores
