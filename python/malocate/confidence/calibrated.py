"""The point estimate and the calibrated upper bound: held-out residuals less the noise."""

import math
from statistics import NormalDist

import numpy as np

from .._types import Floats, ValueRange
from ..data.observations import Observations
from ..model import Completion
from .bound import ErrorBound
from .noise import Repeats, cell_means, cells_of
from .tolerance import missed_share

# The next loss is taken to be at most this many times the largest seen, however heavy the tail.
# It is the least that gave nominal coverage on network latencies, the worst real data that we know.
_HEAVIEST_TAIL = 3.5
# Among this few losses, the largest says little even of a light tail, and is doubled.
_FEW = 8


def calibrated_bound(
    fit: Completion,
    held_out: Observations,
    training: Observations | None,
    noise: Repeats | float | None,
    confidence: float,
    *,
    population: float = math.inf,
) -> ErrorBound:
    """`noise` is a known variance, or repeats whose positions count `held_out` first.

    A finite `population` is the number of further cells whose mean error is wanted.
    """
    cells = cells_of(fit, held_out.rows, held_out.cols)
    losses = cell_means(cells, (held_out.values - fit.predict(held_out.rows, held_out.cols)) ** 2)
    if len(losses) < 2:
        return ErrorBound(confidence=confidence)
    # Moments of squared residuals are sixth powers of the data, which would overflow.
    unit = float(losses.mean()) or 1.0
    losses /= unit
    z = NormalDist().inv_cdf(confidence)

    inflation = math.sqrt(1 + len(losses) / population)
    spread = inflation * float(losses.std(ddof=1)) / math.sqrt(len(losses))
    heaviness, missed, missed_margin = _heaviness(losses), 0.0, 0.0
    if training is not None and len(training):
        fitted = (training.values - fit.predict(training.rows, training.cols)) ** 2 / unit
        heaviness = max(heaviness, _heaviness(fitted))
        outliers, at_limit = _outliers(fitted, training, held_out, losses, unit, fit.value_range)
        extreme = 1.5 * float(outliers.max())
        if not np.ptp(training.values):
            extreme = max(extreme, at_limit)  # equal answers say nothing of how others may differ
        elif population < math.inf:
            # A table's declared range hints at cells far out that nobody has seen.
            extreme = max(extreme, math.sqrt(extreme) * math.sqrt(at_limit))
        beyond = np.maximum(outliers - losses.max(), 0)
        missed = float(beyond.mean())
        missed_margin = _margin(beyond, max(extreme - losses.max(), 0), z)
    margin = inflation * _margin(losses, heaviness * (1 + _FEW / len(losses)) * losses.max(), z)
    margin = missed + math.hypot(margin, missed_margin)

    if isinstance(noise, Repeats) and noise.show_noise():
        variances = noise.variances / unit
        noise_variance: float | None = float(noise.variances.mean())
        noise_spread = float(variances.std(ddof=1)) / math.sqrt(len(variances))
        correlation = _correlation(
            losses[np.unique(cells, return_inverse=True)[1]], variances, noise
        )
        spread = _difference(spread, noise_spread, correlation)
        margin = _difference(margin, _margin(-variances, 0.0, z), correlation)
    else:
        noise_variance = None if isinstance(noise, Repeats) else noise

    estimate = max(unit * float(losses.mean()) - (noise_variance or 0.0), 0.0)
    seen = np.concatenate([held_out.values, () if training is None else training.values])
    unscaled = not np.ptp(seen) and fit.value_range is None
    return ErrorBound(
        estimate=estimate,
        upper=estimate + unit * margin if margin and not unscaled else math.inf,
        includes_noise=noise_variance is None,
        standard_error=unit * spread,
        confidence=confidence,
        missed_share=missed_share(len(losses), confidence),
    )


def _margin(sample: Floats, extreme: float, z: float) -> float:
    """How far the true mean may lie above the sample's.

    This is a quantile of the Bayesian bootstrap of the sample plus one extreme value (Gaffke's
    bound), through the gamma distribution with the same three moments (Wilson and Hilferty).
    """
    extended = np.append(sample, extreme)
    size, mean = len(extended), float(extended.mean())
    deviations = extended - mean
    squares = deviations * deviations
    variance = float(squares.mean()) / (size + 1)
    if variance == 0:
        return 0.0
    skew = 2 * float((squares * deviations).mean()) / ((size + 1) * (size + 2)) / variance**1.5
    step = z / 6 - skew / 36
    quantile = mean + 2 * math.sqrt(variance) * step * (3 + 3 * skew * step + (skew * step) ** 2)
    return max(quantile - float(sample.mean()), 0.0)


def _heaviness(losses: Floats) -> float:
    """How much further the largest loss stands out than a Gaussian's would, which is 2·log n."""
    gaussian = 2 * math.log(len(losses) + 1) * float(losses.mean())
    return min(max(float(losses.max()) / (gaussian or 1), 1), _HEAVIEST_TAIL)


def _outliers(
    fitted: Floats,
    training: Observations,
    held_out: Observations,
    losses: Floats,
    unit: float,
    limits: ValueRange | None,
) -> tuple[Floats, float]:
    """Losses that the training cells suggest are out there, and that at the range's far end.

    Where a few outliers carry most of the error, a small held-out sample often has none of them,
    but the larger training sample does. A fit may have absorbed its outliers, so their distance
    from the centre counts too, in the proportion of the variance that the fit leaves unexplained.
    """
    centre, variance = float(held_out.values.mean()), float(held_out.values.var()) / unit
    unexplained = min(float(losses.mean()) / variance, 1) if variance else 1.0
    distances = (training.values - centre) ** 2 / unit
    ends = [limit for limit in limits or () if math.isfinite(limit)]
    farthest = max((limit - centre) ** 2 for limit in ends or [centre]) / unit
    return np.maximum(fitted, unexplained * distances), unexplained * farthest


def _correlation(losses: Floats, variances: Floats, repeats: Repeats) -> float:
    """Of the two means, which move together because held-out answers are in some of the pairs."""
    losses, variances = losses - losses.mean(), variances - variances.mean()
    shared = 0.0
    for positions in (repeats.first, repeats.second):
        held = positions < len(losses)
        shared += float(np.sum(losses[positions[held]] * variances[held]))
    scale = math.sqrt(float(np.sum(losses**2) * np.sum(variances**2)))
    # Two Gaussian answers against their own difference correlate by √½; more is chance.
    return min(max(shared / scale, 0.0), math.sqrt(0.5)) if scale else 0.0


def _difference(first: float, second: float, correlation: float) -> float:
    """The margin of a difference, from the margins of its terms."""
    return math.sqrt(first**2 + second**2 - 2 * correlation * first * second)
