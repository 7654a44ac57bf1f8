"""`complete`: checks the arguments, and hands the data to an estimator."""

import warnings
from dataclasses import replace

import numpy as np

from .. import _checks
from .._native import core
from .._runtime import ConvergenceWarning, reporter, seed, thread_count
from .._types import Data, Progress, Seed, ValueRange
from ..observations import as_observations
from .model import Completion
from .symmetry import mirrored, symmetrised
from .uncertainty import Uncertainty, calibration_scores

METHODS = ("auto", "fast")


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
    """Estimates a whole matrix from some of its cells, learning its rank, noise and offsets."""
    _checks.choice("method", method, METHODS)
    data = as_observations(data)
    _checks.factorable("data", data.shape)
    value_range = _checks.value_range(value_range)
    _checks.within_range("data", data.values, value_range)
    if symmetric and data.shape[0] != data.shape[1]:
        raise ValueError(f"symmetric data must be square, not of shape {data.shape}")
    start = None
    if warm_start is not None:
        if warm_start.shape != data.shape:
            raise ValueError(f"warm_start has shape {warm_start.shape}, but data has {data.shape}")
        start = *warm_start.factors, warm_start.offset, warm_start.noise_variance or np.inf
    seen = mirrored(data) if symmetric else data
    with reporter(progress, "complete") as report:
        left, right, offset, row_doubt, col_doubt, noise, freedom, converged = core.fit_bayes(
            seen, start, seed(random_state), thread_count(n_threads), report
        )
    fit = Completion(
        left,
        right,
        offset,
        value_range,
        data.row_labels,
        data.col_labels,
        converged,
        noise_variance=noise,
        degrees_of_freedom=freedom,
    )
    uncertainty = Uncertainty(
        np.ones(len(left)),
        np.full(len(right), noise),
        row_doubt,
        col_doubt,
        len(seen) / len(left) / len(right),
        np.empty(0),
    )
    if noise:
        step = 1 + len(data) // 4000
        rows, cols = data.rows[::step], data.cols[::step]
        variances = uncertainty.variance(rows, cols)
        errors = (data.values[::step] - fit.predict(rows, cols)) * (variances / noise)
        uncertainty = replace(uncertainty, scores=calibration_scores(errors, variances))
    fit = replace(fit, uncertainty=uncertainty)
    if not converged:
        warnings.warn("complete stopped at its iteration limit", ConvergenceWarning, stacklevel=2)
    return symmetrised(fit) if symmetric else fit
