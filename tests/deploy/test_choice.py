import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import kinelens
from kinelens import backends, choice
from kinelens.backends import openvino
from kinelens.errors import BackendError
from kinelens.trial import Trial


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """Gives each choice the seconds and the loss that the test sets, and lists those that were tried."""
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(choice, "_MOST_SECONDS", 0)
    monkeypatch.setattr(openvino, "cpu_features", list)

    class Clock(Trial):
        tried, times, drifting = [], {}, []

        def __init__(self, bundle, part, backend, precision):
            super().__init__(bundle, part, backend, precision)
            self.name = f"{backend.name} {precision}"
            self.tried.append(self.name)

        def seconds(self):
            return self.times.get(self.name, 1.0)

        def loss(self):
            return super().loss() + (self.name in self.drifting)

    monkeypatch.setattr(choice, "Trial", Clock)
    return Clock


def chosen(bundle, **options):
    model = kinelens.load(bundle, **options)
    return f"{model.backend} {model.precision}"


@pytest.mark.parametrize(
    "fastest", ["onnxruntime int8", "onnxruntime fp32", "openvino int8", "openvino fp32"]
)
def test_auto_takes_the_fastest_and_remembers_it(clock, video_bundle, fastest):
    clock.times[fastest] = 0.9
    assert (chosen(video_bundle), len(clock.tried)) == (fastest, 4)
    assert (chosen(video_bundle), len(clock.tried)) == (fastest, 4)


def test_the_winner_is_not_loaded_twice_and_bf16_spares_the_trial_of_fp32(clock, video_bundle, monkeypatch):
    loads, load = [], openvino.OpenVinoBackend.load

    def noting(backend, source):
        loads.append(source.variant.file.name)
        return load(backend, replace(source, precision=source.variant.precision))

    monkeypatch.setattr(openvino, "cpu_features", lambda: ["avx512_bf16"])
    monkeypatch.setattr(openvino.OpenVinoBackend, "load", noting)
    clock.times["openvino bf16"] = 0.5
    assert chosen(video_bundle) == "openvino bf16"
    assert "openvino fp32" not in clock.tried and len(set(loads)) == len(loads) > 2


@pytest.mark.parametrize(
    ("features", "drifts", "is_alone"),
    [
        (["avx_vnni"], False, True),
        (["avx_vnni"], True, False),
        (["avx2"], False, False),
        (["avx_vnni", "amx_bf16"], False, False),
    ],
)
def test_a_large_transformer_in_int8_has_no_rival_with_vnni(
    clock, phrase_bundle, monkeypatch, features, drifts, is_alone
):
    monkeypatch.setattr(choice, "cpu_features", lambda: features)
    monkeypatch.setattr(choice, "_LARGE_IN_INT8", 0)
    clock.drifting += ["onnxruntime int8"] * drifts
    assert (chosen(phrase_bundle) == "onnxruntime int8") != drifts
    assert (clock.tried == ["onnxruntime int8"]) == is_alone


def test_auto_passes_over_a_fast_choice_that_is_wrong_here(clock, video_bundle):
    clock.times |= {"openvino int8": 0.1, "onnxruntime fp32": 0.5}
    clock.drifting.append("openvino int8")
    assert chosen(video_bundle) == "onnxruntime fp32"
    clock.drifting.append("onnxruntime int8")
    with pytest.raises(BackendError, match="onnxruntime int8 on cpu drifts"):
        chosen(video_bundle, precision="int8")


def test_auto_keeps_to_what_was_asked_and_times_nothing_without_a_rival(clock, video_bundle):
    clock.times |= {"openvino int8": 0.1, "onnxruntime fp32": 0.5}
    assert chosen(video_bundle, backend="openvino", precision="fp32") == "openvino fp32"
    assert clock.tried == []
    assert (
        chosen(video_bundle, backend="onnxruntime")
        == chosen(video_bundle, precision="fp32")
        == "onnxruntime fp32"
    )


def test_a_new_library_or_a_spoilt_note_is_timed_again(clock, video_bundle, tmp_path, monkeypatch):
    chosen(video_bundle)
    next((tmp_path / "cache" / "choices").iterdir()).write_bytes(b"\xff")
    chosen(video_bundle)
    monkeypatch.setattr(openvino, "package_version", lambda _: "2099.1")
    chosen(video_bundle)
    assert len(clock.tried) == 12


def test_auto_tries_no_rival_that_might_not_fit_in_memory(clock, video_bundle, monkeypatch):
    monkeypatch.setattr(choice, "free_memory", lambda: 1000)
    assert [chosen(video_bundle)] == clock.tried == ["onnxruntime int8"]


