import itertools
import json
import os
import shutil
import sys
import threading
from xml.etree import ElementTree

import numpy as np
import pytest

from kinelens import _kernels, machine, timing
from kinelens.backends import Request
from kinelens.backends import onnxruntime as onnxruntime_backend
from kinelens.errors import BackendError
from kinelens.files import sha256_of
from kinelens.tools import doctor, measurement, pacing
from kinelens.tools.isolated import isolated
from kinelens.tools.measurement import Latency, Load, measure


@pytest.fixture
def findings(cli, monkeypatch):
    """Runs doctor in this process, where the test's patches hold."""
    monkeypatch.setattr(doctor, "isolated", lambda function, *arguments: function(*arguments))

    def run():
        status, output, _ = cli("doctor", "--json")
        return status, {
            row["subject"]: (row["status"], row["detail"]) for row in json.loads(output)["findings"]
        }

    return run


def test_doctor_runs_each_cpu_back_end_and_gives_install_lines_for_the_rest(cli):
    status, output, messages = cli("doctor")
    assert (status, messages) == (0, "")
    assert [
        line.split()[1] for line in output.splitlines() if line.startswith("ok") and " on cpu " in line
    ] == [
        "onnxruntime",
        "openvino",
    ]
    assert 'pip install ".[tensorrt]"' in output


def test_doctor_finds_both_onnxruntime_packages(findings, monkeypatch, tmp_path):
    (tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    (tmp_path / "onnxruntime_gpu-1.0.dist-info" / "METADATA").write_text(
        "Name: onnxruntime-gpu\nVersion: 1.0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    status, found = findings()
    assert (status, found["packages"][0]) == (1, "failed")
    assert "pip uninstall -y onnxruntime onnxruntime-gpu" in found["packages"][1]


def test_doctor_says_what_to_install_when_nothing_can_run(findings, monkeypatch):
    for name in ("onnxruntime", "openvino"):
        monkeypatch.setitem(sys.modules, name, None)
    status, found = findings()
    assert (status, found["auto"][0], ".[cpu]" in found["auto"][1]) == (1, "failed", True)


def test_on_a_stand_in_doctor_runs_the_kernels_and_each_gpu_back_end(stand_in_gpu, findings):
    status, found = findings()
    assert (status, {state for state, _ in found.values()}) == (0, {"ok"})
    assert "as a CUDA graph" in found["CUDA kernels"][1]


def test_on_a_stand_in_doctor_names_a_missing_cuda_library(stand_in_gpu, findings):
    stand_in_gpu.onnxruntime.printed = (
        "Failed to load libcublas.so.13: libcublas.so.13: cannot open shared object"
    )
    onnxruntime_backend._preload_cuda.cache_clear()
    status, found = findings()
    assert (status, found["tensorrt on cuda"][0], found["auto"][0]) == (1, "ok", "failed")
    assert "cannot find libcublas.so.13. Run: pip install" in found["onnxruntime on cuda"][1]


def test_on_a_stand_in_doctor_names_kernels_built_without_cuda(stand_in_gpu, findings, monkeypatch):
    monkeypatch.setattr(_kernels, "cuda_architectures", lambda: "")
    status, found = findings()
    assert (status, found["CUDA kernels"][0], "KINELENS_CUDA=ON" in found["CUDA kernels"][1]) == (
        1,
        "failed",
        True,
    )


def test_doctor_names_pycuda_when_a_gpu_lacks_it(findings, monkeypatch):
    monkeypatch.setattr(machine, "has_gpu", lambda: True)
    monkeypatch.setattr(_kernels, "cuda_architectures", lambda: "86")
    monkeypatch.setitem(sys.modules, "pycuda", None)
    assert "pip install pycuda" in findings()[1]["tensorrt-rtx on cuda"][1]


def test_a_crash_in_a_library_is_only_an_error():
    with pytest.raises(BackendError, match="crashed"):
        isolated(os._exit, 139)


def test_verify_lists_every_network_and_what_it_did_not_run(cli, video_bundle):
    status, output, _ = cli("verify", video_bundle, "--json")
    report = json.loads(output)
    ran = {
        (row["backend"], row["network"], row["precision"]) for row in report["comparisons"] if row["passed"]
    }
    networks = [("encoder", "int8"), ("encoder", "fp32"), ("timeline", "fp32"), ("head", "fp32")]
    assert status == 0
    assert ran >= {(backend, *network) for backend in ("onnxruntime", "openvino") for network in networks}
    assert "tensorrt on cuda (not installed)" in report["not_run"]


@pytest.mark.parametrize("error", [0.5, np.nan])
def test_verify_fails_on_a_wrong_result_and_on_damage(cli, trained, tmp_path, error):
    copy = shutil.copytree(trained().bundle, tmp_path / "bundle")
    path, manifest = copy / "head.reference.npz", copy / "manifest.json"
    stored, old_hash = dict(np.load(path)), sha256_of(path)
    np.savez(path, **{**stored, "shifts": stored["shifts"] + np.float32(error)})
    status, _, messages = cli("verify", copy)
    assert (status, "does not match its hash" in messages) == (1, True)
    manifest.write_text(manifest.read_text().replace(old_hash, sha256_of(path)))
    status, output, _ = cli("verify", copy, "--backend", "onnxruntime")
    assert (status, [line.split()[3] for line in output.splitlines() if "FAILED" in line]) == (1, ["head"])


def test_bench_compares_back_ends_in_json_a_chart_and_a_page(cli, video_bundle, new_clip, tmp_path):
    clip = shutil.copy(new_clip, tmp_path / "<b>&.mp4")
    outputs = ["-o", tmp_path / "chart.svg", "--report", tmp_path / "page.html"]
    options = ["--backend", "all", "--precision", "int8", "--duration", 0.1, "--json", *outputs]
    status, output, _ = cli("bench", video_bundle, clip, *options)
    report = json.loads(output)
    assert (status, [row["backend"] for row in report["measurements"]]) == (0, ["onnxruntime", "openvino"])
    for row in report["measurements"]:
        stages = row["stages"]
        assert set(stages) == {"decode", "scale", "encoder", "timeline", "pooling", "head", "nms"}
        assert stages["decode"]["count"] == stages["scale"]["count"] == 55 * stages["timeline"]["count"]
        assert all(0 < stage["p50_ms"] <= stage["p90_ms"] <= stage["p99_ms"] for stage in stages.values())
        assert row["samples_per_second"] == pytest.approx(55 / row["run_seconds"], rel=0.02)
        assert row["peak_memory_mb"] > 20 and row["library"].startswith(row["backend"])
    words = "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert "<b>&.mp4" in words and "openvino int8 on cpu" in words
    assert "<b>&" not in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("budget", "status", "verdict"), [(1e-4, 1, "OVER budget"), (1e6, 0, "within budget")]
)
def test_bench_exits_1_over_budget(cli, trained, labels, budget, status, verdict):
    options = ["--backend", "onnxruntime", "--fps", 0.5, "--duration", 1, "--budget-ms", budget]
    ended, output, _ = cli("bench", trained().bundle, labels.with_name("v0.npy"), *options)
    assert (ended, verdict in output, "Of 1 call at 0.5 a second, 0 dropped" in output) == (
        status,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["--fps", 0], 2, "--fps must be above 0"),
        (["--duration", "nan"], 2, "--duration must be"),
        (["-o", "chart.png"], 2, ".json, .svg or .html"),
        (["--backend", "onnxruntime,tensorrt"], 1, "tensorrt is not installed"),
        (["--precision", "fp16"], 1, "no 'fp16' variant"),
    ],
)
def test_bench_refuses_before_it_times(cli, video_bundle, new_clip, arguments, status, reason):
    ended, _, messages = cli("bench", video_bundle, new_clip, *arguments)
    assert (ended, reason in messages, "Timing" in messages) == (status, True, False), messages


