"""How the names of events are read."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from kinelens.evaluation.spelling import label_key

BACKGROUND = "background"
_NO_EVENT = (BACKGROUND, "none", "other", "others", "noevent", "nonevent", "nonclass", "noneofthese")


def is_background(label: str) -> bool:
    return label_key(label) in _NO_EVENT


def words_in(label: str) -> str:
    """Without a folder's number: "5--Car_Accident" and "CarAccident" are both "Car Accident"."""
    unnumbered = re.sub(r"^\d+(?:\s*[-_.)]+\s*)(?=[^\W\d_])", "", label)
    return re.sub(r"_+|(?<=[a-z])(?=[A-Z])", " ", unnumbered)


def matching_labels(annotated: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """The model's own label for each that has one. A looser fit counts only if it is the only one."""
    matches: dict[str, str] = {}
    waiting, free = list(annotated), list(known)
    for key in (str, label_key, _loose_key):
        theirs, ours = ([key(label) for label in labels] for labels in (waiting, free))
        wanted, offered, by_key = Counter(theirs), Counter(ours), dict(zip(ours, free, strict=True))
        fits = {
            label: by_key[own]
            for label, own in zip(waiting, theirs, strict=True)
            if wanted[own] == offered[own] == 1
        }
        matches |= fits
        taken = set(fits.values())
        waiting, free = [x for x in waiting if x not in fits], [x for x in free if x not in taken]
    return matches


def _loose_key(label: str) -> str:
    return BACKGROUND if is_background(label) else label_key(words_in(label)).removesuffix("s")
