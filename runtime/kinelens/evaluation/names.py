"""Tells which file a name stands for, however it is spelled."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kinelens.evaluation.spelling import folded
from kinelens.media.features import FEATURES_SUFFIX
from kinelens.media.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES

MEDIA_SUFFIXES = (*VIDEO_SUFFIXES, FEATURES_SUFFIX)
_MOST_FOLDERS = 6


class Name(NamedTuple):
    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def parse(cls, text: str) -> "Name":
        *folders, file = re.split(r"[\\/]+", folded(text))
        suffix = file[file.rfind(".") :] if file.endswith(MEDIA_SUFFIXES + IMAGE_SUFFIXES) else ""
        return cls(tuple(f for f in folders if f not in ("", ".", "..")), file.removesuffix(suffix), suffix)

    @property
    def core(self) -> str:
        """The stem without ActivityNet's prefix, or what Label Studio adds to an upload and drops from it."""
        stem = re.sub(r"^[0-9a-f]{8}-", "", self.stem) if "upload" in self.folders else self.stem
        return re.sub(r"[^-\w.]", "", stem.removeprefix("v_").replace(" ", "_")) or stem

    def shared_folders(self, other: "Name") -> int:
        """How many of the innermost folders agree."""
        agree = [a == b for a, b in zip(self.folders[::-1], other.folders[::-1], strict=False)]
        return [*agree, False].index(False)

    def contradicts(self, other: "Name") -> bool:
        """Whether the two cannot be a longer and a shorter name of one file."""
        return (
            self.shared_folders(other) < min(len(self.folders), len(other.folders))
            or len({self.suffix, other.suffix} - {""}) > 1
            or not (self.stem in (other.stem, other.core) or other.stem == self.core)
        )


class NameIndex:
    def __init__(self, known: Iterable[str]) -> None:
        self._names: dict[object, dict[str, Name]] = defaultdict(dict)
        self._answers: dict[object, list[str]] = {}
        for text in known:
            name = Name.parse(text)
            for key in _keys(name):
                self._names[key][text] = name

    def closest(self, text: str, *, prefer_features: bool = False, agreeing: bool = False) -> list[str]:
        """The known names that fit best: none, one, or several if `text` is ambiguous.

        If `agreeing`, just those of them that do not contradict it.
        """
        wanted = Name.parse(text)
        if (key := next((key for key in _keys(wanted) if key in self._names), None)) is None:
            return []
        # Many names may fit many files alike, as when every folder is misspelled. Folders beyond the
        # key's agree with none of those files, so they do not change the answer.
        is_cut = len(key[0]) < min(len(wanted.folders), _MOST_FOLDERS)
        question = (
            key,
            len(wanted.folders) if is_cut else wanted.folders,
            wanted[1:],
            prefer_features,
            agreeing,
        )
        if question not in self._answers:
            best = self._best(names := self._names[key], wanted, prefer_features)
            self._answers[question] = [
                own for own in best if not (agreeing and names[own].contradicts(wanted))
            ]
        return self._answers[question]

    @staticmethod
    def _best(candidates: dict[str, Name], wanted: Name, prefer_features: bool) -> list[str]:
        fits = {
            known: (
                name.shared_folders(wanted),
                name.suffix == wanted.suffix,
                (name.suffix == FEATURES_SUFFIX) == prefer_features,
                name.folders == wanted.folders,
            )
            for known, name in candidates.items()
        }
        best = max(fits.values(), default=None)
        return sorted(known for known, fit in fits.items() if fit == best)


def rightful_names(target: str, claimants: Sequence[str]) -> list[str]:
    """Of names that all lead to `target`, those that mean it: cam1/a.mp4 does not stand in for cam2/a.mp4.

    Empty if two contradict each other and fit equally well.
    """
    closest = NameIndex(claimants).closest(target) or claimants
    agreeing = [name for name in claimants if not Name.parse(name).contradicts(Name.parse(closest[0]))]
    return agreeing if set(closest) <= set(agreeing) else []


def _keys(name: Name) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """From the most exact. The folders keep a look-up quick where each has its own camera/video.mp4."""
    folders = name.folders[-_MOST_FOLDERS:]
    for kind in ("stem", "core"):
        own = getattr(name, kind)
        yield from ((folders[first:], own, kind) for first in range(len(folders) + 1))
