"""The means of a matrix's rows or columns, by the model."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices
from .calibration import normal_reach
from .posterior import BLOCK, Posterior
from .replicates import OwnCells

#: Where there are more cells than the first, a line's mean is corrected from evenly spaced ones,
#: though never from fewer than the second.
_MOST_CELLS, _FEWEST_PARTNERS = 10_000_000, 128


class Means(NamedTuple):
    """An estimate for each line, and the ends of its interval."""

    estimate: Floats
    low: Floats
    high: Floats


def in_blocks(lines: Indices, partners: Indices) -> Iterator[tuple[slice, Indices, Indices]]:
    """All pairs of a line and a partner, a slice of the lines at a time."""
    step = max(BLOCK // len(partners), 1)
    for begin in range(0, len(lines), step):
        some = lines[begin : begin + step]
        yield slice(begin, begin + step), some.repeat(len(partners)), np.tile(partners, len(some))


def line_means(
    posterior: Posterior,
    own: OwnCells | None,
    symmetric: bool,
    side: int,
    confidence: float,
    clip: Callable[[Floats], Floats],
) -> Means:
    estimate, variance, noise = _line_moments(posterior, side, clip)
    if own:
        size, width = posterior.shape[side], posterior.shape[1 - side]
        cells = np.divmod(own.keys, posterior.shape[1])

        def mean_of(values: Floats) -> Floats:
            images = (
                np.bincount(cells[1 - side], values * (cells[0] != cells[1]), size)
                if symmetric
                else 0
            )
            return (np.bincount(cells[side], values, size) + images) / width

        estimate = estimate + mean_of(own.values - clip(posterior.predict(*cells)))
        if not own.variances.all():  # the mean is of a table of answers, some of which are known
            unknown = 1 - mean_of((own.variances == 0).astype(float))
            variance = unknown**2 * variance + unknown * noise / width
    reach, limits = normal_reach(confidence) * np.sqrt(variance), posterior.likelihood.limits
    low = np.minimum(np.maximum(estimate - reach, limits[0].min()), estimate)
    high = np.maximum(np.minimum(estimate + reach, limits[1].max()), estimate)
    return Means(clip(estimate), clip(low), clip(high))


def _line_moments(
    posterior: Posterior, side: int, clip: Callable[[Floats], Floats]
) -> tuple[Floats, Floats, Floats]:
    """For each line: the mean of its predictions, the variance of that, and its mean noise."""
    shape, occupied = posterior.shape, posterior.occupied
    lines, size = np.arange(shape[side]), shape[1 - side]
    places = posterior.stored(lines, side)
    if occupied:  # one line stands for all that are stored together
        _, lines, copies = np.unique(places, return_index=True, return_inverse=True)
    count = min(size, max(_MOST_CELLS // len(lines), _FEWEST_PARTNERS))
    partners = np.arange(count) * size // count

    sums = np.empty((6, len(lines)))
    for at, *cells in in_blocks(lines, partners):
        rows, cols = cells[::-1] if side else cells
        mean, doubt, noise = posterior.moments(rows, cols)
        modelled = posterior.doubt.at(posterior.stored(rows, 0), posterior.stored(cols, 1))
        slopes = posterior.slopes(rows, cols) if count < size else noise
        parts = clip(mean), np.sqrt(doubt), noise, modelled, ~posterior.linked(rows, cols), slopes
        sums[:, at] = [part.reshape(-1, count).mean(axis=1) for part in parts]
    means, deviations, noises, modelled, unlinked, slopes = sums
    if count < size:
        own, other = posterior.mean.factors[side], posterior.mean.factors[1 - side]
        everyone = np.bincount(posterior.stored(np.arange(size), 1 - side), minlength=len(other))
        missed = everyone @ other / size - other[posterior.stored(partners, 1 - side)].mean(axis=0)
        means = means + slopes * (own[places[lines]] @ missed)

    # A mean keeps the share of its cells' doubt that they have in common.
    common = posterior.mean_doubts[side][places[lines]] / np.maximum(modelled, np.finfo(float).tiny)
    common = np.maximum(common, np.maximum(unlinked, (1 + 2 * posterior.reach[1 - side]) / size))
    moments = means, common.clip(max=1) * deviations**2, noises
    return (means[copies], moments[1][copies], noises[copies]) if occupied else moments
