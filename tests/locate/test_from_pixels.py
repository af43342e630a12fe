import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import kinelens
from benchmarks.locate.peers import Eager
from kinelens.errors import MediaError
from kinelens.media.change import difference
from kinelens.media.video import Video
from kinelens.tasks.locate.tcn.encoding import encoder_inputs
from kinelens_export.image_encoders import build_encoder, load_encoder
from tests.find.scenes import assert_found, film
from tests.models import NEW_EVENTS, write_timm


@pytest.fixture
def train(cli, footage, tiny_encoder, tmp_path):
    def run(*options, data=footage, encoder=tiny_encoder):
        size = ["--image-size", 64] if encoder == tiny_encoder else []
        return cli(
            "train", "locate", data, "-o", tmp_path / "checkpoint", "--encoder", encoder, *size, *options
        )

    return run


def test_from_videos_to_a_bundle_that_finds_new_events(train, cli, new_clip, tmp_path):
    assert train("--updates", 250)[0] == 0
    assert cli("export", tmp_path / "checkpoint", "-o", tmp_path / "bundle")[0] == 0
    assert_found(kinelens.load(tmp_path / "bundle")(new_clip), NEW_EVENTS, tolerance=0.5)
    model = kinelens.load(tmp_path / "bundle", precision="fp32")
    result = model(new_clip)
    eager = Eager(tmp_path / "checkpoint").on_video(new_clip)
    assert_found(result, [(s.start, s.end, s.label) for s in eager], tolerance=0.01)
    result.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 2
    np.save(tmp_path / "features.npy", np.zeros((9, 192)))
    with pytest.raises(MediaError, match="trained on videos"):
        model(tmp_path / "features.npy")
    assert not any(
        str(tmp_path.parent).encode() in file.read_bytes() for file in (tmp_path / "bundle").iterdir()
    )


def test_features_are_cached_by_content_and_settings(train, footage, tmp_path):
    copy = shutil.copytree(footage, tmp_path / "moved")
    train("--updates", 1)
    assert "extracting" not in train("--updates", 1, data=copy)[2]
    film(copy / "clip 2.mp4", 13, [(1, 2, "red")], rate=10)
    messages = train("--updates", 1, data=copy)[2]
    assert [line.strip() for line in messages.splitlines() if "extracting" in line] == [
        "extracting clip 2.mp4"
    ]
    assert train("--updates", 1, "--fps", 3)[2].count("extracting") == 6


def test_a_broken_video_stops_training_and_is_named(train, footage, tmp_path):
    copy = shutil.copytree(footage, tmp_path / "broken")
    whole = (copy / "clip 1.mp4").read_bytes()
    for content, reason in ((b"text", "is not a video"), (whole[:-1500], "cannot be read whole")):
        (copy / "clip 1.mp4").write_bytes(content)
        status, _, messages = train("--updates", 1, data=copy)
        assert (status, reason in messages, "line 4" in messages) == (1, True, True), messages


def test_fine_tuning_changes_the_encoder_that_is_shipped(train, tiny_encoder, tmp_path):
    assert train("--fine-tune", "--input-kind", "frames", "--updates", 10)[0] == 0
    before = load_file(tiny_encoder / "model.safetensors")
    after = load_file(tmp_path / "checkpoint" / "encoder.safetensors")
    assert not torch.equal(after["network.conv1.0.weight"], before["conv1.0.weight"])
    assert torch.equal(after["network.bn1.running_var"], before["bn1.running_var"])


def test_siglip_trains_and_exports_in_int8(train, tiny_weights, new_clip, tmp_path):
    assert train("--updates", 1, "--fps", 1, encoder=tiny_weights)[0] == 0
    kinelens.export(tmp_path / "checkpoint", tmp_path / "bundle", precision="int8", device="cpu")
    model = kinelens.load(tmp_path / "bundle")
    assert (model.precision, model(new_clip).timeline.scores.shape) == ("int8", (11, 2))


@pytest.mark.parametrize(
    ("architecture", "arguments", "width"),
    [
        ("test_vit", {"depth": 1}, 64),
        ("test_efficientnet", {}, 256),
        ("swin_tiny_patch4_window7_224", {"depths": [1, 1], "num_heads": [1, 1], "embed_dim": 8}, 16),
    ],
)
def test_other_families_give_a_vector_and_are_rebuilt_from_their_spec(
    tmp_path, architecture, arguments, width
):
    encoder = load_encoder(str(write_timm(tmp_path, architecture, **arguments)), None)
    rebuilt = build_encoder(encoder.spec)
    rebuilt.load_state_dict(encoder.state_dict())
    pixels = torch.randint(256, (2, encoder.spec.size, encoder.spec.size, 3), dtype=torch.uint8)
    assert encoder(pixels).shape == (2, width)
    torch.testing.assert_close(rebuilt(pixels), encoder(pixels))


@pytest.mark.parametrize(
    ("encoder", "reason"),
    [("resnet-nine", "no folder or timm model"), ("./gone", "does not exist"), (".", "config.json")],
)
def test_an_unknown_encoder_is_refused(train, tmp_path, monkeypatch, encoder, reason):
    monkeypatch.chdir(tmp_path)
    assert reason in train(encoder=encoder)[2]


def test_a_difference_is_grey_plus_twice_the_change():
    now, before = np.array([[[100, 0, 255]]], np.uint8), np.array([[[90, 255, 0]]], np.uint8)
    assert difference(now, before).tolist() == [[[148, 0, 254]]]


def test_only_what_changed_is_a_new_picture(new_clip):
    with Video(new_clip, threads=1) as video:
        samples = list(encoder_inputs(video, 5, 64, "frames-and-differences"))
    moving = [tick / 5 for tick, (_, change) in enumerate(samples) if change is not samples[0][1]]
    assert moving == [2, 5, 7, 9]
    assert len({id(frame) for frame, _ in samples}) == 5
