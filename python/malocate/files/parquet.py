"""The grid of a Parquet file."""

import bisect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from .._types import Floats
from .arrays import number_array, numbers_of, plain_numbers
from .grid import Grid, as_cell, parsing
from .numerals import Cell


def read_parquet(path: Path) -> Grid:
    with path.open("rb") as file, parsing(path, "Parquet"):
        table, index_width = _index_first(pyarrow.parquet.ParquetFile(file).read())
    columns = [_readable(table, k).dictionary_encode() for k in range(table.num_columns)]
    cells = _Cells([column.dictionary for column in columns])
    codes = np.zeros((len(table), len(columns)), np.int32, order="F")
    for position, (column, start) in enumerate(zip(columns, cells.starts, strict=False)):
        given = numbers_of(column.indices.is_valid())
        codes[given, position] = numbers_of(column.indices.drop_null()) + start
    numbers = np.concatenate([[np.nan], *(_numbers(column.dictionary) for column in columns)])
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    lines = np.arange(1, len(table) + 1)
    return Grid(cells, numbers, codes, lines, names=names, index_width=index_width)


def _index_first(table: Any) -> tuple[Any, int]:
    """The table with pandas' row labels, which are stored last, in front; and how many they are."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    stored = [k for k, name in enumerate(table.column_names) if name in index]
    table = table.select(stored + [k for k in range(table.num_columns) if k not in stored])
    for span in index:
        # Of evenly spaced labels it stores only the range, which by default is mere positions.
        if isinstance(span, dict) and (span["name"] or (span["start"], span["step"]) != (0, 1)):
            labels = range(span["start"], span["stop"], span["step"])
            if len(labels) == len(table):  # else the table was cut after pandas wrote it
                name = str(span["name"] or "")
                return table.add_column(0, name, number_array(np.array(labels))), 1
    return table, len(stored)


def _readable(table: Any, position: int) -> Any:
    """A column as numbers, dates or text, whatever its type."""
    field, column, kinds = table.field(position), table[position].combine_chunks(), pyarrow.types
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", extension).startswith("pandas."):
        # Periods and intervals are stored as codes that only pandas can spell.
        import pandas.core.arrays.arrow.extension_types  # noqa: F401

        restored = pyarrow.ipc.read_schema(pyarrow.schema([field]).serialize()).types[0]
        storage = getattr(column, "storage", column)
        return pyarrow.array(restored.wrap_array(storage).to_pandas().astype("string"))
    if kinds.is_dictionary(column.type):
        column = column.dictionary_decode()
    if kinds.is_float16(column.type):
        return column.cast("float64")
    if kinds.is_float32(column.type):
        return column.cast("string").cast("float64")  # 0.1, not 0.10000000149
    if kinds.is_string_view(column.type) or kinds.is_null(column.type):
        return column.cast("large_string")
    if kinds.is_primitive(column.type) or kinds.is_decimal(column.type) or _is_text(column):
        return column
    texts = [None if cell is None else _spelt(cell) for cell in column.to_pylist()]
    return pyarrow.array(texts, pyarrow.large_string())


def _spelt(cell: object) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def _is_text(column: Any) -> bool:
    return bool(pyarrow.types.is_string(column.type) or pyarrow.types.is_large_string(column.type))


def _numbers(cells: Any) -> Floats:
    kinds = pyarrow.types
    if _is_text(cells):
        return plain_numbers(cells)
    if kinds.is_decimal(cells.type):
        return plain_numbers(cells.cast("string"))
    if any(test(cells.type) for test in (kinds.is_integer, kinds.is_floating, kinds.is_boolean)):
        return numbers_of(cells.cast("float64", safe=False))
    return np.full(len(cells), np.nan)


class _Cells:
    """The empty cell, then each column's distinct cells."""

    def __init__(self, dictionaries: Sequence[Any]) -> None:
        self.starts = np.cumsum([1, *map(len, dictionaries)]).tolist()
        self._dictionaries = dictionaries

    def __getitem__(self, code: int) -> Cell:
        if not code:
            return ""
        column = bisect.bisect_right(self.starts, code) - 1
        return as_cell(self._dictionaries[column][code - self.starts[column]].as_py())
