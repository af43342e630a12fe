import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import kinelens
from kinelens.errors import BundleError, UsageError
from kinelens.media.images import Photo
from kinelens_export.map_encoder import MapEncoder
from kinelens_export.saliency.checkpoint import Checkpoint
from tests.saliency.fixtures import narrowed, spotted

RELEASED = Path(__file__).parent / "released"


@torch.no_grad()
def pytorch_grid(folder, pixels):
    with narrowed():
        checkpoint, photo = Checkpoint.open(folder), Photo(pixels)
    size = (checkpoint.encoder.spec.size,) * 2 if checkpoint.encoder else checkpoint.network.size
    view = torch.from_numpy(photo.view(photo.box, *size))[None]
    if checkpoint.encoder is None:
        return checkpoint.network(view)[0]
    return checkpoint.network(*MapEncoder(checkpoint.encoder)(view)[1:])[0][0]


@pytest.mark.parametrize("arch", ["modern", "shallow", "deep"])
def test_the_bundle_matches_pytorch_and_maps_have_the_images_size(saliency_model, arch):
    made, (pixels, _) = saliency_model(arch), spotted(99, 37, 211)
    result, wanted = made.model(pixels), pytorch_grid(made.training.checkpoint, pixels)
    np.testing.assert_allclose(result.heat.grid, wanted, atol=0.01 * float(wanted.max() - wanted.min()))
    assert (result.saliency.shape, result.saliency.dtype) == ((211, 37), np.float32)
    assert result.saliency.min() >= 0 and result.saliency.max() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("width", "height"), [(80, 60), (50, 140)])
def test_the_readout_finds_a_new_spot(saliency_model, width, height):
    for pixels, spot in (spotted(seed, width, height) for seed in (100, 101, 102)):
        result = saliency_model("modern").model(pixels)
        brightest = np.unravel_index(result.saliency.argmax(), (height, width))[::-1]
        assert (np.abs([brightest, result.heat.peak] - spot) < 0.1 * np.array([width, height])).all()


def test_eval_stands_beside_the_centre_prior(cli, saliency_model, spots, tmp_path):
    outputs = "-o", tmp_path / "e.csv", "--report", tmp_path / "e.html"
    status, printed, messages = cli(
        "eval", saliency_model("modern").bundle, spots, "--subset", "last:6", "--json", *outputs
    )
    figures = json.loads(printed)
    assert (status, figures["images"], figures["subset"], "flatter" in messages) == (0, 6, "last:6", False)
    assert (
        list(figures["metrics"])
        == list(figures["centre_prior"])
        == ["auc_judd", "auc_borji", "sauc", "nss", "cc", "sim", "kl"]
    )
    assert figures["metrics"]["cc"] > 0.6 > 0.2 > figures["centre_prior"]["cc"]
    assert (
        len((tmp_path / "e.csv").read_text().splitlines()) == 9
        and "centre prior" in (tmp_path / "e.html").read_text()
    )
    copy = shutil.copytree(spots, tmp_path / "copy")
    (copy / "03.png").write_bytes(b"not an image")
    figures = kinelens.evaluate(saliency_model("modern").model, copy, sigma=4)
    assert (figures.images, len(figures.failures)) == (23, 1) and "17 images also trained" in figures.notes[0]


def test_maps_keep_apart_and_replace_only_earlier_maps(cli, saliency_model, clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made, (exif := Image.Exif())[274] = saliency_model("modern"), 6
    for seed, name in enumerate(
        ("in/a.jpg", "in/A.png", "in/b.jpg", "in/sub/b.jpg", "other/b.jpg", "in/c.jpg")
    ):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(spotted(seed)[0]).save(name, exif=exif)
    for _ in range(2):
        status, printed, _ = cli(
            "run", made.bundle, "in", "other/b.jpg", "--maps", "in/maps", "--json", "--precision", "fp32"
        )
        saved = {line["source"]: line["saliency"] for line in map(json.loads, printed.splitlines())}
        names = ["A.png", "a.jpg", "in/b.jpg", "c", "sub/b", "other/b.jpg"]
        assert (status, list(saved.values())) == (0, [f"in/maps/{name}.png" for name in names])
    for source, file in saved.items():
        np.testing.assert_allclose(np.asarray(Image.open(file)), 255 * made.model(source).saliency, atol=1)
        assert Image.open(file).size == (60, 80)
    before = Path("in/A.png").read_bytes()
    for image in ("in/A.png", shutil.copy("in/a.jpg", "A.jpg")):
        status, _, messages = cli("run", made.bundle, image, "--maps", "in")
        assert (status, "is not a map to replace" in messages, Path("in/A.png").read_bytes()) == (
            2,
            True,
            before,
        )
    assert cli("run", made.bundle, clip, "--maps", "out", "--fps", 0.2, "-o", "out.csv")[0] == 0
    assert [row["map"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())] == [
        f"out/clip.maps/00000{t}.000.png" for t in (0, 5)
    ]


def test_a_result_saves_its_map_and_an_overlay(saliency_model, tmp_path):
    result = saliency_model("modern").model(pixels := spotted(1)[0])
    result.save(tmp_path / "map.png"), result.save(tmp_path / "page.html", image=pixels)
    assert Image.open(tmp_path / "map.png").size == (80, 60)
    assert (tmp_path / "page.html").read_text().count("<image") == 2
    assert result.to_dict() == {"source": "<array>", "width": 80, "height": 60, "saliency": None}


def test_training_is_seeded(spots, small_encoder, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        kinelens.train(
            "saliency", spots, tmp_path / name, encoder=small_encoder, image_size=96, updates=2, seed=seed
        )
    first, same, other = ((tmp_path / name / "saliency.safetensors").read_bytes() for name in "abc")
    assert first == same != other


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("saliency", {"arch": "paper"}, "must be one of modern, shallow, deep"),
        ("people", {"arch": "deep"}, "must be one of modern, paper"),
        ("saliency", {"arch": "shallow", "encoder": "resnet18"}, "--encoder is not for the shallow"),
        ("saliency", {"fine_tune": True}, "--fine-tune is not for"),
        ("saliency", {"sigma": -1}, "above 0"),
        ("events", {"sigma": 3}, "--sigma is for saliency"),
    ],
)
def test_wrong_options_are_refused(spots, tmp_path, task, options, message):
    with pytest.raises(UsageError, match=message):
        kinelens.train(task, spots, tmp_path / "model", **options)


def test_a_bundle_that_has_lost_its_readout_is_damaged(saliency_model, tmp_path):
    manifest = json.loads(
        (shutil.copytree(saliency_model("modern").bundle, tmp_path / "b") / "manifest.json").read_text()
    )
    manifest["tasks"]["saliency"]["graphs"] = {}
    (tmp_path / "b" / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match="no graph that gives a map"):
        kinelens.load(tmp_path / "b")


def test_released_formats_still_open():
    pixels, spot = spotted(100)
    heat = kinelens.load(RELEASED / "bundle-format-4", precision="fp32")(pixels).heat
    np.testing.assert_allclose(heat.grid, pytorch_grid(RELEASED / "checkpoint-format-1", pixels), atol=0.01)
    assert np.abs(heat.peak - spot).max() < 8
