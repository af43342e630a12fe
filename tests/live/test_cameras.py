"""A real RTSP server on loopback, and a pipe."""

import json
import signal
import subprocess
import sys
import time

import pytest

import kinelens
from benchmarks.live.rtsp import Camera
from kinelens.live.cameras import CameraFeed
from tests.find.colour_bundle import write_colour_bundle
from tests.find.scenes import film
from tests.live.test_streams import finals

PASSWORD = "s3cret"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_colour_bundle(tmp_path_factory.mktemp("colours") / "bundle")


@pytest.fixture
def camera(tmp_path, unavailable):
    try:
        red = film(tmp_path / "red.mp4", 60, [(0, 60, "red")], rate=10)
        subprocess.run(["ffmpeg", "-v", "error", "-i", red, "-g", "5", tmp_path / "keyed.mp4"], check=True)
        started = Camera(tmp_path / "keyed.mp4", PASSWORD)
    except OSError as error:
        unavailable(str(error))
    yield started
    started.kill()


def test_each_outage_is_a_gap_between_two_segments_and_the_clock_goes_on(bundle, camera):
    updates, began = [], None
    with kinelens.load(bundle).stream({"door": camera.url}) as stream:
        for update in stream:
            updates.append(update)
            began, ended = began or time.monotonic(), sum(u.state == "final" for u in updates)
            if update.state == "started" and ended < 3:
                camera.process.send_signal(signal.SIGSTOP) if ended == 1 else camera.kill()
            elif update.state == "started":
                elapsed = time.monotonic() - began
                stream.stop()
            elif update.state == "final" and ended <= 3:
                camera.kill() if ended == 2 else None
                camera.start()
    gaps, segments = [u for u in updates if u.reason == "outage"], finals(updates)
    assert len(segments) == 4 and len(gaps) == 3
    assert [gap.start for gap in gaps] == pytest.approx([s[1] for s in segments[:-1]], abs=0.01)
    assert [gap.end for gap in gaps] == pytest.approx([s[0] for s in segments[1:]], abs=0.01)
    assert segments[-1][0] == pytest.approx(elapsed, abs=2)


def test_sigterm_closes_the_segment_and_no_password_is_shown(cli, bundle, camera):
    command = [sys.executable, "-m", "kinelens", "run", bundle, camera.url, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        process.terminate()
        rest, messages = process.communicate(timeout=60)
    started, *_, final = map(json.loads, (first + rest).splitlines())
    assert (process.returncode, messages, started["state"], final["state"]) == (0, "", "started", "final")
    assert (final["id"], final["label"], final["source"]) == (
        started["id"],
        "red",
        f"rtsp://127.0.0.1:{camera.port}/camera",
    )
    wrong = camera.url.replace(PASSWORD, f"not{PASSWORD}")
    for arguments, status in (
        ((bundle, wrong), 1),
        ((bundle, camera.url, "-o", "a.json"), 2),
        ((bundle, "a", f"--x={wrong}"), 2),
        ((wrong, bundle), 1),
    ):
        ended, printed, messages = cli("run", *arguments)
        assert (ended, PASSWORD in printed + messages) == (status, False)
    assert "401" in cli("run", bundle, wrong)[2]


def test_a_decoder_that_falls_behind_passes_over_packets_and_reports_them(bundle, camera, monkeypatch):
    show, lags = CameraFeed.show, []

    def slowly(feed, seconds, frame):
        time.sleep(3 * (len(lags) == 5))
        lags.append(feed.now() - seconds)
        show(feed, seconds, frame)
        if len(lags) == 12:
            stream.stop()

    monkeypatch.setattr(CameraFeed, "show", slowly)
    updates = list(stream := kinelens.load(bundle).stream(camera.url))
    assert any(update.state == "gap" for update in updates) and finals(updates)
    assert lags[5] > 2 > lags[-1] > -2


def test_a_pipe_gives_the_files_segments(bundle, clip, events):
    piped = subprocess.run(
        ["ffmpeg", "-v", "error", "-i", clip, "-c", "copy", "-f", "mpegts", "-"], capture_output=True
    ).stdout
    command = [sys.executable, "-m", "kinelens", "run", bundle, "yard=-"]
    lines = subprocess.run(command, input=piped, capture_output=True, check=True).stdout.decode().splitlines()
    assert sorted(line.split()[-2] for line in lines if line.startswith("yard  final")) == sorted(
        e[2] for e in events
    )
    ended = subprocess.run(command, input=b"hello", capture_output=True)
    assert ended.returncode == 1 and b"yard gave no video" in ended.stderr
