"""Tells which spellings mean the same."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable


def folded(text: str) -> str:
    """The same for spellings that differ only in letter case, spacing or how a character is stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def label_key(label: str) -> str:
    """The same for "riding a bike", "Riding_A_Bike" and VOC's "ridingbike"."""
    words = re.split(r"[\s_-]+", folded(label))
    # As the last word, "a" is a name: "pose a" is not "pose".
    return "".join([*(word for word in words[:-1] if word not in ("a", "an", "the")), words[-1]])


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For each label as it is written, its most common spelling."""
    counts = Counter(labels)
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    return {label: usual[label_key(label)] for label in counts}


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.lower())
