"""Which rows are worth more cells, if the best few are to be found."""

import math
from collections.abc import Callable

import numpy as np

from .._types import Floats, Indices

# A row's distance from the cut follows Student's law with this freedom, so none is ruled out.
_TAIL = 8
# So many numbers of further cells are weighed for each row.
_AMOUNTS = 16


def stakes(means: Floats, doubts: Floats, top: int) -> Floats:
    """How much each row's doubt matters: its density at the cut, over the average row's."""
    deviations = _deviations(doubts)
    scores = (means - _cut(means, deviations, top)) / deviations
    densities = (doubts > 0) * (1 + scores**2 / _TAIL) ** (-(_TAIL + 1) / 2) / deviations
    return densities / (densities.mean() or 1)


def further_cells(
    means: Floats, resolved: Callable[[Floats], Floats], room: Floats, top: int, budget: float
) -> Floats:
    """The cells for each row that do most for the sum of the chosen rows' true means.

    `resolved` gives the variance by which each estimate will move with so many cells, along a last
    axis of rows. A few cells seldom carry a row over the cut, so a row gets many or none.
    """
    from scipy.special import ndtr

    most = max(min(float(room.max()), budget), 1)
    amounts = np.minimum(np.append(0, np.geomspace(1, most, _AMOUNTS))[:, None], room)
    moves, rows = _deviations(resolved(amounts)), np.arange(len(means))
    chosen = np.full(len(means), _AMOUNTS)
    # The cut lies where it will once these cells are in, so the two are found in turn. Ending on
    # the second turn errs towards more rows, which the errors of the doubts call for.
    for _ in range(2):
        scores = -np.abs(means - _cut(means, moves[chosen, rows], top)) / moves
        gains = moves * (scores * ndtr(scores) + np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi))
        chosen = _affordable(gains / (gains.max() or 1), amounts, budget)
    return amounts[chosen, rows]


def _affordable(gains: Floats, amounts: Floats, budget: float) -> Indices:
    """Each row's best choice, at the highest price of a cell that uses up the budget."""

    def choices(log_price: float) -> Indices:
        return np.argmax(gains - math.exp(log_price) * amounts, axis=0)

    low, high = -30.0, 0.0
    for _ in range(16):
        middle = (low + high) / 2
        is_over = np.take_along_axis(amounts, choices(middle)[None], 0).sum() >= budget
        low, high = (middle, high) if is_over else (low, middle)
    return choices(low)


def _deviations(variances: Floats) -> Floats:
    return np.sqrt(np.maximum(variances, 1e-12 * variances.max() or np.finfo(float).tiny))


def _cut(means: Floats, deviations: Floats, top: int) -> float:
    """The value that `top` rows are expected to exceed."""
    from scipy.special import ndtr

    low, high = float(np.min(means - 5 * deviations)), float(np.max(means + 5 * deviations))
    for _ in range(40):
        cut = (low + high) / 2
        low, high = (cut, high) if ndtr((means - cut) / deviations).sum() > top else (low, cut)
    return cut
