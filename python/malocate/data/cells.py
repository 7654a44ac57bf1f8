"""The cells of a market that can be asked for, numbered from zero."""

from functools import cached_property

import numpy as np

from .._types import Indices, Mask, Shape


class CellSpace:
    """Numbers cells row by row. Without a mask, it stores nothing of size rows × columns."""

    def __init__(self, shape: Shape, symmetric: bool, measurable: Mask | None) -> None:
        self.shape = shape
        self.symmetric = symmetric
        self._measurable = measurable
        self._keys: Indices | None = None
        #: Entries of the matrix that count in its error. A mirrored cell is two of them.
        self.entries = shape[0] * shape[1]
        #: Distinct cells.
        self.count = shape[0] * (shape[0] + 1) // 2 if symmetric else self.entries
        if measurable is not None:
            self._keys = np.flatnonzero(np.triu(measurable) if symmetric else measurable)
            self.entries, self.count = int(np.count_nonzero(measurable)), len(self._keys)

    def locate(self, cells: Indices) -> tuple[Indices, Indices]:
        """The row and column of each cell."""
        if self._keys is not None:
            return np.divmod(self._keys[cells], self.shape[1])
        if not self.symmetric:
            return np.divmod(cells, self.shape[1])
        rows = np.searchsorted(self._diagonal_cells, cells, side="right") - 1
        return rows, rows + cells - self._diagonal_cells[rows]

    def number(self, rows: Indices, cols: Indices) -> Indices:
        """The number of each cell, or −1 where it is not measurable."""
        if self.symmetric:
            rows, cols = np.minimum(rows, cols), np.maximum(rows, cols)
        if self._keys is not None:
            return positions_in(self._keys, rows * self.shape[1] + cols)
        if self.symmetric:
            return self._diagonal_cells[rows] + cols - rows
        return rows * self.shape[1] + cols

    def count_before(self, row: int) -> int:
        """The number of cells in the rows above this one, which are numbered first."""
        if row >= self.shape[0]:
            return self.count
        if self._keys is not None:
            return int(np.searchsorted(self._keys, row * self.shape[1]))
        return int(self._diagonal_cells[row]) if self.symmetric else row * self.shape[1]

    @cached_property
    def line_sizes(self) -> tuple[Indices, Indices]:
        """How many entries each row has, and each column."""
        if self._measurable is not None:
            return self._measurable.sum(axis=1), self._measurable.sum(axis=0)
        n_rows, n_cols = self.shape
        return np.full(n_rows, n_cols), np.full(n_cols, n_rows)

    @cached_property
    def even(self) -> bool:
        """Whether covering rows and columns evenly also gives each cell about the same chance."""
        sizes = (sizes[sizes > 0] for sizes in self.line_sizes)
        return all(size.max() <= 1.1 * size.min() for size in sizes)

    @property
    def mirror_factor(self) -> float:
        """The most that a mean over entries can exceed one over cells, for the diagonal's sake."""
        return 2 * self.count / self.entries if self.symmetric else 1.0

    @cached_property
    def _diagonal_cells(self) -> Indices:
        rows = np.arange(self.shape[0])
        return rows * self.shape[0] - rows * (rows - 1) // 2


def positions_in(ordered: Indices, wanted: Indices) -> Indices:
    """Where each wanted value stands in a sorted array, or −1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    positions = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[positions] == wanted, positions, -1)


def distinct(cells: Indices) -> Indices:
    """np.unique by marking or sorting, which are many times faster on integers than its hashing."""
    if len(cells) and (size := int(cells.max()) + 1) <= cells.nbytes:
        marks = np.zeros(size, dtype=bool)
        marks[cells] = True
        return np.flatnonzero(marks)
    ordered = np.sort(cells)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered
