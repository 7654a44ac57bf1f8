"""The two experiments of Locatelli, Carpentier and Valko (2019)."""

import numpy as np

from .. import _checks
from .._types import Floats, Seed, Shape
from ..allocation import Market
from .sampling import World, generator

SIDE = 200
NOISE = 0.1
RANKS = {1: (40, *[10] * 9), 2: tuple(round(18 + 0.0015 * k**4) for k in range(15))}


def low_rank_matrix(shape: Shape, rank: int, *, random_state: Seed = None) -> Floats:
    """U·V with Gaussian factors, scaled so that its entries have variance 1."""
    rng, (n_rows, n_cols) = (
        generator(random_state),
        _checks.dense_size("shape", _checks.shape(shape)),
    )
    deviation = _checks.integer("rank", rank, 1) ** -0.25
    return rng.normal(0, deviation, (n_rows, rank)) @ rng.normal(0, deviation, (rank, n_cols))


def noisy_range(truth: Floats, noise: float) -> tuple[float, float]:
    """A range so wide that clipping the noise to it changes nothing measurable."""
    limit = float(np.abs(truth).max()) + 6 * noise
    return -limit, limit


def experiment(number: int, *, random_state: Seed = None) -> World:
    """Experiment 1 has one market of rank 40 and nine of rank 10; 2 has 15 of rank 18 to 76."""
    rng, ranks = generator(random_state), RANKS[_checks.choice("number", number, RANKS)]
    truths = [low_rank_matrix((SIDE, SIDE), rank, random_state=rng) for rank in ranks]
    markets = [
        Market(f"{k + 1} (rank {rank})", (SIDE, SIDE), noisy_range(truth, NOISE))
        for k, (rank, truth) in enumerate(zip(ranks, truths, strict=True))
    ]
    return World(markets, truths, NOISE, random_state=rng)
