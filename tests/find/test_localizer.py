import itertools
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinelens.tasks.locate.localizer import Localizer

seeded = settings(max_examples=60, derandomize=True, deadline=None)
rates = st.sampled_from([0.2, 1.0, 2.0, 5.0])
seeds = st.integers(0, 2**32 - 1)


def localize(tracks, rate=2.0):
    """Each span, with the number of rows that had been pushed when it came out."""
    tracks = np.float32(tracks).reshape(len(tracks), -1)
    localizer = Localizer(tracks.shape[1], rate)
    spans = [(span, index + 1) for index, row in enumerate(tracks) for span in localizer.push(row, index)]
    return spans + [(span, len(tracks)) for span in localizer.flush()]


def found(tracks, rate=2.0, label=0):
    spans = [span for span, _ in localize(tracks, rate) if span.label == label]
    return [(span.start, span.end) for span in spans if span.score(rate) >= 0.5]


def wandering(seed, rows, labels):
    random = np.random.default_rng(seed)
    return random.normal(0, 4, (rows, labels)).repeat(7, axis=0)[:rows] + random.normal(0, 1, (rows, labels))


@seeded
@given(st.lists(st.integers(2, 70), min_size=1, max_size=9), st.booleans(), seeds)
def test_clear_events_come_back_as_the_runs_of_a_plain_threshold(lengths, starts_on, seed):
    edges = np.cumsum([0, *lengths]).tolist()
    on = (np.arange(len(lengths)) % 2 == 0) == starts_on
    track = np.repeat(np.where(on, 5, -6), lengths) + np.random.default_rng(seed).normal(0, 0.7, edges[-1])
    assert found(track) == list(itertools.compress(itertools.pairwise(edges), on))


@seeded
@given(seeds, st.integers(1, 250), rates)
def test_spans_tile_the_timeline_within_the_look_ahead_and_carry_their_tags(seed, rows, rate):
    tracks = wandering(seed, rows, 2)
    spans = localize(tracks, rate)
    for label in range(2):
        own = [span for span, _ in spans if span.label == label]
        assert [0, *(span.end for span in own)] == [*(span.start for span in own), rows]
    for span, pushed in spans:
        assert (pushed - span.end) / rate <= Localizer(1, rate).look_ahead
        assert (span.first_tag, span.next_tag) == (span.start, span.end if span.end < rows else None)
        assert span.peak_tag == span.start + tracks[span.start : span.end, span.label].clip(-8, 8).argmax()
        assert 0 < span.score(rate) < 1


@seeded
@given(seeds, rates)
def test_a_label_is_unaffected_by_the_others(seed, rate):
    tracks = wandering(seed, 120, 3)
    assert found(tracks, rate, label=1) == found(tracks[:, 1], rate)


@pytest.mark.parametrize("rate", [0.5, 2.0, 10.0])
def test_a_noisy_phrase_is_all_or_nothing(rate):
    noise = np.random.default_rng(0).normal(0, 0.9, 3000)
    assert found(noise + 2, rate) == [(0, 3000)]
    assert found(noise - 3, rate) == []


def test_one_bad_frame_does_not_split_an_event_and_one_good_frame_is_an_event():
    assert found([-6] * 5 + [4] * 10 + [-6] + [4] * 10 + [-6] * 5) == [(5, 26)]
    assert found([-6] * 50 + [4] + [-6] * 50) == [(50, 51)]
    assert found([4]) == [(0, 1)]


def test_a_brief_strong_event_does_not_swallow_the_doubtful_stretch_after_it():
    assert found([-5] * 9 + [6, 6] + [-0.3, 0.6, 0.3, -0.5, -0.5, -0.2] + [-2] * 3) == [(9, 11)]


def test_a_lasting_event_outlives_a_longer_doubt_than_a_brief_one():
    assert found([3] * 140 + [-0.6] * 24 + [3] * 60) == [(0, 224)]
    assert len(found([3] * 14 + [-0.6] * 24 + [3] * 14)) == 2


def test_a_weak_event_is_not_averaged_away_by_what_follows():
    assert found([1.0] * 10 + [-0.8] * 300)[0][0] == 0


def test_state_is_bounded_however_long_the_stream():
    class Tag:
        pass

    localizer, alive, most = Localizer(3, 2.0), weakref.WeakSet(), 0
    for row in np.float32(wandering(0, 4000, 3)):
        tag = Tag()
        alive.add(tag)
        localizer.push(row, tag)
        most = max(most, len(alive))
    assert most < 100


def test_weak_edges_belong_to_an_event_but_a_long_weak_plateau_does_not():
    assert found([-8] * 10 + [-1] * 3 + [1.5] * 20 + [-1] * 3 + [-8] * 10) == [(10, 36)]
    assert found([1.5] * 14 + [-1.2] * 60 + [-8] * 10) == [(0, 14)]
