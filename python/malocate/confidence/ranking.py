"""Rows in the order of their means, and how far that order can be believed."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._types import Floats, Indices, Mask
from .means import LineMeans

# So many simulated rankings give each chance to within about one point.
_SIMULATIONS = 2000
# A row this many standard errors from the cut crosses it in no simulation.
_OUT_OF_REACH = 5.0
# Margins are rounded up to this many sizes, so that ranks cost far less than all the pairs.
_MARGIN_SIZES = 256


@dataclass(frozen=True, eq=False)
class Ranking:
    """Every array has an entry for each row, in the market's order.

    Attributes
    ----------
    estimate, low, high
        The row's mean, and its interval. NaN for a row without a measurable cell.
    rank
        1 for the highest estimate.
    best_rank, worst_rank
        The ranks that the real gaps leave open. See `beats`.
    chance
        The model's probability that the row is among the best `top`.
    """

    estimate: Floats
    low: Floats
    high: Floats
    rank: Indices
    best_rank: Indices
    worst_rank: Indices
    chance: Floats
    top: int
    #: Each row's part of the margin of a gap. Doubt that all rows share cancels, and is left out.
    _margins: Floats = field(repr=False)

    @property
    def order(self) -> Indices:
        """The rows, best first."""
        return np.argsort(self.rank)

    def beats(self, first: ArrayLike, second: ArrayLike) -> Mask:
        """Whether the rows at positions `first` really have higher means than those at `second`.

        Each pair is judged alone, at the ranking's confidence. The positions are broadcast.
        """
        a = _checks.indices("first", first, len(self.rank))
        b = _checks.indices("second", second, len(self.rank))
        return self.estimate[a] - self.estimate[b] > np.hypot(self._margins[a], self._margins[b])


def rank_rows(means: LineMeans, top: int, confidence: float) -> Ranking:
    estimate, low, high = means.intervals(confidence)
    margins, deviations = means.reach(confidence) * means.own_errors, means.own_errors
    rank = np.empty(len(estimate), np.int64)
    rank[np.argsort(-estimate, kind="stable")] = np.arange(1, len(estimate) + 1)
    best, worst, chance = rank.copy(), rank.copy(), np.zeros(len(estimate))
    if (has := ~np.isnan(estimate)).any():
        best[has] = 1 + _surely_higher(estimate[has], margins[has])
        worst[has] = has.sum() - _surely_higher(-estimate[has], margins[has])
        chance[has] = _chances(estimate[has], deviations[has], min(top, int(has.sum())))
    return Ranking(estimate, low, high, rank, best, worst, chance, top, margins)


def _surely_higher(means: Floats, margins: Floats) -> Indices:
    """For each row, how many others beat it."""
    counts = np.zeros(len(means), np.int64)
    for group in np.array_split(np.argsort(margins), min(_MARGIN_SIZES, len(means))):
        needed = means + np.hypot(margins, margins[group[-1]])
        counts += len(group) - np.searchsorted(np.sort(means[group]), needed, side="right")
    return counts


def _chances(means: Floats, deviations: Floats, top: int) -> Floats:
    if not np.isfinite(deviations).all():
        return np.full(len(means), top / len(means))
    reach = _OUT_OF_REACH * deviations
    rng = np.random.default_rng(0)  # the same result always gives the same chances
    contenders = np.flatnonzero(means + reach >= np.partition(means - reach, -top)[-top])
    wins = np.zeros(len(means))
    for _ in range(_SIMULATIONS):
        drawn = means[contenders] + deviations[contenders] * rng.standard_normal(len(contenders))
        cut = np.partition(drawn, -top)[-top]
        above, tied = contenders[drawn > cut], contenders[drawn == cut]
        wins[above] += 1
        wins[tied] += (top - len(above)) / len(tied)
    return wins / _SIMULATIONS
