import csv
import json
import re
import shutil
import tracemalloc
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import confusion_matrix

import kinelens
from kinelens.cli import main
from kinelens.errors import BundleError, MediaError, UsageError
from kinelens_export.events.checkpoint import Checkpoint
from tests.events.fixtures import LABELS, photo

RELEASED = Path(__file__).parent / "released"


def likeliest(seen):
    return max(seen.events, key=seen.events.get)


@torch.no_grad()
def pytorch_logits(folder, image, box=None):
    """With timm's own calls, and Pillow's resizing."""
    checkpoint, inputs = Checkpoint.open(folder), {}
    for role, encoder in checkpoint.encoders.items():
        resized = image.resize((encoder.spec.size,) * 2, Image.Resampling.BILINEAR, box)
        pictures = encoder.normalise(torch.from_numpy(np.array(resized)[None]))
        features = encoder.network.forward_features(pictures)
        cells = features.permute(0, 2, 3, 1) if features.ndim == 4 else features[:, 1:].unflatten(1, (3, 3))
        inputs |= {f"{role}_pooled": encoder.network(pictures), f"{role}_features": cells}
    return checkpoint.head(*(inputs[term.name] for term in checkpoint.head.terms))[0][0]


@pytest.mark.parametrize("name", ["frozen", "paper"])
def test_the_bundle_matches_pytorch_and_names_new_photos(events_model, name):
    made, mixed = events_model(name), photo(0, 200) // 2 + photo(1, 200) // 2
    wanted = pytorch_logits(made.training.checkpoint, Image.fromarray(mixed)).softmax(dim=0)
    np.testing.assert_allclose([*made.model(mixed).events.values()], wanted, atol=0.02)
    assert [likeliest(result) for result in made.model([photo(n, 200) for n in range(3)])] == LABELS
    assert sum(made.model(np.zeros((9, 9, 3), np.uint8)).events.values()) == pytest.approx(1, abs=1e-6)


def test_ten_crops_are_the_corners_and_the_centre_and_their_mirror_images(events_model):
    made, pixels = events_model("frozen"), np.hstack([photo(0, 1)[:, :30], photo(2, 1)[:, 30:]])
    corners = [(0, 0), (27.5, 0), (0, 7.5), (27.5, 7.5), (13.75, 3.75)]
    logits = [
        pytorch_logits(made.training.checkpoint, Image.fromarray(side), (x, y, x + 52.5, y + 52.5))
        for side in (pixels, pixels[:, ::-1])
        for x, y in corners
    ]
    ten, one, thirty = (np.array([*made.model(pixels, crops=n).events.values()]) for n in (10, 1, 30))
    np.testing.assert_allclose(ten, torch.stack(logits).mean(dim=0).softmax(dim=0), atol=2e-3)
    assert min(np.abs(ten - one).max(), np.abs(ten - thirty).max()) > 2e-3


def test_a_folder_goes_on_past_a_broken_file_into_every_output(cli, events_model, occasions, tmp_path):
    folder, bundle = shutil.copytree(occasions / "train", tmp_path / "in"), events_model("frozen").bundle
    (folder / "green fair" / "1-5 cut.jpg").write_bytes(b"\xff\xd8\xff\xe0")
    shutil.copy(next(folder.glob("red*/*")), folder / "<b>&.png")
    outputs = "-o", tmp_path / "out.csv", "--report", tmp_path / "out.html"
    status, printed, messages = cli("run", bundle, folder, "--json", "--threads", 2, *outputs)
    lines = list(map(json.loads, printed.splitlines()))
    assert (status, len(lines), messages.count("1-5 cut.jpg")) == (1, 31, 1)
    assert list(lines[0]) == ["source", "width", "height", "events"] and list(lines[0]["events"]) == LABELS
    assert [line["source"] for line in lines] == list(map(str, sorted(folder.rglob("*.png"))))
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert [row["event"] for row in rows] == [LABELS[0]] * 10 + [LABELS[2]] + [LABELS[1]] * 10 + [
        LABELS[2]
    ] * 10
    assert [float(row["red parade"]) for row in rows] == [line["events"]["red parade"] for line in lines]
    page = (tmp_path / "out.html").read_text()
    groups = {re.search("<h2>(.*?)<", part)[1]: part.count("<img") for part in page.split("<article")[1:]}
    assert list(groups.items()) == [("red parade", 11), (LABELS[0], 10), (LABELS[1], 10)]
    assert "&lt;b&gt;&amp;.png" in page and "<b>&" not in page
    with pytest.warns(kinelens.SkippedInputWarning, match="cut.jpg"):
        assert [result.source for result in events_model("frozen").model.each(folder)] == [
            r["image"] for r in rows
        ]


def test_memory_does_not_grow_with_the_results(events_model, occasions, tmp_path):
    def peak(count):
        inputs = [str(next(occasions.rglob("*.png")))] * count
        outputs = ["-o", str(tmp_path / "out.json"), "--report", str(tmp_path / "out.html")]
        tracemalloc.start()
        with (tmp_path / "printed").open("w") as file, redirect_stdout(file):
            assert main(["run", str(events_model("frozen").bundle), *inputs, *outputs, "--threads", "1"]) == 0
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert (peak(400) - peak(100)) / 300 < 900  # bytes; the paths take most of that


