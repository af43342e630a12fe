"""Images beside their maps or fixations, as SALICON, MIT1003 and CAT2000 lay them out."""

import re
from collections import defaultdict
from pathlib import Path

from kinelens.evaluation.library import Library
from kinelens.evaluation.readers.listing import Problems
from kinelens.evaluation.saliency.truth import Viewing
from kinelens.evaluation.spelling import folded, heading_key
from kinelens.evaluation.subsets import USUAL_SUBSETS, subset_name
from kinelens.media.folders import IMAGE_SUFFIXES

_FOLDERS = {
    "image": "images image imgs img stimuli allstimuli photos",
    "density": "maps map saliency saliencymaps fixationmaps allfixationmaps density densities heatmaps gt",
    "fixations": "fixations fixation fixationlocs fixationpoints fixpts",
}
_ROLE_OF = {name: role for role, names in _FOLDERS.items() for name in names.split()}
_ENDING = re.compile(r"[_-](?:(?P<density>fixmap|salmap)|(?P<fixations>fixpts))$")


def read_folders(root: Path, problems: Problems) -> tuple[list[Viewing], list[Path]]:
    """With the images that have neither. Files go together by their stems and their other folders."""
    groups: dict[tuple[str | None, ...], dict[str, Path]] = defaultdict(dict)
    for name in sorted(Library(root, (*IMAGE_SUFFIXES, ".mat"), follow_absolute_names=False).names()):
        folders, stem = Path(name).parts[:-1], folded(Path(name).stem)
        roles = [_ROLE_OF.get(heading_key(folder)) for folder in folders]
        others = [subset_name(folder) for folder, role in zip(folders, roles, strict=True) if role is None]
        role = next(filter(None, roles[::-1]), "image")
        if ending := _ENDING.search(stem):
            role, stem = str(ending.lastgroup), stem[: ending.start()]
        if role == "fixations" or not name.lower().endswith(".mat"):
            subset = next((other for other in others if other in USUAL_SUBSETS), None)
            key = (subset, *(other for other in others if other != subset), stem)
            if (first := groups[key].setdefault(role, root / name)) != root / name:
                problems.add(str(root / name), f"{first} is the same image's {role}. Remove one.")
    viewings = [
        Viewing(files["image"], key[0], files.get("fixations"), files.get("density"))
        for key, files in groups.items()
        if "image" in files and len(files) > 1
    ]
    return viewings, [files["image"] for files in groups.values() if list(files) == ["image"]]
