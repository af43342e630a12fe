"""`make accuracy-people`: every figure for people that is not a time. Name sections to run only those."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import kinelens
from benchmarks import places
from benchmarks.people import data
from benchmarks.people.data import COCO, SCRATCH, STANFORD, Scene, lspet, stanford, trained
from benchmarks.people.peers import EagerDetr
from kinelens.defaults import PARTS
from kinelens.evaluation.people.dataset import read_people
from kinelens.evaluation.people.figures import PeopleEvaluation
from kinelens.evaluation.people.keypoints import part_boxes
from kinelens.evaluation.people.labels import LabelledImage
from kinelens.evaluation.people.metrics import detection_ap, owners_of, truth_table
from kinelens.evaluation.ranking import label_ap
from kinelens.media.images import Photo
from kinelens.tasks.people.boxes import Boxes, iou, relative
from kinelens.tasks.people.views import surroundings

RESULTS = places.RESULTS / "people-accuracy.json"
ENCODERS = {"MobileNetV3": "mobilenetv3_large_100.ra_in1k", "ResNet-50": "resnet50.a1_in1k"}
_SURE = 0.25


def _evaluated(
    bundle: Path | str, annotations: Path, precision: str = "auto", **options: Any
) -> PeopleEvaluation:
    evaluation = kinelens.evaluate(kinelens.load(bundle, precision=precision), annotations, **options)
    assert isinstance(evaluation, PeopleEvaluation) and not evaluation.failures
    return evaluation


def _row(bundle: Path, precision: str = "auto") -> dict[str, float]:
    row = {boxes: round(100 * ap, 1) for boxes, ap in _evaluated(bundle, STANFORD, precision).maps().items()}
    seconds = bundle.with_suffix(".seconds")
    return row | ({"training seconds": int(seconds.read_text("utf-8"))} if seconds.exists() else {})


def _words() -> Path:
    if not (bundle := SCRATCH / "words.kinelens").exists():
        actions = sorted(
            {action for image in stanford("training") for action in image.people[0].actions or ()}
        )
        kinelens.describe("people", actions, bundle, device="cpu", detector="none")
    return bundle


def _map_of(model: kinelens.Model, scenes: Iterable[Scene], images: Sequence[LabelledImage]) -> float:
    scores = [[*p.actions.values()] for picture, boxes in scenes for p in model(picture, boxes=boxes).people]
    truth = truth_table([image.people[0] for image in images], model.labels, [])
    return round(100 * float(np.mean(list(map(label_ap, np.array(scores).T, truth.T)))), 1)


def _cropped(scenes: Iterable[Scene]) -> Iterable[Scene]:
    """Each person's surroundings, as an image of its own."""
    for picture, boxes in scenes:
        crops = surroundings(boxes, np.array(Photo(picture).box, np.float64)).round().astype(int)
        for box, (x0, y0, x1, y1) in zip(boxes, crops, strict=True):
            yield picture[y0:y1, x0:x1], box[None] - [x0, y0, x0, y0]


def models() -> dict[str, Any]:
    test = stanford("test")
    return {
        "MobileNetV3": _row(data.light()),
        "SigLIP": _row(trained("siglip", encoder="siglip")),
        "words": _row(_words()),
        "words, side by side": _map_of(kinelens.load(_words()), data.side_by_side(test), test),
    }


def small() -> dict[str, Any]:
    model, test, rows = kinelens.load(data.light()), stanford("test"), {}
    for grid in ((4, 4), (16, 8)):
        rows[f"{grid[0] * grid[1]} in a frame"] = {
            "automatic": _map_of(model, data.pasted_small(test, *grid), test),
            "a crop a person": _map_of(model, _cropped(data.pasted_small(test, *grid)), test),
        }
    return rows


def _paper(encoder: str, parts: str, **options: Any) -> Path:
    name = ", ".join(["paper", encoder, parts, *(f"{key}={value}" for key, value in options.items())])
    keypoints = lspet(held_out=False) if parts == "detected" else None
    return trained(name, arch="paper", encoder=ENCODERS[encoder], parts=parts, keypoints=keypoints, **options)


def table() -> dict[str, Any]:
    ours = {
        "none": trained("default, none", parts="none", tuning="none"),
        "strips": trained("default, strips", tuning="none"),
        "detected": data.light_with_parts(),
    }
    rows = {f"paper, {e}": {parts: _paper(e, parts) for parts in ours} for e in ENCODERS} | {
        "default, frozen MobileNetV3": ours
    }
    return {
        title: {
            parts: round(100 * _evaluated(b, STANFORD, people="given").maps()["given"], 1)
            for parts, b in row.items()
        }
        for title, row in rows.items()
    }


