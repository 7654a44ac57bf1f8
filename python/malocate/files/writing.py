"""Writing tables in the format that a file's name asks for."""

import codecs
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._atomic import replacing
from .columns import Column, Text
from .labels import protect

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
#: Formats with labels, and formats for one bare matrix.
TABLE_FORMATS = (*_DELIMITERS, ".xlsx", ".parquet")
MATRIX_FORMATS = (".npy", ".mtx")

_WORKSHEET_SHAPE = 1_048_576, 16_384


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
            # Given a real file, NumPy bypasses it, and no longer says why a write failed.
            np.save(SimpleNamespace(write=file.write), matrix)
        else:
            import scipy.io

            scipy.io.mmwrite(file, matrix)


def _write_text(
    file: IO[bytes], names: Sequence[str], columns: Sequence[Column], delimiter: str, plain: bool
) -> None:
    import pyarrow.csv

    texts = "".join(chain(names, *(c.labels for c in columns if isinstance(c, Text))))
    if not plain:
        # Without a byte-order mark, Excel reads UTF-8 as the local code page.
        file.write(b"" if texts.isascii() else codecs.BOM_UTF8)
        names = [protect(name) for name in names]
        columns = [
            Text([protect(label) for label in c.labels], c.codes) if isinstance(c, Text) else c
            for c in columns
        ]
    # A spreadsheet may split at any of these, and so find a formula inside a label.
    quoting = "needed" if any(mark in texts for mark in ',;\t\r\n"') else "none"
    style = pyarrow.csv.WriteOptions(
        include_header=bool(names),
        delimiter=delimiter,
        quoting_style=quoting,
        quoting_header=quoting,
    )
    pyarrow.csv.write_csv(_arrow_table(names, columns), file, style)


def _write_workbook(file: IO[bytes], names: Sequence[str], columns: Sequence[Column]) -> None:
    import jetxl

    if len(columns[0]) >= _WORKSHEET_SHAPE[0] or len(columns) > _WORKSHEET_SHAPE[1]:
        raise ValueError(
            f"{len(columns[0]):,} rows of {len(columns):,} columns do not fit on a worksheet; "
            "write .csv or .parquet"
        )
    # This format keeps a label text when it is edited.
    formats = {
        n: "@" for n, column in zip(names, columns, strict=False) if isinstance(column, Text)
    }
    if not len(columns[0]):  # jetxl needs a row, which may be blank
        columns = [np.array([np.nan])] * len(columns)
    book = jetxl.write_sheet_arrow_to_bytes(
        _arrow_table(names, columns),
        "malocate",
        freeze_rows=int(bool(names)),
        write_header_row=bool(names),
        column_formats=formats,
    )
    file.write(book)


def _arrow_table(names: Sequence[str], columns: Sequence[Column]) -> Any:
    import pyarrow

    from .arrays import number_array, text_array

    arrays = [
        text_array(column.labels).take(number_array(column.codes))
        if isinstance(column, Text)
        else number_array(column)
        for column in columns
    ]
    return pyarrow.Table.from_arrays(arrays, names=list(names or map(str, range(len(arrays)))))
