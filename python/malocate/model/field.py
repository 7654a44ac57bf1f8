"""What neighbouring cells share beyond the components: a Gaussian process on ordered axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native import core
from .._runtime import thread_count
from .._types import Floats, Indices

#: The most that the neighbours' own variance counts against the model's.
_LOCAL_TRUST = 0.85


class Kernel(NamedTuple):
    """cpp/field/kriging.hpp explains each. Reaches are in typical steps between lines."""

    row_reach: float
    col_reach: float
    smoothness: float
    nugget: float
    elongation: float = 1.0
    spike: float = 0.0


class Order(NamedTuple):
    """An axis's lines in order."""

    #: Each line's place in the order.
    ranks: Indices
    #: Ascending, in typical steps.
    positions: Floats

    @classmethod
    def of(cls, size: int, positions: Floats | None) -> Order:
        if positions is None or positions.ndim > 1 or not np.ptp(positions):
            return cls(np.arange(size), np.arange(size, dtype=float))
        order = positions.argsort(kind="stable")
        steps = np.diff(positions[order])
        return cls(
            order.argsort(), (positions[order] - positions.min()) / np.median(steps[steps > 0])
        )


class Cells(NamedTuple):
    """Values at distinct cells, in compressed rows of the ordered and perhaps transposed matrix."""

    starts: Indices
    cols: Indices
    values: NDArray[np.float32]
    #: Each cell's nugget is divided by its weight.
    weights: NDArray[np.float32]
    row_ranks: Indices
    col_ranks: Indices
    row_positions: Floats
    col_positions: Floats
    #: The core walks along rows, so it sees the transpose if the columns are not in order.
    transposed: bool

    @classmethod
    def of(
        cls,
        lines: tuple[Indices, Indices],
        values: Floats,
        weights: Floats,
        orders: Sequence[Order],
        transposed: bool,
    ) -> tuple[Cells, Indices]:
        """The cells at which there are `values`, and which of them each value went into."""
        step = -1 if transposed else 1
        (down, across), (rows, cols) = orders[::step], lines[::step]
        width = len(across.ranks)
        keys, cells = np.unique(down.ranks[rows] * width + across.ranks[cols], return_inverse=True)
        totals = np.bincount(cells, weights)
        means = np.column_stack([np.bincount(cells, weights * x) / totals for x in values])
        starts = np.searchsorted(keys, np.arange(len(down.ranks) + 1) * width)
        contents = starts, keys % width, means.astype(np.float32), totals.astype(np.float32)
        axes = down.ranks, across.ranks, down.positions, across.positions
        return cls(*contents, *axes, transposed), cells

    def seen_from(self, rows: Indices, cols: Indices) -> Cells:
        """For a market whose lines are these of the matrix."""
        rows, cols = (cols, rows) if self.transposed else (rows, cols)
        return self._replace(row_ranks=self.row_ranks[rows], col_ranks=self.col_ranks[cols])

    def krige(
        self, kernel: Kernel, rows: Indices, cols: Indices, n_threads: int
    ) -> tuple[Floats, Floats, Floats]:
        rows, cols = (cols, rows) if self.transposed else (rows, cols)
        return core.krige(self, kernel, self.row_ranks[rows], self.col_ranks[cols], n_threads)

    def smoothed(self, kernel: Kernel, n_threads: int) -> Floats:
        """The field at these very cells."""
        rows = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return core.krige(self, kernel, rows, self.cols, n_threads)[0]


class Layer(NamedTuple):
    cells: Cells
    kernel: Kernel
    #: For a market's own layer, its variance in a typical cell. For the common one, the square of
    #: the factor that this market takes it by.
    energy: float

    def at(self, rows: Indices, cols: Indices) -> tuple[Floats, Floats, Floats]:
        means, shares, energies = self.cells.krige(self.kernel, rows, cols, thread_count(None))
        return means[:, 0], shares, energies


class Field(NamedTuple):
    """In standard units. It is added to the components, of which the share `trust` is kept."""

    #: What the markets of a group have alike, and what this one has beyond that.
    common: Layer | None
    own: Layer | None
    trust: float
    #: The model's noise in a typical cell.
    typical_noise: float
    #: Brings the variances into line with the held-out errors.
    inflation: float

    def at(
        self, rows: Indices, cols: Indices, doubt: Floats, noise: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The field, and the doubt and noise that it leaves of the components' own."""
        field, relative = np.zeros(len(rows)), noise / self.typical_noise
        if self.common:
            means, shares, _ = self.common.at(rows, cols)
            field += math.sqrt(self.common.energy) * means
            unit = noise / (1 + self.common.kernel.spike + self.common.kernel.nugget)
            doubt, noise = doubt + shares * unit, self.common.kernel.nugget * unit
        if self.own:
            means, shares, energies = self.own.at(rows, cols)
            field += means
            expected = self.own.energy * (1 + self.trust * (relative - 1))
            energies = expected + _LOCAL_TRUST * (1 - shares) * (energies - expected)
            doubt = shares * (energies + self.trust**2 * doubt)
            noise = self.own.kernel.nugget * energies
        return field, self.inflation * doubt, self.inflation * noise

    @property
    def reach(self) -> tuple[float, float]:
        if not (layer := self.own or self.common):
            return 0.0, 0.0
        reaches = layer.kernel.row_reach, layer.kernel.col_reach
        return reaches[::-1] if layer.cells.transposed else reaches
