"""Strategies side by side, on matrices whose truth is known."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks
from ..allocation import Market, Result, allocate
from ..data.observations import Observations
from .sampling import World

# The search for a matching budget moves by this factor, this many times at most.
_STEP, _MOST_STEPS = 1.4, 8


@dataclass(frozen=True)
class Trial:
    result: Result
    true_errors: dict[str, float]
    #: L_p of the true errors.
    loss: float


def trial(
    world: World, budget: float, *, p: float = math.inf, loss: str = "total", **options: Any
) -> Trial:
    """Runs `allocate`, and judges it against the truth."""
    result = allocate(world.markets, world, budget, p=p, loss=loss, **options)
    errors = world.true_errors(result)
    return Trial(result, errors, world.loss(errors, p, loss))


def budget_saved(
    loss: float, budget: float, baseline: Callable[[float], float], baseline_loss: float
) -> tuple[float, bool]:
    """The share of its budget that a baseline could give up, if it did as well as `loss`.

    `baseline(budget)` is its loss, and `baseline_loss` that at `budget`. The flag is False if the
    search ended before the losses met, so that the true saving or cost is larger still.
    """
    step = _STEP if baseline_loss > loss else 1 / _STEP
    tried, before = budget, baseline_loss
    if before == loss:
        return 0.0, True
    for _ in range(_MOST_STEPS if step > 1 else 3):
        after = baseline(tried * step)
        if (after > loss) != (before > loss):
            scale = math.log if min(loss, before, after) > 0 else float
            part = (scale(loss) - scale(before)) / (scale(after) - scale(before))
            return 1 - budget / (tried * step**part), True
        tried, before = tried * step, after
    return 1 - budget / tried, False


def recorded_market(name: str, data: Observations, noise: float) -> tuple[Market, np.ndarray]:
    """A market whose truth is a table from the past, and that table.

    Gaps are not measurable, nor is a diagonal of zeros, as in a table of distances. Repeats are
    averaged. Without added noise, asking again would give the same answer.
    """
    shape = _checks.dense_size(name, data.shape)
    cells, size = data.rows * shape[1] + data.cols, math.prod(shape)
    counts = np.bincount(cells, minlength=size).reshape(shape)
    truth = np.bincount(cells, data.values, size).reshape(shape) / np.maximum(counts, 1)
    measurable = counts > 0
    square = shape[0] == shape[1] > 1
    if square and truth.any() and not truth.diagonal().any():
        np.fill_diagonal(measurable, False)
    symmetric = square and np.array_equal(truth, truth.T) and (measurable == measurable.T).all()
    low, high = truth[measurable].min() - 6 * noise, truth[measurable].max() + 6 * noise
    market = Market(
        name,
        shape,
        (low, high if high > low else low + max(abs(low), 1)),
        repeatable=noise > 0,
        symmetric=bool(symmetric),
        measurable=None if measurable.all() else measurable,
    )
    return market, truth
