"""What `evaluate` returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from kinelens.evaluation.locate.proposals import area_under
from kinelens.evaluation.locate.scoring import ClassScore, Tally, Verdicts
from kinelens.files import PathLike


@dataclass(frozen=True)
class Evaluation:
    """Figures are fractions. One that the data cannot give is None."""

    subset: str
    protocol: str
    tious: list[float]
    """Those that `mean_ap` averages over."""
    main_tious: list[float]
    """Those that the tables and curves show for each class."""
    classes: list[ClassScore] = field(repr=False)
    """Empty for proposals, which have no labels."""
    average_recalls: list[float] = field(repr=False)
    """At 1 to 100 proposals a video. Empty if there is no true event."""
    min_score: float
    match_tiou: float
    tally: Tally | None
    """At `min_score` and `match_tiou`."""
    failures: list[str]
    notes: list[str]
    durations: dict[str, float | None] = field(repr=False)
    verdicts: Verdicts = field(repr=False)
    inputs: list[Path] = field(repr=False)

    @property
    def maps(self) -> dict[float, float]:
        """The mAP at each tIoU, over the labels that have a true event."""
        rows = [score.aps for score in self.classes if score.aps]
        return {tiou: sum(aps[tiou] for aps in rows) / len(rows) for tiou in (rows[0] if rows else ())}

    @property
    def mean_ap(self) -> float | None:
        maps = self.maps
        return sum(maps[tiou] for tiou in self.tious) / len(self.tious) if maps else None

    @property
    def auc(self) -> float | None:
        return area_under(self.average_recalls) if self.average_recalls else None

    def to_dict(self) -> dict[str, Any]:
        threshold = {"min_score": self.min_score, "tiou": self.match_tiou}
        return {
            "subset": self.subset,
            "videos": len(self.durations),
            "protocol": self.protocol,
            "tious": self.tious,
            "mean_ap": self.mean_ap,
            "map": _by_text(self.maps),
            "average_recall": {str(number): recall for number, recall in self.recalls_at().items()},
            "auc": self.auc,
            "threshold": {**threshold, **_tally(self.tally)} if self.tally else None,
            "classes": {
                score.label: {"mean_ap": score.mean_ap, "ap": _by_text(score.aps), **_tally(score.tally)}
                for score in self.classes
            },
            "failures": self.failures,
            "notes": self.notes,
        }

    def recalls_at(self, numbers: Sequence[int] = (1, 5, 10, 50, 100)) -> dict[int, float]:
        return {number: self.average_recalls[number - 1] for number in numbers if self.average_recalls}

    def to_table(self) -> str:
        """The figures for a terminal, without `notes` and `failures`."""
        from kinelens.evaluation.locate.tables import to_table

        return to_table(self)

    def save(self, path: PathLike) -> None:
        """Writes .json, the table of classes as .csv, or an .html report, by the file's suffix."""
        from kinelens.evaluation.outputs import save

        save(self, Path(path).expanduser())


def _by_text(by_tiou: dict[float, float]) -> dict[str, float]:
    return {f"{tiou:g}": value for tiou, value in by_tiou.items()}


def _tally(tally: Tally) -> dict[str, float | None]:
    rates = ("recall", "precision", "false_alarms_per_hour")
    return {**asdict(tally), **{name: getattr(tally, name) for name in rates}}
