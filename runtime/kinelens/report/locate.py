"""Segments on a page: a timeline, score curves and a thumbnail for each segment."""

import base64
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from kinelens.errors import MediaError
from kinelens.formats import clock, counted
from kinelens.media.thumbnails import thumbnails_at
from kinelens.report.page import COLOURS, placed, span, text, time_axis
from kinelens.results import Result, Segment

_CURVE_COLUMNS = 1000
_MOST_THUMBNAILS = 200


def timelines(results: Sequence[Result]) -> str:
    return "\n".join(_video(_illustrated(result), f"v{number}") for number, result in enumerate(results))


def _illustrated(result: Result) -> Result:
    """A trained model keeps no frames, so the best segments' middle ones are read again."""

    def middle(segment: Segment) -> float:
        return (segment.start + segment.end) / 2

    bare = sorted((s for s in result.segments if not s.thumbnail), key=lambda segment: -segment.score)
    pictures: dict[float, bytes] = {}
    if bare and result.timeline.frames_encoded:
        with suppress(MediaError):  # the video has gone since it was run
            pictures.update(thumbnails_at(Path(result.source), list(map(middle, bare[:_MOST_THUMBNAILS]))))
    segments = [replace(s, thumbnail=s.thumbnail or pictures.get(middle(s), b"")) for s in result.segments]
    return replace(result, segments=segments)


def _video(result: Result, key: str) -> str:
    labels = result.timeline.labels
    colours = {label: COLOURS[index % len(COLOURS)] for index, label in enumerate(labels)}
    segments = {f"{key}-s{number}": segment for number, segment in enumerate(result.segments)}
    tracks = "".join(
        _track(result, label, scores, segments, colours[label])
        for label, scores in zip(labels, result.timeline.scores.T, strict=True)
    )
    cards = "".join(_card(anchor, segment, colours[segment.label]) for anchor, segment in segments.items())
    damage = (
        f'<p class="damage">This file could not be read whole: {text(result.damage)}.</p>'
        if result.damage
        else ""
    )
    return (
        f'<section><h1 title="{text(result.source)}">{text(PurePath(result.source).name)}</h1>'
        f'<p class="summary">{clock(result.duration)} long · {counted(len(segments), "segment")} · '
        "curves show each frame's score from 0 to 1, dashed at 0.5</p>"
        f'{damage}<div class="timeline">{tracks}{time_axis(result.duration)}</div>'
        f'<div class="cards">{cards}</div></section>'
    )


def _track(
    result: Result, label: str, scores: NDArray[np.float32], segments: dict[str, Segment], colour: str
) -> str:
    bars = [
        f'<a class="bar" href="#{anchor}" {placed(segment.start, segment.end, result.duration)} '
        f'title="{span(segment.start, segment.end)}, score {segment.score:.2f}"></a>'
        for anchor, segment in segments.items()
        if segment.label == label
    ]
    return (
        f'<div class="track" style="--colour:{colour}"><h2>{text(label)}'
        f"<small>{counted(len(bars), 'segment') if bars else 'not found'}</small></h2>"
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


def _card(anchor: str, segment: Segment, colour: str) -> str:
    jpeg = base64.b64encode(segment.thumbnail).decode()
    picture = f'<img src="data:image/jpeg;base64,{jpeg}" alt="The frame that matched best">' if jpeg else ""
    return (
        f'<figure id="{anchor}" style="--colour:{colour}">{picture}'
        f"<figcaption><b>{text(segment.label)}</b><span>{span(segment.start, segment.end)}</span>"
        f"<span>score {segment.score:.2f}</span></figcaption></figure>"
    )
