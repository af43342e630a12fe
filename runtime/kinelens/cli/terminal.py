"""Results go to standard output, and complaints to standard error."""

import os
import sys

from kinelens.addresses import redacted
from kinelens.files import WriteError
from kinelens.formats import printable
from kinelens.progress import emit


def show(text: str) -> None:
    try:
        emit(text, sys.stdout)
    except OSError as error:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise WriteError(error.errno, error.strerror, "standard output") from None


def show_lines(*lines: str) -> None:
    show("".join(f"{line}\n" for line in lines))


def complain(message: str) -> None:
    emit("kinelens: " + "\n".join(map(printable, redacted(message).split("\n"))) + "\n", sys.stderr)
