"""EstimateError and its confidence bound, exactly as published."""

import math

import numpy as np

from .._types import ValueRange
from ..data.observations import Observations
from ..model import Completion
from .bound import ErrorBound
from .noise import find_repeats


def published_bound(
    fit: Completion, held_out: Observations, value_range: ValueRange, *, repeatable: bool = True
) -> ErrorBound:
    """R̂, the mean product of residuals over the N double-sampled entries, and R̂ + 8A²√(log d/N).

    Where asking again would give the same answer, each entry is its own double.
    """
    residuals = held_out.values - fit.predict(held_out.rows, held_out.cols)
    if repeatable:
        pairs = find_repeats([held_out])
        products = residuals[pairs.first] * residuals[pairs.second]
    else:
        products = residuals**2
    if not len(products):
        return ErrorBound(includes_noise=False, scope="matrix")
    half_width = (value_range[1] - value_range[0]) / 2
    estimate = float(products.mean())
    return ErrorBound(
        estimate=estimate,
        upper=estimate + 8 * half_width**2 * math.sqrt(math.log(max(fit.shape)) / len(products)),
        includes_noise=False,
        scope="matrix",
        standard_error=float(np.std(products)) / math.sqrt(len(products)),
    )
