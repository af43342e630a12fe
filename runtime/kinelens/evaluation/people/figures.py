"""What `evaluate` returns for a model of people, and its tables."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from kinelens.evaluation.summary import ImageEvaluation
from kinelens.formats import Rows, counted, csv_lines, inert, percent, printable

_KINDS = ("action", "attribute")
_MEANINGS = {
    "given": "the annotated boxes",
    "matched": "the detection that fits each annotated person",
    "detected": "every detection, so anyone who is not annotated is a mistake",
}


@dataclass(frozen=True)
class LabelScore:
    label: str
    kind: str
    positives: int
    aps: dict[str, float]
    """By the boxes that were scored: "given", "matched" and "detected"."""


@dataclass(frozen=True)
class PartScore:
    part: str
    positives: int
    ap: float
    mean_iou: float
    """A part that was not found counts as 0."""


@dataclass(frozen=True)
class PeopleEvaluation(ImageEvaluation):
    people: int
    labels: list[LabelScore] = field(repr=False)
    parts: list[PartScore]

    def maps(self, kind: str = "action") -> dict[str, float]:
        """Over the actions, or each "attribute", that someone in the data has."""
        rows = [score.aps for score in self.labels if score.kind == kind]
        return {boxes: fmean(row[boxes] for row in rows) for boxes in (rows[0] if rows else ())}

    def to_dict(self) -> dict[str, Any]:
        return {**{f"{kind}_map": self.maps(kind) for kind in _KINDS}, **super().to_dict()}

    def to_csv(self) -> str:
        return csv_lines(
            [
                ["label", "kind", "positives", *(f"ap_{boxes}" for boxes in _MEANINGS), "mean_iou"],
                *(
                    [inert(s.label), s.kind, s.positives, *map(s.aps.get, _MEANINGS), None]
                    for s in self.labels
                ),
                *([s.part, "part", s.positives, s.ap, None, None, s.mean_iou] for s in self.parts),
            ]
        )

    def _scope(self) -> list[str]:
        people = "1 person" if self.people == 1 else f"{self.people:,} people"
        return [
            f"Scored {people} in {counted(self.images, 'image')}, "
            f"subset {printable(self.subset)}, by VOC's AP",
            *(f"{boxes}: {_MEANINGS[boxes]}" for score in self.labels[:1] for boxes in score.aps),
        ]

    def _headlines(self) -> dict[str, str]:
        return {f"{k} mAP, {boxes}": f"{percent(ap)}%" for k in _KINDS for boxes, ap in self.maps(k).items()}

    def _tables(self) -> list[Rows]:
        """Worst first."""
        tables = []
        for kind in _KINDS:
            scores = sorted((s for s in self.labels if s.kind == kind), key=lambda s: list(s.aps.values()))
            rows = [[printable(s.label), str(s.positives), *map(percent, s.aps.values())] for s in scores]
            mean = [f"mAP of {counted(len(rows), kind)}", "", *map(percent, self.maps(kind).values())]
            tables += [[[f"{kind}, AP %", "people", *self.maps(kind)], *rows, mean]] if rows else []
        rows = [[s.part, str(s.positives), percent(s.ap), f"{s.mean_iou:.3f}"] for s in self.parts]
        return tables + ([[["part", "people", "AP %", "mean IoU"], *rows]] if rows else [])
