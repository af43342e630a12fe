"""Runs a model of saliency on images that viewers have seen, and scores it beside the centre prior."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from statistics import fmean

import numpy as np

from kinelens.ahead import in_lanes
from kinelens.errors import DataError, MediaError
from kinelens.evaluation.running import notes_on_reuse, results_of
from kinelens.evaluation.saliency.dataset import marked_subset, read_gaze
from kinelens.evaluation.saliency.figures import SaliencyEvaluation
from kinelens.evaluation.saliency.metrics import NAMES, centre_prior, measure
from kinelens.evaluation.saliency.truth import Points, Viewing, check_sigma, fixations_of, truth_of
from kinelens.evaluation.subsets import ToScore
from kinelens.manifest import SaliencyTask
from kinelens.media.images import Photo
from kinelens.results import Result
from kinelens.tasks.observer import Observer
from kinelens.tasks.settings import Settings

_OTHER_IMAGES = 10
_Figures = dict[str, float]


def evaluate_saliency(
    observer: Observer,
    task: SaliencyTask,
    data: Path,
    media: Path | None,
    subset: str | None,
    sigma: float | None,
    settings: Settings,
) -> SaliencyEvaluation:
    known = read_gaze(data, media, subset, chosen := ToScore(marked_subset(subset)))
    check_sigma(sigma, known.viewings)
    failures, viewings, fixations = list[str](), list[Viewing](), dict[Path, Points]()
    for viewing in known.viewings:
        try:
            if (points := fixations_of(viewing, Photo(viewing.image))) is not None:
                fixations[viewing.image] = points
            viewings.append(viewing)
        except (DataError, MediaError) as error:
            failures.append(str(error))
    paths, fixated = [viewing.image for viewing in viewings], list(fixations)

    def score(job: tuple[int, Result | None]) -> tuple[_Figures, _Figures] | None:
        place, result = job
        if result is None or result.saliency is None:
            return None
        truth = truth_of(viewings[place], result, fixations.get(paths[place]), sigma)
        drawn = np.random.default_rng(place).choice(
            len(fixated), min(len(fixated), _OTHER_IMAGES + 1), replace=False
        )
        others = [fixations[fixated[n]] for n in drawn if fixated[n] != paths[place]][:_OTHER_IMAGES]
        prior = centre_prior(result.height, result.width)
        return measure(result.saliency, truth, others, place), measure(prior, truth, others, place)

    scored: dict[str, tuple[_Figures, _Figures]] = {}
    results = enumerate(results_of(observer, [(path, None) for path in paths], settings, failures))
    with closing(in_lanes(results, score, observer.lanes)) as outcomes:
        for path, outcome in zip(paths, outcomes, strict=True):
            try:
                scored |= {str(path): both} if (both := outcome()) else {}
            except (DataError, MediaError) as error:
                failures.append(str(error))
    if not scored:
        raise DataError(f"No image could be scored. {failures[0]}")
    notes, by_image = (
        known.notes + notes_on_reuse(paths, task.images),
        {k: own for k, (own, _) in scored.items()},
    )
    name = chosen.name if subset == marked_subset(subset) else str(subset)
    means = _means(by_image.values()), _means([prior for _, prior in scored.values()])
    return SaliencyEvaluation(name, len(scored), failures, notes, known.files, *means, by_image)


def _means(rows: Collection[_Figures]) -> _Figures:
    return {name: fmean(own) for name in NAMES if (own := [row[name] for row in rows if name in row])}
