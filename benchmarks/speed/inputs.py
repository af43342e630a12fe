"""What `make bench` runs on. No model or setting was fitted to these files."""

import json
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.places import DATA, SCRATCH

FOLDER = SCRATCH / "inputs"
_NASA = DATA / "awkward-videos" / "nasa_13013.mp4"
_AS_A_CAMERA = ("-c:v", "libx264", "-preset", "veryfast", "-bf", "0", "-g", "60", "-b:v", "4M")
_AS_A_PHONE = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "keyint=30:log-level=none")


class Input(NamedTuple):
    path: Path
    """A video, an image, a folder of images, or features."""
    boxes: list[list[float]]
    """The people in each picture."""
    size: tuple[int, int]

    @property
    def is_picture(self) -> bool:
        return self.path.suffix == ".jpg"

    @property
    def files(self) -> list[Path]:
        return sorted(self.path.iterdir()) if self.path.is_dir() else [self.path]

    def boxes_file(self) -> Path:
        path = self.path.with_suffix(".json")
        path.write_text(json.dumps({file.name: self.boxes for file in self.files}), "utf-8")
        return path


def _made(name: str, make: Callable[[Path], object], size: tuple[int, int]) -> Input:
    """With one large person in the middle."""
    if not (path := FOLDER / name).exists():
        (staging := FOLDER / "staging" / name).parent.mkdir(parents=True, exist_ok=True)
        make(staging)
        staging.rename(path)
    return Input(path, [(np.array([0.3, 0.1, 0.7, 0.9]) * np.tile(size, 2)).tolist()], size)


def _filmed(
    sources: Sequence[Path], size: tuple[int, int], seconds: int, codec: Sequence[str], path: Path
) -> None:
    """One after another, at 30 frames a second."""
    fitted = "".join(
        f"[{n}:v:0]fps=30,scale={size[0]}:{size[1]},setsar=1[v{n}];" for n in range(len(sources))
    )
    joined = "".join(f"[v{n}]" for n in range(len(sources))) + f"concat={len(sources)}"
    given = [part for source in sources for part in ("-i", str(source))]
    options = ["-filter_complex", fitted + joined, "-t", str(seconds), "-an", *codec]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *given, *options, str(path)], check=True)


def _video(
    name: str, sources: Sequence[Path], size: tuple[int, int], seconds: int, codec: Sequence[str]
) -> Input:
    return _made(name, partial(_filmed, sources, size, seconds, codec), size)


def clip() -> Input:
    return _video("clip.mp4", [DATA / "awkward-videos" / "hevc.ts"], (1280, 720), 1, ("-c:v", "libx264"))


def minute() -> Input:
    """People who move about in a home, in H.264 as a security camera writes it."""
    homes = sorted((DATA / "gmdcsa24-falls" / "videos").iterdir())
    return _video("minute.mp4", homes, (1920, 1080), 60, _AS_A_CAMERA)


def hour() -> Input:
    from benchmarks.footage import repeat_video  # scripts for photos must not pay for importing PyAV

    return _made("hour.mp4", lambda path: repeat_video(minute().path, path, 3600), (1920, 1080))


def four_k() -> Input:
    return _video("4k.mp4", [_NASA], (3840, 2160), 10, _AS_A_PHONE)


def _athletes() -> list[Path]:
    return sorted((DATA / "lspet" / "images").iterdir())


def _photograph(number: int, size: tuple[int, int], path: Path) -> None:
    """With a sensor's noise, so that a large one is about as large a file as a phone's."""
    pixels = np.asarray(Image.open(_athletes()[number]).convert("RGB").resize(size))
    grain = np.random.default_rng(number).integers(-9, 10, (*size[::-1], 1), np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)


def thumbnail() -> Input:
    return _made("thumbnail.jpg", partial(_photograph, 1, (160, 120)), (160, 120))


def large_photo() -> Input:
    return _made("photo.jpg", partial(_photograph, 2, (4000, 3000)), (4000, 3000))


def album(count: int, size: tuple[int, int]) -> Input:
    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for number in range(count):
            _photograph(3 + number, size, folder / f"{number:03}.jpg")

    return _made(f"{count} of {size[0]}x{size[1]}", make, size)


def group() -> Input:
    """Sixteen boxes that are large enough for the whole picture's map."""
    corners = np.array([(210 * (place % 8) + 40, 520 * (place // 8) + 20) for place in range(16)])
    made = _made("group.jpg", partial(_photograph, 200, (1920, 1080)), (1920, 1080))
    return made._replace(boxes=np.hstack([corners, corners + np.array([340, 500])]).tolist())


def crowd() -> Input:
    """A 4K picture of 100 people, each too small for the whole picture's map."""
    cell = np.array([384, 216])
    corners = cell * np.array([divmod(place, 10) for place in range(100)])

    def make(path: Path) -> None:
        picture = Image.new("RGB", (3840, 2160), "grey")
        for athlete, (x, y) in zip(_athletes()[300:], corners.tolist(), strict=False):
            picture.paste(Image.open(athlete).convert("RGB").resize((200, 200)), (x + 92, y + 8))
        picture.save(path, quality=90)

    boxes = np.tile(corners, 2) + np.array([122, 18, 262, 198])
    return _made("crowd.jpg", make, (3840, 2160))._replace(boxes=boxes.tolist())


def features(minutes: int) -> Input:
    """50 Salads' validation videos, at three rows a second, over and over."""

    def make(path: Path) -> None:
        folder = DATA / "50salads-features" / "fold2"
        videos = json.loads((folder / "annotations.json").read_bytes())["database"]
        unseen = (name for name, video in videos.items() if video["subset"] == "validation")
        rows = np.concatenate([np.load(next(folder.rglob(f"{name}.npy"))) for name in unseen])
        np.save(path, np.resize(rows.astype(np.float32), (180 * minutes, rows.shape[1])))

    return _made(f"{minutes} minutes.npy", make, (0, 0))
