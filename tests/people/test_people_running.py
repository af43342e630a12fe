import csv
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import get_ident

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import roi_align

import kinelens
from kinelens.errors import BundleError, UsageError
from kinelens.media.images import Photo
from kinelens_export.people.checkpoint import Checkpoint
from kinelens_export.people.classifier import Classifier
from tests.people.figures import scene
from tests.people.fixtures import write_detector

RELEASED = Path(__file__).parent / "released"
PICTURE, TRUTH = scene(101)
BOXES = [person.box for person in TRUTH]


def likeliest(result):
    return [max(person.actions, key=person.actions.get) for person in result.people]


@pytest.fixture
def photos(tmp_path):
    for name in ("a.png", "sub/a.png", "sub/B.PNG"):
        (tmp_path / "photos" / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PICTURE).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


@torch.no_grad()
def test_the_bundle_matches_pytorch_and_torchvision(people):
    checkpoint, (x0, y0, x1, y1) = Checkpoint.open(people("strips").training.checkpoint), BOXES[0]
    pixels = np.array(Image.fromarray(PICTURE).resize((160, 160), Image.Resampling.BILINEAR))
    planes = checkpoint.encoders.main.maps(torch.from_numpy(pixels[None]))[-1].permute(0, 3, 1, 2)
    cuts = np.linspace(y0, y1, 4)
    boxes = np.array([BOXES[0], *([x0, cuts[n], x1, cuts[n + 1]] for n in range(3)), [0, 0, 160, 120]])
    rois = torch.tensor(5 * boxes / [160, 120, 160, 120], dtype=torch.float32)
    regions = roi_align(planes * planes.abs(), [rois], 1, aligned=True).reshape(1, 5, -1)
    (logits,) = checkpoint.networks.classifier(regions, torch.ones(1, 5))[0]
    person = people("strips").model(PICTURE, boxes=BOXES).people[0]
    np.testing.assert_allclose([*person.actions.values()], logits[:3].softmax(0), atol=5e-3)
    np.testing.assert_allclose(person.attributes["hat"], logits[3].sigmoid(), atol=5e-3)
    np.testing.assert_allclose([*person.parts.values()], boxes[1:4], atol=0.1)


def test_the_detector_matches_transformers(people, tiny_detector):
    import transformers

    network = transformers.AutoModelForObjectDetection.from_pretrained(tiny_detector).eval()
    pixels = (Photo(PICTURE).view([0, 0, 160, 120], 64, 64) / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.25]
    with torch.no_grad():
        output = network(pixel_values=torch.tensor(pixels).float().permute(2, 0, 1)[None])
    scores, order = output.logits[0].softmax(-1)[:, 1].sort(descending=True)
    centres, extents = output.pred_boxes[0, order].split(2, dim=1)
    boxes = torch.hstack([centres - extents / 2, centres + extents / 2]).clamp(0, 1) * torch.tensor(
        [160, 120] * 2
    )
    found = people("shared").model(PICTURE, min_score=0).people
    np.testing.assert_allclose([person.score for person in found], scores, atol=1e-4)
    np.testing.assert_allclose([person.box for person in found], boxes, atol=0.1)
    assert people("shared").model(PICTURE, min_score=1).to_dict()["people"] == []


def test_every_kind_of_input_gives_the_same_people(people, photos):
    model = people("strips").model
    wanted = model(PICTURE, boxes=BOXES).people
    assert [person.box for person in wanted] == BOXES
    for source in (
        photos / "a.png",
        str(photos / "a.png"),
        Image.fromarray(PICTURE),
        torch.from_numpy(PICTURE),
    ):
        assert model(source, boxes=torch.tensor(BOXES)).people == wanted
    assert model(PICTURE[..., ::-1], color="bgr", boxes=BOXES).people == wanted
    assert model(PICTURE, boxes=[]).people == []


def test_long_lists_and_threads_keep_each_image_with_its_result(people):
    scenes, model = [scene(seed) for seed in range(200, 224)], people("strips").model
    pictures, boxes = [s[0] for s in scenes], [[person.box for person in s[1]] for s in scenes]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda picture, own: likeliest(model(picture, boxes=own)), pictures, boxes))
    assert list(map(likeliest, model(pictures, boxes=boxes))) == alone
    assert len({tuple(actions) for actions in alone}) > 3


