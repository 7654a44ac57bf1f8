"""Completion by a nuclear-norm penalty: the square-root lasso, and its squared-loss cousin."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from .. import _checks, _runtime
from .._native import core
from .._types import Data, Floats, Indices, Mask, Progress, Seed, Shape
from ..data.observations import Observations, as_observations
from .completion import Completion, check_warm_start


class Solution(NamedTuple):
    """The matrix `left @ right.T`. Both factors have orthogonal columns of the same lengths."""

    left: Floats
    right: Floats
    objective: float
    gap: float
    iterations: int
    converged: bool


def default_penalty(shape: Shape, count: int) -> float:
    """λ = ½·√(log d / (d·T)), with the longer side under the logarithm and the shorter below."""
    return 0.5 * math.sqrt(math.log(max(*shape, 2)) / (min(shape) * count))


def sqrt_lasso(
    data: Data,
    penalty: float | None = None,
    max_abs: float | None = None,
    tol: float = 1e-4,
    *,
    warm_start: Completion | None = None,
    max_iter: int = 100_000,
    random_state: Seed = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Completion:
    """Completes a matrix by the square-root lasso, whose penalty needs no noise level.

    Minimises √(mean of (y − M[row, col])²) + penalty·‖M‖_* subject to |M| ≤ max_abs in every
    cell, observed or not. The data are not centred.

    Parameters
    ----------
    data : Observations, array with NaN holes, data frame or sparse matrix
        A cell may be observed any number of times.
    penalty : float, optional
        By default ½·√(log max(shape) / (min(shape)·T)) for T observations.
    max_abs : float, optional
        The bound on every entry. By default there is none.
    tol : float
        The relative duality gap at which to stop: the objective is then within this share of its
        minimum.
    warm_start : Completion, optional
        An earlier fit of the same shape, whose factors are the starting point.
    max_iter : int
        The most gradient steps. Reaching it gives a `ConvergenceWarning`.
    random_state : int, generator or None
        Seeds the search for singular vectors.
    n_threads : int, optional
        By default every available core. The result does not depend on it.
    progress : bool or callable, optional
        True draws a bar; a callable receives the share done.

    Returns
    -------
    Completion
        A matrix within `max_abs`, with its `objective`, `gap` and `converged`.
    """
    data = as_observations(data)
    check_warm_start(warm_start, data.shape)
    if penalty is None:
        penalty = default_penalty(data.shape, len(data))
    if max_abs is not None:
        max_abs = _checks.positive("max_abs", max_abs)
    root_count = math.sqrt(len(data))
    solution = solve_nuclear(
        data,
        _checks.positive("penalty", penalty) * root_count,
        square_root=True,
        max_abs=max_abs or math.inf,
        tol=_checks.probability("tol", tol),
        max_iter=_checks.integer("max_iter", max_iter, 1),
        start=warm_start.factors if warm_start else None,
        random_state=random_state,
        n_threads=n_threads,
        progress=progress,
    )
    if not solution.converged:
        warnings.warn(
            f"sqrt_lasso stopped at max_iter={max_iter} with a gap of {solution.gap:.2g}, "
            f"above tol={tol:g}",
            _runtime.ConvergenceWarning,
            stacklevel=2,
        )
    return Completion(
        solution.left,
        solution.right,
        value_range=None if max_abs is None else (-max_abs, max_abs),
        row_labels=data.row_labels,
        col_labels=data.col_labels,
        objective=solution.objective / root_count,
        gap=solution.gap,
        converged=solution.converged,
    )


def solve_nuclear(
    data: Observations,
    penalty: float,
    *,
    square_root: bool,
    tol: float,
    max_iter: int,
    max_abs: float = math.inf,
    start: tuple[Floats, Floats] | None = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Solution:
    """Minimises ‖residuals‖ if `square_root`, or else ½‖residuals‖², plus penalty·‖M‖_*."""
    n_rows, n_cols = _checks.factorable("data", data.shape)
    # A row or column with no observation is zero at the optimum, so it is left out.
    seen_rows, rows = _renumber(data.rows, n_rows)
    seen_cols, cols = _renumber(data.cols, n_cols)
    shape = int(seen_rows.sum()), int(seen_cols.sum())
    if shape != data.shape:
        data = Observations(rows, cols, data.values, shape)
    if start is None:
        left, right = np.empty((shape[0], 0)), np.empty((shape[1], 0))
    else:
        left, right = start[0][seen_rows], start[1][seen_cols]

    with _runtime.reporter(progress, "lasso") as report:
        left, right, objective, gap, iterations, converged = core.solve_nuclear(
            data,
            square_root=square_root,
            penalty=penalty,
            max_abs=max_abs,
            tol=tol,
            max_iter=max_iter,
            left=left,
            right=right,
            seed=_runtime.seed(random_state),
            n_threads=_runtime.thread_count(n_threads),
            progress=report,
        )
    left, right = _spread(left, seen_rows), _spread(right, seen_cols)
    return Solution(left, right, objective, gap, iterations, converged)


def _renumber(indices: Indices, size: int) -> tuple[Mask, Indices]:
    """Which of the `size` indices occur, and the position of each among those that do."""
    seen = np.zeros(size, dtype=bool)
    seen[indices] = True
    return seen, indices if seen.all() else (np.cumsum(seen) - 1)[indices]


def _spread(factor: Floats, seen: Mask) -> Floats:
    if len(factor) == len(seen):
        return factor
    full = np.zeros(_checks.dense_size("the solution", (len(seen), factor.shape[1])))
    full[seen] = factor
    return full
