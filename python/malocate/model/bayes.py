"""One fit of the Bayesian low-rank model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._native import core
from .._types import Floats
from ..data.observations import Observations
from .completion import Completion
from .symmetry import mirrored, symmetrised
from .uncertainty import Uncertainty, calibration_scores

#: Enough errors to place a 90% quantile within half a percent.
CALIBRATION_SIZE = 4000


class Assumptions(NamedTuple):
    """What held-out error may choose between; cpp/bayes/fit.hpp explains each."""

    caution: float = 1.0
    unevenness: float = 0.1
    tail: float = 0.0
    proportional: bool = False
    max_rounds: int = 500


class Fit(NamedTuple):
    completion: Completion
    uncertainty: Uncertainty
    #: Whether the data look exactly like the model: a clear rank, and even, normal noise.
    textbook: bool
    #: Distinct cells, further observations of them, and the variance between those.
    cells: int
    repeats: int
    repeat_variance: float

    def errors(self, data: Observations) -> Floats:
        return data.values - self.completion.predict(data.rows, data.cols)

    def variances(self, data: Observations) -> Floats:
        return self.uncertainty.variance(data.rows, data.cols)


@dataclass
class Fitter:
    """What the fits within one call of `complete` share."""

    symmetric: bool
    seed: int
    n_threads: int

    def fit(
        self,
        data: Observations,
        assumptions: Assumptions,
        start: Completion | None,
        report: Callable[[float], object],
    ) -> Fit:
        seen = mirrored(data) if self.symmetric else data
        earlier = (
            (*start.factors, start.offset, start.noise_variance or math.inf) if start else None
        )
        (left, right), offset, doubts, scales, noise, freedom, converged, facts = core.fit_bayes(
            seen, assumptions, earlier, self.seed, self.n_threads, report
        )
        uncertainty = Uncertainty(
            row_noise=scales[0],
            col_noise=scales[1] * noise,
            row_doubt=doubts[0],
            col_doubt=doubts[1],
            density=len(seen) / len(left) / len(right),
            scores=np.empty(0),
        )
        completion = Completion(
            left,
            right,
            offset,
            converged=converged,
            noise_variance=noise,
            degrees_of_freedom=freedom,
        )
        return Fit(symmetrised(completion) if self.symmetric else completion, uncertainty, *facts)


def self_calibrated(fit: Fit, data: Observations) -> Completion:
    """Calibrates on leave-one-out errors, which are the residuals divided by 1 − leverage."""
    completion, uncertainty = fit.completion, fit.uncertainty
    if not completion.noise_variance:
        return replace(completion, uncertainty=uncertainty)
    step = 1 + len(data) // CALIBRATION_SIZE
    rows, cols = data.rows[::step], data.cols[::step]
    noise, variances = uncertainty.noise(rows, cols), uncertainty.variance(rows, cols)
    # Uneven noise scales were fitted to these same residuals, which hides more than leverage does.
    # The exponent is empirical: it centres the coverage on images, latencies and surveys.
    exponent = 1 + min(np.log(noise).std(), 1) / 2
    residuals = data.values[::step] - completion.predict(rows, cols)
    errors = residuals * uncertainty.left_out_ratio(rows, cols) ** exponent
    uncertainty = replace(uncertainty, scores=calibration_scores(errors, variances))
    return replace(completion, uncertainty=uncertainty, noise_variance=float(noise.mean()))
