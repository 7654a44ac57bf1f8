"""Noisy measurements of known matrices."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _runtime
from .._types import Floats, Indices, Seed
from ..allocation import Market, Result
from ..data.observations import Observations
from ..model import Completion
from .theory import lp_loss


def trace_regression_sample(
    matrix: ArrayLike, samples: int, noise: float = 0.0, *, random_state: Seed = None
) -> Observations:
    """Cells drawn uniformly with replacement, each with its own Gaussian noise."""
    truth, rng = _checks.measurements("matrix", matrix), generator(random_state)
    cells = rng.integers(truth.size, size=_checks.integer("samples", samples))
    return _observe(truth, cells, noise, rng)


def bernoulli_sample(
    matrix: ArrayLike, probability: float, noise: float = 0.0, *, random_state: Seed = None
) -> Observations:
    """Each cell seen once with this probability, and otherwise never."""
    truth, rng = _checks.measurements("matrix", matrix), generator(random_state)
    seen = rng.random(truth.size) < _checks.probability("probability", probability)
    return _observe(truth, np.flatnonzero(seen), noise, rng)


class World:
    """Markets with their true matrices. It is the `sample` that `allocate` takes.

    Answers carry Gaussian noise of deviation `noise`, one for all markets or one by name, and are
    clipped to the market's range. A market's noise does not depend on what others were asked.
    """

    def __init__(
        self,
        markets: Sequence[Market],
        truths: Sequence[ArrayLike],
        noise: float | Mapping[str, float] = 0.0,
        *,
        random_state: Seed = None,
    ) -> None:
        self.markets = list(markets)
        self._markets = {market.name: market for market in markets}
        self.truths = {
            name: _checks.measurements(f"the truth of {name!r}", truth)
            for name, truth in zip(self._markets, truths, strict=True)
        }
        levels = noise if isinstance(noise, Mapping) else dict.fromkeys(self.truths, noise)
        self.noise = {x: _checks.positive("noise", levels[x], or_zero=True) for x in self.truths}
        streams = generator(random_state).spawn(len(self.truths))
        self._streams = dict(zip(self.truths, streams, strict=True))

    def __call__(self, name: str, rows: Indices, cols: Indices) -> Floats:
        noise = self._streams[name].normal(0, self.noise[name], len(rows))
        low, high = self._markets[name].value_range or (-math.inf, math.inf)
        return np.clip(self.truths[name][rows, cols] + noise, low, high)

    def true_error(self, name: str, completion: Completion) -> float:
        """The mean squared error per measurable entry."""
        measurable = self._markets[name].measurable
        errors = (completion.to_dense() - self.truths[name]) ** 2
        return float(np.mean(errors if measurable is None else errors[measurable]))

    def true_errors(self, result: Result) -> dict[str, float]:
        return {name: self.true_error(name, x.completion) for name, x in result.items()}

    def loss(self, errors: Mapping[str, float], p: float = math.inf, loss: str = "total") -> float:
        """L_p of these errors per entry, as `allocate` defines it."""
        return lp_loss([self.importance(x, loss) * errors[x.name] for x in self.markets], p)

    def importance(self, market: Market, loss: str) -> float:
        """What turns a market's error per entry into its term of the loss."""
        if loss != "relative":
            return market.importance(loss)
        cells = ... if market.measurable is None else market.measurable
        return market.importance(loss) / (float(self.truths[market.name][cells].var()) or 1.0)


def generator(random_state: Seed) -> np.random.Generator:
    return np.random.default_rng(_runtime.seed(random_state))


def _observe(truth: Floats, cells: Indices, noise: float, rng: np.random.Generator) -> Observations:
    if truth.ndim != 2:
        raise ValueError(f"matrix must have two dimensions, not shape {truth.shape}")
    rows, cols = np.divmod(cells, truth.shape[1])
    errors = rng.normal(0, _checks.positive("noise", noise, or_zero=True), len(cells))
    return Observations(rows, cols, truth[rows, cols] + errors, (truth.shape[0], truth.shape[1]))
