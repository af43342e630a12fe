"""examples/ray_archive.py, on a local Ray that can reach nothing else."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import kinelens
from tests.find.scenes import film
from tests.service.released import BUNDLES, ROOT

# Namespaces of its own: only loopback exists there, and every process of Ray's ends with the script.
SEALED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
SEALED += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
ON_LOCAL_RAY = """
import runpy, sys, ray
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100_000_000)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def run_example(home, *arguments):
    # Without this file, Ray asks the clouds' metadata services where it is, even with usage reporting off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with tempfile.TemporaryDirectory() as short:  # for the paths of its sockets
        variables = {"HOME": str(home), "RAY_TMPDIR": short, "RAY_USAGE_STATS_ENABLED": "0"}
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on Linux too, this binds it to loopback
        command = [*SEALED, sys.executable, "-c", ON_LOCAL_RAY, ROOT / "examples/ray_archive.py", *arguments]
        options = {"cwd": home, "env": os.environ | variables, "text": True, "timeout": 600}
        return subprocess.run(command, capture_output=True, **options)


def test_an_archive_is_processed_past_a_bad_file(tmp_path, unavailable):
    if not shutil.which("unshare") or subprocess.run([*SEALED, "true"]).returncode:
        unavailable("unshare and ip cannot make a network namespace")
    shutil.copytree(BUNDLES["find"], tmp_path / "colours")
    (archive := tmp_path / "archive/monday").mkdir(parents=True)
    videos = [film(archive / f"{n}.mp4", 3, [(n / 2, 2.5, "red")], rate=5) for n in range(4)]
    videos[0] = videos[0].rename(archive / os.fsdecode(b"caf\xe9.mp4"))
    (archive / "1-bad.mp4").write_text("no video")

    done = run_example(tmp_path, "colours", "archive", "results.jsonl")
    assert done.returncode == 1 and "1 of the files could not be read" in done.stderr, done.stderr
    lines = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    (failed,) = (line for line in lines if "error" in line)
    assert failed["source"] == str(archive / "1-bad.mp4") and len(lines) == 5
    model = kinelens.load(BUNDLES["find"])
    assert all(model(video).segments and model(video).to_dict() in lines for video in videos)
