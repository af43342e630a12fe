"""A bundle's files may be anything, with hashes to match."""

import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import kinelens
from kinelens import graph_file
from kinelens.bundle import Bundle
from kinelens.errors import BundleError
from kinelens.tasks.locate.checks import checked_background
from kinelens.text import Tokenizer
from tests.service.released import BUNDLES
from tests.untrusted import harm
from tests.untrusted.harm import Trap


@pytest.fixture
def bundle(tmp_path):
    return harm.copy_of(BUNDLES["find"], tmp_path)


def assert_refused(bundle, reason, **options):
    harm.write_manifest(bundle)
    with pytest.raises(BundleError, match=reason):
        kinelens.load(bundle, **options)


def outside():
    tensor = TensorProto(
        name="outside", data_type=TensorProto.FLOAT, dims=[1], data_location=TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value="../private.bin")
    return tensor


def sparse():
    return helper.make_sparse_tensor(outside(), numpy_helper.from_array(np.int64([0])), [2])


def subgraph():
    return helper.make_graph([], "inner", [], [], [outside()])


def node(**attributes):
    return helper.make_node("Constant", [], ["unused"], **attributes)


def function(nodes=(), **defaults):
    attributes = [helper.make_attribute(*pair) for pair in defaults.items()]
    return helper.make_function("own", "f", [], [], nodes, [], attribute_protos=attributes)


HIDING_PLACES = {
    "initializer": lambda model: model.graph.initializer.append(outside()),
    "sparse initializer": lambda model: model.graph.sparse_initializer.append(sparse()),
    "attribute": lambda model: model.graph.node.append(node(value=outside())),
    "list of tensors": lambda model: model.graph.node.append(node(value=[outside()])),
    "sparse attribute": lambda model: model.graph.node.append(node(sparse_value=sparse())),
    "list of sparse tensors": lambda model: model.graph.node.append(node(value=[sparse()])),
    "subgraph": lambda model: model.graph.node.append(node(body=subgraph())),
    "list of subgraphs": lambda model: model.graph.node.append(node(bodies=[subgraph()])),
    "function": lambda model: model.functions.append(function([node(body=subgraph())])),
    "function's default": lambda model: model.functions.append(function(value=outside())),
    "training": lambda model: model.training_info.add(algorithm=subgraph()),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_external_data_is_refused_wherever_it_is(bundle, place):
    HIDING_PLACES[place](model := onnx.load(bundle / "head.onnx"))
    (bundle / "head.onnx").write_bytes(model.SerializeToString())
    assert_refused(bundle, "head.onnx keeps weights in another file")


@pytest.mark.parametrize("command", ["run", "verify", "export"])
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_no_back_end_or_command_gets_weights_from_beside_the_graph(cli, tmp_path, command, backend):
    bundle = harm.copy_of(BUNDLES["locate"], tmp_path)
    path = bundle / "head.fp32.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    harm.write_manifest(bundle)
    np.save(tmp_path / "features.npy", np.zeros((8, 12)))
    rest = {
        "run": [tmp_path / "features.npy", "--backend", backend],
        "verify": ["--backend", backend],
        "export": ["-o", tmp_path / "new"],
    }
    status, _, messages = cli(command, bundle, *rest[command])
    assert status and "keeps weights in another file" in messages


def test_a_graph_may_not_load_compiled_code(bundle):
    model = onnx.load(bundle / "head.onnx")
    model.graph.node.append(helper.make_node("EPContext", [], ["unused"], ep_cache_context="engine.bin"))
    (bundle / "head.onnx").write_bytes(model.SerializeToString())
    assert_refused(bundle, "loads compiled code")


@pytest.mark.parametrize(
    "change",
    [
        lambda whole: b"",
        lambda whole: whole[:-3],
        lambda whole: b'<?xml version="1.0"?><net name="other" version="11"></net>',
        lambda whole: b"\x08\x09\x12\x04ORTM" + whole[2:],
        lambda whole: b"\x08\x09\x12\x04TFL3" + whole[2:],
        lambda whole: b"\x0a\x00" + whole,  # as a TensorFlow graph opens
        lambda whole: whole + whole,
        lambda whole: whole + b"\xba\x80\x80\x80\x10\x00",  # protobuf cuts this tag down to the graph's
    ],
)
def test_only_a_whole_onnx_file_reaches_a_back_end(bundle, change):
    (bundle / "head.onnx").write_bytes(change((bundle / "head.onnx").read_bytes()))
    assert_refused(bundle, "head.onnx is not a whole ONNX graph")


@pytest.mark.parametrize("name", ["head.ort", "head.xml", "head.ONNX", ".onnx"])
def test_a_graph_cannot_have_another_formats_name(bundle, name):
    (bundle / "head.onnx").rename(bundle / name)
    (bundle / "manifest.json").write_text((bundle / "manifest.json").read_text().replace("head.onnx", name))
    assert_refused(bundle, "is not an .onnx file")


def test_weights_are_stepped_over(bundle, monkeypatch):
    model = onnx.load(bundle / "head.onnx")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(1_000_000, np.float32), "large"))
    onnx.save(model, bundle / "large.onnx")
    monkeypatch.setattr(graph_file, "MAX_FIELDS", 300)
    assert list(graph_file.read_signature(bundle / "large.onnx").outputs) == ["pooled"]
    model.graph.node.extend([node()] * 300)
    onnx.save(model, bundle / "large.onnx")
    with pytest.raises(ValueError, match="over the limit of 300"):
        graph_file.read_signature(bundle / "large.onnx")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"shape": [6, 3]}, "does not take and give what the manifest says|not made for each other"),
        ({"shape": [-6, 4]}, "cannot have the shape"),
        ({"shape": [10**6, 10**6]}, "over the limit"),
        ({"shape": [0, 10**18]}, "over the limit"),
        ({"dtype": "uint8"}, "outputs of float32"),
    ],
)
def test_a_manifest_cannot_make_a_graph_write_past_its_buffer(use_bundle, tmp_path, change, reason):
    manifest = harm.manifest_of(folder := harm.copy_of(BUNDLES["people"], tmp_path))
    manifest["tasks"]["detector"]["graphs"]["detections"]["outputs"]["boxes"].update(change)
    harm.write_manifest(folder, manifest)
    with pytest.raises(BundleError, match=reason):
        use_bundle("people", folder)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_graph_that_gives_more_than_it_declares_is_stopped(use_bundle, tmp_path, backend):
    manifest = harm.manifest_of(folder := harm.copy_of(BUNDLES["saliency"], tmp_path))
    manifest["tasks"]["saliency"]["graphs"]["readout"]["outputs"]["saliency"]["shape"] = [2, 2]
    harm.write_manifest(folder, manifest)
    with pytest.raises(BundleError, match="does not take and give what the manifest says"):
        use_bundle("saliency", folder, backend)
    model = onnx.load(folder / "readout.fp32.onnx")
    for dimension in model.graph.output[0].type.tensor_type.shape.dim[1:]:
        dimension.dim_param = "any"
    onnx.save(model, folder / "readout.fp32.onnx")
    harm.write_manifest(folder)
    with pytest.raises(kinelens.KinelensError):
        use_bundle("saliency", folder, backend)


