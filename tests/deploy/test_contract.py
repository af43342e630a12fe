"""What every back end must do. `make backend-check` runs the same on a real GPU."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import kinelens
from benchmarks.locate.peers import Eager
from kinelens.backends import Request
from kinelens.bundle import Bundle
from kinelens.choice import choices
from kinelens.errors import BackendError
from kinelens.files import sha256_of
from kinelens.network import LoadedNetwork
from kinelens.parts import all_parts
from kinelens.tasks.locate.tcn.stream import Stream
from kinelens.tools.verify import compare
from kinelens_export.locate.checkpoint import Checkpoint
from kinelens_export.locate.networks import pytorch_detector
from tests.events.fixtures import photo
from tests.find.scenes import assert_found
from tests.locate.synthetic import CHANNELS, RATE, timeline
from tests.people.figures import scene
from tests.saliency.fixtures import spotted


@pytest.fixture
def timeline_step(backend, trained):
    bundle = Bundle.open(trained().bundle)
    network = LoadedNetwork(bundle, all_parts(bundle, backend.device)[0], backend, "fp32")
    return backend.device.step("timeline", network)


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(5, 1, (count, CHANNELS)).astype(np.float32)


def test_any_length_in_any_order_matches_pytorch(timeline_step, trained):
    network = Checkpoint.open(trained().training.checkpoint).networks["timeline"]
    for seed, count in enumerate([1, 40, 40, 40, 3000, 40, 40, 7]):
        steps = rows(count, seed)
        for ours, theirs in zip(timeline_step(steps), network(torch.from_numpy(steps)), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_no_rows_give_no_rows(timeline_step):
    assert [output.shape for output in timeline_step(rows(0))] == [(0, 16), (0, 3)]


def test_results_are_never_overwritten_and_inputs_may_be_strided_or_read_only(timeline_step):
    steps = rows(30)
    first = timeline_step(steps)
    kept = [output.copy() for output in first]
    for seed in (1, 2):
        timeline_step(rows(30, seed))
    steps.flags.writeable = False
    for outputs in (first, timeline_step(steps), timeline_step(np.asfortranarray(steps))):
        np.testing.assert_allclose(outputs[0], kept[0], atol=1e-5)


def test_threads_get_their_own_results(timeline_step):
    inputs = [rows(20 + seed % 2, seed) for seed in range(32)]
    alone = [timeline_step(steps)[1] for steps in inputs]
    with ThreadPoolExecutor(8) as pool:
        for together, wanted in zip(pool.map(timeline_step, inputs), alone, strict=True):
            np.testing.assert_allclose(together[1], wanted, atol=1e-5)


def test_every_variant_matches_the_stored_pytorch_outputs(options, video_bundle, phrase_bundle):
    for folder in (video_bundle, phrase_bundle):
        comparisons = list(compare(Bundle.open(folder), Request(**options)))
        assert "fp32" in {row.precision for row in comparisons}
        assert [row for row in comparisons if not row.passed] == []


@pytest.mark.parametrize("variant", ["modern", "delayed", "paper"])
def test_segments_from_features_match_pytorch(options, trained, variant):
    model, checkpoint = (
        kinelens.load(trained(variant).bundle, **options),
        Checkpoint.open(trained(variant).training.checkpoint),
    )
    learned, (features, _) = checkpoint.config.learned, timeline(99)
    for min_score in (model.min_score, 0.1):
        stream = Stream(pytorch_detector(checkpoint.networks, learned), learned.anchors, min_score)
        (block,) = stream.run([features])
        segments = block.segments(model.labels, RATE / learned.anchors.step_rows, len(features) / RATE)
        wanted = [(s.start, s.end, s.label) for s in sorted(segments, key=lambda segment: segment.start)]
        assert wanted
        assert_found(model(features, min_score=min_score), wanted, tolerance=0.02)
    assert model(np.full((200, CHANNELS), 5, np.float32), min_score=0.9).segments == []


def test_segments_from_video_match_pytorch(options, video_bundle, video_checkpoint, new_clip):
    eager = Eager(video_checkpoint).on_video(new_clip)
    assert len(eager) == 2
    for choice in choices(Bundle.open(video_bundle), Request(**options)):
        model = kinelens.load(video_bundle, precision=choice.precision, **options)
        assert (model.backend, model.device.partition(":")[0]) == (options["backend"], options["device"])
        assert_found(model(new_clip), [(s.start, s.end, s.label) for s in eager], tolerance=0.15)


def test_a_manifest_that_understates_an_output_is_an_error_not_an_overrun(options, trained, tmp_path):
    copy = shutil.copytree(trained().bundle, tmp_path / "bundle")
    manifest = json.loads((copy / "manifest.json").read_text())
    graph, model = manifest["tasks"]["locate"]["graphs"]["timeline"], onnx.load(copy / "timeline.fp32.onnx")
    graph["outputs"]["features"]["shape"] = [1]
    # A graph that states this size is refused before any back end sees it.
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "any"
    onnx.save(model, copy / "timeline.fp32.onnx")
    graph["variants"][0]["file"]["sha256"] = sha256_of(copy / "timeline.fp32.onnx")
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BackendError, match=r"features|shape"):
        kinelens.load(copy, **options)(rows(50))


def test_a_precision_that_it_lacks_is_an_error(options, trained):
    with pytest.raises(BackendError, match="no 'fp16' variant"):
        kinelens.load(trained().bundle, precision="fp16", **options)


def test_it_works_in_a_thread_beside_torch(timeline_step):
    def torchs_own():
        return float(torch.arange(5.0, device="cuda" if torch.cuda.is_available() else "cpu").sum())

    wanted = timeline_step(rows(30))[0]
    with ThreadPoolExecutor(1) as pool:
        for _ in range(3):
            assert pool.submit(torchs_own).result() == torchs_own() == 10
            np.testing.assert_allclose(pool.submit(timeline_step, rows(30)).result()[0], wanted, atol=1e-5)


@pytest.mark.parametrize("name", ["shared", "paper", "words"])
def test_people_are_told_the_same_on_every_back_end(options, people, described, name):
    bundle, (picture, truth) = described if name == "words" else people(name).bundle, scene(101)
    models = (
        kinelens.load(bundle, precision="fp32", **options),
        kinelens.load(bundle, device="cpu", precision="fp32"),
    )
    calls = [{"boxes": [person.box for person in truth]}, *[{"min_score": 0}] * (name == "shared")]
    for call in calls:
        ours, theirs = (model(picture, **call).people for model in models)
        assert len(ours) == len(theirs) > 1
        for one, other in zip(ours, theirs, strict=True):
            assert one.actions | one.attributes == pytest.approx(other.actions | other.attributes, abs=0.02)
            assert one.parts == {
                part: box and pytest.approx(box, abs=0.5) for part, box in other.parts.items()
            }


@pytest.mark.parametrize("name", ["frozen", "paper"])
def test_events_are_told_the_same_on_every_back_end_alone_or_in_batches(options, events_model, name):
    made, photos = events_model(name), [photo(n % 3, n) // 2 + photo(0, 1) // 2 for n in range(19)]
    model = kinelens.load(made.bundle, precision="fp32", threads=2, **options)
    for ours, pixels in zip(model(photos), photos, strict=True):
        assert ours.events == pytest.approx(made.model(pixels).events, abs=2e-3)
    assert model(photos[1], crops=30).events == pytest.approx(
        made.model(photos[1], crops=30).events, abs=2e-3
    )


@pytest.mark.parametrize("arch", ["modern", "shallow", "deep"])
def test_saliency_is_the_same_on_every_back_end(options, saliency_model, arch):
    made, pictures = saliency_model(arch), [spotted(seed, 30 + seed, 40)[0] for seed in range(3)]
    for ours, pixels in zip(
        kinelens.load(made.bundle, precision="fp32", **options)(pictures), pictures, strict=True
    ):
        np.testing.assert_allclose(ours.saliency, made.model(pixels).saliency, atol=0.02)
