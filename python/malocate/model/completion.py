"""A completed matrix: one market's view of a fit."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _checks
from .._runtime import seed, thread_count
from .._types import Data, Floats, Indices, Labels, Mask, Seed, Shape, ValueRange
from ..data.alignment import aligned, positions
from ..data.frames import AxisNames, as_frame
from ..data.observations import Observations, as_observations
from . import archive, display
from .calibration import normal_reach
from .draws import draw_tables
from .low_rank import LowRank
from .means import Means, in_blocks, line_means
from .posterior import Moments, Posterior
from .replicates import OwnCells
from .search import Runner
from .symmetry import cell_keys


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """An estimate of every cell of a matrix, and what is known of its error.

    Attributes
    ----------
    left, right : ndarray of shape (rows, rank) and (cols, rank)
        `offset + left @ right.T` is the low-rank part of the estimate, on the scale of the
        likelihood's link. Row and column offsets count as one component each. Of a nearly empty
        shape only the observed lines are held, and `factors` has them all.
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
    wild : Observations or None
        Values so far from all the others that they were left out.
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
    posterior: Posterior | None = None
    own_cells: OwnCells | None = None
    wild: Observations | None = None
    #: Of the frame that the data came from.
    axis_names: AxisNames = (None, None)
    library: str | None = None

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
        return self.posterior.shape if self.posterior else (len(self.left), len(self.right))

    @property
    def rank(self) -> int:
        return self.left.shape[1]

    @property
    def factors(self) -> tuple[Floats, Floats]:
        """`left` and `right`, with a line for each row and each column."""
        if not (self.posterior and (occupied := self.posterior.occupied)):
            return self.left, self.right
        rows, cols = (
            occupied.places(np.arange(size), side) for side, size in enumerate(self.shape)
        )
        return self.left[rows], self.right[cols]

    @property
    def kind(self) -> str:
        """Of the values: "real", "positive", "count", "binary" or "ordinal"."""
        return self.posterior.likelihood.kind if self.posterior else "real"

    @property
    def levels(self) -> Floats:
        """The possible values of a binary or ordinal kind, in ascending order."""
        return self.posterior.likelihood.levels if self.posterior else np.empty(0)

    @property
    def unlinked_share(self) -> float:
        """The share of the cells that lie between blocks which no row or column links."""
        return self.posterior.blocks.share if self.posterior and self.posterior.blocks else 0.0

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """The expected values of the cells at positions `rows` and `cols`, which are broadcast."""
        rows, cols, shape = self._cells(rows, cols)
        values = self._modelled(rows, cols)
        if own := self.own_cells:
            is_own, at = own.find(rows, cols, self.shape)
            np.copyto(values, own.values[at], where=is_own)
        return values.reshape(shape)[()]

    def to_dense(self) -> Floats:
        """The whole estimate, as an array."""
        _checks.dense_size("to_dense", self.shape)
        lines = np.arange(self.shape[0]), np.arange(self.shape[1])
        if self.posterior is None or self.posterior.is_linear:
            table = LowRank(self.left, self.right, self.offset).dense()
            table = self._clip(
                self.posterior.likelihood.clip(table, lines[1]) if self.posterior else table
            )
        else:
            table = np.empty(self.shape)
            for at, rows, cols in in_blocks(*lines):
                table[at] = self._modelled(rows, cols).reshape(-1, self.shape[1])
        if self.own_cells is not None:
            table.put(self.own_cells.keys, self.own_cells.values)
        return self._mirror(table)

    def to_frame(self, library: str | None = None) -> Any:
        """The whole estimate as a labelled "pandas" or "polars" frame; by default, as the data."""
        library = library or self.library or "pandas"
        return as_frame(self.to_dense(), self.row_labels, self.col_labels, self.axis_names, library)

    def moments(self, rows: ArrayLike, cols: ArrayLike) -> Moments:
        """Each cell's `mean`, the variance of that (`doubt`), and of an observation (`noise`)."""
        rows, cols, shape = self._cells(rows, cols)
        mean, doubt, noise = self._posterior("moments").moments(rows, cols)
        mean = self._clip(mean)
        if own := self.own_cells:
            is_own, at = own.find(rows, cols, self.shape)
            np.copyto(mean, own.values[at], where=is_own)
            np.minimum(noise, own.variances[at], out=noise, where=is_own)
            np.subtract(own.variances[at], noise, out=doubt, where=is_own)
        return Moments(*(part.reshape(shape)[()] for part in (mean, doubt, noise)))

    def interval(
        self, rows: ArrayLike, cols: ArrayLike, confidence: float = 0.9
    ) -> tuple[Floats, Floats]:
        """Lower and upper ends for a new observation of each cell.

        They cover the share `confidence` of cells like those that were observed, and are wider
        for noisy or little-seen rows and columns.
        """
        confidence = _checks.probability("confidence", confidence)
        rows, cols, shape = self._cells(rows, cols)
        posterior = self._posterior("interval")
        low, high = posterior.interval(rows, cols, confidence)
        if own := self.own_cells:
            is_own, at = own.find(rows, cols, self.shape)
            at, stored = at[is_own], posterior.stored(cols[is_own], 1)
            centre, reach = own.values[at], normal_reach(confidence) * np.sqrt(own.variances[at])
            low[is_own] = np.minimum(posterior.likelihood.clip(centre - reach, stored), centre)
            high[is_own] = np.maximum(posterior.likelihood.clip(centre + reach, stored), centre)
        return self._clip(low).reshape(shape)[()], self._clip(high).reshape(shape)[()]

    def probabilities(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """The chance that a new observation of each cell is each of `levels`, along a last axis."""
        posterior = self._posterior("probabilities")
        if not len(self.levels):
            raise ValueError(f"probabilities needs a binary or ordinal kind, not {self.kind!r}")
        rows, cols, shape = self._cells(rows, cols)
        return posterior.probabilities(rows, cols).reshape(*shape, len(self.levels))

    def linked(self, rows: ArrayLike, cols: ArrayLike) -> Mask:
        """False for the cells that lie between blocks which no row or column links."""
        rows, cols, shape = self._cells(rows, cols)
        linked = self.posterior.linked(rows, cols) if self.posterior else np.ones(len(rows), bool)
        return linked.reshape(shape)[()]

    def row_means(self, confidence: float = 0.95) -> Means:
        """Each row's mean over all its cells, with an interval that relies on the model."""
        return self._means("row_means", 0, confidence)

    def col_means(self, confidence: float = 0.95) -> Means:
        """Each column's mean over all its cells, with an interval that relies on the model."""
        return self._means("col_means", 1, confidence)

    def impute(
        self, data: Data, count: int = 20, random_state: Seed = 0, *, n_threads: int | None = None
    ) -> list[Any]:
        """`count` plausible whole tables, to be analysed one by one and pooled by Rubin's rules.

        `data` is what was fitted. Its cells are kept, the last of repeats counting, and the
        others are drawn from the posterior, noise included. A frame gives frames like it.
        """
        count, posterior = _checks.integer("count", count, 1), self._posterior("impute")
        _checks.dense_size("impute", (count * self.shape[0], self.shape[1]))
        given = as_observations(data, allow_empty=True)
        seen = aligned("data", given, self, "the fit")
        _checks.within_range("data", seen.values, self.value_range)
        keys = cell_keys(seen, self.symmetric)
        tame = seen[~np.isin(seen.values, self.wild.values)] if self.wild else seen
        runner = Runner(seed(random_state), thread_count(n_threads), lambda done: None)
        tables = []
        for drawn in draw_tables(posterior, tame, self.symmetric, count, runner):
            table = self._clip(drawn)
            table.put(keys, seen.values)
            tables.append(self._mirror(table))
        if given.library is None:
            return tables
        labels = self.row_labels or given.row_labels, self.col_labels or given.col_labels
        return [as_frame(table, *labels, given.axis_names, given.library) for table in tables]

    def fold_in(self, new_rows: Data, *, n_threads: int | None = None) -> Completion:
        """Completes new rows of the same columns, without refitting.

        Returns a Completion of those rows alone. Labelled columns are matched by label.
        """
        data = as_observations(new_rows, "new_rows", allow_empty=True)
        _checks.factorable("new_rows", data.shape)
        _checks.within_range("new_rows", data.values, self.value_range)
        posterior = self._posterior("fold_in")
        if self.degrees_of_freedom is None:
            raise ValueError("these rows were folded in themselves: call fold_in on the first fit")
        cols = positions("new_rows", data, self, "the fit", axis=1)
        placed = Observations(data.asked[0], cols, data.asked[2], (data.shape[0], self.shape[1]))
        posterior = posterior.fold_in(placed, thread_count(n_threads))
        return Completion(
            *posterior.mean,
            value_range=self.value_range,
            row_labels=data.row_labels,
            col_labels=self.col_labels,
            converged=self.converged,
            noise_variance=self.noise_variance,
            posterior=posterior,
            axis_names=data.axis_names,
            library=data.library,
        )

    def with_exact_cells(self, observations: Data) -> Completion:
        """A copy that returns the given values at their cells; the last of repeats counts."""
        data = as_observations(observations, "observations", allow_empty=True)
        data = aligned("observations", data, self, "the fit")
        _checks.within_range("observations", data.values, self.value_range)
        cells: list[Any] = [cell_keys(data, self.symmetric), data.values, np.zeros(len(data))]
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
        return f"Completion({', '.join(display.facts(self))})"

    def _repr_html_(self) -> str:
        return display.as_html(self)

    def _cells(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Indices, Indices, tuple[int, ...]]:
        """Checked, flat indices, in the upper triangle if the matrix is symmetric; their shape."""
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
        if self.symmetric:
            rows, cols = np.minimum(rows, cols), np.maximum(rows, cols)
        return rows.ravel(), cols.ravel(), rows.shape

    def _modelled(self, rows: Indices, cols: Indices) -> Floats:
        if self.posterior:
            return self._clip(self.posterior.predict(rows, cols))
        return self._clip(LowRank(self.left, self.right, self.offset).at(rows, cols))

    def _clip(self, values: Floats) -> Floats:
        return values.clip(*self.value_range, out=values) if self.value_range else values

    def _mirror(self, table: Floats) -> Floats:
        if self.symmetric:
            np.copyto(table, table.T, where=np.tri(len(table), k=-1, dtype=bool))
        return table

    def _means(self, purpose: str, side: int, confidence: float) -> Means:
        confidence = _checks.probability("confidence", confidence)
        posterior = self._posterior(purpose)
        return line_means(posterior, self.own_cells, self.symmetric, side, confidence, self._clip)

    def _posterior(self, purpose: str) -> Posterior:
        if self.posterior is None:
            raise ValueError(
                f"{purpose} needs to know the noise, which neither the square-root lasso nor bare "
                'factors tell; fit with complete(data) or complete(data, method="fast")'
            )
        return self.posterior


def check_warm_start(warm_start: Completion | None, shape: Shape) -> None:
    if warm_start is None:
        return
    if not isinstance(warm_start, Completion):
        raise TypeError(f"warm_start must be a Completion, not {type(warm_start).__name__}")
    if warm_start.shape != shape:
        raise ValueError(f"warm_start has shape {warm_start.shape}, but data has shape {shape}")
    if not all(
        np.isfinite(part).all() for part in (warm_start.left, warm_start.right, warm_start.offset)
    ):
        raise ValueError("warm_start has factors that are not finite")
