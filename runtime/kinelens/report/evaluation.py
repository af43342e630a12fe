"""The page for an evaluation: tables, precision-recall curves, and predicted against true timelines."""

from collections.abc import Sequence

import numpy as np

from kinelens.evaluation.locate import tables
from kinelens.evaluation.locate.figures import Evaluation
from kinelens.evaluation.locate.overlaps import Floats
from kinelens.evaluation.locate.scoring import ClassScore
from kinelens.formats import counted, percent
from kinelens.report.comparison import timelines
from kinelens.report.page import COLOURS, page, table, text

_MOST_ROWS = 200
_MOST_CHARTS = 24
_MOST_CURVES = len(COLOURS)
_MOST_STEPS = 100
_MOST_FAILURES = 10


def to_html(evaluation: Evaluation) -> str:
    worst_first = sorted(evaluation.classes, key=lambda score: (score.mean_ap is None, score.mean_ap))
    sections = {
        "Classes": _classes(evaluation, worst_first),
        "Precision against recall": _charts(evaluation, [score for score in worst_first if score.aps]),
        "Timelines": timelines(evaluation) if evaluation.tally else "",
        "Recall of segments, whatever their label": _average_recall(evaluation),
    }
    body = [f"<section><h1>{title}</h1>{content}</section>" for title, content in sections.items() if content]
    return page("Evaluation", "\n".join([_overview(evaluation), *body]))


def _overview(evaluation: Evaluation) -> str:
    failures = evaluation.failures[:_MOST_FAILURES]
    if more := len(evaluation.failures) - len(failures):
        failures.append(f"{counted(more, 'more video')} failed.")
    headlines = tables.headlines(evaluation).items()
    return (
        f'<section><h1>Evaluation</h1><p class="summary">{text(tables.scope(evaluation))}</p>'
        + "".join(f'<p class="damage">{text(failure)}</p>' for failure in failures)
        + "".join(f'<p class="note">{text(note)}</p>' for note in evaluation.notes)
        + "".join(f'<p class="headline"><small>{name}</small>{value}</p>' for name, value in headlines)
        + f"{table(tables.map_rows(evaluation))}</section>"
    )


def _classes(evaluation: Evaluation, classes: Sequence[ClassScore]) -> str:
    if not classes:
        return ""
    return (
        f'<p class="summary">{_which(len(classes), _MOST_ROWS)} · in percent, apart from the events and '
        f"the false alarms an hour</p>{table(tables.class_rows(evaluation, classes[:_MOST_ROWS]))}"
    )


def _charts(evaluation: Evaluation, classes: Sequence[ClassScore]) -> str:
    if not classes:
        return ""
    tious = evaluation.main_tious[:: -(-len(evaluation.main_tious) // _MOST_CURVES)]
    colours = dict(zip(tious, COLOURS, strict=False))
    legend = "".join(f'<i style="--colour:{colour}"></i>tIoU {tiou:g} ' for tiou, colour in colours.items())
    charts = "".join(_class_chart(score, colours) for score in classes[:_MOST_CHARTS])
    return (
        f'<p class="summary">{_which(len(classes), _MOST_CHARTS)} · {legend} · the dot is at score '
        f'{evaluation.min_score:.3g} and tIoU {evaluation.match_tiou:g}</p><div class="cards">{charts}</div>'
    )


def _class_chart(score: ClassScore, colours: dict[float, str]) -> str:
    tally = score.tally
    # Curves often coincide, so each is thinner than the one beneath it.
    widths = np.linspace(1, 3, len(colours))[::-1]
    shapes = [
        _line(*_steps(score.curves[tiou], tally.events), colour, width)
        for (tiou, colour), width in zip(colours.items(), widths, strict=True)
    ]
    if tally.recall is not None and tally.precision is not None:
        shapes.append(f'<circle cx="{150 * tally.recall:.1f}" cy="{100 * (1 - tally.precision):.1f}" r="3"/>')
    caption = (
        f"<b>{text(score.label)}</b><span>{counted(tally.events, 'event')}</span>"
        f"<span>mean AP {percent(score.mean_ap)}%</span>"
    )
    return _chart("".join(shapes), "recall", "1", "precision", caption)


def _steps(precisions: Floats, events: int) -> tuple[Floats, Floats]:
    """The outline of the area that is the AP."""
    edges = np.linspace(0, len(precisions), min(len(precisions), _MOST_STEPS) + 1).round().astype(int)
    return np.repeat(edges, 2)[1:] / events, np.append(np.repeat(precisions[edges[1:] - 1], 2), 0.0)


def _average_recall(evaluation: Evaluation) -> str:
    if not (recalls := evaluation.average_recalls):
        return ""
    line = _line(np.arange(1, len(recalls) + 1) / len(recalls), np.array(recalls), COLOURS[0])
    caption = f"<b>AUC {percent(evaluation.auc)}%</b>"
    chart = _chart(line, "proposals a video", str(len(recalls)), "average recall", caption)
    return f'{table(tables.recall_rows(evaluation))}<div class="cards">{chart}</div>'


def _chart(shapes: str, across: str, most: str, up: str, caption: str) -> str:
    return (
        f'<figure class="chart"><svg viewBox="-18 -9 178 125" role="img" aria-label="{up} against {across}">'
        '<path d="M0 0H150V100H0ZM75 0V100M0 50H150"/>'
        '<text x="-6" y="110">0</text><text x="-7" y="3">1</text>'
        f'<text x="150" y="110">{most}</text><text x="75" y="111">{across}</text>'
        f'<text transform="rotate(-90)" x="-50" y="-6">{up}</text>{shapes}</svg>'
        f"<figcaption>{caption}</figcaption></figure>"
    )


def _line(across: Floats, up: Floats, colour: str, width: float = 1.4) -> str:
    points = " ".join(f"{150 * x:.1f},{100 * (1 - y):.1f}" for x, y in zip(across, up, strict=True))
    return f'<polyline stroke="{colour}" stroke-width="{width:.1f}" points="{points}"/>'


def _which(classes: int, most: int) -> str:
    return "Worst first" if classes <= most else f"The worst {most} of {classes:,} classes"
