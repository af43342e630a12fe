import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers

from kinelens.bundle import Bundle, write_bundle
from kinelens.errors import BundleError
from kinelens.tasks.locate.localizer import Localizer
from kinelens.text import Tokenizer
from kinelens_export.checked_export import Stage, export_encoder
from kinelens_export.find.reference import ReferenceModel
from kinelens_export.precision.dynamic_int8 import smooth
from kinelens_export.siglip import ImageTrunk, PoolingHead
from kinelens_export.token_merging import merge_tokens


def graphs_of(folder):
    bundle = Bundle.open(folder)
    return bundle, {
        name: graph for e in bundle.manifest.encoders.values() for name, graph in e.graphs.items()
    }


def test_graphs_are_standard_onnx_and_reproduce_their_stored_references(tiny_bundle):
    bundle, graphs = graphs_of(tiny_bundle)
    assert set(graphs) == {"image_trunk", "image_head", "text_tower"}
    for graph in graphs.values():
        stored = bundle.arrays(graph.reference)
        for variant in graph.variants:
            path = bundle.path_of(variant.file)
            onnx.checker.check_model(path)
            assert {node.domain for node in onnx.load(path).graph.node} == {""}
            assert b"site-packages" not in path.read_bytes()
            batch = 1 if variant.precision == "int8" else 3
            feed = {name: stored[name].repeat(batch, axis=0) for name in graph.inputs}
            (ours,), (theirs,) = (
                onnxruntime.InferenceSession(path).run(None, feed),
                map(stored.get, graph.outputs),
            )
            error = np.linalg.norm(ours[-1] - theirs) / np.linalg.norm(theirs)
            assert error < (1e-4 if variant.precision == "fp32" else 0.3)


def test_the_manifest_states_losses_and_the_localizers_look_ahead(tiny_bundle):
    bundle, graphs = graphs_of(tiny_bundle)
    exact, fast, half = graphs["image_trunk"].variants
    assert exact.loss < 1e-9 < half.loss < fast.loss < 0.04
    assert bundle.manifest.tasks["locate"].look_ahead == Localizer(1, 2.0).look_ahead == 32


@torch.no_grad()
def test_smoothing_leaves_the_function_as_transformers_computes_it(tiny_weights):
    reference = ReferenceModel(tiny_weights)
    pictures = np.random.default_rng(0).integers(0, 256, (3, 224, 224, 3), np.uint8)
    maps, embeddings = reference.see(pictures[1:])
    trunk = ImageTrunk(reference.model)
    smooth(trunk, torch.from_numpy(pictures[:1]))
    ours = trunk(torch.from_numpy(pictures[1:]))
    torch.testing.assert_close(ours, maps, atol=2e-4, rtol=1e-3)
    torch.testing.assert_close(PoolingHead(reference.model)(ours), embeddings, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("tokens", "count"), [(196, 44), (51, 20), (8, 3)])
def test_a_merged_token_is_the_mean_of_its_members_and_an_odd_one_stays_whole(tokens, count):
    torch.manual_seed(tokens)
    before, sizes = torch.randn(tokens, 16), torch.randint(1, 5, (tokens,)).float()
    before[2] += 20
    after, new_sizes, places = merge_tokens(before, sizes, count)
    assert len(after) == tokens - count
    for place, token in enumerate(after):
        members = places == place
        assert new_sizes[place] == sizes[members].sum()
        torch.testing.assert_close(token, sizes[members] @ before[members] / new_sizes[place])
    assert (places == places[2]).sum() == 1


@pytest.mark.parametrize("error", [0.05, float("nan")])
def test_export_refuses_a_graph_that_drifts(tmp_path, error):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(4, 4).requires_grad_(False), torch.randn(3, 4)
    stage = Stage("layer", "x", inputs, "pooled", layer(inputs) + error, {"fp32": lambda: layer})
    with (
        pytest.raises(BundleError, match="layer in fp32 drifts"),
        write_bundle(tmp_path / "bundle") as writer,
    ):
        export_encoder(writer, [stage], print)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("phrase", ["a dog", "A Man's  hat, 2 cats!", "security camera footage"])
def test_tokens_are_those_of_transformers(tiny_weights, phrase):
    theirs = transformers.SiglipTokenizer(str(tiny_weights / "spiece.model"))
    assert (
        Tokenizer(tiny_weights / "spiece.model", 64)(phrase).tolist()
        == theirs(phrase, padding="max_length").input_ids
    )
