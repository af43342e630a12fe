"""Models, results and errors cross from one process to another."""

import copy
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import kinelens
from kinelens import builtin
from kinelens.backends.onnxruntime import OnnxRuntimeBackend
from kinelens.errors import BundleError, KinelensError, UsageError
from kinelens.precision import OverBudgetError
from tests.service.released import BACKENDS, BUNDLES, everything_in, noise

EXACT = {"backend": "onnxruntime", "precision": "fp32"}


def sent(value):
    return pickle.loads(pickle.dumps(value))


def test_a_model_and_its_result_reach_a_process_in_another_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(BUNDLES["saliency"].parent)
    model = kinelens.load(BUNDLES["saliency"].name, backend="openvino", precision="fp32", threads=3)
    monkeypatch.chdir(tmp_path)
    assert len(pickle.dumps(model)) < 500 + len(os.fsencode(BUNDLES["saliency"]))
    code = "import pickle, sys; model, image = pickle.load(sys.stdin.buffer)"
    code += "; pickle.dump((model.backend, model.observer.lanes, model(image)), sys.stdout.buffer)"
    reply = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((model, noise(0))))
    backend, threads, result = pickle.loads(reply)
    assert (backend, threads) == ("openvino", 3)
    np.testing.assert_array_equal(result.saliency, model(noise(0)).saliency)


def test_graphs_that_load_later_are_found_after_a_change_of_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(BUNDLES["events"].parent)
    model = kinelens.load(BUNDLES["events"].name, threads=2, **EXACT)
    monkeypatch.chdir(tmp_path)
    assert model([noise(0)] * 16)[15].events == pytest.approx(model(noise(0)).events, abs=1e-4)


def test_auto_is_settled_again_where_the_pickle_is_opened(monkeypatch):
    def load_with_only(name, load):
        monkeypatch.setattr(kinelens.backends, "is_installed", lambda own, kind: (own, kind) == (name, "cpu"))
        return load()

    model = load_with_only("onnxruntime", lambda: kinelens.load(BUNDLES["events"]))
    assert (model.backend, load_with_only("openvino", lambda: sent(model)).backend) == BACKENDS


def test_a_built_in_travels_by_its_name(monkeypatch, tmp_path):
    monkeypatch.setattr(builtin, "_prepared", lambda name: BUNDLES[name])
    held = pickle.dumps(kinelens.load("events", **EXACT))
    monkeypatch.setattr(builtin, "_prepared", lambda name: shutil.copytree(BUNDLES[name], tmp_path / "cache"))
    assert pickle.loads(held).bundle.folder == tmp_path / "cache"


def test_phrases_and_the_chosen_task_travel_too(tiny_bundle, clip, tmp_path):
    kinelens.export([tiny_bundle, BUNDLES["events"]], tmp_path / "both", precision="fp32")
    both = kinelens.load(tmp_path / "both", **EXACT).with_phrases(["a dog", "a red square"])
    assert sent(both).labels == both.labels == ["a dog", "a red square", *both.only("events").labels]
    for task, source in (("locate", clip), ("events", noise(0))):
        one = both.only(task)
        assert list(sent(one).choices) == [task]
        assert everything_in(sent(one)(source)) == everything_in(one(source))
    assert sent(both.only("locate").with_phrases("a cat")).labels == ["a cat"]


def test_new_phrases_and_copies_load_nothing(tiny_bundle, clip, monkeypatch):
    model = kinelens.load(tiny_bundle, **EXACT)
    monkeypatch.delattr(OnnxRuntimeBackend, "load")
    assert copy.copy(model.with_phrases("a dog"))(clip).timeline.labels == ["a dog"]
    assert model.labels == []


def test_a_bundle_that_is_gone_is_named(tmp_path):
    held = pickle.dumps(
        kinelens.load(folder := shutil.copytree(BUNDLES["events"], tmp_path / "gone"), **EXACT)
    )
    shutil.rmtree(folder)
    with pytest.raises(BundleError, match="gone is not a bundle"):
        pickle.loads(held)


def test_results_and_updates_come_back_whole_and_small(bundles, clip):
    model = kinelens.load(bundles["merged"], **EXACT)
    result, updates = model(clip), list(model.stream(clip))
    size = len(pickle.dumps(result))
    maps = [frame.saliency for frame in result.frames]
    assert result.segments and len(pickle.dumps(result)) == size
    assert everything_in(sent(result)) == everything_in(result)
    np.testing.assert_array_equal([frame.saliency for frame in sent(result).frames], maps)
    assert [update.to_dict() for update in sent(updates)] == [update.to_dict() for update in updates]


@pytest.mark.parametrize(
    "error", [KinelensError("No."), UsageError("No."), OverBudgetError("It drifts", "Stop")]
)
def test_an_error_keeps_its_type_message_and_fields(error):
    assert (type(sent(error)), str(sent(error)), vars(sent(error))) == (type(error), str(error), vars(error))