def variants() -> dict[str, Any]:
    return {
        "paper, strips, instance": _row(_paper("MobileNetV3", "strips", tuning="instance")),
        "paper, strips, joint": _row(_paper("MobileNetV3", "strips", tuning="joint")),
        "paper, strips, rescored": _row(_paper("MobileNetV3", "strips", rescore=True)),
    }


def parts() -> dict[str, Any]:
    training, test = (
        np.array([relative(part_boxes(p), p.box) for p in read_people(lspet(held_out)).people])
        for held_out in (False, True)
    )
    average = np.nanmean(iou(np.nanmean(training, axis=0), test), axis=0).round(3).tolist()
    rows: dict[str, Any] = {"average position": dict(zip(PARTS, average, strict=True))}
    for title, bundle in {
        "default": data.light_with_parts(),
        "paper": _paper("MobileNetV3", "detected"),
    }.items():
        for name, people in {"lspet": lspet(held_out=True), "COCO": COCO}.items():
            scores = _evaluated(bundle, people).parts
            rows[f"{title}, {name}"] = {
                s.part: {"mean IoU": round(s.mean_iou, 3), "AP": round(100 * s.ap, 1)} for s in scores
            }
    return rows


def _write_table(
    path: Path, labels: Sequence[str], rows: Iterable[tuple[LabelledImage, Sequence[str]]]
) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(["image", "x0", "y0", "x1", "y1", "subset", *labels])
        csv.writer(file).writerows([i.path, *i.people[0].box, i.subset, *cells] for i, cells in rows)
    return path


def attributes() -> dict[str, Any]:
    """Both sets of labels are model-labelled: by a language model that saw the crops, and by SigLIP."""
    images = stanford("training") + stanford("test")
    (_, *labels), *rows = csv.reader(
        Path(__file__).with_name("model_labelled.csv").read_text("utf-8").splitlines()
    )
    by_name = {image.path.name: image for image in images}
    seen = _write_table(SCRATCH / "seen.csv", labels, ((by_name[name], cells) for name, *cells in rows))
    results = kinelens.load("people")([i.path for i in images], boxes=[[i.people[0].box] for i in images])
    scores = np.array([[result.people[0].attributes[label] for label in labels] for result in results])
    cells = np.where(scores > 1 - _SURE, "yes", np.where(scores < _SURE, "no", ""))
    taught = _write_table(SCRATCH / "taught.csv", labels, zip(images, cells.tolist(), strict=True))
    evaluations = {
        **{f"words, {p}": _evaluated("people", seen, p, people="given") for p in ("int8", "fp32")},
        "MobileNetV3, taught and judged by SigLIP": _evaluated(
            trained("attributes", taught, tuning="none"), taught
        ),
    }
    return {title: round(100 * own.maps("attribute")["given"], 1) for title, own in evaluations.items()}


def detector() -> dict[str, Any]:
    """DETR was trained on these COCO images, so the figures only compare settings."""
    content = json.loads(next(COCO.rglob("*.json")).read_bytes())
    people = {
        image["id"]: (next(COCO.rglob(image["file_name"])), list[list[float]]())
        for image in content["images"]
    }
    for entry in (entry for entry in content["annotations"] if not entry["iscrowd"]):
        x, y, width, height = entry["bbox"]
        people[entry["image_id"]][1].append([x, y, x + width, y + height])

    def score(find: Callable[[Path], tuple[Boxes, Boxes]]) -> float:
        scores, owners, first = [], [], 0
        for path, truth in people.values():
            boxes, own = find(path)
            places = owners_of(boxes, np.reshape(truth, (-1, 4)))[0]
            scores.append(own)
            owners.append(np.where(places < 0, -1, first + places))
            first += len(truth)
        return round(100 * detection_ap(np.concatenate(scores), np.concatenate(owners), np.ones(first)), 1)

    def ours(model: kinelens.Model) -> float:
        def find(path: Path) -> tuple[Boxes, Boxes]:
            found = model(path, min_score=0.1).people
            return np.reshape([p.box for p in found], (-1, 4)), np.array([p.score for p in found])

        return score(find)

    if not (large := SCRATCH / "large detector.kinelens").exists():
        kinelens.export(data.light(), large, detector_size=800)
    eager = EagerDetr()
    return {
        "transformers": score(lambda path: eager(Photo(path).pixels(), None)),
        "512, fp32": ours(kinelens.load(data.light(), precision="fp32")),
        "512": ours(kinelens.load(data.light())),
        "800": ours(kinelens.load(large)),
    }


def main() -> None:
    sections = {
        section.__name__: section for section in (models, small, parts, attributes, detector, table, variants)
    }
    figures = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    for name in sys.argv[1:] or sections:
        figures[name] = sections[name]()
        print(name, json.dumps(figures[name]), flush=True)
        RESULTS.write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
