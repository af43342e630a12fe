"""Finds the videos, or other inputs, in a folder."""

import os
from pathlib import Path

from kinelens.errors import UsageError

VIDEO_SUFFIXES = (
    *(
        ".mp4",
        ".m4v",
        ".mov",
        ".3gp",
        ".mkv",
        ".webm",
        ".avi",
        ".wmv",
        ".asf",
        ".flv",
        ".ogv",
        ".mxf",
        ".dav",
    ),
    *(
        ".ts",
        ".mts",
        ".m2ts",
        ".mpg",
        ".mpeg",
        ".vob",
        ".h264",
        ".264",
        ".h265",
        ".265",
        ".hevc",
        ".mjpeg",
        ".y4m",
    ),
)
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".tif", ".tiff", ".bmp", ".ppm", ".pgm"),
)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def video_path(source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"A video is given by its path, not as {type(source).__name__}.")
    return Path(source).expanduser()


def visible_in(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def files_in(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Those in a folder and its subfolders, by name, without hidden ones.

    A file, or a folder with none, stands for itself: opening it then gives the right error.
    """
    found = [
        entry
        for entry in (path.rglob("*") if path.is_dir() else ())
        if entry.suffix.lower() in suffixes
        and entry.is_file()
        and not any(part.startswith(".") for part in entry.relative_to(path).parts)
    ]
    return sorted(found) or [path]
