"""The grid of an xlsx workbook's one sheet of data."""

import itertools
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl

from .grid import Grid, as_cell, collect, parsing
from .numerals import Cell


def read_workbook(path: Path, sheet: str | None) -> Grid:
    grids: dict[str, Grid] = {}
    uncomputed: dict[str, list[str]] = {}
    with open_workbook(path) as book:
        for page in book.worksheets:
            if page.title == sheet or (sheet is None and page.sheet_state == "visible"):
                with closing(_results(path, page.title)) as results:
                    rows = _rows(page, results, uncomputed.setdefault(page.title, []))
                    grids[page.title] = collect(path, rows)
    if len(grids) > 1:
        grids = {title: grid for title, grid in grids.items() if _holds_table(grid)}
    if len(grids) != 1:
        raise ValueError(f"{path}: choose one of {', '.join(book.sheetnames)} with --sheet")
    ((title, grid),) = grids.items()
    if uncomputed[title]:
        raise ValueError(
            f"{path}, cell {uncomputed[title][0]} holds a formula without its result; "
            "open the file in a spreadsheet and save it"
        )
    return grid


@contextmanager
def open_workbook(path: Path, *, results: bool = False) -> Iterator[Any]:
    """A workbook that shows either its formulas or their `results`; openpyxl cannot do both."""
    with path.open("rb") as file, warnings.catch_warnings(), parsing(path, "xlsx"):
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not read
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=results)) as book:
            for page in book.worksheets:
                page.reset_dimensions()  # some writers record them wrongly
            yield book


def _results(path: Path, title: str) -> Generator[Any]:
    """The sheet's rows with results for formulas. Nothing is read until one is asked for."""
    with open_workbook(path, results=True) as book:
        yield from book[title].rows


def _rows(
    page: Any, results: Iterator[Any], uncomputed: list[str]
) -> Iterator[tuple[int, list[Cell]]]:
    """The numbered rows. Lists in `uncomputed` the formulas that were saved without a result."""
    passed = 0
    for line, written in enumerate(page.rows, 1):
        row = written
        if formulas := [k for k, cell in enumerate(written) if cell.data_type == "f"]:
            row, passed = next(itertools.islice(results, line - passed - 1, None)), line
            # The result "" has no value either, but is typed as text.
            blank = (row[k] for k in formulas if row[k].value is None)
            uncomputed += [cell.coordinate for cell in blank if cell.data_type == "n"]
        yield line, [_as_in_csv(cell.value) for cell in row]


def _as_in_csv(value: object) -> Cell:
    return str(value).upper() if isinstance(value, bool) else as_cell(value)


def _holds_table(grid: Grid) -> bool:
    """Tells a sheet of data from a sheet of notes."""
    wide_rows = np.count_nonzero(np.count_nonzero(grid.codes, axis=1) > 1)
    return bool(wide_rows > 1) and not np.isnan(grid.numbers).all()
