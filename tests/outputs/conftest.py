"""A folder to work in, with a small model and annotated media for each task."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.find.colour_bundle import write_colour_bundle
from tests.find.scenes import film
from tests.people.figures import scene

TESTS = Path(__file__).parents[1]
RELEASED = {
    "people.kinelens": "people/released/bundle-format-3",
    "events.kinelens": "events/released/bundle-format-4",
    "saliency.kinelens": "saliency/released/bundle-format-4",
    "checkpoint": "locate/released/checkpoint-format-1",
}
TEXTS = {
    "locate.csv": "video,start,end,label\nclip.mp4,0,1,red\nclip.mp4,1,2,blue\n",
    "found.csv": "video,start,end,label,score\nclip.mp4,0,1,red,0.9\n",
    "people.csv": "image,x0,y0,x1,y1,action\n0.png,0,0,50,90,waving\n1.png,0,0,50,90,sitting\n",
    "events.csv": "image,event\n0.png,green fair\n1.png,red parade\n",
    "gaze/fixations.csv": "image,x,y\n0.png,20,30\n0.png,25,30\n1.png,90,60\n",
    "boxes.json": '{"0.png": [[0, 0, 50, 90]]}',
}


@pytest.fixture(scope="session")
def _furnished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("furnished")
    (folder / "gaze").mkdir()
    write_colour_bundle(folder / "locate.kinelens")
    film(folder / "clip.mp4", 2, [(0, 1, "red"), (1, 2, "blue")], rate=5)
    for name, source in RELEASED.items():
        shutil.copytree(TESTS / source, folder / name)
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    for seed in range(2):
        for place in (folder, folder / "gaze"):
            Image.fromarray(scene(seed)[0]).save(place / f"{seed}.png")
    return folder


@pytest.fixture
def desk(_furnished, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(_furnished, tmp_path / "desk"))
    return folder


@pytest.fixture
def contents():
    """Everything below a folder, hidden or not."""
    return lambda folder: {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }
