"""Labels and file names stay text in every output."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kinelens.formats import inert

# A formula, a way out of an attribute, a tag, a cue's arrow, and a command for a terminal.
HOSTILE = "=7\"' onx=<x-y>&lt-->\x1b[2J\u202e"
LABELS = ["red", "blue", "waving", "sitting", "hat", "green fair", "red parade"]
MEDIA = ["clip.mp4", "0.png", "1.png"]


@pytest.fixture
def _hostile_desk(desk):
    """Every label, bundle and medium has HOSTILE before its name."""
    for manifest in desk.glob("*.kinelens/manifest.json"):
        text = manifest.read_text()
        for label in LABELS:
            text = text.replace(json.dumps(label), json.dumps(HOSTILE + label))
        manifest.write_text(text)
    for table in desk.rglob("*.csv"):
        rows = list(csv.reader(table.read_text().splitlines()))
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([HOSTILE * (c in LABELS + MEDIA) + c for c in row] for row in rows)
    for path in [path for name in [*MEDIA, "*.kinelens"] for path in desk.rglob(name)]:
        path.rename(path.with_name(HOSTILE + path.name))


@pytest.mark.usefixtures("_hostile_desk")
@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("run ?locate.kinelens ?clip.mp4", "o.csv"),
        ("run ?locate.kinelens ?clip.mp4", "o.vtt"),
        ("run ?people.kinelens ?0.png ?clip.mp4 --min-score 0", "o.csv"),
        ("run ?events.kinelens ?0.png ?clip.mp4", "o.csv"),
        ("run ?saliency.kinelens ?0.png ?clip.mp4 --maps ?maps", "o.csv"),
        ("eval ?locate.kinelens locate.csv", "o.csv"),
        ("eval ?people.kinelens people.csv", "o.csv"),
        ("eval ?events.kinelens events.csv", "o.csv"),
        ("eval ?saliency.kinelens gaze", "o.csv"),
        ("bench ?locate.kinelens ?clip.mp4 --duration 0.1", "o.svg"),
    ],
)
def test_hostile_words_stay_text(cli, command, output):
    words = [word.replace("?", HOSTILE) for word in command.split()]
    status, printed, messages = cli(
        *words, "-o", HOSTILE + output, "--report", "o.html", "--precision", "fp32"
    )
    assert status == 0, messages
    assert "\\x1b" in printed and (printed + messages).replace("\n", "").isprintable()
    saved, page = Path(HOSTILE + output).read_text(), Path("o.html").read_text()
    if output == "o.csv":
        cells = [cell for row in csv.reader(io.StringIO(saved)) for cell in row if "<x-y>" in cell]
        assert cells and not any(cell.startswith("=") for cell in cells)
    for markup in [page] if output == "o.csv" else [page, saved]:
        assert "&lt;x-y&gt;&amp;lt--&gt;\\x1b" in markup
        assert not any(raw in markup for raw in ("<x-y", "\x1b", "\u202e"))
    assert '=7"' not in page and "' onx" not in page


@pytest.mark.parametrize("cell", ["=1", "+1", "-1", "@A", "\tA", "\rA", " \n=1"])
def test_a_cell_that_a_spreadsheet_would_run_is_marked_as_text(cell):
    assert (inert(cell), inert(f"a{cell}")) == (f"'{cell}", f"a{cell}")


def test_a_wrong_call_does_not_echo_commands_to_the_terminal(cli):
    status, _, messages = cli("doctor", HOSTILE)
    assert status == 2 and "\\x1b" in messages and "\x1b" not in messages


def test_a_terminal_that_lacks_a_character_gets_its_code(desk):
    for table in (desk / "found.csv", desk / "locate.csv"):
        table.write_text(table.read_text().replace("red", "\u7ea2"), encoding="utf-8")
    command = [sys.executable, "-m", "kinelens", "eval", "found.csv", "locate.csv"]
    assert b"\\u7ea2" in subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "ascii"})
