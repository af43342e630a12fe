import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kinelens
from kinelens.errors import BundleError
from kinelens.evaluation.locate.dataset import LabelledVideo
from kinelens.evaluation.locate.labels import Event
from kinelens_export import training_loop
from kinelens_export.locate.split import hold_out, marked_split
from tests.locate.synthetic import RATE, write_data_set


def command(labels, output, *options):
    return ["train", "locate", labels, "-o", output, "--feature-fps", RATE, "--threads", 1, *options]


def weights(checkpoint):
    return (checkpoint / "localizer.safetensors").read_bytes()


def video(name, *labels, subset=None):
    return LabelledVideo(
        name, "", [Event(name, label, 0, 1) for label in labels], subset=subset, path=Path(name)
    )


def test_a_killed_run_resumes_to_the_same_weights(labels, cli, tmp_path):
    arguments = command(labels, tmp_path / "resumed", "--updates", 60)
    with subprocess.Popen(
        [sys.executable, "-m", "kinelens", *map(str, arguments)], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "validation mAP" in line)
        process.kill()
    assert not (tmp_path / "resumed").exists()
    status, _, messages = cli(*arguments)
    assert status == 0
    assert "Resuming after update" in messages
    assert "Resuming" not in cli(*command(labels, tmp_path / "straight", "--updates", 60))[2]
    assert weights(tmp_path / "resumed") == weights(tmp_path / "straight")


@pytest.mark.parametrize("arch", ["modern", "paper"])
@pytest.mark.parametrize("change", ["nothing", "label", "features", "seed"])
def test_only_the_same_work_is_resumed(cli, tmp_path, monkeypatch, arch, change):
    labels, update = write_data_set(tmp_path / "data", videos=3), training_loop._update
    arguments = command(labels, tmp_path / "out", "--updates", 5, "--arch", arch)
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path / "cache"))

    def interrupted(recipe, seed, number):
        if number == 3:
            raise KeyboardInterrupt
        return update(recipe, seed, number)

    with monkeypatch.context() as patch:
        patch.setattr(training_loop, "_update", interrupted)
        assert cli(*arguments)[0] == 130
    if change == "label":
        labels.write_text(labels.read_text().replace("lift", "pour", 1))
    elif change == "features":
        np.save(labels.with_name("v1.npy"), np.load(labels.with_name("v1.npy")) + 1)
    status, _, messages = cli(*arguments, *(["--seed", 1] if change == "seed" else []))
    assert (status, "Resuming after update 3" in messages) == (0, change == "nothing")


def test_the_seed_decides_and_the_callers_pytorch_is_left_alone(labels, tmp_path):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        with torch.no_grad():
            kinelens.train(
                "locate", labels, tmp_path / name, feature_fps=RATE, updates=3, seed=seed, threads=1
            )
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("marks", "subset", "training", "validation"),
    [
        (["training", "validation", "test", None], None, "a", "b"),
        ([None, "validation", "test"], None, "a", "b"),
        (["validation", "test"], None, "a", ""),
        ([None, None], None, "ab", ""),
        (["training", "validation", "extra"], "Extra", "c", "b"),
        (["training", "validation", "test"], "all", "abc", ""),
    ],
)
def test_marked_subsets_are_honoured(marks, subset, training, validation):
    parts = marked_split(
        [video(name, subset=mark) for name, mark in zip("abcd", marks, strict=False)], subset
    )
    assert ["".join(v.name for v in part) for part in parts] == [training, validation]


@pytest.mark.parametrize("seed", range(10))
def test_holding_out_keeps_rare_labels_and_copies_in_training(seed):
    videos = [video("rare", "fall", "walk"), *(video(name, "walk") for name in ["copy", "twin", *"abcdefg"])]
    contents = {v.path: v.name.replace("twin", "copy") for v in videos}
    training, held = hold_out(videos, contents, seed)
    assert (len(training), len(held)) == (8, 2)
    assert {v.name for v in held} <= set("abcdefg")
    assert {v.name for v in hold_out(videos[::-1], contents, seed)[1]} == {v.name for v in held}


def test_one_video_is_enough(cli, tmp_path):
    status, _, messages = cli(
        *command(write_data_set(tmp_path / "data", 1), tmp_path / "out", "--updates", 3)
    )
    assert status == 0
    assert "No video can be held out" in messages


def test_all_mistakes_are_reported_with_their_rows_before_training(labels, cli, tmp_path):
    (tmp_path / "bad.csv").write_text("video,start,end,label\nv0,1,3,lift\nv1,9,4,lift\ngone,1,2,lift\n")
    status, _, messages = cli(*command(tmp_path / "bad.csv", tmp_path / "out", "--media", labels.parent))
    assert status == 1
    assert [sum(f"line {row}" in line for line in messages.splitlines()) for row in (2, 3, 4)] == [0, 1, 1]
    assert "Training on" not in messages


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        (["--max-delay", 0], 2, "above 0"),
        (["--max-delay", 0.1], 2, "shorter than one sample"),
        (["--max-delay", 1, "--arch", "paper"], 2, "needs the whole video"),
        (["--fine-tune"], 2, "--fine-tune is for videos"),
        (["--encoder", "resnet18"], 2, "--encoder is for videos"),
        (["--device", "cuda"], 2, "Only fine-tuning"),
        (["--subset", "other"], 2, "No video is in the subset"),
        (["--updates", 0], 2, "whole number"),
        (["--feature-fps", 40], 1, "the rate of any features"),
    ],
)
def test_a_wrong_call_says_why(labels, cli, tmp_path, options, status, reason):
    ended, _, messages = cli(*command(labels, tmp_path / "out", *options))
    assert (ended, reason in messages) == (status, True), messages
    assert not (tmp_path / "out").exists()


def test_the_rate_of_features_is_never_guessed(labels, cli, tmp_path):
    assert "Give --feature-fps" in cli("train", "locate", labels, "-o", tmp_path / "out")[2]


def test_only_a_checkpoint_is_replaced(trained, labels, cli, tmp_path):
    before = sorted(labels.parent.iterdir())
    for folder in (labels.parent, trained().bundle):
        assert "is not a checkpoint" in cli(*command(labels, folder))[2]
    assert sorted(labels.parent.iterdir()) == before
    old = Path(shutil.copytree(trained().training.checkpoint, tmp_path / "old"))
    assert "is not a bundle" in cli("export", old, "-o", old)[2]
    assert cli(*command(labels, old, "--updates", 1))[0] == 0
    assert weights(old) != weights(trained().training.checkpoint)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda config: config.update(format=2), "too new"),
        (lambda config: config.pop("labels"), "config.labels is missing"),
        (lambda config: config["labels"].pop(), "do not fit"),
        (lambda config: config["learned"]["anchors"].update(strides=[0]), "anchors"),
        (lambda config: config.update(rate=0), "rate must be"),
    ],
)
def test_a_damaged_checkpoint_is_refused(trained, tmp_path, edit, reason):
    folder = Path(shutil.copytree(trained().training.checkpoint, tmp_path / "copy"))
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(BundleError, match=reason):
        kinelens.export(folder, tmp_path / "bundle")
