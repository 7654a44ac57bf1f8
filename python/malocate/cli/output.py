"""What commands print. Results go to standard output, everything else to standard error."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np


class Exit(IntEnum):
    """Exit codes. Code 2, for a malformed command line, comes from argparse."""

    OK = 0
    #: The machine failed: disk, memory, permissions or a missing package.
    FAILURE = 1
    BAD_INPUT = 3
    #: The study file is damaged, foreign or too new.
    BAD_STUDY = 4
    #: The input contradicts what the study holds, or an output would overwrite work.
    CONFLICT = 5
    #: No cell is left to ask for, or none is pending.
    NOTHING_LEFT = 6
    INTERRUPTED = 130


class ConflictError(ValueError):
    """Ends a command with `Exit.CONFLICT`."""


def note(message: str) -> None:
    print(_printable(message), file=sys.stderr)


def print_json(result: object) -> None:
    """Prints strict JSON, in which a number that is infinite or unknown is null."""
    print(json.dumps(_jsonable(result), indent=2, allow_nan=False))


def print_table(records: Sequence[Mapping[str, object]]) -> None:
    """Prints records under their keys, text to the left and numbers to the right."""
    columns = []
    for key in records[0] if records else ():
        cells = [key.replace("_", " "), *(format_value(record[key]) for record in records)]
        width = max(map(len, cells))
        is_text = all(isinstance(record[key], str) for record in records)
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def abridged(labels: Sequence[str]) -> str:
    return ", ".join(labels if len(labels) <= 5 else [*labels[:3], "…", labels[-1]])


def format_value(value: object) -> str:
    """Counts in full, other numbers to three digits, and a dash for what is unknown."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
    return "-" if value is None or isinstance(value, float) else _printable(str(value))


def _printable(text: str) -> str:
    """Labels come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
