"""The `kinelens` command. Results go to standard output; progress and messages go to standard error."""

import io
import sys
import warnings
from collections.abc import Sequence

from kinelens.cli.parser import build_parser
from kinelens.errors import KinelensError, UsageError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, 1 if any input failed, or 2 for a wrong call."""
    arguments = build_parser().parse_args(argv)
    # Imported here, so that --help and a wrong call answer at once.
    from kinelens.cli.commands import COMMANDS
    from kinelens.cli.terminal import complain

    if (command := COMMANDS.get(arguments.command)) is None:
        from kinelens.cli import tools

        command = tools.COMMANDS[arguments.command]
    # Pillow remarks on large images and odd metadata, and reads them all the same.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return command(arguments)
    except KinelensError as error:
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # the reader has gone, as with `| head`
        return 1
    except OSError as error:
        complain(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
