"""The cells of a text file, a workbook or a Parquet file, before any meaning is given to them."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices
from .numerals import Cell


class Cells(Protocol):
    def __getitem__(self, code: int, /) -> Cell: ...


@dataclass(frozen=True)
class Grid:
    """Each distinct cell is stored once, so that it is parsed once."""

    #: The distinct cells; the first is the empty one.
    cells: Cells
    #: Their values where they are plainly written numbers, else NaN.
    numbers: Floats
    #: For each row and column, a position in `cells`.
    codes: NDArray[np.int32]
    #: For each row, its line in the file.
    lines: Indices
    delimiter: str | None = None
    #: The columns' names, in a format that stores them apart from the rows.
    names: list[str] | None = None
    #: How many leading columns the file itself declares to be row labels.
    index_width: int = 0


@contextmanager
def parsing(path: Path, form: str) -> Iterator[None]:
    """Turns whatever a library raises about a malformed file into one kind of error."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is not a readable {form} file: {error}") from None


def as_cell(value: object) -> Cell:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)
