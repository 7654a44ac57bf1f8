"""A grid as a table: where it starts, what its columns are called, and what they hold."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices
from . import numerals
from .formats import read_grid
from .header import count_titles, has_header
from .labels import read_label
from .numerals import Kind
from .options import ReadOptions

# Titles, a header and the style of labels are judged by this many rows.
_TOP_ROWS = 1000
_ZERO_PADDED = re.compile(r"\s*0\d+\s*")
_GROUPED = re.compile(r"\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*")


class Sheet:
    """The records below the header, without the empty rows."""

    path: Path
    #: The columns' names, or None without a header.
    names: list[str] | None
    width: int
    #: What splits a text file's lines; None for other formats.
    delimiter: str | None
    #: The line of each record.
    lines: Indices
    #: The lines of the rows of empty cells that could be records.
    gaps: Indices
    kinds: NDArray[np.int8]
    #: How many leading columns the file itself declares to be row labels.
    index_width: int

    def __init__(self, path: Path, options: ReadOptions) -> None:
        grid = read_grid(path, options)
        self.path, self._grid, self._decimal = path, grid, options.decimal
        self.delimiter, self.index_width = grid.delimiter, grid.index_width
        self._missing = numerals.MissingCodes(options.missing)
        self._kind = np.full(len(grid.numbers), Kind.NUMBER, np.int8)
        unusual = np.flatnonzero(~np.isfinite(grid.numbers))
        grid.numbers[unusual] = np.nan
        words = self._missing.words
        self._kind[unusual] = [numerals.kind(grid.cells[code], words) for code in unusual.tolist()]
        self._labels: dict[int, tuple[list[str], Indices]] = {}

        if grid.names is None:
            self._find_table(options.header)
        else:
            self.names = [read_label(name) for name in grid.names]
            self._codes, self.lines, self.gaps = grid.codes, grid.lines, grid.lines[:0]
        self.kinds, self.width = self._kind[self._codes], self._codes.shape[1]
        if not len(self.lines):
            raise ValueError(f"{path} has no data below its first line")
        self._align_names()

    def _find_table(self, header: bool | None) -> None:
        grid = self._grid
        filled = self._kind[grid.codes] != Kind.EMPTY
        in_use = filled.any(axis=1)
        rows = np.flatnonzero(in_use)
        if not len(rows):
            raise ValueError(f"{self.path} is empty")
        titles, rows = np.split(rows, [count_titles(self._kind[grid.codes[rows[:_TOP_ROWS]]])])
        used = np.flatnonzero(filled[rows[0] :].any(axis=0))
        # A table may start anywhere on a worksheet; in a text file, a leading gap is a column.
        codes = grid.codes[rows, 0 if grid.delimiter else used[0] : used[-1] + 1]

        if header is None:
            header = self._guess_header(codes[:_TOP_ROWS])
        if header is None:
            raise ValueError(
                f"{self.place(grid.lines[rows[0]])} may name the columns or hold values; "
                "pass --header or --no-header"
            )
        self.names = [read_label(grid.cells[code]) for code in codes[0]] if header else None
        self._codes, self.lines = codes[int(header) :], grid.lines[rows[int(header) :]]
        # Around a worksheet's table, empty rows are margin; in a text file, someone wrote them.
        start, end = int(rows[0]), len(in_use) if grid.delimiter else rows[-1]
        if grid.delimiter and not header:
            start = int(titles[-1]) if len(titles) else 0
        self.gaps = grid.lines[start + np.flatnonzero(~in_use[start:end])]

    def _guess_header(self, top: NDArray[np.int32]) -> bool | None:
        cells, kinds, numbers = self._grid.cells, self._kind[top], self._grid.numbers[top]
        for column in np.flatnonzero((kinds[0] == Kind.NUMBER) & np.isnan(numbers[0])):
            numbers[0, column] = numerals.number(cells[top[0, column]], self._decimal or ",")
        return has_header(kinds, numbers, [read_label(cells[code]) for code in top[:, 0].tolist()])

    def _align_names(self) -> None:
        """Refuses records that outrun the header, unless it merely lacks its corner, as in R."""
        if self.names is None or self.names[-1]:
            return
        if all(self.names[:-1]) and self.is_text(0) and not self.is_text(1) and self.is_full(-1):
            self.names = ["", *self.names[:-1]]
        elif not self.is_text(-1):
            record = int(np.argmax(self.kinds[:, -1] != Kind.EMPTY))
            raise ValueError(
                f"{self.where(record)} has more fields than the header; name every column, "
                "and put quotes around values that contain the separator"
            )

    def title(self, column: int) -> str:
        return (self.names and self.names[column]) or str(column + 1)

    def titles(self, columns: Sequence[int]) -> tuple[str, ...]:
        """Of columns that must be told apart by them."""
        titles = tuple(map(self.title, columns))
        for name, count in Counter(titles).most_common(1):
            if count > 1:
                raise ValueError(f"{self.path} has {count} columns named {name!r}")
        return titles

    def where(self, record: int, column: int | None = None) -> str:
        place = self.place(int(self.lines[record]))
        return place if column is None else f"{place}, column {self.title(column)}"

    def place(self, line: int) -> str:
        return f"{self.path}, {'line' if self.delimiter else 'row'} {line}"

    def find(self, wanted: str) -> int:
        """The column with this name or, failing that, at this position from 1."""
        name = read_label(wanted)
        for spelling in (str, str.casefold):
            found = [k for k, n in enumerate(self.names or ()) if spelling(n) == spelling(name)]
            if len(found) > 1:
                raise ValueError(f"{self.path} has {len(found)} columns named {wanted!r}")
            if found:
                return found[0]
        if name.isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        raise ValueError(
            f"{self.path} has no column {wanted!r}; it has {self.listing(range(self.width))}"
        )

    def select(self, wanted: Sequence[str]) -> list[int]:
        """The columns given by names, positions and inclusive ranges `first:last`."""
        columns: list[int] = []
        for item in wanted:
            first, colon, last = item.partition(":")
            if colon and item not in (self.names or ()):
                start = self.find(first) if first else 0
                columns += range(start, self.find(last) + 1 if last else self.width)
            else:
                columns.append(self.find(item))
        return list(dict.fromkeys(columns))

    def listing(self, columns: Sequence[int]) -> str:
        titles = [self.title(column) for column in columns]
        return ", ".join(titles if len(titles) <= 12 else [*titles[:10], "…", titles[-1]])

    def is_full(self, column: int) -> bool:
        return bool(np.all(self.kinds[:, column] != Kind.EMPTY))

    def is_text(self, column: int) -> bool:
        """Whether words outnumber numbers, so that one mistyped value is still reported as such."""
        counts = np.bincount(self.kinds[:, column], minlength=len(Kind))
        return bool(counts[Kind.WORD] > counts[Kind.NUMBER])

    def resembles_values(self, column: int) -> bool:
        """Whether a column of text has some numbers, or mostly digits with units."""
        if np.any(self.kinds[:, column] == Kind.NUMBER):
            return True
        words = self._codes[self.kinds[:, column] == Kind.WORD, column][:_TOP_ROWS].tolist()
        close = sum(numerals.is_almost_number(read_label(self._grid.cells[c])) for c in words)
        return 2 * close > len(words)

    def has_codes(self, column: int) -> bool:
        """Whether the column holds identifiers such as 007."""
        cells = (self._grid.cells[code] for code in self._codes[:_TOP_ROWS, column].tolist())
        return any(isinstance(cell, str) and _ZERO_PADDED.fullmatch(cell) for cell in cells)

    def plain(self, column: int) -> Floats:
        """The column's plainly written numbers, with NaN for every other cell."""
        return self._grid.numbers[self._codes[:, column]]

    def labels(self, column: int) -> tuple[list[str], Indices]:
        """The column's distinct labels, and which of them each record has."""
        if column not in self._labels:
            codes, inverse = self._distinct(self._codes[:, column])
            seen: dict[str, int] = {}
            merged = [seen.setdefault(read_label(self._grid.cells[c]), len(seen)) for c in codes]
            self._labels[column] = list(seen), np.array(merged, np.int64)[inverse]
        return self._labels[column]

    def values(self, columns: Sequence[int]) -> Floats:
        """These columns' measurements, with NaN for every kind of missing one."""
        return self._missing.blanked(self.numbers(columns))

    def numbers(self, columns: Sequence[int]) -> Floats:
        """These columns' numbers, with NaN where they are empty or a word marks them missing."""
        codes = self._codes[:, columns]
        given = self.kinds[:, columns] >= Kind.NUMBER

        def first(cells: NDArray[Any]) -> str:
            record, position = np.argwhere(cells)[0].tolist()
            cell = self._grid.cells[codes[record, position]]
            return f"{self.where(record, columns[position])}: {cell!r}"

        if (words := self.kinds[:, columns] == Kind.WORD).any():
            raise ValueError(
                f"{first(words)} is not a number; if it marks a gap, pass it to --missing"
            )
        values = self._grid.numbers[codes]
        # Where fields end in semicolons, 1.234 may well be a thousand and more.
        is_open = self._decimal or self.delimiter == ";" or np.isnan(values[given]).any()
        if is_open or self._may_be_grouped(codes, values):
            distinct, inverse = self._distinct(codes)
            readings = [
                np.array([numerals.number(self._grid.cells[c], mark) for c in distinct])[inverse]
                for mark in self._decimal or ".,"
            ]
            readings.sort(key=lambda reading: np.count_nonzero(np.isnan(reading)))
            values, other = readings[0], readings[-1]
            if (unread := given & np.isnan(values)).any():
                raise ValueError(f"{first(unread)} does not use this file's decimal mark")
            if not np.isnan(other[given]).any() and (unclear := given & (values != other)).any():
                raise ValueError(
                    f"{first(unclear)} may have a decimal mark or a thousands separator; "
                    "pass --decimal . or --decimal ,"
                )
        if (infinite := np.isinf(values)).any():
            raise ValueError(f"{first(infinite)} is too large")
        return values

    def _may_be_grouped(self, codes: NDArray[np.int32], values: Floats) -> bool:
        """Whether every point could group thousands, and the numbers without one suggest it."""
        sizes = abs(self._missing.blanked(values))
        if np.any((sizes >= 1000) | ((sizes > 0) & (sizes < 1)) | (sizes.round(3) > sizes)):
            return False
        has_point, ends_in_zero = np.zeros((2, len(self._kind)), bool)
        for code in self._distinct(codes[~np.isnan(sizes)])[0]:
            if not isinstance(cell := self._grid.cells[code], str):
                if cell != round(cell):
                    return False
            elif "." in cell:
                if not _GROUPED.fullmatch(cell):
                    return False
                has_point[code], ends_in_zero[code] = True, cell.rstrip().endswith("0")
        pointed = has_point[codes]
        bare = np.where(pointed, np.nan, sizes)
        # Who writes 1.050 for a fraction writes 987.000 too; and 87 is no neighbour of 1.234.
        largest = np.max(sizes, axis=0, where=pointed, initial=0)
        odd = ends_in_zero[codes].any(axis=0) & (bare > 0) | (largest > 0) & (bare > 10 * largest)
        return bool(pointed.any() and np.any(odd | (bare >= 100)))

    def _distinct(self, codes: NDArray[np.int32]) -> tuple[list[int], Indices]:
        """Like `np.unique` with its inverse, without sorting."""
        present = np.zeros(len(self._kind), bool)
        present[codes] = True
        return np.flatnonzero(present).tolist(), (np.cumsum(present) - 1)[codes]