def test_on_a_stand_in_bench_times_whole_steps(stand_in_gpu, video_bundle, new_clip, monkeypatch):
    monkeypatch.setattr(measurement, "_LEAST_SECONDS_OF_RUNS", 0)
    row = measure(video_bundle, new_clip, Request("cuda", "tensorrt", "fp16"), Load(None, 0.01, None))
    assert set(row.stages) == {"decode", "scale and encoder", "encoder", "localizer"}
    assert row.gpu_memory_mb > 0


def test_frames_that_find_every_worker_busy_are_dropped_and_counted():
    served, last_came = [], threading.Event()

    def items():
        yield from range(10)
        last_came.set()
        yield from itertools.repeat(None)

    def worker(item):
        served.append(item)
        last_came.wait(1)

    sent = pacing.paced(items(), [worker, worker], fps=20, duration=0.5)
    assert (len(served), len(sent.seconds), sent.dropped) == (2, 2, 8)


def test_percentiles_are_measured_times():
    assert Latency.of(np.arange(1, 102) / 1000) == Latency(101, 51, 91, 100)


def test_a_stage_inside_another_is_not_counted_twice():
    with timing.stage("unrecorded"), timing.recording() as stages:
        for _ in timing.each_as_stage("read", range(3)):
            with timing.stage("outer"), timing.stage("inner"):
                pass
    assert {name: len(seconds) for name, seconds in stages.items()} == {"read": 3, "outer": 3}
