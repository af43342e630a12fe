"""Scores a model, or another tool's predictions, against annotations."""

from collections.abc import Sequence
from pathlib import Path

from kinelens.api import load
from kinelens.defaults import LOCATE, PEOPLE, SALIENCY
from kinelens.errors import UsageError
from kinelens.evaluation.events.figures import EventsEvaluation
from kinelens.evaluation.events.scoring import evaluate_events
from kinelens.evaluation.locate.figures import Evaluation
from kinelens.evaluation.locate.segments import check_options, evaluate_segments
from kinelens.evaluation.people.figures import PeopleEvaluation
from kinelens.evaluation.people.scoring import evaluate_people
from kinelens.evaluation.saliency.figures import SaliencyEvaluation
from kinelens.evaluation.saliency.scoring import evaluate_saliency
from kinelens.files import PathLike
from kinelens.manifest import EventsTask, SaliencyTask
from kinelens.model import Model
from kinelens.parts import task_of
from kinelens.tasks.settings import Settings, refuse_foreign

_PREDICTION_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".txt")


def evaluate(
    model: Model | PathLike,
    data: PathLike,
    *,
    media: PathLike | None = None,
    subset: str | None = None,
    protocol: str | None = None,
    tious: Sequence[float] | None = None,
    people: str | None = None,
    task: str | None = None,
    crops: int | None = None,
    sigma: float | None = None,
    min_score: float | None = None,
    label_fps: float | None = None,
    feature_fps: float | None = None,
    progress: bool = False,
) -> Evaluation | PeopleEvaluation | EventsEvaluation | SaliencyEvaluation:
    """Scores a loaded model, a bundle or a file of predicted segments against the annotations in `data`.

    `subset` is by default what is marked validation, else test, else "all". For segments, `protocol` is
    "activitynet", or "thumos" for THUMOS's files, and `tious` replaces its thresholds. Recall and false
    alarms are counted at `min_score`: by default the model's own, or 0.5 for a predictions file. A model of
    people is scored with "given" and with "detected" boxes, unless `people` names one of the two. `crops` is
    for events. For saliency, `sigma` blurs fixations into a density, and `subset` may be "last:100".
    """
    check_options(protocol, tious, min_score)
    if not isinstance(model, Model):
        model = Path(model).expanduser() if is_predictions_file(model) else load(model)
    if isinstance(model, Model):
        if task is None and len(model.choices) > 1:
            raise UsageError(
                f"This bundle has several tasks. Name one with --task: {', '.join(model.choices)}."
            )
        model = model.only(task) if task else model
    elif task not in (None, LOCATE):
        raise UsageError(f"A file of predictions holds segments, not {task}. Leave out --task.")
    tasks = model.bundle.manifest.tasks if isinstance(model, Model) else {LOCATE: None}
    (
        settings := Settings(crops=crops, feature_fps=feature_fps, min_score=min_score, progress=progress)
    ).check_for(tasks)
    given = {"protocol": protocol, "tiou": tious, "label_fps": label_fps, "people": people, "sigma": sigma}
    refuse_foreign(
        given, {**dict.fromkeys(given, (LOCATE,)), "people": (PEOPLE,), "sigma": (SALIENCY,)}, tasks
    )
    if isinstance(model, Model) and model.observer:
        where = Path(data).expanduser(), None if media is None else Path(media).expanduser(), subset
        if isinstance(own := task_of(model.bundle), EventsTask):
            return evaluate_events(model.observer, own, *where, settings)
        if isinstance(own, SaliencyTask):
            return evaluate_saliency(model.observer, own, *where, sigma, settings)
        return evaluate_people(model.observer, *where, people, settings)
    return evaluate_segments(
        model,
        data,
        media=media,
        subset=subset,
        protocol=protocol,
        tious=tious,
        min_score=min_score,
        label_fps=label_fps,
        feature_fps=feature_fps,
        progress=progress,
    )


def is_predictions_file(path: PathLike) -> bool:
    """Anything else is taken for a bundle."""
    given = Path(path).expanduser()
    return given.is_file() or (given.suffix.lower() in _PREDICTION_SUFFIXES and not given.is_dir())
