"""The loss, and the rates of Locatelli, Carpentier and Valko (2019), up to their constants."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._types import Floats, Shape


def lp_loss(errors: ArrayLike, p: float = math.inf) -> float:
    """L_p of the markets' squared errors: their sum for p = 1, the worst for p = ∞."""
    if not p >= 1:
        raise ValueError(f"p must be at least 1, not {p}")
    errors = np.asarray(errors, float)
    worst = float(errors.max())
    if p == math.inf or worst in (0, math.inf):
        return worst
    return worst * float(np.sum((errors / worst) ** p) ** (1 / p))


def minimax_rate(shape: Shape, rank: int, samples: float) -> float:
    """r·d·log d / T: the error per entry of one matrix."""
    return rank * max(shape) * math.log(max(shape)) / samples


def ideal_shares(shapes: Sequence[Shape], ranks: Sequence[int], p: float = math.inf) -> Floats:
    """The split of the budget that the rates imply when the ranks are known."""
    weights = _hardness(shapes, ranks) ** _exponent(p)
    return weights / weights.sum()


def minimax_loss(
    shapes: Sequence[Shape], ranks: Sequence[int], budget: float, p: float = math.inf
) -> float:
    """L_p under that split: (Σ (r·d³·log d)^(p/(p+1)))^((p+1)/p) / n."""
    return lp_loss(_hardness(shapes, ranks) / (budget * ideal_shares(shapes, ranks, p)), p)


def _hardness(shapes: Sequence[Shape], ranks: Sequence[int]) -> Floats:
    pairs = zip(shapes, ranks, strict=True)
    return np.array([math.prod(shape) * minimax_rate(shape, rank, 1) for shape, rank in pairs])


def _exponent(p: float) -> float:
    return 1 / (1 + 1 / p)
