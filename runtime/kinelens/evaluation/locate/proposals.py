"""Average recall against the average number of proposals a video (AR@AN), by ActivityNet's protocol."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kinelens.evaluation.locate.labels import Event
from kinelens.evaluation.locate.overlaps import overlaps, ranking

BUDGET = 100


def average_recalls(found: Sequence[Event], truth: Sequence[Event], tious: Sequence[float]) -> list[float]:
    """At 1 to 100 proposals a video, averaged over the tIoUs. Labels play no part.

    The budget is shared out in proportion to how many proposals each video has.
    """
    counts: Counter[str] = Counter()
    places = np.zeros(len(found))
    for index in ranking(found).tolist():
        places[index] = counts[found[index].video]
        counts[found[index].video] += 1
    videos = {event.video for event in truth}
    share = BUDGET * len(videos) / max(1, len(found))
    kept = {video: min(counts[video], int(counts[video] * share)) for video in videos}
    if not (total := sum(kept.values())):
        return [0.0] * BUDGET

    pairs = overlaps(found, truth, any_label=True)
    first_hits = np.full((len(tious), len(truth)), np.inf)
    for row, tiou in zip(first_hits, tious, strict=True):
        close = pairs.iou >= tiou
        np.minimum.at(row, pairs.truth[close], places[pairs.found[close]])
    available = np.array([kept[event.video] for event in truth])
    fractions = np.arange(1, BUDGET + 1) / BUDGET * (BUDGET * len(videos) / total)
    return [float(np.mean(first_hits < np.minimum(available, np.floor(available * f)))) for f in fractions]


def area_under(recalls: Sequence[float]) -> float:
    """The AUC, as a fraction. The curve starts at one proposal, so the best possible is 0.99."""
    return (sum(recalls) - (recalls[0] + recalls[-1]) / 2) / len(recalls)