def test_auto_works_without_a_writable_cache(clock, video_bundle, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert chosen(video_bundle) == "onnxruntime int8"


def test_on_a_stand_in_auto_takes_the_gpu_unless_no_variant_suits_it(
    stand_in_gpu, clock, video_bundle, tmp_path
):
    clock.times |= {"tensorrt-rtx int8": 0.5, "openvino fp32": 0.1}
    assert chosen(video_bundle) == "tensorrt-rtx int8"
    assert not [name for name in clock.tried if name.endswith("fp32")]
    kinelens.export(video_bundle, tmp_path / "small", precision="int8", device="cpu")
    assert kinelens.load(tmp_path / "small").device == "cpu"


def test_a_processor_without_bf16_never_claims_it(video_bundle, monkeypatch):
    has_bf16 = "avx512_bf16" in openvino.cpu_features()
    monkeypatch.setattr(openvino, "cpu_features", lambda: ["avx512_bf16"])
    if has_bf16:
        assert chosen(video_bundle, precision="bf16") == "openvino bf16"
    else:
        with pytest.raises(BackendError, match="bf16"):
            chosen(video_bundle, precision="bf16")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"device": "gpu"}, "no device called 'gpu'"),
        ({"device": "cuda"}, "No NVIDIA GPU"),
        ({"backend": "tensorrt"}, r'pip install ".\[tensorrt\]"'),
        ({"backend": "tensorrt-rtx"}, "No NVIDIA GPU"),
        ({"backend": "openvino", "device": "cuda"}, "does not run on"),
        ({"backend": "onnxruntime", "device": "cuda"}, "onnxruntime-gpu is not installed"),
        ({"precision": "fp16"}, "it offers: onnxruntime int8 on cpu, "),
        ({"precision": "fp8"}, "no precision called"),
    ],
)
def test_what_cannot_be_used_is_an_error(video_bundle, options, reason):
    with pytest.raises(BackendError, match=reason):
        kinelens.load(video_bundle, **options)


def test_a_bundle_for_other_machines_says_which(video_bundle, tmp_path):
    kinelens.export(video_bundle, tmp_path / "copy", precision="int8", device="cuda")
    with pytest.raises(BackendError, match="It holds: int8 for tensorrt"):
        kinelens.load(tmp_path / "copy")


def test_tensorrt_rtx_without_pycuda_leaves_a_gpu_machine_on_the_cpu(video_bundle, monkeypatch):
    monkeypatch.setattr(backends.machine, "has_gpu", lambda: True)
    monkeypatch.setitem(sys.modules, "pycuda", None)
    assert kinelens.load(video_bundle, precision="fp32").device == "cpu"


WATCH = """
import importlib.abc, json, sys
seen = []
class Spy(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path=None, target=None):
        if name == "openvino_telemetry":
            seen.append(name)
            raise ImportError("kept from sending")
sys.meta_path.insert(0, Spy())
sys.addaudithook(lambda event, _: event.startswith("socket.") and seen.append(event))
exec(sys.argv[1])
print(json.dumps(seen))
"""


def test_openvino_runs_without_reaching_its_telemetry_or_the_users_settings(trained, tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "CI" and not k.startswith("OPENVINO")}

    def reached(code):
        command = [sys.executable, "-c", WATCH, code]
        return json.loads(subprocess.check_output(command, env={**environment, "HOME": str(tmp_path)}))

    assert "openvino_telemetry" in reached("import openvino")
    ours = (
        "import os, numpy, kinelens; before = dict(os.environ); sys.modules['onnxruntime'] = None\n"
        f"kinelens.load({str(trained().bundle)!r}, backend='openvino')(numpy.ones((40, 12), 'float32'))\n"
        "assert 'openvino_telemetry' not in sys.modules and before == dict(os.environ)\n"
        "sys.modules['openvino'].convert_model"
    )
    assert (reached(ours), list(tmp_path.iterdir())) == ([], [])


def test_openvino_compiles_a_graph_once_unless_its_copy_is_spoilt(
    video_bundle, new_clip, tmp_path, monkeypatch
):
    monkeypatch.setenv("KINELENS_CACHE", str(tmp_path))
    core, read = openvino._core(), []
    monkeypatch.setattr(core, "read_model", lambda path, own=core.read_model: read.append(path) or own(path))

    def run():
        read.clear()
        model = kinelens.load(video_bundle, backend="openvino", precision="fp32")
        return model(new_clip).timeline.log_odds.tolist(), len(read)

    first, graphs = run()
    assert graphs == 3 and run() == (first, 0)
    next(tmp_path.glob("openvino/*.blob")).write_bytes(b"spoilt")
    assert run() == (first, 1)


def test_a_released_bundle_runs_on_openvino_and_builds(cli, tmp_path):
    released = shutil.copytree(
        Path(__file__).parents[1] / "locate/released/bundle-format-2", tmp_path / "old"
    )
    assert cli("verify", released, "--backend", "openvino")[0] == 0
    assert cli("build", released, "-o", tmp_path, "--compute-capability", 8.6)[0] == 0
