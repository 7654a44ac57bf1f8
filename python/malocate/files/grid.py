"""The cells of a text file, a workbook or a Parquet file, before any meaning is given to them."""

import csv
import datetime
import itertools
import warnings
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Indices
from .numerals import Cell
from .options import ReadOptions

# In order of preference: where commas split the lines as well as another mark, they are decimal.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 50


@dataclass(frozen=True)
class Grid:
    """Each distinct cell is stored once, so that it is parsed once."""

    #: The distinct cells; the first is the empty one.
    cells: list[Cell]
    #: For each row and column, a position in `cells`.
    codes: NDArray[np.int32]
    #: For each row, its line in the file.
    lines: Indices
    delimiter: str | None = None
    #: True where the format itself says that the first row names the columns.
    named: bool = False


def read_grid(path: Path, options: ReadOptions) -> Grid:
    suffix = path.suffix.lower()
    if suffix in {".xlsx", ".xlsm"}:
        return _read_workbook(path, options.sheet)
    if suffix in {".parquet", ".pq"}:
        return _read_parquet(path)
    if suffix in {".xls", ".ods", ".numbers"}:
        raise ValueError(f"{path}: {suffix} files are not supported; save it as .xlsx or .csv")
    return _read_text(path, options)


@contextmanager
def parsing(path: Path, form: str) -> Iterator[None]:
    """Turns whatever a library raises about a malformed file into one kind of error."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is not a readable {form} file: {error}") from None


def _read_text(path: Path, options: ReadOptions) -> Grid:
    try:
        with path.open(encoding=options.encoding or "utf-8-sig", newline="") as file:
            sample = list(itertools.islice(file, _SAMPLE_LINES))
            delimiter = options.delimiter or _find_delimiter(sample)
            lines: Iterable[str] = itertools.chain(sample, file)
            if delimiter == " ":
                lines = (line.strip() + "\n" for line in lines)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            rows = (
                (reader.line_num, row) for row in reader if len(row) > 1 or "".join(row).strip()
            )
            return _collect(path, rows, delimiter)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.encoding or 'UTF-8'} text; save it as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {options.encoding} is not a known encoding") from None
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: a quote is misplaced: {error}") from None


def _find_delimiter(sample: list[str]) -> str:
    """The mark that splits the most lines into equally many fields."""

    def agreement(delimiter: str) -> int:
        # Line by line, so that a quote which this delimiter leaves open swallows nothing.
        rows = (next(csv.reader([line[:10_000]], delimiter=delimiter)) for line in sample)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else " "


def _read_workbook(path: Path, sheet: str | None) -> Grid:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not read
        with parsing(path, "xlsx"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            grids = {}
            with closing(book):
                for page in book.worksheets:
                    if page.title == sheet or (sheet is None and page.sheet_state == "visible"):
                        page.reset_dimensions()  # some writers record them wrongly
                        rows = (list(map(_typed, row)) for row in page.values)
                        grids[page.title] = _collect(path, enumerate(rows, 1))
    if len(grids) > 1:
        grids = {title: grid for title, grid in grids.items() if _holds_table(grid)}
    if len(grids) != 1:
        raise ValueError(f"{path}: choose one of {', '.join(book.sheetnames)} with --sheet")
    return next(iter(grids.values()))


def _holds_table(grid: Grid) -> bool:
    """Tells a sheet of data from a sheet of notes."""
    wide_rows = np.count_nonzero(np.count_nonzero(grid.codes, axis=1) > 1)
    return bool(wide_rows > 1) and not all(isinstance(cell, str) for cell in grid.cells)


def _read_parquet(path: Path) -> Grid:
    import pyarrow.parquet

    with path.open("rb") as file, parsing(path, "Parquet"):
        table = pyarrow.parquet.ParquetFile(file).read()
        # pandas stores its row labels last.
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        columns = sorted(
            zip(table.column_names, table.columns, strict=True), key=lambda c: c[0] not in index
        )
        cells: list[Cell] = [""]
        codes = np.empty((len(table) + 1, len(columns)), np.int32)
        for position, (name, column) in enumerate(columns):
            cells.append("" if name.startswith("__index_level_") else name)
            codes[0, position] = len(cells) - 1
            encoded = column.combine_chunks().dictionary_encode()
            codes[1:, position] = encoded.indices.fill_null(len(encoded.dictionary))
            codes[1:, position] += len(cells)
            cells += [*map(_typed, encoded.dictionary.to_pylist()), ""]
    return Grid(cells, codes, np.arange(len(codes)), named=True)


def _typed(value: object) -> Cell:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def _collect(
    path: Path, rows: Iterable[tuple[int, Sequence[Cell]]], delimiter: str | None = None
) -> Grid:
    """The grid of numbered rows, the shorter ones padded with empty cells."""
    distinct: dict[Cell, int] = defaultdict(itertools.count(1).__next__, {"": 0})
    code_of = distinct.__getitem__
    flat, lines, widths = array("i"), array("q"), array("q")
    for line, row in rows:
        flat.extend(map(code_of, row))
        lines.append(line)
        widths.append(len(row))
    shape = _checks.dense_size(str(path), (len(widths), max(widths, default=0)))
    codes = np.zeros(shape, np.int32)
    codes[np.arange(shape[1]) < np.asarray(widths)[:, None]] = flat
    return Grid(list(distinct), codes, np.asarray(lines), delimiter)
