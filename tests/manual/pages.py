"""The manual's pages, and the fenced blocks in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
SLOW = "slow"
_FENCED = re.compile(r"^(?:<!-- ([^\n]*) -->\n)? *```([^\n]*)\n(.*?)^ *```$", re.M | re.S)
_SHELL_OPERATORS = ("|", ">", ">>")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    mark: str | None
    """The comment on the line above it."""
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks_in(text, page=""):
    return [
        Block(page, text.count("\n", 0, found.start(2)) + 1, *found.groups())
        for found in _FENCED.finditer(text)
    ]


def blocks_of(page):
    return blocks_in(PAGES[page].read_text(encoding="utf-8"), page)


def prose_of(path):
    return _FENCED.sub("", path.read_text(encoding="utf-8"))


def programs_in(command):
    """The words of each program in a pipeline, without its redirection."""
    programs, words = [[]], iter(command)
    for word in words:
        if word == "|":
            programs.append([])
        elif word in _SHELL_OPERATORS:
            next(words)
        else:
            programs[-1].append(word)
    return programs


def for_a_shell(command):
    return " ".join(word if word in _SHELL_OPERATORS else shlex.quote(word) for word in command)