def test_small_people_among_large_ones_are_told_apart_and_keep_their_order(people):
    boxes = [[30 + 210 * n, 40, 60 + 210 * n, 94] for n in range(8)]
    boxes.insert(3, [600, 250, 1000, 1000])
    picture, truth = scene(7, boxes, (1920, 1080))
    wanted = [person.action for person in truth]
    wanted[3:4] = likeliest(people("strips").model(picture, boxes=boxes[3:4]))
    assert likeliest(people("strips").model(picture, boxes=boxes)) == wanted


@pytest.mark.parametrize("recipe", ["shared", "paper"])
def test_a_crowd_is_spread_over_the_lanes_with_the_same_result(people, monkeypatch, recipe):
    boxes = [[x, y, x + 40, y + 90] for x in range(50, 1800, 300) for y in range(50, 1000, 300)]
    picture, threads, view = scene(7, boxes, (1920, 1080))[0], set(), Photo.view
    monkeypatch.setattr(
        Photo, "view", lambda *given, **more: threads.add(get_ident()) or view(*given, **more)
    )
    alone, spread = (
        kinelens.load(people(recipe).bundle, threads=count, backend="onnxruntime", precision="fp32")(
            picture, boxes=boxes
        ).people
        for count in (1, 2)
    )
    assert len(threads) > 2
    np.testing.assert_allclose(*([[*p.actions.values()] for p in own] for own in (alone, spread)), atol=1e-4)


