"""fancyimpute's SoftImpute."""

import hashlib
import math
from typing import Any

import numpy as np
from sklearn.base import clone

from .. import _checks
from .._types import Mask, Seed
from ..data.observations import as_observations
from ..kernels.lasso import Solution, solve_nuclear
from ..kernels.svd import randomized_svd
from ._imputer import Table, fill_cells
from ._refill import RefillImputer

#: Below this share of observed cells, the sparse solver reaches the answer before dense steps do.
_SPARSE_SHARE = 0.4
#: Components that the first step looks for, beyond those already known.
_SPARE_RANK = 16


class SoftImpute(RefillImputer):
    """Imputes by soft-thresholding singular values (Mazumder, Hastie and Tibshirani, 2010).

    The estimate M minimises ½·Σ (X − M)² over the observed cells + shrinkage_value·‖M‖_*.
    The parameters are fancyimpute's, with `random_state` and `n_threads` added.

    Parameters
    ----------
    shrinkage_value : float, optional
        Subtracted from each singular value. By default, or if 0, it is 1/50 of the largest
        singular value of the table with its starting values.
    convergence_threshold : float
        Stop once a step would change the filled values by less than this share of their norm.
    max_iters : int
        The most SVD steps. Reaching it gives a `ConvergenceWarning`.
    max_rank : int, optional
        The most components to keep.
    n_power_iterations : int
        Without effect: each SVD runs to a tolerance.
    init_fill_method : {"zero", "mean", "median", "min", "random"}
        How each column's missing cells start.
    min_value, max_value : float, optional
        Limits on the filled values.
    normalizer : object, optional
        Has `fit_transform`, `transform` and `inverse_transform`, and passes NaN through.
        A copy of it is fitted. If it learns something of each row, as fancyimpute's `BiScaler`
        does, `transform` takes only the table that was fitted.
    verbose : bool
        Draw a progress bar.
    random_state : int, generator or None
    n_threads : int, optional
        By default, every core.

    Attributes
    ----------
    components_ : ndarray of shape (rank, n_features)
    singular_values_ : ndarray of shape (rank,)
        The estimate's right singular vectors and its singular values.
    shrinkage_value_ : float
    normalizer_ : object or None
    n_iter_ : int
    converged_ : bool
    """

    def __init__(
        self,
        shrinkage_value: float | None = None,
        convergence_threshold: float = 0.001,
        max_iters: int = 100,
        max_rank: int | None = None,
        n_power_iterations: int = 1,
        init_fill_method: str = "zero",
        min_value: float | None = None,
        max_value: float | None = None,
        normalizer: Any = None,
        verbose: bool = False,
        *,
        random_state: Seed = 0,
        n_threads: int | None = None,
    ) -> None:
        self.shrinkage_value = shrinkage_value
        self.convergence_threshold = convergence_threshold
        self.max_iters = max_iters
        self.max_rank = max_rank
        self.n_power_iterations = n_power_iterations
        self.init_fill_method = init_fill_method
        self.min_value = min_value
        self.max_value = max_value
        self.normalizer = normalizer
        self.verbose = verbose
        self.random_state = random_state
        self.n_threads = n_threads

    def _fit_table(self, table: Table, missing: Mask) -> Table:
        tol = _checks.positive("convergence_threshold", self.convergence_threshold, or_zero=True)
        max_rank = _checks.integer("max_rank", self.max_rank or min(table.shape), 1)
        low, high = self._limits()
        self.normalizer_ = clone(self.normalizer, safe=False)
        if self.normalizer_ is not None:
            self._fitted_digest = _digest(table, missing)
            table = _normalized(self.normalizer_.fit_transform, table, missing)
            low, high = -math.inf, math.inf  # they apply in the original units, at the end

        start, unit = self._start(table, missing)
        if self.shrinkage_value:
            shrinkage = _checks.positive("shrinkage_value", self.shrinkage_value) / unit
        else:
            shrinkage = self._largest_singular_value(start) / 50
        if _single_precision_serves(start, shrinkage, tol):
            start = start.astype(np.float32, copy=False)
        else:
            start = start.astype(np.float64, copy=False)
        observed_share = 1 - np.count_nonzero(missing) / missing.size
        first_rank = _SPARE_RANK
        if max_rank >= min(table.shape) and observed_share < _SPARSE_SHARE and shrinkage > 0:
            solution = self._solve_sparse(np.where(missing, np.nan, start), shrinkage, tol)
            start = fill_cells(start, missing, solution.left @ solution.right.T)
            first_rank += solution.left.shape[1]

        limits = low / unit, high / unit
        filled, values = self._refill(
            start,
            missing,
            limits,
            tol=tol,
            first_rank=first_rank,
            max_rank=max_rank,
            shrinkage=shrinkage,
        )
        self.shrinkage_value_, self.singular_values_ = shrinkage * unit, values * unit
        self._loadings = self.components_.T * np.sqrt(values / shrinkage)
        return self._restore(np.multiply(filled, unit, dtype=table.dtype))

    def _rows_to_fold_in(self, missing: Mask) -> Mask:
        incomplete = super()._rows_to_fold_in(missing)
        # A normalizer may know rows by their positions, so it sees them all.
        return incomplete if self.normalizer_ is None else np.full(len(missing), incomplete.any())

    def _fold_in(self, table: Table, missing: Mask) -> Table:
        if self.normalizer_ is not None:
            if _digest(table, missing) != self._fitted_digest:
                _require_any_rows(self.normalizer_, table, missing)
            table = _normalized(self.normalizer_.transform, table, missing)
        return self._restore(self._regress(table))

    def _largest_singular_value(self, table: Table) -> float:
        options: Any = {"random_state": self.random_state, "n_threads": self.n_threads}
        return float(randomized_svd(table, 1, tol=1e-5, **options)[1][0])

    def _solve_sparse(self, table: Table, shrinkage: float, tol: float) -> Solution:
        return solve_nuclear(
            as_observations(table),
            shrinkage,
            square_root=False,
            tol=min(max(tol, 1e-9), 0.1),
            max_iter=20 * _checks.integer("max_iters", self.max_iters, 1),
            random_state=self.random_state,
            n_threads=self.n_threads,
        )

    def _restore(self, estimate: Table) -> Table:
        if self.normalizer_ is not None:
            estimate = np.asarray(self.normalizer_.inverse_transform(estimate))
        return self._clip(estimate)


