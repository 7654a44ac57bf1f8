"""Writing tables in the format that a file's name asks for."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._atomic import replacing
from .labels import protect

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
#: Formats with labels, and formats for one bare matrix.
TABLE_FORMATS = (*_DELIMITERS, ".xlsx", ".parquet")
MATRIX_FORMATS = (".npy", ".mtx")

_WORKSHEET_SHAPE = 1_048_576, 16_384
# From this size on, Arrow's speed repays the time to import it.
_LARGE_TABLE_CELLS = 1_000_000


@dataclass(frozen=True)
class Text:
    """A column of labels: entry k is `labels[codes[k]]`."""

    labels: Sequence[str]
    codes: NDArray[np.integer[Any]]

    def __len__(self) -> int:
        return len(self.codes)


#: Labels, or numbers with NaN for an empty cell.
type Column = Text | NDArray[Any]


def check_format(path: Path, formats: Sequence[str]) -> None:
    if path.suffix.lower() not in formats:
        raise ValueError(f"{path}: the name must end in one of {', '.join(formats)}")


def write_columns(
    path: Path,
    names: Sequence[str],
    columns: Sequence[Column],
    *,
    header: bool = True,
    plain_labels: bool = False,
) -> None:
    """Writes a table. Unless `plain_labels`, CSV labels are protected from spreadsheets."""
    check_format(path, TABLE_FORMATS)
    suffix = path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(_arrow_table(names, columns), file)
        elif suffix == ".xlsx":
            _write_workbook(file, names if header else (), columns)
        else:
            _write_text(file, names if header else (), columns, _DELIMITERS[suffix], plain_labels)


def write_matrix(path: Path, matrix: NDArray[Any]) -> None:
    check_format(path, MATRIX_FORMATS)
    with replacing(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, matrix)
        else:
            import scipy.io

            scipy.io.mmwrite(file, matrix)


def _rows(columns: Sequence[Column]) -> Iterator[tuple[Any, ...]]:
    """The rows as Python objects, with None for NaN."""
    objects = (
        np.array(column.labels, object)[column.codes]
        if isinstance(column, Text)
        else np.where(np.isnan(column), np.array(None), column)
        for column in columns
    )
    return zip(*objects, strict=True)


def _write_text(
    file: IO[bytes], names: Sequence[str], columns: Sequence[Column], delimiter: str, plain: bool
) -> None:
    texts = [names, *(column.labels for column in columns if isinstance(column, Text))]
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    marked = not plain and not all(label.isascii() for labels in texts for label in labels)
    if not plain:
        names = [protect(name) for name in names]
        columns = [
            Text([protect(label) for label in c.labels], c.codes) if isinstance(c, Text) else c
            for c in columns
        ]
    # A spreadsheet may split at any of these, and so find a formula inside a label.
    risky = any(mark in label for labels in texts for label in labels for mark in ",;\t\r")
    quoting: Any = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    with io.TextIOWrapper(file, "utf-8", newline="", write_through=True) as text:
        text.write("\ufeff" if marked else "")
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting)
        writer.writerows([names] if names else [])
        if len(columns) * len(columns[0]) < _LARGE_TABLE_CELLS:
            writer.writerows(_rows(columns))
        else:
            import pyarrow.csv

            style = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
            pyarrow.csv.write_csv(_arrow_table([""] * len(columns), columns), file, style)


def _write_workbook(file: IO[bytes], names: Sequence[str], columns: Sequence[Column]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(columns[0]) >= _WORKSHEET_SHAPE[0] or len(columns) > _WORKSHEET_SHAPE[1]:
        raise ValueError(
            f"{len(columns[0]):,} rows of {len(columns):,} columns do not fit on a worksheet; "
            "write .csv or .parquet"
        )
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet("malocate")

    def as_cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(page, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        cell.data_type, cell.number_format = "s", "@"  # text now, and when edited
        return cell

    if names:
        page.freeze_panes = "A2"
        page.append([as_cell(name) for name in names])
    for row in _rows(columns):
        page.append([as_cell(value) for value in row])
    book.save(file)


def _arrow_table(names: Sequence[str], columns: Sequence[Column]) -> Any:
    import pyarrow

    arrays = [
        pyarrow.array(column.labels, pyarrow.large_string()).take(column.codes)
        if isinstance(column, Text)
        else pyarrow.array(column, mask=np.isnan(column))
        for column in columns
    ]
    return pyarrow.table(arrays, names=list(names))
