"""A completed matrix, held as factors."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _checks
from .._native import core
from .._runtime import thread_count
from .._types import Data, Floats, Indices, Labels, Mask, Shape, ValueRange
from ..data.alignment import aligned, positions
from ..data.observations import Observations, as_observations
from . import archive
from .folding import fold_rows
from .uncertainty import Uncertainty, normal_reach


class OwnCells(NamedTuple):
    """Cells whose estimates do not come from the factors alone."""

    #: Sorted positions `row * shape[1] + col`; in the upper triangle if the matrix is symmetric.
    keys: Indices
    values: Floats
    #: Of a new observation about each value. Zero where the cell is known exactly.
    variances: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """The matrix `offset + left @ right.T`, clipped to `value_range`, except in `own_cells`.

    Attributes
    ----------
    left, right : ndarray of shape (rows, rank) and (cols, rank)
        Row and column offsets, where the data have them, count as one component each.
    row_labels, col_labels : tuple or None
        The labels of the data.
    converged : bool
        False if the fit stopped at an iteration limit.
    objective, gap : float or None
        The square-root lasso's objective and relative duality gap.
    symmetric : bool
        Whether (i, j) and (j, i) are one cell.
    noise_variance : float or None
        The variance of an observation that the components do not explain.
    degrees_of_freedom : float or None
        The effective number of parameters fitted.
    own_cells : OwnCells or None
        Cells that are known exactly, or whose repeats show more than the factors express.
    """

    left: Floats
    right: Floats
    offset: float = 0.0
    value_range: ValueRange | None = None
    row_labels: Labels | None = None
    col_labels: Labels | None = None
    converged: bool = True
    objective: float | None = None
    gap: float | None = None
    symmetric: bool = False
    noise_variance: float | None = None
    degrees_of_freedom: float | None = None
    uncertainty: Uncertainty | None = None
    own_cells: OwnCells | None = None

    def __post_init__(self) -> None:
        for name in ("left", "right"):
            factor = np.require(getattr(self, name), np.float64, ["C", "A", "E"])
            object.__setattr__(self, name, factor)
        if not (self.left.ndim == self.right.ndim == 2 and self.rank == self.right.shape[1]):
            raise ValueError(
                "left and right must be matrices with equally many columns, "
                f"not of shapes {self.left.shape} and {self.right.shape}"
            )
        if self.own_cells is not None:
            object.__setattr__(self, "own_cells", OwnCells(*self.own_cells))
        if self.symmetric and len(self.left) != len(self.right):
            raise ValueError(f"a symmetric matrix must be square, not of shape {self.shape}")

    @property
    def shape(self) -> Shape:
        return len(self.left), len(self.right)

    @property
    def rank(self) -> int:
        return self.left.shape[1]

    @property
    def factors(self) -> tuple[Floats, Floats]:
        """`left` and `right`."""
        return self.left, self.right

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """The estimates of the cells at positions `rows` and `cols`, which are broadcast."""
        rows, cols = self._cells(rows, cols)
        values = self._from_factors(rows, cols)
        if own := self.own_cells:
            is_own, at = self._find(own, rows, cols)
            np.copyto(values, own.values[at], where=is_own)
        return values[()]

    def to_dense(self) -> Floats:
        """The whole estimate, as an array."""
        _checks.dense_size("to_dense", self.shape)
        table = self._finish(self.left @ self.right.T)
        if self.own_cells is not None:
            table.put(self.own_cells.keys, self.own_cells.values)
        if self.symmetric:
            np.copyto(table, table.T, where=np.tri(len(table), k=-1, dtype=bool))
        return table

    def to_frame(self, library: str = "pandas") -> Any:
        """The whole estimate as a labelled "pandas" or "polars" frame."""
        if _checks.choice("library", library, ("pandas", "polars")) == "polars":
            import polars

            names = self.col_labels and [str(label) for label in self.col_labels]
            return polars.DataFrame(self.to_dense(), schema=names, orient="row")
        import pandas

        index, columns = (
            None if labels is None else pandas.Index(labels)
            for labels in (self.row_labels, self.col_labels)
        )
        return pandas.DataFrame(self.to_dense(), index, columns, copy=False)

    def interval(
        self, rows: ArrayLike, cols: ArrayLike, confidence: float = 0.9
    ) -> tuple[Floats, Floats]:
        """Lower and upper ends for a new observation of each cell.

        They cover the share `confidence` of cells like those that were observed, and are wider
        for noisy or little-seen rows and columns.
        """
        confidence = _checks.probability("confidence", confidence)
        rows, cols = self._cells(rows, cols)
        centre = self._from_factors(rows, cols)
        reach = self._known_uncertainty("interval").half_width(rows, cols, confidence)
        if own := self.own_cells:
            is_own, at = self._find(own, rows, cols)
            np.copyto(centre, own.values[at], where=is_own)
            reach = np.where(is_own, normal_reach(confidence) * np.sqrt(own.variances[at]), reach)
        limits = self.value_range or (-np.inf, np.inf)
        return np.clip(centre - reach, *limits), np.clip(centre + reach, *limits)

    def fold_in(self, new_rows: Data, *, n_threads: int | None = None) -> Completion:
        """Completes new rows of the same columns, without refitting.

        Returns a Completion of those rows alone. Labelled columns are matched by label.
        """
        data = as_observations(new_rows, "new_rows", allow_empty=True)
        _checks.factorable("new_rows", data.shape)
        _checks.within_range("new_rows", data.values, self.value_range)
        uncertainty = self._known_uncertainty("fold_in")
        if self.degrees_of_freedom is None:
            raise ValueError("these rows were folded in themselves: call fold_in on the first fit")
        cols = positions("new_rows", data, self, "the fit", axis=1)
        left, uncertainty = fold_rows(
            Observations(data.asked[0], cols, data.asked[2], (data.shape[0], self.shape[1])),
            self.factors,
            self.offset,
            uncertainty,
            thread_count(n_threads),
        )
        return replace(
            self,
            left=left,
            row_labels=data.row_labels,
            symmetric=False,
            degrees_of_freedom=None,
            uncertainty=uncertainty,
            own_cells=None,
        )

    def with_exact_cells(self, observations: Data) -> Completion:
        """A copy that returns the given values at their cells; the last of repeats counts."""
        data = as_observations(observations, "observations", allow_empty=True)
        data = aligned("observations", data, self, "the fit")
        _checks.within_range("observations", data.values, self.value_range)
        rows, cols = self._cells(data.rows, data.cols)
        cells: list[Any] = [rows * self.shape[1] + cols, data.values, np.zeros(len(data))]
        if self.own_cells is not None:
            cells = [np.append(old, new) for old, new in zip(self.own_cells, cells, strict=True)]
        last = len(cells[0]) - 1 - np.unique(cells[0][::-1], return_index=True)[1]
        return replace(self, own_cells=OwnCells(*(x[last] for x in cells)) if len(last) else None)

    def save(self, path: archive.File) -> None:
        """Writes a NumPy archive, with no pickle inside, to a path or a binary file."""
        archive.write(path, {field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def load(cls, path: archive.File) -> Completion:
        """Reads what `save` wrote. A damaged, foreign or newer file raises ValueError."""
        return archive.read(path, cls)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Completion holds factors, so it cannot be viewed as an array")
        return np.asarray(self.to_dense(), dtype)

    def __repr__(self) -> str:
        facts = [f"{self.shape[0]:,}×{self.shape[1]:,}", f"rank {self.rank}"]
        if self.symmetric:
            facts.append("symmetric")
        if self.noise_variance is not None:
            facts.append(f"noise deviation {self.noise_variance**0.5:.3g}")
        if self.degrees_of_freedom is not None:
            facts.append(f"{self.degrees_of_freedom:,.0f} degrees of freedom")
        if self.value_range is not None:
            facts.append("values from {:g} to {:g}".format(*self.value_range))
        if self.own_cells is not None:
            kind = (
                "cells with their own estimates"
                if self.own_cells.variances.any()
                else "exact cells"
            )
            facts.append(f"{len(self.own_cells.keys):,} {kind}")
        if self.gap is not None:
            facts.append(f"duality gap {self.gap:.1e}")
        if not self.converged:
            facts.append("not converged")
        return f"Completion({', '.join(facts)})"

    def _cells(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Indices, Indices]:
        """Checked indices of one shape; in the upper triangle if the matrix is symmetric."""
        rows = _checks.indices("rows", rows, self.shape[0])
        cols = _checks.indices("cols", cols, self.shape[1])
        if rows.shape != cols.shape:
            try:
                rows, cols = np.broadcast_arrays(rows, cols)
            except ValueError:
                raise ValueError(
                    f"rows and cols do not match: their shapes are {rows.shape} and {cols.shape}"
                ) from None
            _checks.dense_size("rows and cols", (rows.size, 1))
        return (np.minimum(rows, cols), np.maximum(rows, cols)) if self.symmetric else (rows, cols)

    def _from_factors(self, rows: Indices, cols: Indices) -> Floats:
        products = core.predict_cells(self.left, self.right, rows.ravel(), cols.ravel())
        return self._finish(products).reshape(rows.shape)

    def _find(self, own: OwnCells, rows: Indices, cols: Indices) -> tuple[Mask, Indices]:
        """Whether each cell is among `own`, and if so where."""
        wanted, size = rows * self.shape[1] + cols, len(self.left) * len(self.right)
        if size <= 8 * wanted.size:
            places = np.zeros(size, np.intp)
            places[own.keys] = np.arange(len(own.keys))
            at = places[wanted]
        else:
            # Searches in order share their cache lines, which repays the sort several times.
            order, at = wanted.argsort(axis=None), np.empty(wanted.shape, np.intp)
            at.put(order, own.keys[:-1].searchsorted(wanted.take(order)))
        return own.keys[at] == wanted, at

    def _finish(self, products: Floats) -> Floats:
        products += self.offset
        return products.clip(*self.value_range, out=products) if self.value_range else products

    def _known_uncertainty(self, purpose: str) -> Uncertainty:
        if self.uncertainty is None:
            raise ValueError(
                f"{purpose} needs to know the noise, which neither the square-root lasso nor bare "
                'factors tell; fit with complete(data) or complete(data, method="fast")'
            )
        return self.uncertainty


def check_warm_start(warm_start: Completion | None, shape: Shape) -> None:
    if warm_start is None:
        return
    if not isinstance(warm_start, Completion):
        raise TypeError(f"warm_start must be a Completion, not {type(warm_start).__name__}")
    if warm_start.shape != shape:
        raise ValueError(f"warm_start has shape {warm_start.shape}, but data has shape {shape}")
    if not all(np.isfinite(part).all() for part in (*warm_start.factors, warm_start.offset)):
        raise ValueError("warm_start has factors that are not finite")
