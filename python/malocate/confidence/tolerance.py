"""The distance within which most new measurements lie. docs/proofs.md has the proof."""

import math
from bisect import bisect_left

import numpy as np

from ..data.observations import Observations
from ..model import Completion

#: The share of new measurements that a tolerance holds.
CONTENT = 0.9


def tolerance(
    fit: Completion, held_out: Observations, risk: float, *, population: float = math.inf
) -> float:
    """With probability 1 − `risk`, the share CONTENT of further draws lies this near to `fit`.

    A finite `population` is the number of cells left, after draws without replacement.
    """
    if not population:
        return 0.0
    rows, cols, values = held_out.asked
    draws = len(values)
    ranks = range(1, draws + 1)
    at = bisect_left(ranks, True, key=lambda rank: _shortfall(rank, draws, population) <= risk)
    if at == draws:
        return math.inf
    distances = np.where(np.isnan(values), math.inf, np.abs(values - fit.predict(rows, cols)))
    distance = float(np.partition(distances, at)[at])
    # Zero would be true, but identical values must not pass for an exact fit.
    return distance if distance or np.ptp(held_out.values) else math.inf


def missed_share(draws: int, confidence: float) -> float:
    """Any larger share of the cells holds one of so many uniform draws, with this confidence."""
    return -math.expm1(math.log1p(-confidence) / draws) if draws else 1.0


def _shortfall(rank: int, draws: int, population: float) -> float:
    """The chance that less than CONTENT of the population lies below the draw of this rank."""
    # It happens if `rank` or more draws are among the `smallest` of all the distances. Their count
    # is hypergeometric, or binomial, and the ratio of each chance to the last is simple. SciPy has
    # both laws, but importing it would take a third of a small command's time.
    if math.isinf(population):
        counts, odds = np.arange(draws, dtype=float), np.asarray(CONTENT / (1 - CONTENT))
    else:
        smallest = rank + math.ceil(CONTENT * population) - 1
        others = int(population) - smallest
        counts = np.arange(max(-others, 0), min(draws, smallest), dtype=float)
        odds = (smallest - counts) / (others + counts + 1)
    logs = np.log(odds * (draws - counts) / (counts + 1)).cumsum()
    peak = logs.max(initial=0)
    chances = np.exp(logs - peak)
    return float(chances[counts + 1 >= rank].sum() / (chances.sum() + math.exp(-peak)))
