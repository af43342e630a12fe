"""`make demo`: searches a sample street clip, or the VIDEO for the comma-separated phrases in FIND."""

import os
import shlex
import sys
from pathlib import Path

from kinelens.cli import main
from kinelens_export.sample_media import sample_clip

SAMPLE_PHRASES = "a man in a suit, a cyclist with a helmet, a parked bicycle"


def demo(video: str, find: str, folder: Path) -> int:
    if video and not find:
        print('Say what to look for, as in: make demo VIDEO=hall.mp4 FIND="a dog, a person"', file=sys.stderr)
        return 2
    folder.mkdir(exist_ok=True)
    if not video:
        video = str(folder / "bikes.mp4")
        Path(video).write_bytes(sample_clip("bikes").read_bytes())
    arguments = [
        "find",
        video,
        *split_phrases(find or SAMPLE_PHRASES),
        "--report",
        str(folder / "report.html"),
    ]
    print("$ kinelens", shlex.join(arguments), file=sys.stderr)
    return main(arguments)


def split_phrases(text: str) -> list[str]:
    """Phrases have commas between them, or each stands in quotes."""
    text = text.strip()
    quoted = text[:1] in "'\"" and text.endswith(text[0])
    parts = shlex.split(text) if quoted else text.split(",")
    return [phrase for part in parts if (phrase := part.strip(" ,"))]


if __name__ == "__main__":
    sys.exit(demo(os.environ.get("VIDEO", ""), os.environ.get("FIND", ""), Path("demo")))