@pytest.mark.parametrize("name", ["manifest.json", "head.onnx", "phrases.npz"])
def test_a_link_must_stay_inside_and_a_pipe_is_never_opened(bundle, tmp_path, name):
    (bundle / "store").mkdir()
    (bundle / name).symlink_to((bundle / name).rename(bundle / "store" / name))
    (tmp_path / "link").symlink_to(bundle)
    assert kinelens.load(tmp_path / "link").labels == ["red", "blue"]
    (bundle / "store" / name).symlink_to((bundle / "store" / name).rename(tmp_path / name))
    with pytest.raises(BundleError, match=f"{name} is a link that leaves the folder"):
        kinelens.load(bundle)
    (bundle / name).unlink()
    os.mkfifo(bundle / name)
    with pytest.raises(BundleError, match=name):
        kinelens.load(bundle)


def write_header_only(path, arrays):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("weights.npy", header.getvalue())


def write_lone_array(path, arrays):
    with path.open("wb") as file:
        np.save(file, arrays["weights"])


@pytest.mark.parametrize(
    "write",
    [
        lambda path, arrays: path.write_bytes(pickle.dumps(Trap(path.parent / "sprung"))),
        lambda path, arrays: np.savez(path, **arrays, extra=np.array([Trap(path.parent / "sprung")])),
        lambda path, arrays: np.savez_compressed(path, **arrays, bomb=np.zeros(10**6)),
        lambda path, arrays: path.write_bytes(path.read_bytes()[:-30]),
        write_header_only,
        write_lone_array,
    ],
)
def test_arrays_are_never_unpickled_or_inflated(bundle, write):
    write(bundle / "phrases.npz", dict(np.load(bundle / "phrases.npz")))
    assert_refused(bundle, "phrases.npz is not a whole, uncompressed archive")
    assert not (bundle / "sprung").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"biases": None}, "has no biases"),
        ({"biases": np.float32([0, 0, 0])}, "does not hold the biases"),
        ({"biases": np.float32([0, np.nan])}, "does not hold the biases"),
        ({"weights": np.ones((2, 3), np.float32)}, "does not hold the weights"),
        ({"first_tests": np.float32([0, 1])}, "does not hold the first_tests"),
        ({"first_tests": np.int64([0, 2])}, "its own tests"),
        ({"first_cases": np.int64([1, 0])}, "its own tests"),
    ],
)
def test_arrays_must_fit_the_graphs(bundle, change, reason):
    arrays = dict(np.load(bundle / "phrases.npz")) | change
    np.savez(bundle / "phrases.npz", **{name: own for name, own in arrays.items() if own is not None})
    assert_refused(bundle, reason)


@pytest.mark.parametrize("kinds", [["", ""], ["person", "person"], ["person", *[""] * 5000]])
def test_a_background_needs_people_and_others_and_not_too_many(bundle, kinds):
    shapes = {"vocabulary": (len(kinds), 2), "subjects": (3, 2), "typical_photo": (2,), "logit_scale": ()}
    np.savez(
        bundle / "phrases.npz", kinds=kinds, **{name: np.ones(own, "f4") for name, own in shapes.items()}
    )
    harm.write_manifest(bundle)
    opened = Bundle.open(bundle)
    with pytest.raises(BundleError, match="everyday descriptions"):
        checked_background(opened, opened.manifest.tasks["locate"], "colours")


@pytest.mark.parametrize("content", [b"", b"not a tokenizer", b"\x0a\x02\x0a\x00"])
def test_a_bad_tokenizer_is_named(tmp_path, content):
    (tmp_path / "tokenizer.model").write_bytes(content)
    with pytest.raises(BundleError, match="not a whole tokenizer"):
        Tokenizer(tmp_path / "tokenizer.model", 64)
