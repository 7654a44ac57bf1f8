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
    from scipy.special import bdtrc, betaln

    if math.isinf(population):
        return float(bdtrc(rank - 1, draws, CONTENT))

    def log_choose(n: float, k: np.ndarray | int) -> np.ndarray:
        return -math.log(n + 1) - betaln(n - k + 1, k + 1)

    # It happens if `rank` or more draws are among the `smallest` of all the distances.
    smallest = rank + math.ceil(CONTENT * population) - 1
    among = np.arange(rank, min(draws, smallest) + 1)
    ways = log_choose(draws, among) + log_choose(population, smallest - among)
    return float(np.exp(ways - log_choose(draws + population, smallest)).sum())
