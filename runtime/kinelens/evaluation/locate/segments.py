"""Scores a localizer, or another tool's predictions, against annotations."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kinelens.defaults import MIN_SCORE
from kinelens.errors import UsageError
from kinelens.evaluation.locate.dataset import LabelledVideo, read_dataset
from kinelens.evaluation.locate.figures import Evaluation
from kinelens.evaluation.locate.findings import Findings, read_predictions, run_model
from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.proposals import average_recalls
from kinelens.evaluation.locate.scoring import ACTIVITYNET, THUMOS, Judge, Tally, class_scores
from kinelens.evaluation.locate.sources import find_source
from kinelens.evaluation.readers.listing import quoted, some_of
from kinelens.evaluation.spelling import folded
from kinelens.evaluation.subsets import ALL, subset_to_score
from kinelens.files import PathLike
from kinelens.formats import counted
from kinelens.media.features import holds_features
from kinelens.model import Model
from kinelens.tasks.settings import Settings

_PROTOCOL_TIOUS = {
    ACTIVITYNET: [percent / 100 for percent in range(50, 100, 5)],
    THUMOS: [0.1, 0.2, 0.3, 0.4, 0.5],
}
# ActivityNet's own ask for tighter bounds than most people's labels have.
_MAIN_TIOUS = [0.1, 0.3, 0.5, 0.7]
_MATCH_TIOU = 0.5
_MOST_TIOUS = 100
_PROPOSALS_NOTE = "The predictions have no labels, so they are scored only as proposals."


def evaluate_segments(
    model: Model | Path,
    data: PathLike,
    *,
    media: PathLike | None = None,
    subset: str | None = None,
    protocol: str | None = None,
    tious: Sequence[float] | None = None,
    min_score: float | None = None,
    label_fps: float | None = None,
    feature_fps: float | None = None,
    progress: bool = False,
) -> Evaluation:
    data = Path(data).expanduser()
    source = find_source(data)
    every_video: list[LabelledVideo] = []

    def choose(videos: list[LabelledVideo]) -> list[LabelledVideo]:
        every_video.extend(videos)
        taken = _subset_to_take(videos, subset)
        return [video for video in videos if taken in (ALL, video.subset)]

    videos = read_dataset(
        data,
        media=None if media is None else Path(media).expanduser(),
        label_fps=label_fps,
        choose=choose,
        need_media=isinstance(model, Model),
    )
    runs_features = isinstance(model, Model) and any(v.path and holds_features(v.path) for v in videos)
    if feature_fps is not None and not runs_features:
        raise UsageError("--feature-fps is for running a model on .npy features, and none are run here.")
    if isinstance(model, Model):
        findings, inputs, shipped = run_model(model, videos, feature_fps, progress), [], model.min_score
    else:
        findings, inputs, shipped = read_predictions(model, source, videos, every_video), [model], MIN_SCORE
    return _score(
        findings,
        Judge(videos, protocol or (THUMOS if source.is_thumos else ACTIVITYNET)),
        None if tious is None else sorted({float(tiou) for tiou in tious}),
        shipped if min_score is None else float(min_score),
        _subset_to_take(every_video, subset),
        [*inputs, *source.files],
    )


def check_options(protocol: str | None, tious: Sequence[float] | None, min_score: float | None) -> None:
    if protocol is not None and protocol not in _PROTOCOL_TIOUS:
        raise UsageError(f"There is no protocol called {protocol!r}. Use {ACTIVITYNET!r} or {THUMOS!r}.")
    if tious is not None and not (0 < len(tious) <= _MOST_TIOUS and all(0 < tiou <= 1 for tiou in tious)):
        raise UsageError(f"Give 1 to {_MOST_TIOUS} tIoUs, each above 0 and at most 1, not {quoted(tious)}.")
    if min_score is not None:
        Settings(min_score=min_score)


def _subset_to_take(videos: Sequence[LabelledVideo], wanted: str | None) -> str:
    return subset_to_score({video.subset for video in videos}, wanted, "video")


def _score(
    findings: Findings,
    judge: Judge,
    tious: list[float] | None,
    min_score: float,
    subset: str,
    inputs: list[Path],
) -> Evaluation:
    truth = judge.truth
    found, known_labels = _respelled(findings, truth)
    has_labels = bool(known_labels or not found)
    labelled = found if has_labels else []
    true_labels = {event.label for event in truth}

    averaged, main = tious or _PROTOCOL_TIOUS[judge.protocol], tious or _MAIN_TIOUS
    match_tiou = min(main, key=lambda tiou: abs(tiou - _MATCH_TIOU))
    verdicts = judge.verdicts(labelled, min_score, match_tiou)
    curves = judge.curves(labelled, sorted({*averaged, *main}))
    seconds = None if None in findings.seconds.values() else sum(filter(None, findings.seconds.values()))
    labels = sorted(true_labels | known_labels, key=folded) if has_labels else []
    label_notes = _label_notes(true_labels, known_labels) if has_labels else [_PROPOSALS_NOTE]
    return Evaluation(
        subset=subset,
        protocol=judge.protocol,
        tious=list(averaged),
        main_tious=list(main),
        classes=class_scores(labels, curves, averaged, verdicts, seconds),
        average_recalls=average_recalls(found, truth, tious or _PROTOCOL_TIOUS[ACTIVITYNET]) if truth else [],
        min_score=min_score,
        match_tiou=match_tiou,
        tally=Tally(len(truth), len(verdicts.recalled), len(verdicts.wrong), seconds) if has_labels else None,
        failures=findings.failures,
        notes=[*findings.notes, *label_notes, *_truth_notes(truth)],
        durations=findings.seconds,
        verdicts=verdicts,
        inputs=inputs,
    )


def _respelled(findings: Findings, truth: Iterable[Event]) -> tuple[list[Event], set[str]]:
    """The findings and all their possible labels, spelled as in the truth."""
    spellings = {folded(label): label for label in (*findings.labels, *{event.label for event in truth})}
    labels = {label: spellings[folded(label)] for label in findings.labels}
    found = [
        e if (label := labels.get(e.label, e.label)) == e.label else e._replace(label=label)
        for e in findings.events
    ]
    return found, set(labels.values())


def _label_notes(true_labels: set[str], known_labels: set[str]) -> list[str]:
    notes = {
        "Annotated labels that are never predicted score zero": true_labels - known_labels,
        "Labels that are not annotated here can give only false alarms": known_labels - true_labels,
    }
    return [f"{note}: {some_of(map(quoted, sorted(labels)))}." for note, labels in notes.items() if labels]


def _truth_notes(truth: Sequence[Event]) -> list[str]:
    notes = {
        "annotated twice, and must be found twice": len(truth) - len(set(truth)),
        "annotated with no length, and cannot be found": sum(event.start == event.end for event in truth),
    }
    return [f"{counted(n, 'event')} {'is' if n == 1 else 'are'} {note}." for note, n in notes.items() if n]
