"""The point estimate and the calibrated upper bound: held-out residuals less the noise."""

import math
from statistics import NormalDist

import numpy as np

from .._types import Floats
from ..completion import Completion
from ..observations import Observations
from .bound import ErrorBound
from .noise import Repeats

# The next squared residual may exceed the largest one seen. This much covers light tails.
_NEXT_EXTREME = 1.5
# A heavy tail is followed to events at most this many times rarer than any seen.
_FARTHEST = 20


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
    if len(held_out) < 2:
        return ErrorBound(confidence=confidence)
    losses = (held_out.values - fit.predict(held_out.rows, held_out.cols)) ** 2
    # Moments of squared residuals are sixth powers of the data, which would overflow.
    unit = float(losses.mean()) or 1.0
    losses /= unit
    z = NormalDist().inv_cdf(confidence)

    inflation = math.sqrt(1 + len(losses) / population)
    spread = inflation * float(losses.std(ddof=1)) / math.sqrt(len(losses))
    cells = math.prod(fit.shape)
    margin = inflation * _margin(losses, _unseen_extreme(losses, cells), z)
    if training is not None and len(training):
        surprises, at_limit = _surprises(fit, held_out, training, unit)
        extreme = _unseen_extreme(surprises, cells)
        if population < math.inf:
            # The cells of a table are bounded by its range for a reason: some may be out there.
            extreme = max(extreme, math.sqrt(extreme) * math.sqrt(at_limit))
        tail = np.maximum(surprises / unit - losses.max(), 0)
        margin += float(tail.mean()) + _margin(tail, max(extreme / unit - losses.max(), 0), z)

    if isinstance(noise, Repeats) and noise.show_noise():
        variances = noise.variances / unit
        noise_variance: float | None = float(noise.variances.mean())
        noise_spread = float(variances.std(ddof=1)) / math.sqrt(len(variances))
        correlation = _correlation(losses, variances, noise)
        spread = _difference(spread, noise_spread, correlation)
        margin = _difference(margin, _margin(-variances, 0.0, z), correlation)
    else:
        noise_variance = None if isinstance(noise, Repeats) else noise

    estimate = max(unit * float(losses.mean()) - (noise_variance or 0.0), 0.0)
    return ErrorBound(
        estimate=estimate,
        upper=estimate + unit * margin,
        includes_noise=noise_variance is None,
        standard_error=unit * spread,
        confidence=confidence,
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


def _unseen_extreme(losses: Floats, cells: int) -> float:
    """One loss that stands for all those beyond the largest seen, in a matrix of so many cells.

    It is the mass of a Pareto tail, with Hill's index raised by its standard error.
    """
    count = min(max(math.isqrt(len(losses)), 5), len(losses) - 1)
    threshold, *top = np.sort(losses)[-count - 1 :].tolist()
    if not top or threshold <= 0:
        return _NEXT_EXTREME * float(losses.max())
    index = min(float(np.mean(np.log(top))) - math.log(threshold), 2) * (1 + count**-0.5)
    reach = math.log(min(max(cells / len(losses), 1), _FARTHEST))
    mass = math.expm1((index - 1) * reach) / (index - 1) if index != 1 else reach
    return max(mass, _NEXT_EXTREME) * max(top)


def _surprises(
    fit: Completion, held_out: Observations, training: Observations, held_out_loss: float
) -> tuple[Floats, float]:
    """Squared errors that the training cells suggest are out there, and that of the range's end.

    Where a few outliers carry most of the error, a small held-out sample often has none of them,
    but the larger training sample does. A fit may have absorbed its outliers, so their distance
    from the centre counts too, as far as the fit is poor at predicting held-out cells.
    """
    residuals = training.values - fit.predict(training.rows, training.cols)
    unexplained = held_out_loss / max(float(held_out.values.var()), held_out_loss)
    centre = float(held_out.values.mean())
    distances = unexplained * (training.values - centre)
    farthest = max(abs(limit - centre) for limit in fit.value_range or [centre])
    return np.maximum(residuals**2, distances**2), (unexplained * farthest) ** 2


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
