"""COCO's keypoint JSON and LSP's joints.mat, and the boxes that follow from joints."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from kinelens.errors import DataError
from kinelens.evaluation.people.labels import LabelledImage, LabelledPerson, check_box
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted
from kinelens.evaluation.readers.matlab import read_matlab
from kinelens.evaluation.subsets import subset_name
from kinelens.tasks.people.boxes import Boxes, clipped, sizes

JOINTS = (
    "crown",
    *(f"{s}_{joint}" for joint in ("shoulder", "hip", "knee", "ankle") for s in ("left", "right")),
)
PART_JOINTS = ([0, 1, 2], [1, 2, 3, 4], [3, 4, 5, 6, 7, 8])
# A part is there if one joint of each of its groups is marked.
_NEEDED = (([0], [1, 2]), ([1, 2], [3, 4]), ([3, 4], [5, 6]))
_PERSON_MARGIN, _PART_MARGIN = 0.06, 0.05
_IN_LSP = [13, 9, 8, 3, 2, 4, 1, 5, 0]
_FACE = ("nose", "left_eye", "right_eye", "left_ear", "right_ear")
# How far above the face the crown is, as a share of the way from the shoulders to the face.
_CROWN = 0.6


def part_boxes(person: LabelledPerson) -> Boxes:
    """(3, 4): around each part's joints, or NaN if it is missing."""
    assert person.joints is not None
    boxes, marked = np.full((3, 4), np.nan), ~np.isnan(person.joints[:, 0])
    for part, (joints, groups) in enumerate(zip(PART_JOINTS, _NEEDED, strict=True)):
        if all(marked[group].any() for group in groups):
            box = clipped(_around(person.joints[joints], _PART_MARGIN * sizes(person.box).max()), person.box)
            boxes[part] = box if sizes(box).min() > 0 else np.nan
    return boxes


def _around(points: Boxes, margin: float) -> Boxes:
    return np.concatenate([np.nanmin(points, axis=0) - margin, np.nanmax(points, axis=0) + margin])


def read_lsp(path: Path) -> list[LabelledImage]:
    """A person in each image. The extended set marks what is visible, and the original what is hidden."""
    stored = _matrix(path)
    is_extended = stored.shape[0] == 14
    images = []
    for number, rows in enumerate(stored.transpose((2, 0, 1) if is_extended else (2, 1, 0)), 1):
        points = np.where((rows[:, 2:] > 0) | (not is_extended), rows[:, :2], np.nan)
        points[~np.isfinite(points).all(axis=1)] = np.nan
        if not np.isnan(points).all() and (length := sizes(_around(points, 0)).max()):
            where, box = f"{path} person {number}", _around(points, _PERSON_MARGIN * length)
            person = LabelledPerson(where, box, joints=points[_IN_LSP])
            images.append(LabelledImage((f"images/im{number:05}", f"images/im{number:04}"), where, [person]))
    return images


def _matrix(path: Path) -> Boxes:
    stored = np.atleast_3d(read_matlab(path, ["joints"])[1])
    if stored.dtype.kind not in "iuf":
        raise DataError(f"{path}: joints holds no numbers. It should be (14, 3, N) or (3, 14, N), as in LSP.")
    stored = stored.astype(np.float64)
    if stored.ndim != 3 or stored.shape[:2] not in ((14, 3), (3, 14)):
        raise DataError(f"{path}: joints is {stored.shape}, not (14, 3, N) or (3, 14, N) as in LSP.")
    return stored


def read_coco(content: Any, path: Path, problems: Problems) -> list[LabelledImage]:
    """Crowds, and people with no keypoints, are left out."""
    subset = subset_name(found[1] if (found := re.search(r"(?<![a-z])(train|val|test)", path.stem)) else None)
    images: dict[object, LabelledImage] = {}
    try:
        names = {
            kind["id"]: list(map(_joint_name, kind.get("keypoints") or ())) for kind in content["categories"]
        }
        for entry in content["images"]:
            size = (float(entry.get("width") or 0), float(entry.get("height") or 0))
            where = f"{path} image {quoted(entry['id'])}"
            image = LabelledImage((str(entry["file_name"]),), where, [], subset, size if all(size) else None)
            if images.setdefault(entry["id"], image) is not image:
                problems.add(where, "two images have this id. Give each its own.")
        for place, entry in enumerate(content["annotations"], 1):
            with problems.at(where := f"{path} annotation {quoted(entry.get('id', place))}"):
                if entry["image_id"] not in images:
                    raise Mistake(f"no image has the id {quoted(entry['image_id'])}.")
                if person := _coco_person(entry, names.get(entry["category_id"], []), where):
                    images[entry["image_id"]].people.append(person)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(
            f"{path} is not COCO keypoint JSON ({reason}). It needs images, annotations and categories."
        ) from None
    return [image for image in images.values() if image.people]


def _joint_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.strip().lower())


def _coco_person(entry: Any, names: list[str], where: str) -> LabelledPerson | None:
    if entry.get("iscrowd") or not set(JOINTS[1:]) & set(names) or not entry.get("keypoints"):
        return None
    if len(entry["keypoints"]) != 3 * len(names) or len(entry["bbox"]) != 4:
        raise Mistake(f"it needs four numbers in bbox, and three for each of {len(names)} keypoints.")
    rows, nowhere = np.array(entry["keypoints"], np.float64).reshape(-1, 3), np.full(2, np.nan)
    marked = {
        name: row[:2] for name, row in zip(names, rows, strict=True) if row[2] > 0 and np.isfinite(row).all()
    }
    face, shoulders = ([marked[name] for name in group if name in marked] for group in (_FACE, JOINTS[1:3]))
    # Someone seen from behind has a head that is in view but not marked, which must not count as missing.
    if not marked or bool(face) != bool(shoulders):
        return None
    if face:
        marked["crown"] = (1 + _CROWN) * np.mean(face, axis=0) - _CROWN * np.mean(shoulders, axis=0)
    x, y, width, height = map(float, entry["bbox"])
    box = check_box(np.array([x, y, x + width, y + height]))
    return LabelledPerson(where, box, joints=np.array([marked.get(name, nowhere) for name in JOINTS]))
