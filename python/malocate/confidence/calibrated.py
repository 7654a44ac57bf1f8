"""The point estimate and the calibrated upper bound: held-out losses less the noise.

A loss is a squared residual. The held-out draws measure the bulk of the losses. Their tail is too
rare for that, and is read from the training cells too. docs/bounds.md gives the method.
"""

import math
from statistics import NormalDist

import numpy as np

from ..data.market import Market
from ..data.observations import Observations
from ..model import Completion
from .bound import ErrorBound
from .draws import Draws
from .losses import gaussian_peak, losses_of, tail_of
from .margins import Figure, margin, standard_error, trust_in
from .noise import Repeats, cell_means, cells_of
from .noise_share import NoiseShare, noise_by_correlation, noise_by_difference
from .tolerance import missed_share

# With endless data, a posterior would still foretell its own mean loss only to about this share.
_FORESIGHT = 0.06


def calibrated_bound(
    fit: Completion,
    held_out: Observations,
    training: Observations | None,
    noise: Repeats | float | None,
    confidence: float,
    *,
    population: float = math.inf,
    by_cell: bool = False,
    trained: Draws | None = None,
    quick: bool = False,
) -> ErrorBound:
    """`noise` is a known variance, or repeats whose positions count `held_out` first.

    A finite `population` is the number of further cells whose mean error is wanted. With `by_cell`
    the repeats of a held-out cell are one draw. `trained` are the cells of `training`, if it is
    known how they were drawn. A `quick` bound may overlook outliers that the fit has absorbed.
    """
    training = held_out[:0] if training is None else training
    losses = losses_of(fit, held_out)
    if by_cell:
        losses = cell_means(cells_of(fit, held_out.rows, held_out.cols), losses)
    if len(losses) < 2:
        return ErrorBound(confidence=confidence)
    z = NormalDist().inv_cdf(confidence)

    known = None if noise is None or isinstance(noise, Repeats) else NoiseShare(Figure(noise))
    if isinstance(noise, Repeats) and noise.show_noise():
        if by_cell:
            known = noise_by_difference(noise, z)
        else:
            known = noise_by_correlation(fit, noise, held_out, training, z)
    less = known or NoiseShare(Figure(0.0))

    edge = max(gaussian_peak(losses), less.cap)
    trained = _as_supplied(fit, training) if trained is None else trained
    tail = tail_of(fit, held_out, losses, trained, edge, z, quick=quick)
    bulk = np.minimum(losses, edge)
    net, net_edge = less.net(bulk), float(less.net(np.full(len(losses), edge)).mean())
    measured = Figure(float(bulk.mean()), standard_error(net), margin(net, net_edge, z))
    if less.variance.mean > measured.mean / 2 and len(training):
        measured = _with_forecast(measured, fit, held_out, training, z)

    inflation = math.sqrt(1 + len(losses) / population)
    error = measured.mean - less.variance.mean
    estimate = max(error + float(np.mean(losses - bulk)), 0.0)
    reach = math.hypot(inflation * measured.margin, inflation * tail.margin, less.variance.margin)
    spread = inflation * math.hypot(measured.spread, standard_error(losses - bulk))
    return ErrorBound(
        estimate=estimate,
        upper=max(max(error + tail.mean, 0) + reach, estimate) if reach else math.inf,
        includes_noise=known is None,
        standard_error=math.hypot(spread, less.variance.spread),
        confidence=confidence,
        missed_share=missed_share(len(losses), confidence),
    )


def _as_supplied(fit: Completion, data: Observations) -> Draws:
    market, size = Market("training", fit.shape, symmetric=fit.symmetric), len(data)
    terms = np.full(size, np.nan), np.zeros(size, np.int64), np.ones(size, bool)
    return Draws.of(market, 0, (data.rows, data.cols), data.values, *terms)


def _with_forecast(
    measured: Figure, fit: Completion, held_out: Observations, training: Observations, z: float
) -> Figure:
    """Pools the mean loss with the one that the posterior expects, as far as they agree.

    Where noise is most of the loss, a few dozen draws say little of the rest. A fit has tried
    itself on far more, and is better at foretelling its loss than at telling error from noise.
    """
    if fit.posterior is None or z <= 0:
        return measured
    _, doubts, noises = fit.moments(held_out.rows, held_out.cols)
    expected, fitted = doubts + noises, losses_of(fit, training)
    if not expected.any() or not fitted.any():
        return measured
    forecast = float(expected.mean())
    # The posterior learnt its level from a part of the cells, which doubles the standard error.
    vagueness = math.hypot(
        _FORESIGHT,
        2 * standard_error(fitted / fitted.mean()),
        standard_error(expected / forecast),
    )
    trust = trust_in(forecast, vagueness * forecast, measured.mean, measured.margin / z)
    mean, kept = measured.mean + trust * (forecast - measured.mean), math.sqrt(1 - trust)
    return Figure(mean, kept * measured.spread, kept * measured.margin)
