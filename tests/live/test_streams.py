"""Recorded and pushed frames. Where a test depends on the model's pace, it holds the model back itself."""

import gc
import itertools
import threading
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kinelens
from kinelens.addresses import redacted
from kinelens.errors import MediaError, UsageError
from kinelens.live.ledger import Ledger
from kinelens.media.video import Video
from kinelens.results import Segment
from kinelens.tasks.locate.tcn.window import Window
from tests.find.colour_bundle import write_colour_bundle
from tests.find.scenes import assert_found, film
from tests.locate.synthetic import RATE, timeline


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    return kinelens.load(write_colour_bundle(tmp_path_factory.mktemp("colours") / "bundle"))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """An empty frame, and one with red in it."""
    with Video(film(tmp_path_factory.mktemp("red") / "red.mp4", 2, [(1, 2, "red")]), 1) as video:
        frames = [frame.to_ndarray(format="rgb24") for _, frame in video.frames()]
    return frames[0], frames[-1]


def finals(updates):
    """After checking that whatever started was settled once, and that nothing else was."""
    started = set()
    for update in (u for u in updates if u.id is not None):
        key = update.source, update.id
        assert (key in started) == (update.state != "started")
        started ^= {key}
    assert not started
    return sorted((u.start, u.end, u.label, u.score) for u in updates if u.state == "final")


def test_a_file_and_its_frames_give_the_offline_segments(colours, clip):
    def frames():
        with Video(clip, 1) as video:
            buffer = None
            for seconds, frame in video.frames():
                buffer = frame.to_ndarray(format="bgr24") if buffer is None else buffer
                buffer[:] = frame.to_ndarray(format="bgr24")
                yield 1000 + seconds, buffer

    offline = colours(clip)
    assert finals(list(colours.stream(clip))) == [
        (s.start, s.end, s.label, s.score) for s in offline.segments
    ]
    pushed = finals(list(colours.stream(frames(), color="bgr", drop=False)))
    assert_found(
        offline, [(start - 1000, end - 1000, label) for start, end, label, _ in pushed], tolerance=0.15
    )


@pytest.mark.parametrize("variant", ["modern", "delayed"])
def test_a_sliding_window_gives_each_offline_segment_once_and_in_time(trained, variant):
    model, rows = trained(variant).model, np.concatenate([timeline(seed)[0] for seed in (91, 92, 93)])
    window, given = Window(model.finder._trained.detector, model.finder.task, model.min_score), []
    for count, row in enumerate(rows, 1):
        window.push(row)
        for segment in window.advance(hurry=True)[1]:
            assert count / RATE <= segment.end + model.finder.task.look_ahead + 1e-3
            given.append(segment)
    assert len(given) > 10
    given += window.flush(len(rows) / RATE)[1]
    assert_found(
        model(rows), [(s.start, s.end, s.label) for s in sorted(given, key=lambda s: s.start)], tolerance=0.06
    )


def test_a_hole_closes_segments_and_is_a_gap_and_sources_keep_apart(colours, pictures):
    def frames(times, red):
        return ((n / 10, pictures[red[0] <= n / 10 < red[1]]) for n in times)

    sources = {"a": frames([*range(60), *range(200, 260)], (3, 23)), "b": frames(range(100), (2, 4))}
    updates = list(colours.stream(sources, drop=False))
    own = {name: [u for u in updates if u.source == name] for name in sources}
    assert [(u.start, u.end, u.reason) for u in updates if u.state == "gap"] == [(6, 20, "outage")]
    np.testing.assert_allclose([f[:2] for f in finals(own["a"])], [(3, 6), (20, 23)], atol=0.1)
    np.testing.assert_allclose([f[:2] for f in finals(own["b"])], [(2, 4)], atol=0.1)
    assert [u.state for u in own["a"]] == ["started", "final", "gap", "started", "final"]


