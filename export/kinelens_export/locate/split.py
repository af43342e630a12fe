"""Decides which videos train the model, and which are held out to choose its threshold."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from kinelens.errors import DataError
from kinelens.evaluation.locate.dataset import LabelledVideo
from kinelens.evaluation.subsets import subsets_to_train_on

_HELD_OUT_SHARE = 0.2
Videos = list[LabelledVideo]


def marked_split(videos: Videos, subset: str | None) -> tuple[Videos, Videos]:
    """The training and the validation videos, as the annotations mark them."""
    chosen = subsets_to_train_on({video.subset for video in videos}, subset, "video")
    validation = [] if "validation" in chosen else [v for v in videos if v.subset == "validation"]
    return [video for video in videos if video.subset in chosen], validation


def hold_out(videos: Videos, contents: Mapping[Path | None, str], seed: int) -> tuple[Videos, Videos]:
    """Sets a fifth of the videos aside, but never most of a label's events or a copy of another video."""
    totals = Counter(event.label for video in videos for event in video.events)
    copies = Counter(contents[video.path] for video in videos)
    # By content, so that neither the order of the rows nor the files' names change the choice.
    order = sorted(videos, key=lambda v: hashlib.sha256(f"{seed} {contents[v.path]}".encode()).digest())
    held: Videos = []
    taken: Counter[str] = Counter()
    for group, fewest in (([v for v in order if v.events], 1), ([v for v in order if not v.events], 0)):
        enough = len(held) + max(fewest, round(_HELD_OUT_SHARE * len(group)))
        for video in group:
            after = taken + Counter(event.label for event in video.events)
            affordable = all(2 * count <= totals[label] for label, count in after.items())
            if len(held) < enough and affordable and copies[contents[video.path]] == 1:
                held.append(video)
                taken = after
    if not taken:
        return videos, []
    names = {video.name for video in held}
    return [video for video in videos if video.name not in names], held


def labels_of(videos: Sequence[LabelledVideo]) -> list[str]:
    labels = sorted({event.label for video in videos for event in video.events}, key=str.casefold)
    if not labels:
        raise DataError("The training videos have no events. Give at least one a start, an end and a label.")
    return labels
