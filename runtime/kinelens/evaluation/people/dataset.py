"""Labelled people, from annotations in any format and the images that they name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinelens.errors import DataError, MediaError
from kinelens.evaluation.library import Library, check_media_folder
from kinelens.evaluation.names import rightful_names
from kinelens.evaluation.people.keypoints import read_coco, read_lsp
from kinelens.evaluation.people.labels import NO_ACTION, LabelledImage, LabelledPerson
from kinelens.evaluation.people.table import read_people_table
from kinelens.evaluation.people.voc import read_voc
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted, some_of
from kinelens.evaluation.readers.text import is_json, parse_json, read_text
from kinelens.evaluation.spelling import label_key, usual_spellings
from kinelens.evaluation.subsets import Chooser
from kinelens.media.folders import IMAGE_SUFFIXES, files_in
from kinelens.media.images import Photo
from kinelens.tasks.people.boxes import clipped, sizes

_SIZE_TOLERANCE = 2


@dataclass(frozen=True)
class PeopleSet:
    images: list[LabelledImage]
    files: list[Path]

    @property
    def people(self) -> list[LabelledPerson]:
        return [person for image in self.images for person in image.people]


def read_people(data: Path, media: Path | None = None, choose: Chooser = set) -> PeopleSet:
    """Reads an annotation file or a data set's folder. All mistakes are raised in one DataError.

    `choose` picks among the subsets that are marked. Only those images must exist.
    """
    check_media_folder(media)
    files, root = _annotation_files(data)
    problems = Problems()
    entries = _entries(files, root, problems)
    if not any(entry.people for entry in entries):
        problems.raise_any()
        raise DataError(f"{data} has no people with actions, attributes or keypoints. Check the path.")
    _unify_labels([person for entry in entries for person in entry.people])
    _spread_subsets(entries, problems)
    chosen = choose({entry.subset for entry in entries})
    library = Library(media or root, IMAGE_SUFFIXES, follow_absolute_names=media is None)
    images = _located([entry for entry in entries if entry.subset in chosen], library, problems)
    for image in images:
        with problems.at(image.where):
            _fit_boxes(image, problems)
    problems.raise_any()
    return PeopleSet(images, files)


def _annotation_files(data: Path) -> tuple[list[Path], Path]:
    """With the folder that holds their images."""
    folder = data.resolve() if data.is_dir() else data.resolve().parent
    root = folder.parent if folder.name.lower() in ("annotations", "xmlannotations") else folder
    if not data.is_dir():
        return [data if data.suffix.lower() != ".xml" else folder / data.name], root
    if (data / "joints.mat").is_file():
        return [data / "joints.mat"], root
    every = [file for file in files_in(folder, (".xml", ".json", ".csv", ".tsv")) if file != folder]
    xml = [file for file in every if file.suffix.lower() == ".xml"]
    coco = [file for file in every if file.suffix.lower() == ".json" and "keypoints" in file.name.lower()]
    tables = [[file] for file in every if file.parent == folder and file.suffix.lower() in (".csv", ".tsv")]
    kinds = [files for files in (xml, coco, *tables) if files]
    if len(kinds) > 1:
        rivals = some_of(files[0].relative_to(folder) for files in kinds)
        raise DataError(f"{data} holds several annotations: {rivals}. Name one file, or the folder of XML.")
    if not kinds:
        raise DataError(f"{data} has no XML, CSV, keypoint JSON or joints.mat. Name the annotation file.")
    return kinds[0], root


def _entries(files: list[Path], root: Path, problems: Problems) -> list[LabelledImage]:
    if (suffix := files[0].suffix.lower()) == ".xml":
        return read_voc(files, root, problems)
    if suffix == ".mat":
        return read_lsp(files[0])
    entries = []
    for file in files:
        if is_json(file, text := read_text(file)):
            entries += read_coco(parse_json(text, file), file, problems)
        else:
            entries += read_people_table(text, file, problems)
    return entries


def _unify_labels(people: Sequence[LabelledPerson]) -> None:
    """Gives each action its most common spelling."""
    spellings = usual_spellings(action for person in people for action in sorted(person.actions or ()))
    for person in people:
        if person.actions:
            person.actions = frozenset(spellings[a] for a in person.actions if label_key(a) not in NO_ACTION)


def _spread_subsets(entries: Sequence[LabelledImage], problems: Problems) -> None:
    """A subset that is written on one of an image's rows holds for all."""
    subsets = {entry.names: entry.subset for entry in entries if entry.subset}
    for entry in entries:
        if entry.subset not in (None, own := subsets.get(entry.names)):
            problems.add(
                entry.where, f"{quoted(entry.names[0])} is in {entry.subset} and in {own}. Choose one."
            )
        entry.subset = own


def _located(entries: Sequence[LabelledImage], library: Library, problems: Problems) -> list[LabelledImage]:
    """One for each file."""
    claims: dict[Path, dict[str, list[LabelledImage]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        fits = ((name, library.find(name)) for name in entry.names if name)
        name, files = next((fit for fit in fits if fit[1]), (entry.names[0], []))
        if len(files) == 1:
            claims[files[0]][name].append(entry)
        else:
            problems.add(entry.where, str(library.not_one_file(name, files)))
    images = []
    for path, by_name in claims.items():
        rightful = rightful_names(str(path), list(by_name)) if len(by_name) > 1 else list(by_name)
        for name in by_name.keys() - rightful:
            problems.add(by_name[name][0].where, str(library.not_one_file(name, [path])))
        first, *others = (entry for own in by_name.values() for entry in own)
        first.path, first.people = path, [person for entry in (first, *others) for person in entry.people]
        images.append(first)
    return images


def _fit_boxes(image: LabelledImage, problems: Problems) -> None:
    try:
        photo = Photo(image.path)
    except MediaError as error:
        raise Mistake(str(error)) from None
    shown = f"{image.path.name} is {photo.width} x {photo.height} as displayed"
    if image.size and np.abs(np.subtract(image.size, (photo.width, photo.height))).max() > _SIZE_TOLERANCE:
        raise Mistake(
            f"the boxes were drawn on {image.size[0]:g} x {image.size[1]:g} pixels, but {shown}. "
            "Scale or turn them with it."
        )
    for person in image.people:
        person.box = clipped(person.box, np.array(photo.box, np.float64))
        if sizes(person.box).min() <= 0 or sizes(person.box).max() <= 1:
            problems.add(person.where, f"the box holds no person: {shown}. Give it in pixels of that.")
