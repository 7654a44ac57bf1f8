"""What fancyimpute's two SVD imputers share: starting values, limits, and the core's iteration."""

import math
import warnings
from typing import Any

import numpy as np

from .. import _checks, _runtime
from .._native import core
from .._types import Floats, Mask, Seed
from ..data.observations import as_observations
from ._imputer import Imputer, Table, fill_cells

_COLUMN_STATISTICS: dict[str, Any] = {"mean": np.nanmean, "median": np.nanmedian, "min": np.nanmin}


class RefillImputer(Imputer):
    """Refills missing cells from the table's SVD until they settle; folds in rows by ridge."""

    max_iters: int
    init_fill_method: str
    min_value: float | None
    max_value: float | None
    verbose: bool
    random_state: Seed
    n_threads: int | None
    #: A new row is `_loadings @ z` plus noise, where z and the noise have equal variances.
    _loadings: Floats

    def _limits(self) -> tuple[float, float]:
        low = -math.inf if self.min_value is None else _checks.number("min_value", self.min_value)
        high = math.inf if self.max_value is None else _checks.number("max_value", self.max_value)
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ValueError(f"min_value and max_value leave no value: {low} to {high}")
        return low, high

    def _start(self, table: Table, missing: Mask) -> tuple[Table, float]:
        """The table with starting values, in a unit near its largest value, and that unit."""
        methods = "zero", *_COLUMN_STATISTICS, "random"
        method = _checks.choice("init_fill_method", self.init_fill_method, methods)
        peak = max(np.fmax.reduce(table, axis=None), -np.fmin.reduce(table, axis=None))
        unit = math.ldexp(0.5, math.frexp(peak)[1])  # a power of two, so that no bit is lost
        table = table / unit
        if method == "zero":
            return fill_cells(table, missing, np.zeros(1)), unit
        table[:, missing.all(axis=0)] = 0
        if method == "random":
            rng = np.random.default_rng(_runtime.seed(self.random_state))
            guesses = rng.normal(np.nanmean(table, axis=0), np.nanstd(table, axis=0), table.shape)
        else:
            guesses = _COLUMN_STATISTICS[method](table, axis=0)
        return fill_cells(table, missing, guesses), unit

    def _refill(
        self,
        start: Table,
        missing: Mask,
        limits: tuple[float, float],
        *,
        tol: float,
        first_rank: int,
        max_rank: int,
        shrinkage: float = 0.0,
    ) -> tuple[Table, Floats]:
        """The settled table and the singular values of its estimate. May overwrite `start`."""
        wide = start.shape[0] < start.shape[1]
        tall = np.ascontiguousarray(start.T if wide else start)
        with _runtime.reporter(bool(self.verbose), type(self).__name__) as report:
            left, right, self.n_iter_, self.converged_ = core.refill(
                tall,
                np.ascontiguousarray(missing.T if wide else missing),
                shrinkage=shrinkage,
                max_rank=min(max_rank, *start.shape),
                first_rank=min(first_rank, *start.shape),
                limits=limits,
                tol=tol,
                max_iter=_checks.integer("max_iters", self.max_iters, 1),
                seed=_runtime.seed(self.random_state),
                n_threads=_runtime.thread_count(self.n_threads),
                progress=report,
            )
        if not self.converged_:
            warnings.warn(
                f"{type(self).__name__} reached max_iters={self.max_iters} "
                "before convergence_threshold",
                _runtime.ConvergenceWarning,
                stacklevel=4,
            )
        values = np.sqrt(np.einsum("ik,ik->k", left, left), dtype=np.float64)
        self.components_ = (left / np.maximum(values, np.finfo(float).tiny) if wide else right).T
        return tall.T if wide else tall, values

    def _regress(self, table: Table) -> Floats:
        rank = self._loadings.shape[1]
        if rank == 0:
            return np.zeros(table.shape)
        scores, _ = core.regress_rows(
            as_observations(table, "X", allow_empty=True),
            self._loadings,
            np.zeros((rank, rank)),
            _runtime.thread_count(self.n_threads),
        )
        return scores @ self._loadings.T

    def _clip(self, estimate: Table) -> Table:
        if self.min_value is None and self.max_value is None:
            return estimate
        return estimate.clip(*self._limits())