def test_a_crowd_beyond_one_step_is_read_whole(people):
    few, many = (people("shared").model(PICTURE, boxes=BOXES * times).people for times in (1, 70))
    np.testing.assert_allclose(*([[*p.actions.values()] for p in own] for own in (many, few * 70)), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boxes": BOXES[0]}, r"as a list, \[\[x0"),
        ({"boxes": [[50, 10, 20, 90]]}, "holds no person"),
        ({"boxes": [[0.1, 0.1, 0.5, 0.9]]}, "in pixels"),
        ({"boxes": [[0, 0, np.inf, 50]]}, "holds no person"),
        ({"boxes": BOXES * 501}, "at most 1,000"),
        ({"boxes": BOXES, "min_score": 0.3}, "Leave one out"),
        ({"boxes": BOXES, "color": "rgba"}, "'rgb' or 'bgr'"),
        ({"boxes": BOXES, "fps": 2}, "fps is for videos"),
        ({}, "has no detector"),
    ],
)
def test_a_wrong_call_is_explained(people, options, message):
    with pytest.raises(UsageError, match=message):
        people("strips").model(PICTURE, **options)


def test_run_finds_each_images_boxes_and_carries_on_past_a_failure(cli, people, photos, tmp_path):
    (photos / "broken.jpg").write_bytes(b"junk")
    keys = {"a.png": BOXES[:1], "sub\\a.png": BOXES, "b.png": [], "broken.jpg": BOXES}
    (boxes := tmp_path / "boxes.json").write_text(json.dumps(keys))
    status, output, messages = cli("run", people("strips").bundle, photos, "--boxes", boxes, "--json")
    results = [json.loads(line) for line in output.splitlines()]
    assert (status, [len(result["people"]) for result in results]) == (1, [1, 0, 2])
    assert "broken.jpg is not a JPEG" in messages
    assert list(results[0]) == ["source", "width", "height", "people"]
    assert list(results[0]["people"][0]) == ["box", "score", "parts", "actions", "attributes"]

    boxes.write_text(json.dumps({"a.png": BOXES}))
    status, output, messages = cli("run", people("strips").bundle, photos, "--boxes", boxes)
    assert (status, output, messages.count("is ambiguous"), messages.count("has no key")) == (1, "", 2, 1)


def test_users_text_stays_text_in_the_table_and_the_report(cli, people, tmp_path):
    bundle = shutil.copytree(people("strips").bundle, tmp_path / "bundle")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["tasks"]["people"]["design"]["actions"] = [f"=<script>{number}" for number in range(3)]
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    Image.fromarray(PICTURE).save(photo := tmp_path / '"<b>.png')
    (boxes := tmp_path / "boxes.json").write_text(json.dumps({photo.name: BOXES}))
    outputs = ["-o", tmp_path / "out.csv", "--report", tmp_path / "out.html"]
    assert cli("run", bundle, photo, "--boxes", boxes, *outputs)[0] == 0
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (header[6], len(rows)) == ("'=<script>0", 2)
    page = (tmp_path / "out.html").read_text()
    assert "<script>" not in page and '"<b>.png' not in page
    assert [page.count(mark) for mark in ('class="whole"', 'class="part"', "data:image/jpeg")] == [2, 6, 1]
    status, _, messages = cli("run", bundle, photo, "--boxes", boxes, "-o", boxes)
    assert status == 2 and "also an input" in messages


def test_a_video_gives_frames(people, new_clip, tmp_path):
    result = people("shared").model(new_clip, fps=0.5, min_score=0)
    assert [frame["time"] for frame in result.to_dict()["frames"]] == [0, 2, 4, 6, 8, 10]
    assert (result.width, result.height, result.duration) == (320, 180, 11) and result.frames[0].people
    result.save(tmp_path / "video.html")
    assert (tmp_path / "video.html").read_text().count("data:image/jpeg") == 6


def test_eval_prints_and_saves_both_kinds_of_boxes(cli, people, figures, tmp_path):
    outputs = ["-o", tmp_path / "out.csv", "--report", tmp_path / "out.html"]
    status, output, _ = cli("eval", people("shared").bundle, figures / "labels.csv", "--json", *outputs)
    assert (status, list(json.loads(output)["action_map"])) == (0, ["given", "matched", "detected"])
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 5
    assert "mAP of 3 actions" in (tmp_path / "out.html").read_text()


def test_bench_times_the_detector_apart(cli, people, photos):
    options = ["--duration", "0.01", "--json", "--backend", "onnxruntime", "--precision", "fp32"]
    status, output, messages = cli("bench", people("shared").bundle, photos / "a.png", *options)
    assert status == 0, messages
    assert {"decode", "crop", "detector", "detections"} <= set(
        json.loads(output)["measurements"][0]["stages"]
    )


def test_a_detector_can_be_replaced_and_removed(people, tmp_path):
    kinelens.export(people("strips").bundle, tmp_path / "with", detector=people("shared").bundle)
    boxes = [
        [p.box for p in model(PICTURE, min_score=0).people]
        for model in (kinelens.load(tmp_path / "with", precision="fp32"), people("shared").model)
    ]
    np.testing.assert_allclose(*boxes, atol=0.11)
    kinelens.export(tmp_path / "with", tmp_path / "without", detector="none")
    assert not list((tmp_path / "without").glob("detect*"))
    with pytest.raises(UsageError, match="no class called person"):
        kinelens.export(
            tmp_path / "with", tmp_path / "b", detector=write_detector(tmp_path / "d", ("cat", "dog"))
        )


def test_a_folder_called_people_is_not_mistaken_for_the_built_in(cli, people, tmp_path, monkeypatch):
    shutil.copytree(people("strips").training.checkpoint, tmp_path / "people")
    monkeypatch.chdir(tmp_path)
    status, _, messages = cli("export", "people", "-o", "out")
    assert status == 2 and "Write ./people" in messages


def test_a_manifest_with_other_labels_is_refused(people, tmp_path):
    bundle = shutil.copytree(people("strips").bundle, tmp_path / "bundle")
    (bundle / "manifest.json").write_text((bundle / "manifest.json").read_text().replace('"hat"', ""))
    with pytest.raises(BundleError, match="not made for the labels"):
        kinelens.load(bundle)


def test_running_needs_no_training_framework(people, photos):
    script = (
        "import sys; sys.modules.update(torch=None, onnx=None, scipy=None, transformers=None)\n"
        "from kinelens.cli import main; sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, "run", people("shared").bundle, photos, "--min-score", "0"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0 and ended.stdout.count("(160 x 120, 6 people)") == 3, ended.stderr


def test_a_released_bundle_and_checkpoint_still_open():
    model, (picture, truth) = kinelens.load(RELEASED / "bundle-format-3"), scene(103)
    assert likeliest(model(picture, boxes=[p.box for p in truth])) == [p.action for p in truth]
    assert len(model(PICTURE, min_score=0).people) == 6
    for name in ("checkpoint-format-1", "paper-checkpoint-format-1"):
        assert isinstance(Checkpoint.open(RELEASED / name).networks.classifier, Classifier)
