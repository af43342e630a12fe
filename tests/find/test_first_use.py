"""`find`, `describe` and `export` on a tiny random model, prepared exactly as the real one is."""

import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import kinelens
from kinelens.bundle import Bundle
from kinelens.errors import BundleError, UsageError

ON_A_DEVICE = """
import sys
def no_network(event, _):
    assert not event.startswith(("socket.", "subprocess.")), event
sys.addaudithook(no_network)
sys.modules.update(dict.fromkeys(["torch", "transformers", "onnx", "huggingface_hub", "kinelens_export"]))
from kinelens.cli import main
sys.exit(main(sys.argv[1:]))
"""


def on_a_device(*arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if k not in ("ORT_DISABLE_TELEMETRY", "CI")}
    environment |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", ON_A_DEVICE, *map(str, arguments), "--json", "--min-score", "0"]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_two_first_uses_at_once_prepare_one_whole_bundle(first_uses, tiny_bundle):
    cache, ((output, messages, status), (other_output, other_messages, other_status)) = first_uses
    assert (status, other_status) == (0, 0)
    assert output == other_output
    assert json.loads(output)["segments"]
    assert (messages + other_messages).count("[9/9]") == 1
    assert "Waiting" in messages + other_messages
    assert [path for path in cache.iterdir() if path.is_dir() and path.name != "choices"] == [tiny_bundle]
    bundle = Bundle.open(tiny_bundle)
    assert {bundle.path_of(file) for file in bundle.manifest.files()} == set(tiny_bundle.iterdir()) - {
        tiny_bundle / "manifest.json"
    }


def test_later_uses_need_no_torch_or_network_and_leave_no_usage_record(
    tmp_path, first_uses, tiny_weights, clip
):
    cache, ((first_output, *_), _) = first_uses
    home = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path}
    assert (
        on_a_device("find", clip, "a dog", KINELENS_CACHE=cache, KINELENS_FIND_WEIGHTS=tiny_weights, **home)
        == first_output
    )
    # ONNX Runtime stores a device id and queued events there when its telemetry is on.
    assert list(tmp_path.iterdir()) == []


def test_describe_bakes_the_phrases_in_and_leaves_the_text_tower_out(tmp_path, cli, tiny_bundle, clip):
    phrases, baked = ["a dog", "a person", "a man"], tmp_path / "baked"
    options = ["--model", tiny_bundle, "--precision", "int8", "--device", "cpu"]
    assert cli("describe", "locate", *phrases, "-o", baked, *options)[0] == 0
    assert {path.name for path in baked.glob("*.onnx")} == {"image_trunk.int8.onnx", "image_head.fp32.onnx"}
    expected = kinelens.find(clip, phrases, model=tiny_bundle, min_score=0, precision="int8")
    assert json.loads(on_a_device("run", baked, clip)) == expected.to_dict()
    np.testing.assert_array_equal(kinelens.load(baked)(clip).timeline.log_odds, expected.timeline.log_odds)
    with pytest.raises(BundleError, match="baked in"):
        kinelens.find(clip, "a cat", model=baked)


def test_an_exported_copy_serves_find(tmp_path, cli, tiny_bundle, clip):
    assert cli("export", tiny_bundle, "-o", tmp_path / "copy", "--precision", "fp32")[0] == 0
    expected = kinelens.find(clip, "a dog", model=tiny_bundle, precision="fp32", min_score=0)
    found = on_a_device("find", clip, "a dog", "--model", tmp_path / "copy", "--precision", "fp32")
    assert json.loads(found) == expected.to_dict()
    with pytest.raises(UsageError, match="no phrases"):
        kinelens.load(tmp_path / "copy")(clip)


def test_without_the_export_extra_the_error_gives_both_ways_out(tmp_path, monkeypatch, clip):
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(BundleError, match=r"pip install.*export.*kinelens export find"):
        kinelens.find(clip, "a dog")


def test_a_failed_preparation_gives_its_reason_and_caches_nothing(tmp_path, monkeypatch, cli, clip):
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path))
    monkeypatch.setenv("KINELENS_FIND_WEIGHTS", str(tmp_path / "nothing"))
    status, _, messages = cli("find", clip, "a dog")
    assert (status, list(tmp_path.glob("find-*"))) == (1, [])
    assert "has no config.json" in messages.splitlines()[-1]
    assert "Traceback" not in messages


def test_case_punctuation_and_joiners_do_not_change_a_phrase(tiny_bundle):
    spellings = ["riding a bike", " Riding  a BIKE! ", "riding_a_bike", "riding-a-bike"]
    weights = kinelens.load(tiny_bundle).with_phrases(spellings).finder.probes.weights
    for own in np.split(weights, 4):
        np.testing.assert_array_equal(own, weights[: len(own)])


@pytest.mark.parametrize(
    ("phrases", "reason"),
    [
        ([], "from 1 to 500"),
        (["a"] * 501, "from 1 to 500"),
        ([3], "no words"),
        ("dog " * 70, "too long"),
        ("狗", "English"),
    ],
)
def test_phrases_that_cannot_be_read_are_refused(tiny_bundle, clip, phrases, reason):
    with pytest.raises(UsageError, match=reason):
        kinelens.find(clip, phrases, model=tiny_bundle)