def _normalized(normalize: Any, table: Table, missing: Mask) -> Table:
    result = np.asarray(normalize(table.copy()), dtype=table.dtype)
    if result.shape != table.shape or not (np.isfinite(result) | missing).all():
        raise ValueError("normalizer must keep the shape of X, and its observed cells finite")
    return np.where(missing, np.nan, result)


def _digest(table: Table, missing: Mask) -> bytes:
    return hashlib.sha256(np.where(missing, np.nan, table).tobytes()).digest()


def _require_any_rows(normalizer: Any, table: Table, missing: Mask) -> None:
    """Refuses a normalizer whose treatment of a row depends on where that row stands."""
    refusal = ValueError(
        f"the normalizer {type(normalizer).__name__} is tied to the rows that it was fitted on, "
        "so it cannot transform others: call fit_transform on all the rows together"
    )
    order = np.r_[len(table) - 1, : len(table)]
    try:
        plain = _normalized(normalizer.transform, table, missing)
        moved = _normalized(normalizer.transform, table[order], missing[order])
    except (ValueError, IndexError) as cause:
        raise refusal from cause
    if not np.allclose(moved, plain[order], equal_nan=True):
        raise refusal


def _single_precision_serves(table: Table, shrinkage: float, tol: float) -> bool:
    """Whether rounding in float32 stays below `tol`, the shrinkage and the smallest column."""
    squares = np.einsum("ij,ij->j", table, table)
    least = min(shrinkage**2, squares.min(initial=math.inf, where=squares > 0))
    return bool(tol >= 1e-4 and least >= 1e-5 * squares.sum() / math.sqrt(len(squares)))
