"""The footage and the models that the benchmarks of live sources share."""

import subprocess
from pathlib import Path

import kinelens
from benchmarks import places

SCRATCH = places.SCRATCH / "live"
LOBBY = next((places.DATA / "lobby-video").glob("*.mp4"), Path())
FIR = places.DATA / "fir-overhead"
SPLIT_SECONDS = 70
VISITS = [(74.5, 86.9), (92.1, 119.8), (123.6, 136.0)]
"""After the split. They are model-labelled, by frame difference."""
PHRASE = "a person"


def converted(name: str, source: Path, *options: str) -> Path:
    if not (path := SCRATCH / name).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        command = [
            "ffmpeg",
            "-v",
            "error",
            "-stream_loop",
            "-1",
            "-i",
            str(source),
            *options,
            "-an",
            "-preset",
            "veryfast",
        ]
        subprocess.run([*command, str(path)], check=True)
    return path


def taught(name: str, media: Path, **options: object) -> Path:
    """In int8 for CPUs, and in fp32."""
    if not (bundle := SCRATCH / f"{name}.kinelens").exists():
        kinelens.train(
            "locate", None, SCRATCH / name, from_words=[PHRASE], media=media, progress=True, **options
        )
        kinelens.export(SCRATCH / name, bundle, precision=["fp32", "int8"], device="cpu", progress=True)
    return bundle


def lobby_model(**options: object) -> Path:
    first = converted("lobby/first.mp4", LOBBY, "-t", str(SPLIT_SECONDS), "-crf", "18")
    return taught("-".join(["lobby-model", *options]), first.parent, **options)


def light_localizer() -> Path:
    """As trained from annotations, on frames and their differences, with a delay of one second."""
    return lobby_model(max_delay=1, input_kind="frames-and-differences")
