"""A kill or a full disk leaves the old output whole."""

import contextlib
import itertools
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import kinelens
from kinelens import files
from kinelens.cli import main
from tests.find.colour_bundle import write_colour_bundle

KILLED_AT_A_STEP = """
import itertools, os, signal, sys
from kinelens.cli import main

steps = itertools.count()

def die(event, arguments):
    if event in ("os.chmod", "os.rename", "shutil.rmtree") and ".kinelens-" in str(arguments):
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
sys.exit(main(sys.argv[2:]))
"""
ENGINE = "--backend onnxruntime --precision fp32 --threads 1"


@contextlib.contextmanager
def room_for(size):
    """No file can grow past `size`. Python would keep a .pyc that was cut short."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        *(
            (f"run locate.kinelens clip.mp4 {ENGINE} -o", f"o.{kind}")
            for kind in ("json", "csv", "vtt", "mp4")
        ),
        (f"run locate.kinelens clip.mp4 {ENGINE} --submission", "o.json"),
        (f"run events.kinelens 0.png {ENGINE} --report", "o.html"),
        (f"run saliency.kinelens 0.png {ENGINE} --maps", "maps"),
        ("eval found.csv locate.csv -o", "o.csv"),
        ("export people.kinelens -o", "o"),
        ("export locate.kinelens saliency.kinelens -o", "o"),
    ],
)
def test_a_full_disk_is_told_and_changes_nothing(desk, contents, capsys, command, output):
    assert main([*command.split(), output]) == 0
    before, _ = contents(desk), capsys.readouterr()
    with room_for(20):
        status = main([*command.split(), output])
    message = capsys.readouterr().err.splitlines()[-1]
    assert (status, contents(desk)) == (1, before)
    assert message.startswith(f"kinelens: Cannot write {output}") and "Free some space" in message


def test_saving_a_result_on_a_full_disk_is_an_os_error_and_one_of_ours(desk):
    result = kinelens.load("locate.kinelens")("clip.mp4")
    with room_for(20), pytest.raises(OSError, match=r"Cannot write o\.json") as raised:
        result.save("o.json")
    assert isinstance(raised.value, kinelens.KinelensError)


def test_a_full_standard_output_is_not_blamed_on_a_file(desk):
    command = [sys.executable, "-m", "kinelens", "eval", "found.csv", "locate.csv", "-o", "o.json"]
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    (message,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and "Cannot write standard output: No space" in message


@pytest.mark.parametrize(
    "command", ["export locate.kinelens -o out/o", "eval found.csv locate.csv -o out/o.csv"]
)
def test_a_kill_leaves_the_old_or_the_new_and_the_next_run_tidies_up(desk, contents, command):
    def visible():
        return {name: content for name, content in contents(desk / "out").items() if name[0] != "."}

    write_colour_bundle(desk / "out" / "o", ["old", "older"])
    (desk / "out" / "o.csv").write_text("old")
    old, seen = visible(), []
    for step in itertools.count():
        killed = [sys.executable, "-c", KILLED_AT_A_STEP, str(step), *command.split()]
        if (status := subprocess.run(killed, capture_output=True, check=False).returncode) == 0:
            break
        assert status == -signal.SIGKILL
        assert 1 <= len(list((desk / "out").glob(".*"))) <= 2
        seen.append(visible())
    assert seen[0] == old != visible() == contents(desk / "out")
    assert all(state in (old, visible()) for state in seen)


def test_a_write_in_progress_is_not_swept_away(tmp_path):
    with files.staged_folder(tmp_path / "a") as folder, files.staged_file(tmp_path / "b") as file:
        (folder / "part").write_text("a")
        with files.staged_folder(tmp_path / "c"):
            file.write(b"b")
    assert [(tmp_path / name).read_text() for name in ("a/part", "b")] == ["a", "b"]


@pytest.mark.parametrize("failing_rename", [0, 1, None])
def test_a_folder_is_replaced_where_two_cannot_be_exchanged(tmp_path, monkeypatch, contents, failing_rename):
    steps = itertools.count()

    def rename(source, target):
        if next(steps) == failing_rename:
            raise KeyboardInterrupt
        shutil.move(source, target)

    (tmp_path / "o").mkdir(0o700)
    (tmp_path / "o" / "part").write_text("old")
    monkeypatch.setattr(files, "_exchanged", lambda *_: False)
    monkeypatch.setattr(Path, "rename", rename)
    with contextlib.suppress(KeyboardInterrupt), files.staged_folder(tmp_path / "o") as folder:
        (folder / "part").write_text("new")
    assert contents(tmp_path) == {"o": False, "o/part": b"new" if failing_rename is None else b"old"}
    assert (tmp_path / "o").stat().st_mode & 0o777 == 0o700
