"""Recognising a sheet that `study ask` wrote, without reading all of it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .grid import parsing
from .writing import MATRIX_FORMATS

# Room for titles above the header.
_TOP_ROWS = 20
_TOP_BYTES = 1 << 16


def is_answer_sheet(path: Path) -> bool:
    """Whether the file has the columns `request` and `item`."""
    if not path.is_file() or path.suffix.lower() in MATRIX_FORMATS:
        return False
    try:
        rows = _top_rows(path)
    except ValueError:
        return False
    return any({"request", "item"} <= {str(c).strip(' "').casefold() for c in row} for row in rows)


def _top_rows(path: Path) -> Iterable[Sequence[object]]:
    if path.suffix.lower() == ".xlsx":
        from .workbook import read_pages

        grids = (grid for grid, _ in read_pages(path))
        return [[g.cells[code] for code in row] for g in grids for row in g.codes[:_TOP_ROWS]]
    with path.open("rb") as file:
        if path.suffix.lower() == ".parquet":
            import pyarrow.parquet

            with parsing(path, "Parquet"):
                return [pyarrow.parquet.read_schema(file).names]
        # The two names are ASCII, so this finds them however the sheet was encoded.
        text = file.read(_TOP_BYTES).decode("ascii", "ignore").replace("\0", "")
    return [re.split(r"[,;|\t]", line) for line in text.splitlines()[:_TOP_ROWS]]
