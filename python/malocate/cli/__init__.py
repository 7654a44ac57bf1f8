"""The `malocate` command.

Each command is a module with a function `register(commands)`, which calls `add_command`.
"""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..study import StudyFileError
from . import complete, demo, info, replay, study
from .output import ConflictError, Exit, note

_COMMANDS = (demo, replay, complete, study, info)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit code. Failures become one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any label, on any terminal
    args = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"malocate: warning: {message}")
            code = args.run(args) or Exit.OK
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return _fail("interrupted", Exit.INTERRUPTED)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would fail again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILURE
    except FileExistsError as error:
        return _fail(_explain(error), Exit.CONFLICT)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        return _fail(_explain(error), Exit.BAD_INPUT)
    except OSError as error:
        return _fail(_explain(error), Exit.FAILURE)
    except MemoryError:
        return _fail("out of memory", Exit.FAILURE)
    except ImportError as error:
        return _fail(str(error), Exit.FAILURE)
    except StudyFileError as error:
        return _fail(str(error), Exit.BAD_STUDY)
    except ConflictError as error:
        return _fail(str(error), Exit.CONFLICT)
    except (ValueError, TypeError) as error:
        return _fail(str(error), Exit.BAD_INPUT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="malocate",
        description="Complete several matrices from one budget of measurements.",
        epilog="Run 'malocate COMMAND --help' for a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"malocate {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        module.register(commands)
    return parser


def _explain(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def _fail(message: str, code: Exit) -> Exit:
    note("malocate: error: " + " ".join(message.splitlines()))
    return code
