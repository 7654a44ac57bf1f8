"""Squared residuals, and what their rare large values add to the mean."""

import math

import numpy as np

from .._types import Floats
from ..data.observations import Observations
from ..model import Completion
from .blocks import Folded, blocks
from .draws import Draws
from .margins import Figure, margin

# The next loss is taken to be at most this many times the largest seen, however heavy the tail.
# It is the least that gave nominal coverage on network latencies, the worst real data that we know.
_HEAVIEST_TAIL = 3.5
# Rows are refitted without each of their cells until about so many cells have been tried.
_MOST_LEFT_OUT = 20_000
# A cell that was drawn against the odds counts for at most so many, lest it alone make the tail.
_MOST_WEIGHT = 2


def losses_of(fit: Completion, data: Observations | Draws) -> Floats:
    return (data.values - fit.predict(data.rows, data.cols)) ** 2


def gaussian_peak(losses: Floats) -> float:
    """About the largest of as many Gaussian losses with the same mean."""
    return 2 * math.log(len(losses) + 1) * float(losses.mean())


def tail_of(
    fit: Completion,
    held_out: Observations,
    losses: Floats,
    trained: Draws,
    edge: float,
    z: float,
    *,
    quick: bool,
) -> Figure:
    """The mean of what losses exceed `edge` by, from the held-out and the training cells."""
    values = np.append(held_out.values, trained.values)
    centre = float(values.mean())
    # A fit may have absorbed its outliers, so their distance from the centre counts too, in the
    # proportion of the variance that the fit leaves unexplained.
    variance = float(np.mean((held_out.values - centre) ** 2))
    unexplained = min(float(losses.mean()) / variance, 1) if np.ptp(held_out.values) else 1.0
    fitted = losses_of(fit, trained) if quick else _left_out(fit, losses, trained)
    suggested = np.maximum(fitted, unexplained * (trained.values - centre) ** 2)
    once = (trained.rows <= trained.cols) | (not fit.symmetric)
    both = np.append(losses, suggested[once])

    farthest = max((end - centre) ** 2 for end in fit.value_range or (math.inf,))
    if not np.ptp(values):
        # Identical values say nothing of how far others may lie.
        if math.isinf(farthest):
            return Figure(0.0, math.inf, math.inf)
    elif math.isinf(farthest) or trained.market.repeatable:
        farthest = 0.0
    else:
        # A table's declared range hints at cells far out that nobody has seen.
        farthest = math.sqrt(farthest) * math.sqrt(both.max())
    heaviness = min(max(float(both.max()) / (gaussian_peak(both) or 1), 1), _HEAVIEST_TAIL)

    def figure(excess: Floats) -> Figure:
        largest = max(float(both.max()), float(excess.max()) + edge)
        extreme = max(heaviness * largest, farthest) - edge
        return Figure(float(excess.mean()), margin=margin(excess, extreme, z))

    excess = np.append(np.ones(len(losses)), _weights(trained[once])) * np.maximum(both - edge, 0)
    pooled, own = figure(excess), figure(excess[: len(losses)])
    # The training cells may not show a tail that the held-out ones do.
    return own if own.mean > pooled.mean + pooled.margin else pooled


def _left_out(fit: Completion, losses: Floats, trained: Draws) -> Floats:
    """The losses that the training cells would have had if held out, as far as a fit can tell."""
    posterior = fit.posterior
    if posterior is None or not len(trained):
        return losses_of(fit, trained)
    # A cell's own estimate would hide how far it lies from the rest of the fit.
    fitted = (trained.values - posterior.predict(trained.rows, trained.cols)) ** 2
    rng, rows = np.random.default_rng(0), np.unique(trained.rows)
    rows = np.sort(rng.permutation(rows)[: math.ceil(len(rows) * _MOST_LEFT_OUT / len(trained))])
    refitted = np.full(len(trained), np.nan)
    for block in blocks(trained, rows, 0, posterior.population.loadings.shape[1], rng):
        at, (residuals, _, _) = Folded(posterior, block, members=True).left_out()
        refitted[at] = residuals**2
    if posterior.has_borrowed or posterior.smooth:
        # A row alone is predicted worse than with what the fit borrowed.
        refitted *= min(np.median(losses) / (np.nanmedian(refitted) or 1), 1)
    return np.fmax(fitted, refitted)


def _weights(trained: Draws) -> Floats:
    """How many cells that can still be wrong each one stands for, against others of its batch."""
    # Supplied cells are batches of their own, so any one chance serves for them.
    odds = 1 / np.nan_to_num(trained.chances, nan=0.5) - (not trained.market.repeatable)
    _, batches = np.unique(trained.batches, return_inverse=True)
    usual = np.bincount(batches, odds) / np.bincount(batches)
    return np.minimum(odds / np.where(usual > 0, usual, 1)[batches], _MOST_WEIGHT)
