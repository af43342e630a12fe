"""Whatever an annotation file holds, it is read or raises a KinelensError."""

import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

import kinelens
from kinelens.errors import KinelensError
from kinelens.evaluation.events.dataset import read_photos
from kinelens.evaluation.people.dataset import read_people
from kinelens.evaluation.people.keypoints import JOINTS, part_boxes
from kinelens.evaluation.saliency.dataset import read_gaze
from kinelens.evaluation.saliency.truth import fixations_of, truth_of
from kinelens.media.features import Features
from kinelens.media.images import Photo
from kinelens.tasks.people.boxes_file import read_boxes
from tests.untrusted import harm

PIECES = [
    *(text.encode(errors="surrogatepass") for text in harm.ODD_TEXTS),
    *(
        b",",
        b";",
        b"\t",
        b'"',
        b"\n",
        b"\r",
        b":",
        b".",
        b"-",
        b"e9",
        b"9" * 400,
        b"<",
        b"&",
        b"\xef\xbb\xbf",
    ),
]
TRUTH = b'video,start,end,label,subset\na.mp4,1,0:05.5,run,val\nb.mp4,2m 3s,"200,5",Sit,val\nc.mp4,,,,train\n'
FOUND = b"video,start,end,label,score\na.mp4,1,5,run,0.9\nb,120,190,sit,0.4\n"
SEGMENT = {"segment": [1, "0:05"], "label": "run", "score": 0.5}
RANGES = {"ranges": [{"start": 1, "end": 50}], "timelinelabels": ["run"]}
REGIONS = [RANGES, {"start": 1, "end": 2, "labels": ["sit"]}, {"framesCount": 50, "duration": 2}]
RESULT = {
    "source": "a.mp4",
    "duration": 9,
    "segments": [{"start": 1, "end": 5, "label": "run", "score": 0.5}],
}
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 40, "height": 30}],
    "categories": [{"id": 1, "keypoints": ["nose", *JOINTS[1:5]]}],
    "annotations": [
        {
            **{"id": 1, "image_id": 1, "category_id": 1, "iscrowd": 0, "bbox": [1, 1, 30, 25]},
            "keypoints": [9, 3, 2, 5, 8, 2, 15, 8, 2, 6, 20, 2, 14, 20, 1],
        }
    ],
}
VOC = (
    b"<annotation><filename>a.png</filename><size><width>40</width><height>30</height></size><object>"
    b"<actions><phoning>1</phoning></actions><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>20</ymax>"
    b"</bndbox></object></annotation>"
)


def saved(save, content):
    save(file := io.BytesIO(), content)
    return file.getvalue()


def as_truth(path):
    kinelens.evaluate(path.parent / "found.csv", path).to_dict()


def as_found(path):
    kinelens.evaluate(path, path.parent / "truth.csv").to_dict()


def as_people(path):
    [part_boxes(person) for person in read_people(path).people if person.joints is not None]


def as_gaze(path):
    for viewing in read_gaze(path.parents[1] if path.parent.name == "fixations" else path).viewings:
        truth_of(viewing, photo := Photo(viewing.image), fixations_of(viewing, photo), None)


def as_boxes(path):
    read_boxes(path, [image := path.with_name("a.png")])[0](Photo(image))


def as_features(path):
    list(Features(path).chunks(3, 2, 1))


VIEWER = {"fix_x": [3.0, 9.0], "fix_y": [4.0, 8.0]}
FILES = {
    "events.csv": (as_truth, TRUTH),
    "run_val.txt": (as_truth, b"a 1.0 5.0\nb 0:02 9\n"),
    "activitynet.json": (
        as_truth,
        {"database": {"a": {"subset": "val", "duration": 9, "feature_fps": 2, "annotations": [SEGMENT]}}},
    ),
    "studio.json": (
        as_truth,
        [
            {
                "id": 1,
                "data": {"video": "/data/local-files/?d=a.mp4", "fps": 25, "split": "val"},
                "annotations": [{"updated_at": "2", "result": [{"value": value} for value in REGIONS]}],
            }
        ],
    ),
    "studio-min.json": (
        as_truth,
        [{"id": 1, "video": "a.mp4", "fps": 25, "annotation_id": 1, "x": [RANGES]}],
    ),
    "predictions.csv": (as_found, FOUND),
    "detections.txt": (as_found, b"a 1.0 5.0 7 0.9\nb 2 4 07 1e-2\n"),
    "submission.json": (as_found, {"results": {"a": [SEGMENT, SEGMENT], "b": []}}),
    "results.json": (as_found, [RESULT]),
    "results.jsonl": (as_found, 2 * (json.dumps(RESULT) + "\n").encode()),
    "people.csv": (
        as_people,
        b"image,x,y,w,h,action,hat,split\na.png,1,2,20,20px,run;sit,yes,val\na,3,3,9,9,,0,\n",
    ),
    "people-box.csv": (as_people, b'image,box,action\na.png,"[1, 2, 20, 20]",run\n'),
    "coco.json": (as_people, COCO),
    "a.xml": (as_people, VOC),
    "joints.mat": (as_people, saved(savemat, {"joints": np.arange(42.0).reshape(3, 14, 1) % 29})),
    "occasions.csv": (read_photos, b"image,event,subset\na.png,parade,val\nim0001,Fair,train\n"),
    "gaze.csv": (as_gaze, b"image,x,y,split\na.png,3,4.5,val\na.png,9px,8,\na.png,nan,.,\n"),
    "osie.mat": (as_gaze, saved(savemat, {"fixations": [{"img": "a.png", "subjects": [VIEWER, VIEWER]}]})),
    "fixations/a.mat": (as_gaze, saved(savemat, {"gaze": [{"fixations": [[3.0, 4.0], [9.0, 8.0]]}] * 2})),
    "fixations/im0001.mat": (as_gaze, saved(savemat, {"fixLocs": np.eye(3, 4, dtype=np.uint8)})),
    "boxes.json": (as_boxes, {"a.png": [[1, 2, 20, 20], [3, 3, 9.5, 9]], "other/a.png": []}),
    "features.npy": (as_features, saved(np.save, np.ones((4, 3), np.float32))),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_changed_file_is_read_or_refused(name, tmp_path):
    for other, content in {"truth.csv": TRUTH, "found.csv": FOUND, "detclasslist.txt": b"7 run\n"}.items():
        (tmp_path / other).write_bytes(content)
    for image in ("a.png", "im0001.png"):
        Image.new("RGB", (40, 30)).save(tmp_path / image)
    (read, content), path = FILES[name], tmp_path / name
    whole = content if isinstance(content, bytes) else json.dumps(content).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(whole)
    if name.startswith("fixations"):
        (tmp_path / "truth.csv").unlink()
    read(path)
    changed = harm.garbled(whole, PIECES)
    if not isinstance(content, bytes):
        changed = st.one_of(*[harm.mutated(content).map(lambda own: json.dumps(own).encode())] * 3, changed)

    @harm.fuzzing(60)
    @given(changed)
    def run(content):
        path.write_bytes(content)
        with suppress(KinelensError):
            read(path)

    run()
