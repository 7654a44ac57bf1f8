"""`complete`: checks the arguments, and hands the data to an estimator."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .. import _checks
from .._runtime import ConvergenceWarning, reporter, seed, thread_count
from .._types import Data, Progress, Seed, ValueRange
from ..data.alignment import positions
from ..data.observations import Observations, as_observations
from . import rescue
from .bayes import Assumptions, Fit, Fitter, self_calibrated
from .blend import blended
from .completion import Completion, check_warm_start
from .lasso import sqrt_lasso
from .misfit import with_misfit_restored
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
        Predictions stay inside it. An observation outside it is an error. An end may be infinite.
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
    value_range = _checks.value_range(value_range, open_ended=True)
    _checks.within_range("data", data.values, value_range)
    _check_magnitude(data)
    if _checks.choice("symmetric", symmetric, (False, True)) and data.shape[0] != data.shape[1]:
        raise ValueError(f"symmetric data must be square, not of shape {data.shape}")
    if symmetric and data.row_labels and data.col_labels:
        data = _columns_in_row_order(data)
    check_warm_start(warm_start, data.shape)
    fitter = Fitter(bool(symmetric), seed(random_state), thread_count(n_threads))

    def described(fit: Completion) -> Completion:
        labels = {"row_labels": data.row_labels, "col_labels": data.col_labels}
        return replace(fit, value_range=value_range, **labels)

    with reporter(progress, "complete") as report:
        if method == "sqrt_lasso":
            return described(_centred_lasso(fitter, data, warm_start, report))
        completion, first = _bayesian(fitter, data, warm_start, report, method == "auto")
        return with_misfit_restored(described(completion), first, data)


def _columns_in_row_order(data: Observations) -> Observations:
    """A symmetric table may list its columns in another order than its rows."""
    if set(data.row_labels or ()) != set(data.col_labels or ()):
        return data
    labels = {"row_labels": data.row_labels, "col_labels": data.row_labels}
    cols = positions("data", data, Observations([], [], [], data.shape, **labels), "its index", 1)
    return Observations(data.asked[0], cols, data.asked[2], data.shape, **labels)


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
    thorough: bool,
) -> tuple[Completion, Fit]:
    """The estimate, and the single fit that it grew from."""
    share = 0.15 if thorough else 0.95
    hold = partial(report, share)
    fit = fitter.fit(data, Assumptions(), start, lambda done: report(share * done))
    if (thorough or fit.cells <= rescue.FEW_CELLS) and rescue.may_be_stuck(fit, data):
        fit = rescue.restarted(fitter, data, fit, hold)
    if not fit.completion.converged:
        warnings.warn("complete stopped at its iteration limit", ConvergenceWarning, stacklevel=3)
    if not thorough:
        return self_calibrated(fit, data), fit
    better = rescue.without_outliers(fitter, data, hold)
    if not (better or fit.textbook):
        better = blended(fitter, data, fit, lambda done: report(share + (1 - share) * done))
    return better or rescue.calibrated_with_care(fitter, data, fit, hold), fit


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
