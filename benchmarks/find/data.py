"""Videos with known events, from the public data in ../shared/data."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from benchmarks.footage import pan_over, write_video
from benchmarks.places import DATA
from kinelens.evaluation.locate.labels import Event

BLOND, PERSON, DOG = "a woman with long blond hair", "a person", "a dog"
# Model-labelled, by frame difference.
_LOBBY_VISITS = [(6.1, 19.7), (22.8, 44.9), (50.3, 69.7), (74.5, 86.9), (92.1, 119.8), (123.6, 136.0)]
_SPLICE_RATE = 25


@dataclass(frozen=True)
class Case:
    path: Path
    phrases: list[str]
    truth: list[Event]


def lobby() -> Case:
    path = DATA / "lobby-video" / "one-by-one-person-detection.mp4"
    visits = {PERSON: _LOBBY_VISITS, BLOND: [_LOBBY_VISITS[0], _LOBBY_VISITS[2]]}
    truth = [Event(path.name, label, *visit) for label, times in visits.items() for visit in times]
    return Case(path, [BLOND, PERSON, DOG], truth)


def falls() -> list[Case]:
    folder = DATA / "gmdcsa24-falls"
    annotations = json.loads((folder / "annotations.json").read_text(encoding="utf-8"))
    return [
        Case(
            folder / "videos" / f"{name}.mp4",
            annotations["classes"],
            [Event(f"{name}.mp4", a["label"], *a["segment"]) for a in video["annotations"]],
        )
        for name, video in annotations["database"].items()
    ]


def stanford40_photos() -> dict[str, list[Path]]:
    """The test part, by phrase."""
    photos: dict[str, list[Path]] = {}
    for name in sorted(
        (DATA / "stanford40" / "ImageSplits" / "test.txt").read_text(encoding="utf-8").split()
    ):
        phrase = "a person " + name.rsplit("_", 1)[0].replace("_", " ")
        photos.setdefault(phrase, []).append(DATA / "stanford40" / "JPEGImages" / name)
    return photos


def wider_events_photos() -> dict[str, list[Path]]:
    """The test part, by phrase."""
    folders = sorted((DATA / "wider-events" / "test").iterdir())
    return {f.name.split("--")[1].replace("_", " ").lower(): sorted(f.glob("*.jpg")) for f in folders}


def splice(
    path: Path,
    photos: dict[str, list[Path]],
    shots: int,
    seed: int,
    seconds: tuple[float, float] = (2, 5),
    size: tuple[int, int] = (448, 336),
) -> Case:
    """Pans over one photo of each of `shots` classes. The phrases are all classes, so most are absent."""
    chance = random.Random(seed)
    truth, plan, frames = [], [], 0
    for phrase in chance.sample(sorted(photos), shots):
        count = round(chance.uniform(*seconds) * _SPLICE_RATE)
        plan.append((chance.choice(photos[phrase]), count))
        truth.append(Event(path.name, phrase, frames / _SPLICE_RATE, (frames + count) / _SPLICE_RATE))
        frames += count
    write_video(
        path, (frame for photo, count in plan for frame in pan_over(photo, count, size)), _SPLICE_RATE
    )
    return Case(path, sorted(photos), truth)
