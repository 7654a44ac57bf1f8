"""Writing a file without risking the one that it replaces."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    target = path.resolve()  # a link keeps pointing at the result
    if target.exists() and not target.is_file():
        with path.open("wb") as file:  # a pipe or a device must not be replaced
            yield file
        return
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        nameless = _nameless_file(target.parent)
        with nameless or draft.open("xb") as file:
            if target.exists():
                os.chmod(file.fileno(), target.stat().st_mode)
            yield file
            file.flush()
            if nameless:
                os.link(_OPEN_FILES / str(file.fileno()), draft, follow_symlinks=True)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _nameless_file(folder: Path) -> IO[bytes] | None:
    """A file that vanishes if the process is killed, where the system offers one."""
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
