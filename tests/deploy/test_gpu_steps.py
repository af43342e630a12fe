"""How work reaches a GPU, as far as a stand-in can show."""

import gc
import threading

import numpy as np
import pytest

import kinelens
from kinelens import _kernels, machine, ops
from kinelens.backends.cuda.array import GpuArray
from kinelens.backends.cuda.device import CudaDevice
from kinelens.errors import BackendError, MediaError
from kinelens.media.video import Video
from tests.find.scenes import assert_found, film, spans
from tests.locate.synthetic import timeline
from tests.people.figures import scene


def test_on_a_stand_in_a_frame_is_one_upload_one_replay_and_one_wait(stand_in_gpu, video_bundle, new_clip):
    eyes = kinelens.load(video_bundle, backend="tensorrt", precision="fp16").eyes
    device, viewer, previous = eyes.encoder.device, eyes.viewer(), None
    with Video(new_clip, 1) as video:
        frames = [frame for _, frame in video.frames()][38:48]

    def counts():
        return np.array([device.gpu.waits, device.replays, stand_in_gpu.allocations, stand_in_gpu.uploaded])

    for number, frame in enumerate(frames):
        before = counts()
        views = viewer.views(frame, previous)
        embeddings, previous = [eyes.embedding(view) for view in views.values()], views["frames"].picture
        if number:
            assert (counts() - before).tolist() == [1, 1, 0, 320 * 180 * 3 // 2 + 64 * 64 * 3]
            assert len(embeddings) == 2


def test_on_a_stand_in_long_features_replay_each_block_and_match_the_cpu(stand_in_gpu, trained):
    features = np.tile(timeline(5)[0], (600, 1))
    model = kinelens.load(trained().bundle, backend="tensorrt")
    device = model.finder._trained.detector._device
    wanted = spans(trained().model(features))
    assert_found(model(features), wanted, tolerance=0.06)
    assert device.replays >= 1


def test_on_a_stand_in_a_crowd_of_candidates_is_not_cut_short(stand_in_gpu, tmp_path, labels):
    kinelens.train("locate", labels, tmp_path / "checkpoint", feature_fps=4, updates=1)
    kinelens.export(tmp_path / "checkpoint", tmp_path / "bundle")
    features = timeline(5)[0][:60]
    cpu, gpu = (kinelens.load(tmp_path / "bundle", backend="onnxruntime", device=d) for d in ("cpu", "cuda"))
    assert_found(gpu(features, min_score=0), spans(cpu(features, min_score=0)), tolerance=0.01)
    assert gpu.finder._trained.detector._device.gpu.waits == 2


def test_on_a_stand_in_find_agrees_with_the_cpu(stand_in_gpu, phrase_bundle, tmp_path):
    clip = film(tmp_path / "clip.mp4", 3, [(1, 2, "red")])
    gpu, cpu = (
        kinelens.find(clip, "a dog", model=phrase_bundle, precision="fp32", backend=backend, device=device)
        for backend, device in (("tensorrt-rtx", "cuda"), ("onnxruntime", "cpu"))
    )
    assert gpu.timeline.frames_encoded == cpu.timeline.frames_encoded
    np.testing.assert_allclose(gpu.timeline.log_odds, cpu.timeline.log_odds, atol=0.3)


def test_on_a_stand_in_a_dropped_model_frees_its_memory_from_any_thread(stand_in_gpu, video_bundle, new_clip):
    models = [kinelens.load(video_bundle, backend="tensorrt", precision="fp16")]
    models[0](new_clip)
    assert stand_in_gpu.blocks and stand_in_gpu.pinned
    thread = threading.Thread(target=lambda: (models.clear(), gc.collect()))
    thread.start()
    thread.join()
    assert (stand_in_gpu.blocks, stand_in_gpu.pinned) == ({}, {})


def test_on_a_stand_in_a_bad_video_leaves_no_thread_and_the_model_works_on(
    stand_in_gpu, video_bundle, new_clip
):
    model = kinelens.load(video_bundle, backend="onnxruntime")
    with pytest.raises(MediaError, match="not a video"):
        model(video_bundle / "manifest.json")
    assert len(model(new_clip).segments) == 2
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("kinelens")]


def test_on_a_stand_in_a_step_that_cannot_be_captured_says_so_and_stays_right(stand_in_gpu):
    device = CudaDevice()

    def work(values):
        if stand_in_gpu.capturing:
            raise RuntimeError("CUDA failed: operation not permitted")
        return [values]

    step = device.step("copy", work)
    step(np.arange(3))
    with pytest.warns(RuntimeWarning, match="could not be captured"):
        assert step(np.arange(3) + 1)[0].tolist() == [1, 2, 3]
    assert (step(np.arange(3) + 2)[0].tolist(), device.replays) == ([2, 3, 4], 0)


def test_on_a_stand_in_onnxruntime_landing_on_the_cpu_is_an_error(stand_in_gpu, trained):
    stand_in_gpu.onnxruntime.started = ["CPUExecutionProvider"]
    with pytest.raises(BackendError, match="would run on the CPU"):
        kinelens.load(trained().bundle, backend="onnxruntime")
    assert kinelens.load(trained().bundle, backend="onnxruntime", device="cpu").device == "cpu"


def test_on_a_stand_in_auto_does_not_pass_over_a_broken_gpu(stand_in_gpu, trained, monkeypatch):
    monkeypatch.setattr(_kernels, "cuda_architectures", lambda: "")
    with pytest.raises(BackendError, match=r"(?s)built without CUDA.*choose the cpu device"):
        kinelens.load(trained().bundle)


def test_on_a_stand_in_a_gpu_that_is_not_there_is_named(stand_in_gpu, trained):
    with pytest.raises(BackendError, match="no cuda:3; this machine has 1"):
        kinelens.load(trained().bundle, device="cuda:3")


def test_the_extension_reads_our_arrays_and_allocates_through_them():
    """Up to the first CUDA call, which fails here for want of a GPU."""
    assert not machine.has_gpu()
    asked = []

    def array(shape, dtype):
        asked.append((tuple(shape), dtype))
        return GpuArray(1 << 20, tuple(shape), np.dtype(dtype), 0, 7, array)

    features, windows = array((50, 8), "float32"), array((6, 4, 2), "float32")
    assert windows[2:4].address - windows.address == 2 * 4 * 2 * 4
    with pytest.raises(RuntimeError, match="CUDA"):
        ops.temporal_roi_pool(features, windows[2:4].reshape(-1, 2), 3, "mean")
    assert asked[2:] == [((8, 3, 8), "float32")]
    with pytest.raises(ValueError, match=r"u must be uint8, got float32"):
        _kernels.scale_frame(
            array((4, 4), "uint8"), windows, None, array((2, 2, 3), "uint8"), 0, 0, 0, 0.2, 0.1, 0, 0
        )


def test_on_a_stand_in_an_image_of_people_is_one_replay_however_many_they_are(stand_in_gpu, people):
    model = kinelens.load(people("shared").bundle, backend="tensorrt", precision="fp16")
    device, (picture, truth) = model.choices["people"].backend.device, scene(100)
    for count in (1, 2, 16, 5):
        before = device.gpu.waits, device.replays
        found = model(picture, boxes=[truth[0].box] * count).people
        assert found[-1].actions[truth[0].action] > 0.5
        assert count == 1 or (device.gpu.waits, device.replays) == (before[0] + 1, before[1] + 1)
