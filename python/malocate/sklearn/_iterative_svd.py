"""fancyimpute's IterativeSVD."""

import math

import numpy as np

from .. import _checks
from .._types import Mask, Seed
from ._imputer import Table
from ._refill import RefillImputer


class IterativeSVD(RefillImputer):
    """Imputes by refilling missing cells from a truncated SVD (Troyanskaya and others, 2001).

    The parameters are fancyimpute's, with `random_state` and `n_threads` added.

    Parameters
    ----------
    rank : int
        The components to keep. At most the shorter side of the table less one are used, since
        all of them would only return the starting values.
    convergence_threshold : float
        Stop once the squared change in the filled values is below this share of their squares.
    max_iters : int
        The most SVD steps. Reaching it gives a `ConvergenceWarning`.
    gradual_rank_increase : bool
        Start at rank 1, and double it at each step.
    svd_algorithm : {"arpack", "randomized"}
        Without effect: each SVD runs to a tolerance.
    init_fill_method : {"zero", "mean", "median", "min", "random"}
        How each column's missing cells start.
    min_value, max_value : float, optional
        Limits on the filled values.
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
    n_iter_ : int
    converged_ : bool
    """

    def __init__(
        self,
        rank: int = 10,
        convergence_threshold: float = 0.00001,
        max_iters: int = 200,
        gradual_rank_increase: bool = True,
        svd_algorithm: str = "arpack",
        init_fill_method: str = "zero",
        min_value: float | None = None,
        max_value: float | None = None,
        verbose: bool = False,
        *,
        random_state: Seed = 0,
        n_threads: int | None = None,
    ) -> None:
        self.rank = rank
        self.convergence_threshold = convergence_threshold
        self.max_iters = max_iters
        self.gradual_rank_increase = gradual_rank_increase
        self.svd_algorithm = svd_algorithm
        self.init_fill_method = init_fill_method
        self.min_value = min_value
        self.max_value = max_value
        self.verbose = verbose
        self.random_state = random_state
        self.n_threads = n_threads

    def _fit_table(self, table: Table, missing: Mask) -> Table:
        _checks.choice("svd_algorithm", self.svd_algorithm, ("arpack", "randomized"))
        tol = _checks.positive("convergence_threshold", self.convergence_threshold, or_zero=True)
        rank = min(_checks.integer("rank", self.rank, 1), max(min(table.shape) - 1, 1))
        low, high = self._limits()
        start, unit = self._start(table, missing)
        filled, values = self._refill(
            start,
            missing,
            (low / unit, high / unit),
            tol=math.sqrt(tol),
            first_rank=1 if self.gradual_rank_increase else rank,
            max_rank=rank,
        )
        self.singular_values_ = values * unit

        # A new row is taken to vary along the components as these rows did, with what they leave
        # unexplained as its noise. That settles rows with fewer observed cells than components.
        squares = np.einsum("ij,ij->", filled, filled, dtype=np.float64)
        unexplained = max(squares - values @ values, np.finfo(filled.dtype).eps ** 0.75 * squares)
        noise = unexplained / (missing.size - np.count_nonzero(missing))
        self._loadings = self.components_.T * (values / math.sqrt(len(table) * noise or 1))
        return self._clip(filled * unit)

    def _fold_in(self, table: Table, missing: Mask) -> Table:
        return self._clip(self._regress(table))
