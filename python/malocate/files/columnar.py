"""Grids by way of Arrow, which makes no Python object for a cell until someone looks at it."""

import bisect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from .._types import Floats
from .grid import Grid, as_cell, parsing
from .numerals import Cell

_PLAIN_NUMBER = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_parquet(path: Path) -> Grid:
    with path.open("rb") as file, parsing(path, "Parquet"):
        table = pyarrow.parquet.ParquetFile(file).read()
        # pandas stores its row labels last.
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        for span in index:
            # Of evenly spaced labels it stores only the range, which by default is mere positions.
            if isinstance(span, dict) and (span["name"] or (span["start"], span["step"]) != (0, 1)):
                labels = range(span["start"], span["stop"], span["step"])
                if len(labels) == len(table):  # else the table was cut after pandas wrote it
                    table = table.add_column(0, str(span["name"] or ""), pyarrow.array(labels))
        order = sorted(range(table.num_columns), key=lambda k: table.field(k).name not in index)
        table = table.select(order)
        names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
        cells, numbers, codes = _encode(table)
        return Grid(cells, numbers, codes, np.arange(1, len(table) + 1), names=names)


def read_regular_text(path: Path, delimiter: str) -> Grid | None:
    """A UTF-8 file with one record on every line and equally many fields in each, else None."""
    content = path.read_bytes()
    if f'{delimiter} "'.encode() in content:
        return None  # Arrow would keep these quotes as part of the label
    # An upper bound, as the first line may quote a delimiter.
    width = content.count(delimiter.encode(), 0, content.find(b"\n")) + 1
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(content),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types={f"f{k}": pyarrow.large_string() for k in range(width)},
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    if len(table) != content.count(b"\n") + (not content.endswith(b"\n")):
        return None
    return Grid(*_encode(table), np.arange(1, len(table) + 1), delimiter)


class _Cells:
    """The empty cell, then each column's distinct cells."""

    def __init__(self, dictionaries: Sequence[Any]) -> None:
        self.starts = np.cumsum([1, *map(len, dictionaries)]).tolist()
        self._dictionaries = dictionaries
        self._converted: dict[int, list[Any]] = {}

    def __getitem__(self, code: int) -> Cell:
        if not code:
            return ""
        column = bisect.bisect_right(self.starts, code) - 1
        # The first of a column is its header, for which alone we convert no more.
        if code == self.starts[column]:
            return as_cell(self._dictionaries[column][0].as_py())
        if column not in self._converted:
            self._converted[column] = self._dictionaries[column].to_pylist()
        return as_cell(self._converted[column][code - self.starts[column]])


def _encode(table: Any) -> tuple[_Cells, Floats, Any]:
    columns = [column.combine_chunks().dictionary_encode() for column in table.columns]
    cells = _Cells([column.dictionary for column in columns])
    codes = np.empty((len(table), len(columns)), np.int32, order="F")
    for position, (column, start) in enumerate(zip(columns, cells.starts, strict=False)):
        codes[:, position] = column.indices.cast("int32").fill_null(-start)
        codes[:, position] += start
    numbers = np.concatenate([[np.nan], *(_plain_numbers(c.dictionary) for c in columns)])
    return cells, numbers, codes


def _plain_numbers(cells: Any) -> Floats:
    kinds = pyarrow.types
    if kinds.is_string(cells.type) or kinds.is_large_string(cells.type):
        is_plain = pyarrow.compute.match_substring_regex(cells, _PLAIN_NUMBER)
        cells = pyarrow.compute.if_else(is_plain, cells, None)
    elif not any(
        test(cells.type) for test in (kinds.is_integer, kinds.is_floating, kinds.is_boolean)
    ):
        return np.full(len(cells), np.nan)
    return cells.cast("float64", safe=False).to_numpy(zero_copy_only=False)