def test_a_video_gives_frames(events_model, clip, tmp_path):
    result = events_model("frozen").model(clip, fps=0.5)
    assert [list(frame) for frame in result.to_dict()["frames"]] == [["time", "events"]] * 5
    result.save(tmp_path / "a.csv"), result.save(tmp_path / "a.html")
    assert (tmp_path / "a.csv").read_text().startswith("image,time,event,score,1--Blue_Party")
    assert (tmp_path / "a.html").read_text().count("<img") == 5


def test_eval_agrees_with_scikit_learn(cli, events_model, occasions, tmp_path):
    files = sorted((occasions / "test").rglob("*.png"))
    truth = [0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 0, 3]
    names = ["blue party", "Green_Fair", "red parade", "unheard of"]
    (tmp_path / "labels.csv").write_text(
        "".join(f"{f},{names[n]}\n" for f, n in zip(files, truth, strict=True))
    )
    model = events_model("frozen").model
    figures = kinelens.evaluate(model, tmp_path / "labels.csv")
    guesses = [LABELS.index(likeliest(result)) for result in model(files)]
    assert figures.confusion == confusion_matrix(truth[:11], guesses[:11]).tolist()
    assert figures.top1 == 7 / 11 and 0.4 < figures.mean_ap < 0.95 and "'unheard of'" in figures.notes[0]
    outputs = "-o", tmp_path / "e.csv", "--report", tmp_path / "e.html"
    status, printed, _ = cli("eval", events_model("frozen").bundle, occasions, "--json", *outputs)
    assert (status, *map(json.loads(printed).get, ("subset", "mean_ap", "top1"))) == (0, "test", 1, 1)
    assert "green fair,4,1.0,1.0,0,4,0" in (tmp_path / "e.csv").read_text()
    assert (tmp_path / "e.html").read_text().count("taken for") == 5
    status, printed, messages = cli("eval", events_model("frozen").bundle, occasions, "--subset", "train")
    assert re.search(r"^2\. green fair +\. 10  \.$", printed, re.M) and "30 images also trained" in messages


def test_words_give_siglips_own_scores_beside_a_background(tiny_bundle, tiny_weights, tmp_path):
    from kinelens_export.events.words import prompts_for
    from kinelens_export.find.reference import ReferenceModel
    from kinelens_export.names import read_names

    labels = ["wedding", "Other", "7--Car_Accident"]
    kinelens.describe("events", labels, tmp_path / "words", model=tiny_bundle, precision="fp32")
    pixels = np.array(Image.fromarray(photo(0, 0)).resize((224, 224)))
    scores = kinelens.load(tmp_path / "words", precision="fp32")(pixels).events
    assert list(scores) == ["wedding", "7--Car_Accident", "Other"]
    assert sum(scores.values()) == pytest.approx(1) and min(scores.values()) > 0
    names = read_names(str(tiny_weights), [prompts_for(words) for words in ("wedding", "car accident")])
    logits = names @ ReferenceModel(tiny_weights).see([pixels])[1][0].numpy()
    assert np.log(scores["wedding"] / scores["7--Car_Accident"]) == pytest.approx(
        logits[0] - logits[1], abs=0.2
    )
    with pytest.raises(UsageError, match="Give some occasions"):
        kinelens.describe("events", ["none"], tmp_path / "none", model=tiny_bundle)


def test_options_for_other_tasks_are_refused(cli, events_model, trained, occasions):
    made, image = events_model("frozen"), next(occasions.rglob("*.png"))
    for arguments, message in [
        (
            ("run", made.bundle, image, "--min-score", 0.5),
            "--min-score is for a localizer or a model of people",
        ),
        (("run", "events", image, "--boxes", "b.json"), "and this is a model of events"),
        (("run", made.bundle, image, "-o", "a.vtt"), "Subtitles are for segments"),
        (("run", trained().bundle, image, "--crops", 10), "--crops is for a model of events"),
        (("eval", made.bundle, occasions, "--people", "given"), "--people is for a model of people"),
        (("describe", "events", "fair", "--attribute", "hat", "-o", "x"), "--attribute is for"),
    ]:
        status, _, messages = cli(*arguments)
        assert status == 2 and message in messages
    with pytest.raises(UsageError, match="crops must be one of 1, 10, 30"):
        made.model(image, crops=5)
    with pytest.raises(MediaError, match=r"model\.each"):
        made.model(occasions)


def test_a_manifest_that_does_not_fit_its_classifier_is_damaged(events_model, tmp_path):
    copy = shutil.copytree(events_model("frozen").bundle, tmp_path / "bundle")
    original = (copy / "manifest.json").read_text()
    for field, value in (("labels", ["one"]), ("streams", {}), ("graphs", {}), ("rivals", -1)):
        manifest = json.loads(original)
        manifest["tasks"]["events"][field] = value
        (copy / "manifest.json").write_text(json.dumps(manifest))
        with pytest.raises(BundleError, match="is damaged"):
            kinelens.load(copy)


def test_released_formats_still_open():
    model, image = kinelens.load(RELEASED / "bundle-format-4"), Image.fromarray(photo(1, 200))
    assert (
        likeliest(model(image))
        == LABELS[pytorch_logits(RELEASED / "checkpoint-format-1", image).argmax()]
        == LABELS[1]
    )
