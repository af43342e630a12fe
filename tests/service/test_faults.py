"""Faults that no task's own tests would catch, and the table in tests/faults.md."""

import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import kinelens
from benchmarks.footage import repeat_video, write_video
from kinelens.backends.onnxruntime import _Session
from kinelens.errors import BackendError
from kinelens.tools.doctor import try_backend
from tests.deploy.conftest import stand_in_gpu, tensorrt_rtx  # noqa: F401 (fixtures)
from tests.find.scenes import assert_found, film, picture
from tests.locate.synthetic import timeline
from tests.service.released import BACKENDS, BUNDLES, TESTS, noise


def test_the_table_of_faults_is_whole_and_names_tests_that_exist():
    rows = re.findall(r"^\| (\d+) \|[^|]+\|(.+)\|$", (TESTS / "faults.md").read_text(), re.M)
    assert [int(number) for number, _ in rows] == list(range(1, 44))
    for number, guards in rows:
        named = re.findall(r"`([\w/]+\.py)::(\w+)`", guards)
        assert len(named) == guards.count("::") > 0, number
        for file, name in named:
            assert f"\ndef {name}(" in (TESTS / file).read_text(), (number, name)


def test_peak_memory_does_not_follow_a_videos_length(bundles, tmp_path):
    def peak(video):
        code = (
            "import sys, kinelens; kinelens.load(sys.argv[1], backend='onnxruntime', threads=2)(sys.argv[2])"
        )
        code += "; print(open('/proc/self/status').read())"
        status = subprocess.check_output([sys.executable, "-c", code, bundles["merged"], video], text=True)
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    frames = (np.roll(picture("red"), 9 * n, axis=1).repeat(3, 0).repeat(3, 1) for n in range(40))
    short = write_video(tmp_path / "short.mp4", frames, 1)
    decoded = 120 * 960 * 540 * 3 // 2
    assert peak(repeat_video(short, tmp_path / "long.mp4", 160)) - peak(short) < decoded / 4


@pytest.mark.parametrize("stated", [20, 53])
def test_a_wrong_frame_count_in_the_header_loses_no_frame(tmp_path, stated):
    path = film(tmp_path / "miscounted.avi", 5, events := [(3.5, 5, "red")], rate=10, codec="mpeg4")
    content = bytearray(path.read_bytes())
    for chunk, offset in ((b"avih", 24), (b"strh", 40)):
        at = content.index(chunk) + offset
        assert struct.unpack_from("<I", content, at) == (50,)
        struct.pack_into("<I", content, at, stated)
    path.write_bytes(content)
    result = kinelens.load(BUNDLES["find"])(path)
    assert_found(result, events)
    assert result.duration == 5


def assert_nobody_is_no_error(**options):
    model = kinelens.load(BUNDLES["people"], **options)
    assert model(noise(0), min_score=1).people == model(noise(0), boxes=[]).people == []
    assert len(model(noise(0), boxes=[[0, 0, 40, 50]]).people) == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_picture_of_nobody_gives_no_people(backend):
    assert_nobody_is_no_error(backend=backend, precision="fp32")


@pytest.mark.usefixtures("stand_in_gpu")
@pytest.mark.parametrize("backend", ["tensorrt", "onnxruntime"])
def test_on_a_stand_in_a_picture_of_nobody_gives_no_people(backend):
    assert_nobody_is_no_error(backend=backend, device="cuda")


def test_on_a_stand_in_a_call_leaves_no_context_current(request):
    gpu = request.getfixturevalue("stand_in_gpu")
    model = kinelens.load(BUNDLES["locate"], backend="tensorrt")
    assert model(np.zeros((40, 12))).duration == 10
    with pytest.raises(Exception, match="no currently active context"):
        gpu.check_context()


@pytest.mark.usefixtures("stand_in_gpu")
def test_on_a_stand_in_tensorrt_runs_without_onnxruntime_or_torch(monkeypatch):
    monkeypatch.delattr("kinelens.backends.onnxruntime._import")
    for name in ("onnxruntime", "onnx", "openvino", "torch"):
        monkeypatch.setitem(sys.modules, name, None)
    model = kinelens.load(BUNDLES["locate"], backend="tensorrt")
    assert model.device == "cuda:0" and model(timeline(0)[0]).segments


def test_doctor_fails_a_back_end_that_loads_but_computes_wrongly(monkeypatch):
    assert try_backend("onnxruntime", "cpu").startswith("onnxruntime")
    monkeypatch.setattr(
        _Session, "enqueue", lambda _, inputs, outputs: [own.fill(1) for own in outputs.values()]
    )
    with pytest.raises(BackendError, match="is wrong by"):
        try_backend("onnxruntime", "cpu")
