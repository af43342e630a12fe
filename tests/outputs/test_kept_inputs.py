"""No output takes the place of an input, of a model's file, or of another output."""

import json
import os
import shutil
from pathlib import Path

import pytest

LINKS = {
    "to-clip.mp4": "clip.mp4",
    "to-clip.json": "clip.mp4",
    "to-photo.html": "0.png",
    "to-graph.json": "locate.kinelens/head.onnx",
    "to-manifest.json": "locate.kinelens/manifest.json",
    "to-page.csv": "page.html",
    "to-people": "people.kinelens",
}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("run locate.kinelens clip.mp4 -o to-clip.mp4", "also an input"),
        ("run locate.kinelens clip.mp4 -o twin.mp4", "also an input"),
        ("run locate.kinelens ~/clip.mp4 -o gaze/../clip.mp4", "also an input"),
        ("find ~/clip.mp4 red --model locate.kinelens -o clip.mp4", "also an input"),
        ("run people.kinelens 0.png --boxes boxes.json -o boxes.json", "also an input"),
        ("run locate.kinelens clip.mp4 -o locate.kinelens/manifest.json", "belongs to a bundle"),
        ("run locate.kinelens clip.mp4 --submission to-manifest.json", "belongs to a bundle"),
        ("run locate.kinelens clip.mp4 -o checkpoint/config.json", "belongs to a bundle"),
        ("run locate.kinelens clip.mp4 -o to-graph.json", "another kind of file"),
        ("run locate.kinelens clip.mp4 -o pipe.json", "not a plain file"),
        ("run locate.kinelens clip.mp4 -o page.html --report gaze/../page.html", "two outputs"),
        ("run locate.kinelens clip.mp4 -o to-page.csv --report page.html", "two outputs"),
        ("run locate.kinelens clip.mp4 -o o.json --submission O.json", "two outputs"),
        ("run saliency.kinelens 0.png -o o.json --maps o.json", "two outputs"),
        ("run saliency.kinelens 0.png --maps gaze", "not a map"),
        ("bench people.kinelens 0.png --boxes boxes.json -o boxes.json", "also an input"),
        ("bench locate.kinelens clip.mp4 -o to-manifest.json", "belongs to a bundle"),
        ("eval found.csv locate.csv -o found.csv", "also an input"),
        ("eval locate.kinelens ~/locate.csv -o locate.csv", "also an input"),
        ("eval saliency.kinelens gaze -o gaze/fixations.csv", "also an input"),
        ("eval locate.kinelens locate.csv -o locate.kinelens/manifest.json", "belongs to a bundle"),
        ("eval locate.kinelens locate.csv -o to-clip.json", "another kind of file"),
        ("eval events.kinelens events.csv --report to-photo.html", "another kind of file"),
        ("export people.kinelens -o to-people", "being read"),
        ("export locate.kinelens to-people -o people.kinelens", "being read"),
        ("export spare --detector people.kinelens -o to-people", "being read"),
        ("export locate.kinelens spare --detector people.kinelens -o to-people", "being read"),
        ("export checkpoint -o checkpoint", "not a bundle"),
        ("describe locate red --model locate.kinelens -o locate.kinelens", "being read"),
        ("train locate locate.csv -o gaze", "not a checkpoint"),
        ("build people.kinelens -o to-people", "outside the bundle"),
    ],
)
def test_nothing_is_overwritten(desk, contents, cli, monkeypatch, command, reason):
    monkeypatch.setenv("HOME", str(desk))
    for name, target in LINKS.items():
        Path(name).symlink_to(target)
    os.link("clip.mp4", "twin.mp4")
    os.mkfifo("pipe.json")
    shutil.copytree("people.kinelens", "spare")
    before = contents(desk)
    status, _, messages = cli(*command.split())
    assert status and reason in messages
    assert contents(desk) == before


def test_a_manifest_that_is_no_bundles_may_be_written_again(desk, cli):
    assert [cli("eval", "found.csv", "locate.csv", "-o", "manifest.json")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "inputs",
    [
        ["a/x.jpg", "b/x.jpg", "x.png", "X.JPG", "x.jpg.png"],
        ["a/x.mp4", "b/x.mp4", "x.mov", "x.jpg"],
        ["\u00e9.jpg", "e\u0301.png"],
        ["x.jpg", "link/../x.jpg"],
        ["in", "in/x.mp4", "in/x.maps/000000.000.jpg"],
        ["in", "in/x.jpg", "in/x.png/y.jpg"],
    ],
)
def test_inputs_with_one_name_each_get_their_own_maps(desk, cli, inputs):
    (desk / "a" / "b").mkdir(parents=True)
    Path("link").symlink_to("a/b")
    for path in (Path(name) for name in inputs if name != "in"):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("clip.mp4" if path.suffix in (".mp4", ".mov") else "0.png", path)
    given = ["in"] if "in" in inputs else inputs
    status, output, _ = cli(
        "run", "saliency.kinelens", *given, "--maps", "maps", "--json", "--precision", "fp32"
    )
    results = list(map(json.loads, output.splitlines()))
    told = [seen["saliency"] for result in results for seen in result.get("frames", [result])]
    assert (status, len(results)) == (0, len(set(inputs) - {"in"}))
    assert sorted(told) == sorted(str(path) for path in Path("maps").rglob("*") if path.is_file())
    assert len({name.casefold().replace("e\u0301", "\u00e9") for name in told}) == len(told)


def test_a_map_that_is_an_input_is_not_replaced_by_a_frames(desk, cli):
    assert cli("run", "saliency.kinelens", "clip.mp4", "--maps", "maps")[0] == 0
    before = (earlier := desk / "maps" / "clip.maps" / "000000.000.png").stat().st_ino
    status, _, messages = cli("run", "saliency.kinelens", "clip.mp4", earlier, "--maps", "maps")
    assert (status, "not a map to replace" in messages, earlier.stat().st_ino) == (1, True, before)


def test_a_bundle_does_not_replace_the_working_folder(desk, cli, monkeypatch):
    (desk / "empty").mkdir()
    monkeypatch.chdir("empty")
    status, _, messages = cli("export", "../people.kinelens", "-o", ".")
    assert status and "the working folder" in messages
    assert not any(Path().iterdir())
