"""One self-contained HTML page: a timeline, score curves and a thumbnail for each segment."""

import base64
import math
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from kinelens.formats import clock, printable
from kinelens.results import Result, Segment

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#b0569a", "#b07d00", "#3d9bd1", "#7a5cc7", "#7d8a2e")
_CURVE_COLUMNS = 1000
_MAX_TICKS = 8
_TICK_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 86400)


def to_html(results: Sequence[Result]) -> str:
    title = PurePath(results[0].source).name if len(results) == 1 else f"{len(results)} videos"
    style = files(__name__).joinpath("style.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">"
        f"<title>{_text(title)} · kinelens</title><style>{style}</style></head><body>\n"
        + "\n".join(_video(result, f"v{number}") for number, result in enumerate(results))
        + "\n</body></html>\n"
    )


def _video(result: Result, key: str) -> str:
    labels = result.timeline.labels
    colours = {label: _COLOURS[index % len(_COLOURS)] for index, label in enumerate(labels)}
    segments = {f"{key}-s{number}": segment for number, segment in enumerate(result.segments)}
    tracks = "".join(
        _track(result, label, scores, segments, colours[label])
        for label, scores in zip(labels, result.timeline.scores.T, strict=True)
    )
    cards = "".join(_card(anchor, segment, colours[segment.label]) for anchor, segment in segments.items())
    damage = (
        f'<p class="damage">This file could not be read whole: {_text(result.damage)}.</p>'
        if result.damage
        else ""
    )
    return (
        f'<section><h1 title="{_text(result.source)}">{_text(PurePath(result.source).name)}</h1>'
        f'<p class="summary">{clock(result.duration)} long · {_count(len(segments))} · '
        "curves show each frame's score from 0 to 1, dashed at 0.5</p>"
        f'{damage}<div class="timeline">{tracks}{_axis(result.duration)}</div>'
        f'<div class="cards">{cards}</div></section>'
    )


def _track(
    result: Result, label: str, scores: NDArray[np.float32], segments: dict[str, Segment], colour: str
) -> str:
    bars = [
        f'<a class="bar" href="#{anchor}" title="{_span(segment)}, score {segment.score:.2f}" '
        f'style="left:{segment.start / result.duration:.3%};'
        f'width:{(segment.end - segment.start) / result.duration:.3%}"></a>'
        for anchor, segment in segments.items()
        if segment.label == label
    ]
    return (
        f'<div class="track" style="--colour:{colour}"><h2>{_text(label)}'
        f"<small>{_count(len(bars)) if bars else 'not found'}</small></h2>"
        '<div class="plot"><svg viewBox="0 0 1000 100" preserveAspectRatio="none" '
        'role="img" aria-label="score over time">'
        f'<line x1="0" y1="50" x2="1000" y2="50"/><polyline points="{_curve(scores, result)}"/></svg>'
        f"{''.join(bars)}</div></div>"
    )


def _curve(scores: NDArray[np.float32], result: Result) -> str:
    # A long video shows each column's peak, so that a brief event stays visible.
    rows = np.arange(0, len(scores), math.ceil(len(scores) / _CURVE_COLUMNS))
    heights = 100 * (1 - np.maximum.reduceat(scores, rows))
    points = zip(
        [*(1000 * rows / result.timeline.rate / result.duration), 1000], [*heights, heights[-1]], strict=True
    )
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _axis(duration: float) -> str:
    step = next((seconds for seconds in _TICK_SECONDS if duration / seconds <= _MAX_TICKS), _TICK_SECONDS[-1])
    ticks = "".join(
        f'<span style="left:{tick * step / duration:.3%}">{clock(tick * step).removesuffix(".0")}</span>'
        for tick in range(int(duration / step) + 1)
    )
    return f'<div class="axis">{ticks}</div>'


def _card(anchor: str, segment: Segment, colour: str) -> str:
    picture = base64.b64encode(segment.thumbnail).decode()
    return (
        f'<figure id="{anchor}" style="--colour:{colour}">'
        f'<img src="data:image/jpeg;base64,{picture}" alt="The frame that matched best">'
        f"<figcaption><b>{_text(segment.label)}</b><span>{_span(segment)}</span>"
        f"<span>score {segment.score:.2f}</span></figcaption></figure>"
    )


def _span(segment: Segment) -> str:
    return f"{clock(segment.start)} to {clock(segment.end)}"


def _count(segments: int) -> str:
    return f"{segments} segment{'' if segments == 1 else 's'}"


def _text(users_text: str) -> str:
    return escape(printable(users_text))
