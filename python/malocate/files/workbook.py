"""The grid of an xlsx workbook's one sheet of data."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from .grid import Grid, as_cell, parsing
from .numerals import Cell, plain_number

# Calamine holds the rectangle around a sheet's filled cells, and ends the process if memory runs
# out. We refuse one of more than this many cells that is also this many times too large for them.
_SMALL_AREA, _MOST_CELLS_PER_VALUE = 10**7, 1000
_FILLED_CELL = re.compile(rb"""\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)><(?!/)""")
# A formula, then no value or an empty one. Calamine reads that as an empty cell.
_BARE_FORMULA = re.compile(rb"(?:f>|f [^>]*/>)(?:<(?:\w+:)?v ?(?:/>|></(?:\w+:)?v>))?</(?:\w+:)?c>")


def read_workbook(path: Path, sheet: str | None) -> Grid:
    pages = list(read_pages(path, sheet))
    if len(pages) > 1:
        pages = [(grid, source) for grid, source in pages if _holds_table(grid)]
    if len(pages) != 1:
        titles = CalamineWorkbook.from_path(path).sheet_names
        raise ValueError(f"{path}: choose one of {', '.join(titles)} with --sheet")
    grid, source = pages[0]
    _refuse_bare_formulas(path, source)
    return grid


def read_pages(path: Path, sheet: str | None = None) -> Iterator[tuple[Grid, bytes]]:
    """The sheet of that name, or else each visible one, with its XML."""
    with path.open("rb") as file, parsing(path, "xlsx"):
        book = CalamineWorkbook.from_filelike(file)
        archive = ZipFile(file)
        members = _members(archive)
        for page in book.sheets_metadata:
            is_shown = (page.visible, page.typ) == (
                SheetVisibleEnum.Visible,
                SheetTypeEnum.WorkSheet,
            )
            if page.name == sheet or (sheet is None and is_shown):
                source = archive.read(members[page.name])
                _refuse_strays(page.name, source)
                yield _grid(book.get_sheet_by_name(page.name, load_merged_cells=False)), source


def _members(archive: ZipFile) -> dict[str, str]:
    """Where each sheet's XML lies in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): PurePosixPath("/xl", link.get("Target", "")) for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        sheet.get("name", ""): str(targets[link])[1:]
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _grid(page: Any) -> Grid:
    rows = page.to_python(preserve_errors=True)
    cells = list(itertools.chain.from_iterable(rows))
    # True would pass for the number 1 as a dictionary's key.
    if not set(map(type, cells)) <= {str, float, int}:
        cells = [_as_in_csv(cell) for cell in cells]
    distinct: dict[Cell, int] = defaultdict(itertools.count(1).__next__, {"": 0})
    codes = np.fromiter(map(distinct.__getitem__, cells), np.int32, len(cells))
    numbers = np.fromiter(map(plain_number, distinct), float, len(distinct))
    lines = np.arange(len(rows)) + (page.start[0] + 1 if rows else 0)
    return Grid(list(distinct), numbers, codes.reshape(len(rows), page.width), lines)


def _as_in_csv(value: object) -> Cell:
    if isinstance(value, CellError):
        return value.value
    return str(value).upper() if isinstance(value, bool) else as_cell(value)


def _holds_table(grid: Grid) -> bool:
    """Tells a sheet of data from a sheet of notes."""
    wide_rows = np.count_nonzero(np.count_nonzero(grid.codes, axis=1) > 1)
    return bool(wide_rows > 1) and not np.isnan(grid.numbers).all()


def _refuse_strays(title: str, source: bytes) -> None:
    last_row = re.search(rb"""\br=["'](\d+)""", source[source.rfind(b"row ") :])
    letters = max((n for n in (2, 3) if re.search(rb"""r=["'][A-Z]{%d}""" % n, source)), default=1)
    if last_row and int(last_row[1]) * 26**letters <= _SMALL_AREA:
        return
    cells = _FILLED_CELL.findall(source)
    height = max((int(row) for _, row in cells), default=0)
    column = max({column for column, _ in cells}, key=lambda name: (len(name), name), default=b"")
    width = sum((letter - ord("@")) * 26**k for k, letter in enumerate(reversed(column)))
    if height * width > max(_SMALL_AREA, _MOST_CELLS_PER_VALUE * len(cells)):
        raise ValueError(
            f"sheet {title!r} has only {len(cells):,} values, but they reach column "
            f"{column.decode()} and row {height:,}; delete the stray ones"
        )


def _refuse_bare_formulas(path: Path, source: bytes) -> None:
    for formula in _BARE_FORMULA.finditer(source):
        start = source.rfind(b"c ", 0, source.rfind(b' r="', 0, formula.start()) + 2)
        tag = source[start : source.find(b">", start)].decode()
        if 't="str"' not in tag:  # the result "" has no value either, but is typed as text
            cell = re.search(r'\br="(\w+)', tag)
            raise ValueError(
                f"{path}, cell {cell[1] if cell else '?'} holds a formula without its result; "
                "open the file in a spreadsheet and save it"
            )
