"""Completion by the square-root lasso."""

import math
import warnings

from .. import _checks, _runtime
from .._types import Data, Progress, Seed, Shape
from ..data.observations import as_observations
from ..kernels.lasso import solve_nuclear
from .completion import Completion, check_warm_start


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
        axis_names=data.axis_names,
        library=data.library,
        objective=solution.objective / root_count,
        gap=solution.gap,
        converged=solution.converged,
    )
