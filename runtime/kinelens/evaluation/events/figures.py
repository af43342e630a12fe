"""What `evaluate` returns for a model of events, and its tables."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from kinelens.evaluation.summary import ImageEvaluation
from kinelens.formats import Rows, counted, csv_lines, inert, percent, printable
from kinelens.report.page import COLOURS, table, text

_MOST_IN_A_TERMINAL, _MOST_ON_A_PAGE = 30, 120


@dataclass(frozen=True)
class EventScore:
    label: str
    images: int
    ap: float
    taken_for: dict[str, int]
    """Its row of the confusion matrix, without the zeros, and the commonest first."""

    @property
    def right(self) -> int:
        return self.taken_for.get(self.label, 0)


@dataclass(frozen=True)
class EventsEvaluation(ImageEvaluation):
    labels: list[EventScore] = field(repr=False)
    """Those that some image has."""

    @property
    def mean_ap(self) -> float:
        return fmean(score.ap for score in self.labels)

    @property
    def top1(self) -> float:
        return sum(score.right for score in self.labels) / sum(score.images for score in self.labels)

    @property
    def guesses(self) -> list[str]:
        """The confusion matrix's columns: the labels, then any others that the model answered."""
        answered = (label for score in self.labels for label in score.taken_for)
        return list(dict.fromkeys([*(score.label for score in self.labels), *answered]))

    @property
    def confusion(self) -> list[list[int]]:
        """A row for each of `labels`, and a column for each of `guesses`."""
        guesses = self.guesses
        return [[score.taken_for.get(guess, 0) for guess in guesses] for score in self.labels]

    def to_dict(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in ("mean_ap", "top1", "guesses", "confusion")}
        return {**figures, **super().to_dict()}

    def to_csv(self) -> str:
        rows = (
            [inert(score.label), score.images, score.ap, score.right / score.images, *counts]
            for score, counts in zip(self.labels, self.confusion, strict=True)
        )
        return csv_lines([["label", "images", "ap", "top1", *(f"as {g}" for g in self.guesses)], *rows])

    def to_table(self) -> str:
        if len(self.guesses) > _MOST_IN_A_TERMINAL:
            return super().to_table()
        matrix, digits = self._matrix(), len(str(max(len(self.guesses), *(s.images for s in self.labels))))
        width = max(len(row[0]) for row in matrix)
        lines = (" ".join([name.ljust(width), *(c.rjust(digits) for c in cells)]) for name, *cells in matrix)
        return f"{super().to_table()}\n" + "".join(f"{line.rstrip()}\n" for line in lines)

    def _scope(self) -> list[str]:
        return [f"Scored {counted(self.images, 'image')}, subset {printable(self.subset)}, by VOC's AP"]

    def _headlines(self) -> dict[str, str]:
        return {"mAP": f"{percent(self.mean_ap)}%", "top-1": f"{percent(self.top1)}%"}

    def _tables(self) -> list[Rows]:
        """Worst first."""
        rows = [["event", "images", "AP %", "top-1 %", "most often mistaken for"]]
        for score in sorted(self.labels, key=lambda score: score.ap):
            wrong = next(
                (f"{label} ({n})" for label, n in score.taken_for.items() if label != score.label), ""
            )
            figures = str(score.images), percent(score.ap), percent(score.right / score.images)
            rows.append([printable(score.label), *figures, printable(wrong)])
        mean = [
            f"mAP and top-1 of {counted(len(self.labels), 'event')}",
            "",
            percent(self.mean_ap),
            percent(self.top1),
            "",
        ]
        return [[*rows, mean]]

    def _matrix(self) -> Rows:
        """Columns are numbered like the rows. A label that was only ever answered has an empty row."""
        guesses, counts = self.guesses, self.confusion
        digits, counts = len(str(len(guesses))), counts + [[]] * (len(guesses) - len(counts))
        rows = [
            [f"{number:{digits}}. {printable(label)}", *(str(count or ".") for count in own)]
            for number, (label, own) in enumerate(zip(guesses, counts, strict=True), 1)
        ]
        return [["true event, taken for", *(str(number + 1) for number in range(len(guesses)))], *rows]

    def _figures(self) -> str:
        if len(guesses := self.guesses) > _MOST_ON_A_PAGE:
            return super()._figures()
        header, *rows = self._matrix()
        lines = ["".join(f"<td>{text(cell)}</td>" for cell in header)]
        for score, (name, *_), counts in zip(self.labels, rows, self.confusion, strict=False):
            cells = (_cell(score, guess, count) for guess, count in zip(guesses, counts, strict=True))
            lines.append(f"<td>{text(name)}</td>{''.join(cells)}")
        lines += [f"<td>{text(name)}</td>" for name, *_ in rows[len(self.labels) :]]
        matrix = f'<div class="table confusion"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'
        return f"{''.join(map(table, self._tables()))}<article><h2>Confusion matrix</h2>{matrix}</article>"


def _cell(score: EventScore, guess: str, count: int) -> str:
    if not count:
        return "<td></td>"
    shade = f"{COLOURS[guess != score.label]}{round(40 + 150 * count / score.images):02x}"
    return f'<td style="background:{shade}" title="{text(score.label)} taken for {text(guess)}">{count}</td>'
