"""Tells live sources from files, and keeps their passwords out of every message."""

import os
import re
from pathlib import Path

STANDARD_INPUT = "-"
_NAMED = re.compile(r"([\w.-]+)=(\w{2,}://.*|/dev/.*|-)", re.DOTALL)
_URL = re.compile(r"(\w{2,})://")
_URL_IN_TEXT = re.compile(r"\b\w{2,}:/+\S+")
_SECRET = re.compile(r"((?:pass\w*|pwd|token|key|secret|auth\w*|sig\w*)=)[^&]*", re.IGNORECASE)


def scheme_of(source: object) -> str | None:
    return found[1].lower() if isinstance(source, str) and (found := _URL.match(source)) else None


def named(argument: str) -> tuple[str | None, str]:
    """On the command line, door=rtsp://... gives a source its name."""
    return (found[1], found[2]) if (found := _NAMED.fullmatch(argument)) else (None, argument)


def is_live(source: object) -> bool:
    """Whether this names a URL, a camera or a pipe."""
    if not isinstance(source, str | os.PathLike):
        return False
    if scheme_of(source) or source == STANDARD_INPUT:
        return True
    path = Path(source).expanduser()
    return os.path.exists(path) and (path.is_fifo() or path.is_char_device())  # noqa: PTH110 (a long name)


def without_secrets(url: str) -> str:
    """People do not escape their passwords, so all goes that comes before the last @."""
    return _SECRET.sub(r"\1***", re.sub(r"(:/+).*@", r"\1", url, count=1, flags=re.DOTALL))


def redacted(text: str) -> str:
    return _URL_IN_TEXT.sub(lambda found: without_secrets(found[0]), text)
