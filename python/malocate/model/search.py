"""The quick fit: message passing, which finds the rank, the noise and a normal posterior."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native import core
from .._types import Floats, Indices
from ..data.observations import Observations
from .low_rank import LowRank

#: Up to this many cells, signal not yet found often passes for noise, and a second start is cheap.
_FEW_CELLS = 1000
#: Unless no more than this share of the variance is left.
_SETTLED = 1e-4
#: The noise variance that float32 leaves in standard scores.
_ROUNDING = 1e-10
#: A second start must predict this share of the first one's error to replace it.
_CLEARLY_BETTER = 0.8
#: A weakly linked pattern is grown outwards from this share of its cells.
_SEED_SHARE = 0.2


class Assumptions(NamedTuple):
    """cpp/bayes/fit.hpp explains each."""

    caution: float = 1.0
    unevenness: float = 0.1
    max_rounds: int = 500


class Start(NamedTuple):
    left: Floats
    right: Floats
    offset: float
    noise_variance: float = math.inf


class Found(NamedTuple):
    """cpp/bayes/estimate.hpp explains each. Lists hold one entry for rows and one for columns."""

    factors: list[Floats]
    offset: float
    doubts: list[Floats]
    mean_doubts: list[Floats]
    noise_scales: list[Floats]
    noise: float
    spreads: Floats
    features: list[NDArray[np.float32]]
    blocks: list[Indices]
    places: list[Floats]
    freedom: float
    error: float
    cells: int
    repeat_variance: float
    converged: bool
    textbook: bool

    @property
    def mean(self) -> LowRank:
        return LowRank(self.factors[0], self.factors[1], self.offset)

    @property
    def is_exact(self) -> bool:
        """Whether it leaves only rounding, with cells to spare."""
        return (self.noise < _ROUNDING and round(self.freedom) < self.cells - 1) or not self.noise

    @property
    def is_right(self) -> bool:
        """Whether the data look exactly like the model, and both rows and columns show."""
        return self.textbook and all(np.ptp(factor, axis=0).any() for factor in self.factors)

    def errors(self, data: Observations) -> tuple[Floats, Floats]:
        """Leave-one-out errors, which are the residuals over 1 − leverage, and their variances."""
        rows, cols = data.rows, data.cols
        noise = self.noise * self.noise_scales[0][rows] * self.noise_scales[1][cols]
        doubt = self.doubts[0][rows] + self.doubts[1][cols]
        # Uneven noise scales were fitted to these same residuals, which hides more than leverage
        # does. The exponent centres the coverage on images, latencies and surveys.
        exponent = 1 + min(np.log(noise[:: 1 + len(noise) // 256]).std(), 1) / 2
        residuals = data.values - self.mean.at(rows, cols)
        return residuals * (1 + doubt / noise) ** exponent, doubt + noise


class Runner(NamedTuple):
    """What the calls into the core share within one fit."""

    seed: int
    n_threads: int
    report: Callable[[float], object]

    def within(self, begin: float, end: float) -> Runner:
        return self._replace(report=lambda done: self.report(begin + (end - begin) * done))

    def search(self, data: Observations, start: Start | None, **assumed: Any) -> Found:
        arguments = data, Assumptions(**assumed), start, self.seed, self.n_threads, self.report
        return Found(**core.search(*arguments))


def quick_fit(data: Observations, start: Start | None, runner: Runner) -> Found:
    """The search on standard scores, and a second one where the first is known to get stuck."""
    found = runner.search(data, start)
    if len(found.places[0]):
        start = _grown(data, found.places, runner)
    elif found.cells <= _FEW_CELLS and found.noise > _SETTLED:
        eager = runner.search(data, None, caution=0.5, unevenness=0.0, max_rounds=30)
        start = Start(*eager.mean, eager.noise)
    else:
        return found
    rival = runner.search(data, start)
    rank = rival.factors[0].shape[1]
    # With as many parameters as cells, a small error is no evidence.
    is_determined = rank * (sum(data.shape) - rank) < found.cells
    # A twisted fit spends components on its seams, so it is the larger for much the same error.
    is_simpler = len(found.places[0]) and rank <= found.factors[0].shape[1]
    margin = 1 / _CLEARLY_BETTER**0.25 if is_simpler else _CLEARLY_BETTER
    is_better = rival.error < margin * found.error
    return rival if is_determined and is_better and rival.converged else found


def _grown(data: Observations, places: list[Floats], runner: Runner) -> Start:
    """Fits one end of a weakly linked pattern, and regresses the best-tied lines on it in turn.

    Fitted all at once, distant parts settle on components that turn against each other.
    """
    cells, sizes = (data.rows, data.cols), data.shape
    along = np.maximum(places[0][data.rows], places[1][data.cols])
    seed = data[along <= np.quantile(along, _SEED_SHARE)]
    fit = runner.search(seed, None)
    factors = [factor.copy() for factor in fit.factors]
    counts = [
        np.bincount(x, minlength=n) for x, n in zip((seed.rows, seed.cols), sizes, strict=True)
    ]
    known = [count >= count.max() / 2 for count in counts]
    surprises = (data.values - fit.offset) / math.sqrt(fit.error)
    roots = [np.sqrt(np.mean(x[k] ** 2, axis=0)) for x, k in zip(factors, known, strict=True)]
    no_metric = np.zeros((len(roots[0]),) * 2)
    side = stalled = 0
    while stalled < 2:
        usable = known[1 - side][cells[1 - side]]
        ties = np.bincount(cells[side][usable], minlength=sizes[side]) * ~known[side]
        stalled = 0 if ties.any() else stalled + 1
        known[side] |= ties >= max(_CLEARLY_BETTER * ties.max(), 1)
        seen = Observations(
            cells[side][usable],
            cells[1 - side][usable],
            surprises[usable],
            (sizes[side], sizes[1 - side]),
        )
        design = factors[1 - side] * roots[side] / math.sqrt(fit.error)
        factors[side] = (
            core.regress_rows(seen, design, no_metric, runner.n_threads)[0] * roots[side]
        )
        side = 1 - side
    return Start(factors[0], factors[1], fit.offset, fit.error)
