"""How a wave's budget is split between markets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._types import Floats, Indices
from .forecast import Curve
from .levels import top_ups

# Each market's possible share of a wave is cut into this many slices, thin ones first.
_SLICES = 200
# Markets that have stopped improving may have their equal shares, plus this part of the others'.
# It is the price of finding a market whose error is flat only because its cliff lies ahead.
_STALLED_ALLOWANCE = 0.2
# A market that looks like noise keeps pace with the equal split until it has had this much of it.
_BENEFIT_OF_DOUBT = 0.5
# A market whose error is only extrapolated gets at least this much of its share.
_PACE = 0.25
# Slices that rest on extrapolation lose log worth with the square of their log growth. Early on,
# that is growth ahead of the others, which a later wave can add but not take back. At the end it is
# any growth, since a cliff may lie anywhere in it.
_EARLY_CAUTION, _LATE_CAUTION = 8.0, 3.0
# A difference between markets within this many standard errors is put down to luck.
_LUCK = 2.0


@dataclass(frozen=True, eq=False)
class Standing:
    """Where the markets stand, outstanding requests included. Amounts are in the budget's unit."""

    costs: Floats
    sizes: Floats
    spent: Floats
    #: The most that each can still take.
    room: Floats
    #: In proportion to these, the budget would be split with nothing known but the shapes.
    needs: Floats

    def after(self, shares: Floats) -> Standing:
        sizes = self.sizes + shares / self.costs
        return Standing(self.costs, sizes, self.spent + shares, self.room - shares, self.needs)


def split_equally(standing: Standing, amount: float) -> Floats:
    return top_ups(standing.spent, amount, standing.room)


def split_by_curves(
    standing: Standing,
    amount: float,
    curves: Sequence[Curve | None],
    importance: Floats,
    p: float,
    budget: float,
) -> Floats:
    """The split that the curves expect to lower L_p most. Unknown markets get an equal share."""
    known = np.array([curve is not None for curve in curves])
    doubtful = np.array([curve is not None and curve.doubtful for curve in curves])
    guessed = np.array([curve is not None and not curve.explained for curve in curves])
    fair = (standing.spent.sum() + amount) * standing.needs / standing.needs.sum()
    benefit = np.minimum(fair, _BENEFIT_OF_DOUBT * budget * standing.needs / standing.needs.sum())
    least = np.select([~known, doubtful, guessed], [fair, benefit, _PACE * fair])
    shares = np.clip(least - standing.spent, 0, standing.room)
    shares *= min(amount / (shares.sum() or 1), 1)
    standing = standing.after(shares)
    rest = amount - float(shares.sum())
    open_markets = np.flatnonzero(known & (standing.room > 0))
    if rest <= 0 or not len(open_markets):
        return shares + split_equally(standing, max(rest, 0))

    most = np.minimum(standing.room[open_markets], rest)
    edges = most[:, None] * np.append(0, np.geomspace(1e-2 / len(open_markets), 1, _SLICES))
    sizes = standing.sizes[open_markets, None] + edges / standing.costs[open_markets, None]
    open_curves = [curve for k in open_markets.tolist() if (curve := curves[k]) is not None]
    errors = np.array([curve(row) for curve, row in zip(open_curves, sizes, strict=True)])
    widths = np.diff(edges)
    worth = _log_worth(importance[open_markets, None] * errors, widths, p)
    so_far = float(standing.spent.sum())
    used = min((so_far + rest) / budget, 1)
    growth = _log_growth(open_curves, sizes[:, :-1])
    ahead = np.maximum(growth - math.log1p(rest / (so_far or rest)), 0)
    worth -= _EARLY_CAUTION * (1 - used) * ahead**2 + _LATE_CAUTION * used**4 * growth**2
    spent = standing.spent[open_markets]
    worth -= _luck(worth, edges, rest * spent / (spent.sum() or 1), open_curves)[:, None]

    order = np.argsort(-worth, axis=None, kind="stable")
    owners, widths = open_markets[order // _SLICES], widths.ravel()[order]
    stalled = np.array([curve is not None and curve.stalled for curve in curves])
    part = float(stalled.mean())
    allowance = budget * (part + _STALLED_ALLOWANCE * (1 - part)) - standing.spent[stalled].sum()
    beyond = stalled[owners] & (np.cumsum(widths * stalled[owners]) > allowance)
    last_resort = np.argsort(beyond, kind="stable")
    owners, widths = owners[last_resort], widths[last_resort]
    taken = np.clip(rest - (np.cumsum(widths) - widths), 0, widths)
    bought = np.bincount(owners, taken, minlength=len(shares))
    return shares + bought + split_equally(standing.after(bought), max(rest - bought.sum(), 0))


def _log_worth(losses: Floats, widths: Floats, p: float) -> Floats:
    """Ranks slices by the fall in Σ loss^p for each unit spent, or for p = ∞ by the loss itself."""
    logs = np.log(np.maximum(losses, 1e-300))
    worth = logs[:, :-1]
    if p < math.inf:
        fall = -np.expm1(p * np.diff(logs))
        worth = worth + np.log(np.maximum(fall / widths, 1e-300)) / p
    # A slice cannot be bought before the ones below it.
    return np.minimum.accumulate(worth, axis=1)


def _log_growth(curves: Sequence[Curve], sizes: Floats) -> Floats:
    """How far beyond its last fit each size rests on extrapolation."""
    fitted = np.array([math.inf if curve.explained else curve.size for curve in curves])
    # Growth since the fit counts only so far, or a market with an old fit would never grow again.
    known = np.maximum(fitted, sizes[:, 0] / 1.7)
    return np.log(np.maximum(sizes / known[:, None], 1))


def _luck(worth: Floats, edges: Floats, in_step: Floats, curves: Sequence[Curve]) -> Floats:
    """The part of each market's lead or lag in worth that the noise in its curve accounts for.

    It is judged at the shares `in_step`, by which all would grow alike. So markets that cannot be
    told apart stay in step, where chasing noise would leave one of them short of its cliff.
    """
    slices = np.minimum((edges[:, 1:] < in_step[:, None]).sum(axis=1), _SLICES - 1)
    levels = worth[np.arange(len(worth)), slices]
    spreads = np.array([curve.spread for curve in curves])
    leads = levels - np.average(levels, weights=1 / (spreads**2 + 0.1**2))
    return leads * np.minimum((_LUCK * spreads) ** 2 / np.maximum(leads**2, 1e-12), 1)


def whole_cells(
    shares: Floats, standing: Standing, amount: float, left: float, rng: np.random.Generator
) -> Indices:
    """Rounds shares down to cells, then spends the change where the most was cut off.

    A dear market whose share is less than a cell may take one from the budget `left` for later.
    """
    exact = shares / standing.costs
    counts = np.floor(exact + 1e-6).astype(np.int64)
    used = float(counts @ standing.costs)
    for k in np.lexsort((rng.random(len(exact)), np.round(counts - exact, 9))):
        cost = standing.costs[k]
        starved = counts[k] == 0 and shares[k] > amount / 4
        limit = (left if starved else amount) * (1 + 1e-12)
        if used + cost <= limit and (counts[k] + 0.5) * cost < standing.room[k]:
            counts[k] += 1
            used += cost
    return counts


def thinned(counts: Indices, most: int, rng: np.random.Generator) -> Indices:
    """At most so many cells in all, of which each market expects its present share."""
    total = int(counts.sum())
    if total <= most:
        return counts
    return np.diff((np.cumsum(counts) * most + rng.integers(total)) // total, prepend=0)
