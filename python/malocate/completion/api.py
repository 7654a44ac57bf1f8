"""`complete`: checks the arguments, and hands the data to an estimator."""

import warnings
from collections.abc import Callable
from dataclasses import replace

from .. import _checks
from .._runtime import ConvergenceWarning, reporter, seed, thread_count
from .._types import Data, Progress, Seed, ValueRange
from ..lasso import sqrt_lasso
from ..observations import Observations, as_observations
from .bayes import Assumptions, Fitter, self_calibrated
from .blend import blended
from .model import Completion, check_warm_start
from .symmetry import mirrored, symmetrised

METHODS = ("auto", "fast", "sqrt_lasso")
#: Variances are reported in the data's units, so their squares must fit in float64.
_MOST_SPREAD = 1e140


def complete(
    data: Data,
    method: str = "auto",
    value_range: ValueRange | None = None,
    *,
    symmetric: bool = False,
    warm_start: Completion | None = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Completion:
    """Estimates a whole matrix from some of its cells, learning its rank, noise and offsets.

    Parameters
    ----------
    data : Observations, array with NaN holes, data frame or sparse matrix
        A cell may be observed any number of times. Labels are kept.
    method : {"auto", "fast", "sqrt_lasso"}
        "fast" is one Bayesian low-rank fit. "auto" returns that fit if the data look exactly like
        its model; otherwise it blends several, and calibrates intervals, on held-out observations.
        "sqrt_lasso" is `sqrt_lasso` on centred data, and has no intervals or folding in.
    value_range : (low, high), optional
        Predictions stay inside it. An observation outside it is an error.
    symmetric : bool
        (i, j) and (j, i) are one cell, which may be given in either order.
    warm_start : Completion, optional
        An earlier fit of the same shape. It saves time; the rank may still grow or shrink.
    random_state : int, generator or None
        The default gives the same result on every call.
    n_threads : int, optional
        By default every available core. The result does not depend on it.
    progress : bool or callable, optional
        True draws a bar; a callable receives the share done.

    Returns
    -------
    Completion
    """
    _checks.choice("method", method, METHODS)
    data = as_observations(data)
    _checks.factorable("data", data.shape)
    value_range = _checks.value_range(value_range)
    _checks.within_range("data", data.values, value_range)
    _check_magnitude(data)
    if _checks.choice("symmetric", symmetric, (False, True)) and data.shape[0] != data.shape[1]:
        raise ValueError(f"symmetric data must be square, not of shape {data.shape}")
    check_warm_start(warm_start, data.shape)
    fitter = Fitter(bool(symmetric), seed(random_state), thread_count(n_threads))

    with reporter(progress, "complete") as report:
        if method == "sqrt_lasso":
            fit = _centred_lasso(fitter, data, warm_start, report)
        else:
            fit = _bayesian(fitter, data, warm_start, report, may_blend=method == "auto")
    return replace(
        fit, value_range=value_range, row_labels=data.row_labels, col_labels=data.col_labels
    )


def _check_magnitude(data: Observations) -> None:
    low, high = float(data.values.min()), float(data.values.max())
    if low < high and not 1 / _MOST_SPREAD < high - low < _MOST_SPREAD:
        raise ValueError(
            f"data spans {low:g} to {high:g}; rescale it so that the span lies between "
            f"{1 / _MOST_SPREAD:g} and {_MOST_SPREAD:g}"
        )


def _bayesian(
    fitter: Fitter,
    data: Observations,
    start: Completion | None,
    report: Callable[[float], object],
    *,
    may_blend: bool,
) -> Completion:
    share = 0.15 if may_blend else 1.0
    fit = fitter.fit(data, Assumptions(), start, lambda done: report(share * done))
    if not fit.completion.converged:
        warnings.warn("complete stopped at its iteration limit", ConvergenceWarning, stacklevel=3)
    if fit.textbook or not may_blend:
        return self_calibrated(fit, data)
    return blended(fitter, data, fit, lambda done: report(share + (1 - share) * done))


def _centred_lasso(
    fitter: Fitter,
    data: Observations,
    start: Completion | None,
    report: Callable[[float], object],
) -> Completion:
    seen = mirrored(data) if fitter.symmetric else data
    centre = float(seen.values.mean())
    fit = sqrt_lasso(
        Observations(seen.rows, seen.cols, seen.values - centre, seen.shape),
        warm_start=start,
        random_state=fitter.seed,
        n_threads=fitter.n_threads,
        progress=lambda done: report(min(done, 0.99)),
    )
    fit = replace(fit, offset=centre)
    return symmetrised(fit) if fitter.symmetric else fit
