import json
import shutil
from pathlib import Path

import pytest

import kinelens
from kinelens.bundle import Bundle, write_bundle
from kinelens.errors import BundleError
from kinelens.manifest import parse_manifest
from tests.find.colour_bundle import write_colour_bundle
from tests.find.scenes import assert_found


@pytest.fixture
def copy(tmp_path, colour_bundle):
    return shutil.copytree(colour_bundle, tmp_path / "copy")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_the_manifest_survives_a_round_trip(colour_bundle):
    manifest = Bundle.open(colour_bundle).manifest
    assert parse_manifest(manifest.to_json()) == manifest


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.update(format=5), "too new.*Upgrade"),
        (lambda m: m.pop("encoders"), "manifest.encoders is missing"),
        (lambda m: m.update(tasks={}), "it has no task"),
        (lambda m: m["tasks"]["locate"].update(rate="2"), "locate.rate cannot be '2'"),
        (lambda m: m["tasks"]["locate"].update(rate=0), "rate"),
        (lambda m: m["tasks"]["locate"].update(labels=["one"]), "1 labels"),
        (lambda m: m["tasks"]["locate"].update(encoder="other"), "unknown encoder"),
        (lambda m: m["tasks"]["locate"]["arrays"].update(name="../phrases.npz"), "not a plain file name"),
        (lambda m: m["encoders"]["colours"].update(graphs={}), "no graphs"),
        (lambda m: m["encoders"]["colours"].update(preprocessing="crop"), "cannot be 'crop'"),
    ],
)
def test_a_wrong_manifest_is_named(copy, change, reason):
    edit(copy, change)
    with pytest.raises(BundleError, match=reason):
        kinelens.load(copy)


@pytest.mark.parametrize("name", ["manifest.json", "trunk.onnx", "phrases.npz"])
def test_a_truncated_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-5])
    with pytest.raises(BundleError, match=f"damaged.*{name}"):
        kinelens.load(copy)
    (copy / name).unlink()
    with pytest.raises(BundleError, match=name):
        kinelens.load(copy)


def test_a_manifest_saved_again_by_an_editor_opens(copy):
    text = (copy / "manifest.json").read_text()
    (copy / "manifest.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert kinelens.load(copy).labels == ["red", "blue"]


def test_a_bundle_replaces_a_bundle_only_once_it_is_whole(tmp_path, copy):
    with pytest.raises(KeyboardInterrupt), write_bundle(copy) as writer:
        writer.add_arrays("half.npz", {"a": [1]})
        raise KeyboardInterrupt
    assert kinelens.load(copy).labels == ["red", "blue"]
    write_colour_bundle(copy, ["rouge", "bleu"])
    assert kinelens.load(copy).labels == ["rouge", "bleu"]
    assert list(tmp_path.iterdir()) == [copy]


def test_the_users_own_files_are_never_replaced(tmp_path, colour_bundle, copy):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "manifest.json").write_text('{"name": "a web app"}')
    (copy / "notes.txt").write_text("mine")
    for destination in (tmp_path / "site", copy, copy / "notes.txt", colour_bundle):
        with pytest.raises(BundleError, match=r"(?i)choose another name"):
            kinelens.export(colour_bundle, destination)
    assert (copy / "notes.txt").read_text() == "mine"


def test_a_bundle_in_the_first_released_format_still_runs(clip, events):
    """The folder is frozen: never write it again."""
    assert_found(kinelens.load(Path(__file__).parent / "released" / "format-1")(clip), events)