def test_a_model_that_falls_behind_drops_the_oldest_and_accounts_for_them(colours, pictures):
    go, sent = threading.Event(), threading.Event()

    def frames():
        for n in range(300):
            if n == 20:
                go.wait(30)
            yield n / 10, pictures[1]
        sent.set()

    updates = [next(stream := colours.stream(frames(), drop=True))]
    while updates[-1].state != "started" and not go.is_set():
        updates.append(next(stream))
    go.set(), sent.wait(30)
    updates += stream
    (gap,) = [u for u in updates if u.state == "gap" and u.end > 3]
    assert gap.reason == "dropped" and gap.start <= 2 and 28 <= gap.end <= 29
    assert gap.dropped == round(2 * (gap.end - gap.start))
    assert [f[0] for f in finals(updates)][-1] == gap.end


def test_a_recording_waits_for_a_slow_reader(colours, pictures):
    updates = []
    for update in colours.stream((n / 2, pictures[n // 20 % 2]) for n in range(200)):
        updates.append(update), time.sleep(0.02)
    assert len(finals(updates)) == 5 and "gap" not in {u.state for u in updates}


def test_stopping_closes_what_is_open(colours, pictures):
    stream, updates = colours.stream(((n / 10, pictures[1]) for n in itertools.count()), drop=False), []
    for update in stream:
        updates.append(update), stream.stop()
    assert [u.state for u in updates] == ["started", "final"]


def test_what_holds_when_a_source_breaks_is_final_and_what_had_ended_is_not():
    ledger = Ledger(["ended", "holds", "faint"], 60, itertools.count())
    started = [c for n in range(15) for c in ledger.observe(n / 5, (n + 1) / 5, np.array([3 - n, 3, 0.1]))]
    settled = {change.label: (change.state, change.end) for change in ledger.cut_short(3, 0.6)}
    assert len(started) == 3
    assert settled == {"holds": ("final", 3), "ended": ("withdrawn", 0.6), "faint": ("withdrawn", 3)}


def test_days_later_times_are_exact_and_state_is_bounded(colours, pictures):
    sizes = []

    def frames():
        for n in range(2400):
            if n in (800, 2399):
                gc.collect(), sizes.append(tracemalloc.get_traced_memory()[0])
            yield 864_000.001 + n / 2, pictures[n // 100 % 2]

    tracemalloc.start()
    starts = [u.start for u in colours.stream(frames(), drop=False) if u.state == "final"]
    tracemalloc.stop()
    assert {round(later - earlier, 3) for earlier, later in itertools.pairwise(starts)} == {100}
    assert len(starts) == 12 and sizes[1] - sizes[0] < 300_000


def test_mistakes_are_explained(colours, trained, pictures, clip):
    for source, message in [
        ([(1, pictures[0]), (0, pictures[0])], "never go back"),
        ([pictures[0]], "must be a pair"),
        ([(0, pictures[0] / 255)], "must be uint8"),
        (pictures[0], "not ndarray"),
        ({}, "from 1 to 256 sources"),
    ]:
        with pytest.raises(kinelens.KinelensError, match=message):
            list(colours.stream(source))
    with pytest.raises(UsageError, match="reads features"):
        trained().model.stream(clip)
    with pytest.raises(MediaError, match="ftp:// addresses cannot be read"):
        colours.stream("ftp://viewer:secret@127.0.0.1/a")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 12)), max_size=60))
def test_whatever_starts_is_settled_once(steps):
    ledger, changes, wanted = Ledger(["a"], 2.0, itertools.count()), [], 0
    for n, (holds, length) in enumerate(steps):
        changes += ledger.observe(n / 5, (n + 1) / 5, np.array([holds - 0.5]))
        segments = [Segment((n - length) / 5, n / 5, "a", 0.9)] * (length > 9)
        changes, wanted = changes + ledger.settle(segments, (n + 1) / 5), wanted + len(segments)
    changes += ledger.settle([])
    for number in {change.id for change in changes}:
        assert [c.state for c in changes if c.id == number] in (
            ["started", "final"],
            ["started", "withdrawn"],
        )
    assert sum(change.state == "final" for change in changes) == wanted


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:s3cret@cam/1",
        "rtsp://me:a@b/s3cret#?@cam/1",
        "rtsp:/me:s3cret@cam",
        "http://cam/v?user=me&Password=s3cret&a=1",
    ],
)
def test_no_spelling_of_a_password_survives(url):
    assert "s3cret" not in (text := redacted(f"cannot open {url}: refused")) and "cam" in text
