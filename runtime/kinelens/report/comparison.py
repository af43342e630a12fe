"""Timelines with the true events above the predicted ones, for the videos with the most mistakes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from kinelens.evaluation.locate.figures import Evaluation
from kinelens.evaluation.locate.labels import Event
from kinelens.formats import counted
from kinelens.report.page import placed, span, text, time_axis

_MOST_VIDEOS = 20
_MOST_LABELS = 20
_MOST_BARS = 100
# The keys name both a list of verdicts and a CSS class. Later bars cover earlier ones.
_KINDS = {
    "recalled": "true, found",
    "missed": "true, missed",
    "wrong": "false alarm",
    "right": "predicted, right",
}
_MISTAKES = ("missed", "wrong")

Judged = list[tuple[str, Event]]


def timelines(evaluation: Evaluation) -> str:
    videos: dict[str, Judged] = {name: [] for name in evaluation.durations}
    for kind in _KINDS:
        for event in getattr(evaluation.verdicts, kind):
            videos[event.video].append((kind, event))
    which = "Most mistakes first"
    if len(videos) > _MOST_VIDEOS:
        which = f"The {_MOST_VIDEOS} of {len(videos):,} videos with the most mistakes"
    legend = "".join(f'<i class="{kind}"></i>{meaning} ' for kind, meaning in _KINDS.items())
    return f'<p class="summary">{which} · {legend}</p>' + "".join(
        _video(name, videos[name], evaluation.durations[name]) for name in _worst_first(videos)[:_MOST_VIDEOS]
    )


def _worst_first(groups: dict[str, Judged]) -> list[str]:
    return sorted(groups, key=lambda name: (-sum(kind in _MISTAKES for kind, _ in groups[name]), name))


def _video(name: str, judged: Judged, duration: float | None) -> str:
    labels: dict[str, Judged] = defaultdict(list)
    for kind, event in judged:
        labels[event.label].append((kind, event))
    counts = Counter(kind for kind, _ in judged)
    alarms = counted(counts["wrong"], "false alarm")
    summary = f"{counts['recalled']:,} found · {counts['missed']:,} missed · {alarms}"
    if len(labels) > _MOST_LABELS:
        summary += f" · the worst {_MOST_LABELS} of {len(labels):,} labels"
    length = max([duration or 0, 0.1, *(event.end for _, event in judged)])
    tracks = "".join(
        f'<span>{text(label)}</span><div class="lanes">{"".join(_bars(labels[label], length))}</div>'
        for label in _worst_first(labels)[:_MOST_LABELS]
    )
    timeline = f'<div class="timeline">{tracks}{time_axis(length)}</div>' if judged else ""
    return f"<article><h2>{text(name)}<small>{summary}</small></h2>{timeline}</article>"


def _bars(judged: Judged, length: float) -> Iterator[str]:
    for kind, meaning in _KINDS.items():
        events = sorted((event for its_kind, event in judged if its_kind == kind), key=lambda e: e.start)
        runs = (
            [[event] for event in events] if len(events) <= _MOST_BARS else _runs(events, length / _MOST_BARS)
        )
        for run in runs:
            start, end = max(0, run[0].start), max(0, *(event.end for event in run))
            score = f", score {run[0].score:.2f}" if kind in ("right", "wrong") else ""
            title = f"{meaning}: {span(start, end)}{f', {len(run):,} segments' if len(run) > 1 else score}"
            yield f'<b class="{kind}" title="{title}" {placed(start, end, length)}></b>'


def _runs(events: Iterable[Event], seconds: float) -> list[list[Event]]:
    """Joins the events that start in the same stretch, so that a crowded lane stays small."""
    runs = defaultdict(list)
    for event in events:
        runs[max(0, event.start) // seconds].append(event)
    return list(runs.values())
