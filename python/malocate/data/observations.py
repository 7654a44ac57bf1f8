"""Measurements of one matrix, and the ways that users hold them."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _checks
from .._types import Data, Floats, Indices, Labels, Shape
from .frames import AxisNames, frame_cells, library_of


class Observations:
    """Noisy measurements of cells of one matrix. Repeats are kept, and zeros are values.

    A NaN value is a cell that was asked for and not answered. It is left out of `rows`, `cols`
    and `values`, and kept in `asked`, because an error bound must allow for it.

    Contiguous int64 indices and float64 values are borrowed, not copied.
    """

    rows: Indices
    cols: Indices
    values: Floats
    shape: Shape
    #: Rows, columns and values as given, unanswered cells included.
    asked: tuple[Indices, Indices, Floats]
    row_labels: Labels | None
    col_labels: Labels | None
    #: Of the frame that the data came from: its index's and columns' names, and its library.
    axis_names: AxisNames
    library: str | None

    def __init__(
        self,
        rows: ArrayLike,
        cols: ArrayLike,
        values: ArrayLike,
        shape: Shape,
        *,
        row_labels: Iterable[Any] | None = None,
        col_labels: Iterable[Any] | None = None,
        axis_names: AxisNames = (None, None),
        library: str | None = None,
    ) -> None:
        self.axis_names, self.library = axis_names, library
        self.shape = _checks.shape(shape)
        self.row_labels = _checks.labels("row_labels", row_labels, self.shape[0])
        self.col_labels = _checks.labels("col_labels", col_labels, self.shape[1])
        rows = _frozen_vector("rows", _checks.indices("rows", rows, self.shape[0]))
        cols = _frozen_vector("cols", _checks.indices("cols", cols, self.shape[1]))
        values = _frozen_vector("values", _checks.measurements("values", values))
        if not len(rows) == len(cols) == len(values):
            raise ValueError(
                "rows, cols and values differ in length: "
                f"{len(rows)}, {len(cols)} and {len(values)}"
            )
        self._hold(rows, cols, values)

    def _hold(self, rows: Indices, cols: Indices, values: Floats) -> None:
        self.asked = rows, cols, values
        if (unanswered := np.isnan(values)).any():
            rows, cols, values = rows[~unanswered], cols[~unanswered], values[~unanswered]
        self.rows, self.cols, self.values = rows, cols, values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, selection: slice | NDArray[Any]) -> Observations:
        """The answers picked by a slice, a mask or an array of positions."""
        rows = _frozen_vector("the selection", self.rows[selection])
        return self._with(
            rows, *(_frozen_vector("", x[selection]) for x in (self.cols, self.values))
        )

    def with_values(self, values: Floats) -> Observations:
        """The answered cells with other finite values, which are not checked."""
        return self._with(self.rows, self.cols, _frozen_vector("values", values))

    def with_cells(self, rows: Indices, cols: Indices, values: Floats) -> Observations:
        """Other cells of the same matrix, which are not checked. NaN is no answer."""
        other = self._with(*(_frozen_vector("", x) for x in (rows, cols, values)))
        other._hold(*other.asked)
        return other

    def _with(self, *cells: Any) -> Observations:
        other = object.__new__(Observations)
        other.__dict__.update(self.__dict__)
        other.rows, other.cols, other.values = other.asked = cells
        return other

    def __repr__(self) -> str:
        return f"Observations({len(self):,} values of a {self.shape[0]:,}×{self.shape[1]:,} matrix)"


def as_observations(data: Data, name: str = "data", *, allow_empty: bool = False) -> Observations:
    """Reads any accepted form of `data`; `name` is the argument that errors blame."""
    observations = data if isinstance(data, Observations) else _convert(data, name)
    if not allow_empty and not len(observations):
        raise ValueError(f"{name} has no observations")
    return observations


def is_sparse(data: object) -> bool:
    # Nobody holds a SciPy matrix without having imported SciPy, so we need not.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def _convert(data: Data, name: str) -> Observations:
    if is_sparse(data):
        _require_matrix(name, data.shape)
        entries = data.tocoo()  # keeps stored zeros and duplicates
        values = _checks.measurements(name, entries.data)
        return Observations(entries.row, entries.col, values, entries.shape)

    if hasattr(data, "collect_schema"):  # Polars, which may be lazy
        data = data.lazy().collect()
    if hasattr(data, "columns"):
        return Observations(**frame_cells(data, name)._asdict(), library=library_of(data))
    table = _checks.measurements(name, data)
    _require_matrix(name, table.shape)
    seen = ~np.isnan(table)
    rows, cols = np.divmod(np.flatnonzero(seen), table.shape[1])
    return Observations(rows, cols, table[seen], (table.shape[0], table.shape[1]))


def _require_matrix(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {shape}")
    if 0 in shape:
        raise ValueError(f"{name} has no observations: its shape is {shape}")


def _frozen_vector[Array: NDArray[Any]](name: str, array: Array) -> Array:
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    view: Any = array.view() if array.flags.c_contiguous and array.flags.aligned else array.copy()
    view.flags.writeable = False
    return view
