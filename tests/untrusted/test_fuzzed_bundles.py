"""Whatever is done to a bundle, it runs or raises a KinelensError."""

import json
from contextlib import suppress

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from kinelens.backends import Request
from kinelens.bundle import Bundle
from kinelens.errors import KinelensError
from kinelens.graph_file import read_signature
from kinelens.tools.verify import compare
from tests.service.released import BUNDLES
from tests.untrusted import harm


@pytest.mark.parametrize("task", BUNDLES)
def test_a_changed_manifest(task, use_bundle, tmp_path):
    folder, endings = harm.copy_of(BUNDLES[task], tmp_path), set()

    @harm.fuzzing(60)
    @given(harm.mutated(harm.manifest_of(folder)))
    def run(manifest):
        (folder / "manifest.json").write_text(json.dumps(manifest))
        try:
            use_bundle(task, folder)
            endings.add("ran")
            list(compare(Bundle.open(folder), Request("cpu", "onnxruntime", threads=1)))
        except KinelensError:
            endings.add("refused")

    run()
    assert endings == {"ran", "refused"}


@pytest.mark.parametrize("task", BUNDLES)
def test_graphs_forged_to_fit_a_changed_manifest(task, use_bundle, tmp_path):
    folder, endings = harm.copy_of(BUNDLES[task], tmp_path), set()
    shapes = st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 6, 16]), max_size=3)

    @harm.fuzzing(30)
    @given(st.randoms(use_true_random=True), shapes)
    def run(chance, shape):
        manifest = harm.manifest_of(BUNDLES[task])
        graphs = harm.graphs_in(manifest)
        tensors = chance.choice(graphs)[chance.choice(["inputs", "outputs", "outputs"])]
        name, change = chance.choice(list(tensors)), chance.choice(["own", "every", "add", "drop"])
        if change == "add":
            tensors["another"] = {"dtype": "float32", "shape": shape}
        elif change == "drop" and len(tensors) > 1:
            del tensors[name]
        for own in (
            [g[side] for g in graphs for side in ("inputs", "outputs")] if change == "every" else [tensors]
        ):
            if name in own and change != "add":
                own[name]["shape"] = shape
        for graph in graphs:
            onnx.save(harm.forged_graph(graph), folder / graph["variants"][0]["file"]["name"])
        harm.write_manifest(folder, manifest)
        try:
            use_bundle(task, folder)
            endings.add("ran")
        except KinelensError:
            endings.add("refused")

    run()
    assert "refused" in endings


def test_garbled_arrays(use_bundle, tmp_path):
    folder = harm.copy_of(BUNDLES["find"], tmp_path)

    @harm.fuzzing(40)
    @given(harm.garbled((folder / "phrases.npz").read_bytes()))
    def run(content):
        (folder / "phrases.npz").write_bytes(content)
        harm.write_manifest(folder)
        with suppress(KinelensError):
            assert [segment.label for segment in use_bundle("find", folder).segments] == ["red"]

    run()


def test_a_garbled_graph_that_passes_has_no_external_data_by_onnxs_own_reading(tmp_path):
    model = onnx.load(BUNDLES["find"] / "head.onnx")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL

    @harm.fuzzing(300)
    @given(harm.garbled(model.SerializeToString(), [b"\x80", b"\x00", b"\x70\x01", b"\xf0\x00\x01", b"\x0b"]))
    def run(content):
        (tmp_path / "graph.onnx").write_bytes(content)
        try:
            read_signature(tmp_path / "graph.onnx")
            tensors = onnx.load_from_string(content).graph.initializer
        except (ValueError, DecodeError):
            return
        assert not any(tensor.data_location or tensor.external_data for tensor in tensors)

    run()


@pytest.mark.parametrize("task", BUNDLES)
def test_absurd_weights_never_give_nan(task, use_bundle, tmp_path):
    folder = harm.copy_of(BUNDLES[task], tmp_path)

    @harm.fuzzing(12)
    @given(st.randoms(use_true_random=True), st.sampled_from([np.nan, np.inf, 3e38, -1e20, -1, 0]))
    def run(chance, value):
        model = onnx.load(path := chance.choice(sorted(folder.glob("*.onnx"))))
        floats = [own for own in model.graph.initializer if own.data_type == onnx.TensorProto.FLOAT]
        for own in chance.sample(floats, min(len(floats), 1)):
            own.CopyFrom(onnx.numpy_helper.from_array(np.full(own.dims, value, np.float32), own.name))
        onnx.save(model, path)
        harm.write_manifest(folder)
        with suppress(KinelensError), np.errstate(all="ignore"):
            result = use_bundle(task, folder)
            json.dumps(result.to_dict(), allow_nan=False)
            assert task != "saliency" or np.isfinite(result.saliency).all()
        harm.copy_of(BUNDLES[task], tmp_path)

    run()
