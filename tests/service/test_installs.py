"""`make install-check`: fresh environments outside the checkout, with no torch and no CUDA toolkit."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kinelens
from tests.find.scenes import film, picture
from tests.locate.synthetic import timeline
from tests.service.released import BUNDLES, ROOT

pytestmark = pytest.mark.install

RUNS = [
    ("find", "clip.mp4"),
    ("locate", "rows.npy"),
    *((task, source) for task in ("people", "events", "saliency") for source in ("photo.jpg", "clip.mp4")),
]
IN_PYTHON = """
import importlib.util, json, pickle, sys, kinelens
assert kinelens.__file__.startswith(sys.prefix) and not importlib.util.find_spec("torch")
assert kinelens.ops.build_info().cuda_architectures == ()
model = pickle.loads(pickle.dumps(kinelens.load(sys.argv[1], precision="fp32")))
result = model(sys.argv[2], **json.loads(sys.argv[3]))
result.save("report.html")
print(json.dumps([model.backend, result.to_dict()]))
"""


@dataclass
class Environment:
    folder: Path
    work: Path

    def run(self, program, *arguments, status=0):
        variables = {name: value for name, value in os.environ.items() if not re.match("PYTHON|CUDA", name)}
        places = [*os.get_exec_path(), "/usr/local/cuda/bin", "/opt/cuda/bin"]
        hidden = ";".join(place for place in places if Path(place, "nvcc").exists())
        variables |= {"CMAKE_ARGS": f"-DCMAKE_IGNORE_PATH={hidden}", "KINELENS_CUDA": "auto"}
        command = [self.folder / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=self.work, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def install(self, *requirements):
        self.run("python", "-m", "pip", "install", *requirements)

    def megabytes(self):
        files = (path for path in self.folder.rglob("*") if path.is_file() and not path.is_symlink())
        return sum(path.stat().st_size for path in files) / 1e6


@pytest.fixture(scope="module", params=os.environ.get("PYTHONS", sys.executable).split())
def python(request):
    return request.param


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    for name, bundle in BUNDLES.items():
        shutil.copytree(bundle, folder / f"{name}.kinelens")
    film(folder / "clip.mp4", 4, [(1, 3, "red")])
    Image.fromarray(picture("blue")).save(folder / "photo.jpg")
    np.save(folder / "rows.npy", timeline(100)[0])
    shutil.copy(Path(__file__).with_name("typed_use.py"), folder)
    return folder


def new_environment(python, folder, work):
    subprocess.run([python, "-m", "venv", folder], check=True)
    return Environment(folder, work)


@pytest.fixture
def fresh(python, work, tmp_path):
    yield new_environment(python, tmp_path / "venv", work)
    shutil.rmtree(tmp_path / "venv")


@pytest.fixture(scope="module")
def wheel(python, work, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    builder = new_environment(python, folder / "venv", work)
    builder.run("python", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def assert_alike(ours, theirs):
    """Another PyAV or Pillow may round a pixel otherwise."""
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours == (pytest.approx(theirs, rel=0.02, abs=0.02) if isinstance(theirs, float) else theirs)


def assert_runs_bundles(environment, backend, runs=RUNS):
    for name, source in runs:
        bundle, path = f"{name}.kinelens", str(environment.work / source)
        # The tiny detector is sure of nobody.
        options, flags = ({"min_score": 0}, ["--min-score", "0"]) if name == "people" else ({}, [])
        wanted = kinelens.load(BUNDLES[name], backend="onnxruntime")(path, **options).to_dict()
        printed = environment.run(
            "kinelens", "run", bundle, path, "--json", "--precision=fp32", *flags
        ).stdout
        assert_alike(json.loads(printed), wanted)
        printed = environment.run("python", "-c", IN_PYTHON, bundle, path, json.dumps(options)).stdout
        used, result = json.loads(printed)
        assert used == backend
        assert_alike(result, wanted)


def test_the_wheel_is_small_and_runs_every_task(python, wheel, fresh):
    empty = fresh.megabytes()
    fresh.install(wheel)
    base = fresh.megabytes() - empty
    refusal = fresh.run("kinelens", "run", "find.kinelens", "clip.mp4", status=1).stderr
    assert "[cpu]" in refusal and "Traceback" not in refusal
    fresh.install(f"{wheel}[cpu]")
    sizes = {"wheel": wheel.stat().st_size / 1e6, "base": base, "with cpu": fresh.megabytes() - empty}
    print(f"\n{python}, MB:", ", ".join(f"{name} {size:.1f}" for name, size in sizes.items()))
    assert_runs_bundles(fresh, "onnxruntime")
    # Nearly all of the base is PyAV, numpy and Pillow, so its bound only tells of a heavy new dependency.
    assert sizes["wheel"] < 3 and base < 240


def test_the_wheel_carries_its_types(wheel, fresh):
    held = set(zipfile.ZipFile(wheel).namelist())
    assert {"kinelens/py.typed", "kinelens_export/py.typed", "kinelens/_kernels.pyi"} <= held
    fresh.install(wheel, "mypy")
    fresh.run("mypy", "--strict", "--cache-dir", fresh.folder / "cache", "typed_use.py")


def test_an_install_from_git_runs_every_task(fresh):
    # The pip that comes with Python 3.10 takes an address without a host for a path.
    fresh.install(f"kinelens[cpu] @ git+file://localhost{ROOT}")
    assert_runs_bundles(fresh, "onnxruntime")


def test_the_oldest_dependencies_run_every_task(wheel, fresh):
    if "Python 3.10." not in fresh.run("python", "--version").stdout:
        pytest.skip("the oldest releases have wheels only for the oldest Python")
    floors = [line for line in metadata.requires("kinelens") if ";" not in line or line.endswith('"cpu"')]
    fresh.install(f"{wheel}[cpu]", *(line.partition(";")[0].replace(">=", "==") for line in floors))
    assert fresh.run("python", "-c", "import numpy; print(numpy.__version__)").stdout.startswith("1.")
    assert_runs_bundles(fresh, "onnxruntime")


def test_openvino_needs_no_onnxruntime(python, wheel, fresh):
    empty = fresh.megabytes()
    fresh.install(f"{wheel}[openvino]")
    print(f"\n{python}, MB: with openvino {fresh.megabytes() - empty:.1f}")
    fresh.run("python", "-c", "import onnxruntime", status=1)
    # That bundle is older than the OpenVINO back end, and names only ONNX Runtime.
    assert_runs_bundles(fresh, "openvino", [run for run in RUNS if run[0] != "find"])
