from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kinelens
from benchmarks.footage import write_video
from kinelens.errors import BackendError, UsageError
from kinelens.media.change import has_changed, signature
from tests.find.scenes import GROUND, assert_found, film, picture, spans


def test_events_are_found_between_the_sampled_frames(colour_model, clip, events):
    result = colour_model(clip)
    assert_found(result, events, tolerance=0.07)
    assert (result.source, result.duration) == (str(clip), 10)
    assert (colour_model.device, colour_model.backend, colour_model.precision) == (
        "cpu",
        "onnxruntime",
        "fp32",
    )


def test_only_changed_pictures_are_encoded(colour_model, clip):
    timeline = colour_model(clip).timeline
    assert (timeline.log_odds.shape, timeline.frames_encoded) == ((20, 2), 7)


@pytest.mark.parametrize(("start", "at"), [(20.0, (0, 0)), (13.26, (77, 133)), (31.49, (156, 296))])
def test_a_one_second_event_over_one_percent_of_the_picture_is_not_skipped(tmp_path, colour_model, start, at):
    side = 24
    assert side**2 == 0.01 * GROUND.shape[0] * GROUND.shape[1]
    events = [(start, start + 1, "red")]
    result = colour_model(film(tmp_path / "small.mp4", 40, events, side=side, at=at))
    assert_found(result, events)
    assert result.timeline.frames_encoded <= 5


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 202), st.integers(0, 202), st.integers(0, 2), st.sampled_from([-14, 14]))
def test_a_faint_change_in_one_colour_of_any_one_percent_counts_but_noise_does_not(top, left, channel, step):
    random = np.random.default_rng(top)
    before = random.integers(60, 190, (224, 224, 3))
    after = before.copy()
    after[top : top + 22, left : left + 22, channel] += step
    noisy = before + random.normal(0, 6, before.shape)
    assert has_changed(signature(np.uint8(before)), signature(np.uint8(after)))
    assert not has_changed(signature(np.uint8(before)), signature(np.uint8(noisy)))


def fade(start, seconds, length, rate):
    shares = ((np.arange(length * rate) / rate - start) / seconds).clip(0, 1)
    return (np.uint8(GROUND + share * (picture("red").astype(int) - GROUND)) for share in shares)


def test_a_change_too_slow_to_see_between_samples_adds_up(tmp_path, colour_model):
    (segment,) = colour_model(write_video(tmp_path / "slow.mp4", fade(0, 100, 100, 4), 4)).segments
    assert 10 < segment.start < 25
    assert segment.end == 100


@pytest.mark.parametrize(("speed", "start"), [(100, 2.0), (100, 2.3)])
def test_a_boundary_without_a_cut_is_placed_with_an_extra_frame(tmp_path, colour_model, speed, start):
    # The ground scrolls, so pixels alone cannot tell when the square came.
    def frame(time):
        pixels = np.roll(np.uint8(GROUND > 125) * 255, round(speed * time), axis=1)
        if time >= start + 0.1:
            pixels[40:70, 40:70] = (255, 0, 0)
        return pixels

    result = colour_model(write_video(tmp_path / "moving.mp4", (frame(i / 40) for i in range(200)), 40))
    assert_found(result, [(start + 0.1, 5, "red")], tolerance=0.03)
    assert result.timeline.frames_encoded == 11


@pytest.mark.parametrize("start", [1.0, 1.05, 1.25, 1.45])
def test_the_shortest_event_is_one_sampling_interval(tmp_path, colour_model, start):
    events = [(start, start + 0.5, "red")]
    assert_found(colour_model(film(tmp_path / "brief.mp4", 3, events)), events)


def test_a_higher_rate_finds_shorter_events(tmp_path, colour_model):
    path = film(tmp_path / "flash.mp4", 3, [(1.1, 1.3, "red")])
    assert colour_model(path).segments == []
    assert_found(colour_model(path, fps=10), [(1.1, 1.3, "red")], tolerance=0.06)


@pytest.mark.parametrize("seconds", [0.05, 0.7, 70])
def test_a_label_that_always_holds_is_the_whole_video(tmp_path, colour_model, seconds):
    result = colour_model(film(tmp_path / "red.mp4", seconds, [(0, seconds, "red")]))
    assert spans(result) == [(0, seconds, "red")]


def test_min_score_only_filters_the_whole_ranking(colour_model, clip):
    ranking = colour_model(clip, min_score=0).segments
    assert [segment for segment in ranking if segment.score >= 0.5] == colour_model(clip).segments
    assert sum(segment.end - segment.start for segment in ranking) == pytest.approx(2 * 10)


def test_threads_and_concurrent_calls_do_not_change_the_result(colour_bundle, colour_model, clip):
    expected = kinelens.load(colour_bundle, threads=1)(clip)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(kinelens.load(colour_bundle, threads=3), [clip] * 8)) == [expected] * 8
    assert colour_model([clip, clip]) == [expected] * 2


@pytest.mark.parametrize("option", [{"device": "cuda"}, {"backend": "tensorrt"}, {"precision": "int8"}])
def test_nothing_falls_back_silently(colour_bundle, option):
    with pytest.raises(BackendError, match=next(iter(option.values()))):
        kinelens.load(colour_bundle, **option)


@pytest.mark.parametrize("option", [{"fps": 0}, {"fps": 31}, {"fps": float("nan")}, {"min_score": 50}])
def test_impossible_options_are_refused(colour_model, clip, option):
    with pytest.raises(UsageError, match="must be from"):
        colour_model(clip, **option)
