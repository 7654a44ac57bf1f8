"""The Gibbs sampler's inputs, and the posterior that its draws make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native import core
from .._types import Floats, Indices
from ..data.observations import Observations
from .low_rank import LowRank
from .search import Runner
from .symmetry import cell_keys
from .terms import Term
from .view import View, is_heaped

#: The sampler's cost grows with the square of the rank, and its gain over the quick fit does not.
MOST_RANK = 96
#: Up to this share of repeats pass for cells of their own, which spares sorting them.
_FEW_REPEATS = 0.01
#: Components beyond the quick fit's and half as many again.
_SPARE = 4
#: The rows' covariance is averaged over this many draws.
POPULATION_DRAWS = 4


class Schedule(NamedTuple):
    warm_up: int
    sweeps: int
    draws: int


class Plan(NamedTuple):
    """A model of a group of markets, and where its chain starts."""

    views: Sequence[View]
    #: For each market, the coordinates of its rows and columns, and its noise, in standard units.
    starts: Sequence[tuple[Floats, Floats]]
    noises: Sequence[float]
    terms: Sequence[Term]
    #: Whether it is near enough the model of its one quick fit for both to estimate one mean.
    is_plain: bool = False
    #: A floor under the prior variance of the components, on either side.
    least_variance: float = 0.0


class Summary(NamedTuple):
    """cpp/gibbs/sampler.hpp explains each."""

    mean: list[Floats]
    doubts: list[Floats]
    mean_doubts: list[Floats]
    noises: list[Floats]
    draws: list[list[Floats]]

    def averaged(self, other: LowRank, weight: float) -> Summary:
        """With the share `weight` of its mean taken from `other`."""
        if not weight:
            return self
        ones = [np.ones((len(x), 1)) for x in self.mean]
        left = [(1 - weight) * self.mean[0], weight * other.left, weight * other.offset * ones[0]]
        return self._replace(
            mean=[np.hstack(left), np.hstack([self.mean[1], other.right, ones[1]])]
        )


class _Market(NamedTuple):
    rows: Indices
    cols: Indices
    low: NDArray[np.float32]
    high: NDArray[np.float32]
    weights: NDArray[np.float32]
    start: tuple[Floats, Floats]
    noise: float
    noise_evidence: float
    has_fixed_noise: bool
    least_variance: float = 0.0


def with_spare_components(start: tuple[Floats, Floats], most: int) -> tuple[Floats, Floats]:
    """Averaged over draws, components too faint for the quick fit still lower the error."""
    rank = start[0].shape[1] - 1
    # With nearly as many components as lines, noise could not be told from them.
    spare = min(_SPARE + rank // 2, 2 * most // 3 - 1 - rank)
    width = 1 + min(rank + max(spare, 0), MOST_RANK)
    rows, cols = (np.pad(x[:, :width], [(0, 0), (0, max(width - x.shape[1], 0))]) for x in start)
    return rows, cols


def sample(
    plan: Plan, data: Sequence[Observations], schedule: Schedule, runner: Runner
) -> list[Summary]:
    parts = zip(data, plan.views, plan.starts, plan.noises, strict=True)
    markets = [_market(*part)._replace(least_variance=plan.least_variance) for part in parts]
    return [Summary(**x) for x in core.sample(markets, list(plan.terms), schedule, *runner)]


def _market(data: Observations, view: View, start: tuple[Floats, Floats], noise: float) -> _Market:
    likelihood, found = view.likelihood, view.found
    rows, cols, weights = data.rows, data.cols, np.ones(len(data), np.float32)
    is_probit = likelihood.link == "probit"
    ends = [*likelihood.bounds(data)] if is_probit else [view.scores(data).values]
    evidence = 0.0
    has_repeats = len(data) > (1 + _FEW_REPEATS) * found.cells
    if has_repeats and found.repeat_variance < (1e-20 if is_probit else np.inf):
        _, first, cells, counts = np.unique(
            cell_keys(data, False), return_index=True, return_inverse=True, return_counts=True
        )
        rows, cols = rows[first], cols[first]
        ends = [np.bincount(cells, end) / counts for end in ends]
        # Repeats average out the measurement noise, but not the part that the model misses.
        share = min(found.repeat_variance / (found.noise or 1), 1)
        weights = (1 / (share / counts + 1 - share)).astype(np.float32)
        evidence = (len(data) - len(rows)) * share**2
    far = 1e3  # stands for infinity, which a padded lane's weight of zero would turn into NaN
    narrow = [end.clip(-far, far).astype(np.float32) for end in ends]
    # Binary values do not reveal the scale of the latent ones. A heap of equal values, such as
    # zeros, would pass for having no noise, and all the others for outliers.
    is_fixed = len(likelihood.levels) == 2 if is_probit else is_heaped(data)
    return _Market(rows, cols, narrow[0], narrow[-1], weights, start, noise, evidence, is_fixed)


def sampled_mean(summary: Summary) -> tuple[LowRank, LowRank]:
    """The mean and the doubt of the draws, in standard units."""
    rows, cols = summary.doubts
    doubt = LowRank(rows[:, None] / (np.sqrt(rows.mean() * cols.mean()) or 1), cols[:, None])
    return LowRank(summary.mean[0], summary.mean[1]), doubt
