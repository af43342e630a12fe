"""PASCAL VOC's action XML, and Stanford 40's: a file for each image, with 1-based, inclusive boxes."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from kinelens.evaluation.names import Name
from kinelens.evaluation.people.labels import LabelledImage, LabelledPerson, check_box
from kinelens.evaluation.readers.listing import Mistake, Problems, quoted
from kinelens.evaluation.readers.text import number, read_text
from kinelens.evaluation.subsets import subset_name

_SPACED = {
    label.replace(" ", ""): label
    for label in ("playing instrument", "riding bike", "riding horse", "taking photo", "using computer")
}
_SPLIT_FOLDERS = ("ImageSplits", "ImageSets/Action")
_LARGEST_FILE = 4_000_000


def read_voc(files: Sequence[Path], root: Path, problems: Problems) -> list[LabelledImage]:
    """Images in which nobody has an action are left out, as most of VOC's are."""
    subsets, images = _subsets({file.parent.parent for file in files}, problems), []
    for file in files:
        with problems.at(str(file)):
            tree = _parsed(file)
            objects = enumerate(tree.findall("object"), 1)
            if people := [p for n, item in objects if (p := _person(item, f"{file} object {n}"))]:
                # Labelling tools leave a stale <filename> when files are renamed, so the XML's own name wins.
                names = file.relative_to(root).with_suffix("").as_posix(), _text(tree, "filename")
                width, height = (
                    number(_text(tree, f"size/{s}") or 0, f"the {s}") for s in ("width", "height")
                )
                subset, size = subsets.get(Name.parse(file.stem).stem), (width, height)
                images.append(LabelledImage(names, str(file), people, subset, size if all(size) else None))
    return images


def _parsed(file: Path) -> ElementTree.Element:
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise Mistake(f"it is over {_LARGEST_FILE // 10**6} MB, too large for one image's annotations.")
        if not file.is_file():
            raise Mistake("it is not a file. Check the path.")
        tree = ElementTree.fromstring(file.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise Mistake(f"this is not valid XML ({error}). Correct it, or save it again.") from None
    except OSError as error:
        raise Mistake(f"it cannot be read: {error.strerror}.") from None
    for element in tree.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return tree


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _person(item: ElementTree.Element, where: str) -> LabelledPerson | None:
    named, flags = item.findall("action"), item.findall("actions/*")
    if not (named or flags):
        return None
    for flag in flags:
        if _text(flag, ".").lower() not in ("0", "1", "false", "true"):
            raise Mistake(f"<{flag.tag}> is {quoted(_text(flag, '.'))}. Write 1 or 0.")
    actions = {" ".join(_text(action, ".").split()) for action in named} - {""}
    actions |= {
        _SPACED.get(flag.tag, flag.tag) for flag in flags if _text(flag, ".").lower() in ("1", "true")
    }
    sides = [number(_text(item, f"bndbox/{side}"), f"<{side}>") for side in ("xmin", "ymin", "xmax", "ymax")]
    box = check_box(np.subtract(sides, [1, 1, 0, 0]))
    return LabelledPerson(where, box, frozenset(actions) if actions or flags else None)


def _subsets(roots: set[Path], problems: Problems) -> dict[str, str | None]:
    """By each image's stem, from the lists beside the folder of XML."""
    subsets: dict[str, str | None] = {}
    lists = [
        root / f / f"{s}.txt"
        for root in sorted(roots)
        for f in _SPLIT_FOLDERS
        for s in ("train", "val", "test")
    ]
    for path in filter(Path.is_file, lists):
        for line in filter(str.strip, read_text(path, may_be_empty=True).splitlines()):
            own = subset_name(path.stem)
            if (other := subsets.setdefault(Name.parse(line.strip()).stem, own)) != own:
                problems.add(
                    str(path), f"{quoted(line.strip())} is also listed for {other}. Keep it in one list."
                )
    return subsets
