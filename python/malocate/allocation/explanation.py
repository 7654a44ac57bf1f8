"""What a fit shows of its market's learning curve, more precisely than its held-out draws alone.

Those measure an error to 20% or so. Once a fit has found the rank, its residuals and degrees of
freedom predict the same error to a few per cent, and the measurement only has to confirm that.
Before then, the error follows the spread of the values, which every answer measures. These figures
steer; they never enter a bound.
"""

import math
from dataclasses import replace

import numpy as np

from .._types import Floats
from ..confidence import ErrorBound
from ..confidence.noise import Repeats
from ..data.market import Market
from ..data.observations import Observations
from ..model import Completion
from .state import CurvePoint

# A prediction is refuted by a measurement this many standard errors away, plus this share, which
# its own approximations account for.
_DEVIATIONS = 2.5
_SHARE = 0.15
_SCATTER = 2.0


def explain(
    fit: Completion,
    training: Observations,
    size: int,
    market: Market,
    measured: ErrorBound,
    noise: Repeats | float,
) -> CurvePoint | None:
    """The fit's prediction of its error, unless the data refute that.

    Only measured noise can show that residuals are noise, and not structure that the fit missed.
    """
    if fit.degrees_of_freedom is None or measured.includes_noise or not market.repeatable:
        return None
    if fit.own_cells is not None:
        return None  # the repeats have shown that the components miss something
    most = fit.rank * (sum(market.shape) - fit.rank) / (1 + market.symmetric) + 1
    freedom, cells = min(max(fit.degrees_of_freedom, 1), most), market.cells.count
    if len(training) < 1.1 * freedom + 2:
        return None
    keys = np.sort(training.rows * market.shape[1] + training.cols)
    visits = np.diff(np.flatnonzero(np.diff(keys, prepend=-1, append=-1)))
    if len(visits) < min(cells, 1.1 * freedom):
        return None
    residuals = training.values - fit.predict(training.rows, training.cols)
    variance = float(np.sum(residuals**2)) / (len(training) - freedom)

    shares = np.bincount(visits) / cells
    shares[0] = 1 - len(visits) / cells
    leverage = _leverage(shares, freedom / cells)
    error = variance * leverage * _thinness(training, market, freedom)
    error *= float(shares @ (1 / (1 + leverage * np.arange(len(shares)))))
    if _refuted(error, measured) or variance > (1 + _SHARE) * _most_noise(noise):
        return None

    # The realised error scatters like a χ², and a margin for that is cheap in a small market.
    error *= 1 + _SCATTER * math.sqrt(2 / (freedom + 8))
    pole = freedom * size / len(training)
    spread = math.sqrt(pole) / (size - pole)  # the pole is uncertain by about its square root
    # A fit that predicts so little may have found nothing, or only a pattern in its few cells.
    mostly_noise = variance + error > float(training.values.var()) / 2
    return CurvePoint(size, error, spread * error, pole, mostly_noise)


def sharpen(
    fit: Completion, held_out: Observations, answers: Floats, size: int, measured: ErrorBound
) -> CurvePoint:
    """The measured error, corrected for held-out values that spread more or less than all do."""
    draws, unit = len(held_out), float(answers.var()) if len(answers) else 0.0
    if draws < 2 or not unit:
        return CurvePoint(size, measured.estimate, measured.standard_error)
    losses = (held_out.values - fit.predict(held_out.rows, held_out.cols)) ** 2 / unit
    control, everywhere = ((x - answers.mean()) ** 2 / unit for x in (held_out.values, answers))
    (variance, covariance), (_, loss_variance) = np.cov(control, losses).tolist()
    slope = min(max(covariance / variance, 0), 1) if variance else 0.0
    error = max(measured.estimate / unit + slope * (1 - float(control.mean())), 0)

    from_noise = max((measured.standard_error / unit) ** 2 - loss_variance / draws, 0)
    # A few draws that happen to be small also happen to agree, so Gaussian scatter is the least.
    left = max(float(np.var(losses - slope * control, ddof=1)), 2 * (1 - slope) * error**2)
    spread = from_noise + left / draws + slope**2 * float(everywhere.var()) / len(answers)
    return CurvePoint(size, unit * error, unit * math.sqrt(spread))


def with_training_outliers(
    point: CurvePoint,
    fit: Completion,
    training: Observations,
    held_out: Observations,
    measured: ErrorBound,
) -> CurvePoint:
    """Raises a measured error to what the training cells' leave-one-out errors show.

    Where a few cells hold most of the error, a dozen held-out draws tend to miss them all. The
    market would look finished, and never be asked again.
    """
    if not (fit.posterior and fit.noise_variance and 0 < point.standard_error < math.inf):
        return point
    residuals, errors = (x.values - fit.predict(x.rows, x.cols) for x in (training, held_out))
    _, doubt, noise = fit.posterior.moments(training.rows, training.cols)
    left_out = residuals * (1 + doubt / np.maximum(noise, np.finfo(float).tiny))
    noise_variance = float(np.mean(errors**2)) - measured.estimate
    error = max(float(np.mean(left_out**2)) - noise_variance, point.error)
    growth = max(error / max(point.error, point.standard_error), 1)
    return replace(point, error=error, standard_error=growth * point.standard_error)


def _refuted(error: float, measured: ErrorBound) -> bool:
    least = measured.estimate - _DEVIATIONS * measured.standard_error
    return least > (1 + _SHARE) * error or measured.upper < (1 - 2 * _SHARE) * error


def _most_noise(noise: Repeats | float) -> float:
    if not isinstance(noise, Repeats):
        return noise
    return float(noise.variances.mean()) * math.exp(
        _DEVIATIONS * math.sqrt(2 / len(noise.variances))
    )


def _thinness(training: Observations, market: Market, freedom: float) -> float:
    """How much short rows and columns add: r coefficients from n cells err as r/(n − r − 1)."""
    lines = [training.rows, training.cols]
    if market.symmetric:
        lines = [np.concatenate(lines)]
    rank = freedom * (1 + market.symmetric) / sum(market.shape)
    counts = [
        np.bincount(line, minlength=len(sizes))[sizes > 0]
        for line, sizes in zip(lines, market.cells.line_sizes, strict=False)
    ]
    # The prior keeps a row with too few cells from erring without limit.
    actual = sum(float(np.sum(1 / np.maximum(n - rank - 1, 0.5))) for n in counts)
    return actual / sum(len(n) / max(float(n.mean()) - rank, 0.5) for n in counts)


def _leverage(shares: Floats, freedom: float) -> float:
    """The variance at an unseen cell over the noise's, if `shares[m]` of the cells have m visits.

    For a generic subspace with `freedom` dimensions per cell, it is the t at which the mean of
    m·t/(1 + m·t) equals `freedom`. That mean is concave, so Newton's method climbs to it from zero.
    """
    freedom = min(freedom, 0.95 * float(shares[1:].sum()))
    visits = np.flatnonzero(shares)
    shares, t = shares[visits], 0.0
    for _ in range(8):
        damping = 1 / (1 + visits * t)
        t += (freedom - float(shares @ (1 - damping))) / float(shares @ (visits * damping**2))
    return t
