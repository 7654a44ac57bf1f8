"""All that a fit has learnt of one market."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices, Mask, Shape
from ..data.cells import positions_in
from ..data.observations import Observations
from .beliefs import RowBeliefs, row_beliefs
from .blocks import Blocks
from .calibration import Calibration
from .deferred import Deferred
from .field import Field
from .likelihood import Likelihood
from .low_rank import LowRank
from .population import Population
from .units import Units

#: Cells are evaluated in blocks of this many, whose temporaries stay in the cache.
BLOCK = 1 << 16


class Moments(NamedTuple):
    mean: Floats
    #: The variance of the noise-free value about `mean`, and of a new observation about that.
    doubt: Floats
    noise: Floats


class Occupied(NamedTuple):
    """The lines that hold observations, in a shape that is nearly empty.

    Only these are stored, and after them one more line, which stands for all the others.
    """

    rows: Indices
    cols: Indices
    shape: Shape

    def places(self, lines: Indices, side: int) -> Indices:
        stored = (self.rows, self.cols)[side]
        return positions_in(stored, lines) % (len(stored) + 1)

    def packed(self, data: Observations) -> Observations:
        rows, cols = self.places(data.rows, 0), self.places(data.cols, 1)
        return Observations(rows, cols, data.values, (len(self.rows) + 1, len(self.cols) + 1))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The law of each cell's latent value, which `likelihood` turns into an observation."""

    likelihood: Likelihood
    mean: LowRank
    #: The variance of `mean` at each cell.
    doubt: LowRank
    #: For rows and columns: the variance of each line's mean, and its factor in the noise.
    mean_doubts: tuple[Floats, Floats]
    noises: tuple[Floats, Floats]
    #: These two are not needed to predict, and would be much of the cost of a small fit.
    population: Deferred[Population] = Deferred()  # noqa: RUF009
    calibration: Deferred[Calibration] = Deferred()  # noqa: RUF009
    #: The standard units in which `smooth` and `blocks` are held.
    units: Units = field(default_factory=Units.standard)
    #: The share of the noise that repeats show to be a cell's own signal.
    misfit: float = 0.0
    smooth: Field | None = None
    blocks: Blocks | None = None
    occupied: Occupied | None = None
    #: Whether the fit drew on more than its own cells: other markets, features or order.
    has_borrowed: bool = False

    @property
    def shape(self) -> Shape:
        return self.occupied.shape if self.occupied else (len(self.mean.left), len(self.mean.right))

    @property
    def reach(self) -> tuple[float, float]:
        """Over how many rows, and columns, neighbouring cells stay correlated."""
        return self.smooth.reach if self.smooth else (0.0, 0.0)

    @property
    def is_linear(self) -> bool:
        """Whether `mean` alone gives the predictions, up to clipping."""
        others = self.smooth or self.blocks or self.occupied
        return self.likelihood.link == "identity" and not others

    def latent(self, rows: Indices, cols: Indices) -> Moments:
        rows, cols = self.stored(rows, 0), self.stored(cols, 1)
        mean, doubt = self.mean.at(rows, cols), self.doubt.at(rows, cols)
        noise = self.noises[0][rows] * self.noises[1][cols]
        if self.smooth:
            scales = self.units.at(rows, cols)[1]
            smooth, *variances = self.smooth.at(rows, cols, doubt / scales**2, noise / scales**2)
            mean += scales * smooth
            doubt, noise = (scales**2 * variance for variance in variances)
        if len(self.calibration.knots):
            inflation = self.calibration.inflation(self.levels(rows, cols, mean))
            doubt, noise = inflation * doubt, inflation * noise
        if self.blocks and (apart := self.blocks.apart(rows, cols)).any():
            rows, cols = rows[apart], cols[apart]
            centres, scales = self.units.at(rows, cols)
            effects = self.blocks.row_effects[rows] + self.blocks.col_effects[cols]
            mean[apart] = centres + scales * effects
            doubt[apart] = np.maximum(scales**2 * self.blocks.variance - noise[apart], doubt[apart])
        if self.misfit:
            doubt, noise = doubt + self.misfit * noise, (1 - self.misfit) * noise
        return Moments(mean, doubt, noise)

    def levels(self, rows: Indices, cols: Indices, latent: Floats) -> Floats:
        """Latent values at stored cells, in standard units."""
        centres, scales = self.units.at(rows, cols)
        return (latent - centres) / scales

    def predict(self, rows: Indices, cols: Indices) -> Floats:
        if self.is_linear:
            return self.likelihood.clip(self.mean.at(rows, cols), cols)

        def of_block(rows: Indices, cols: Indices) -> tuple[Floats]:
            mean, doubt, noise = self.latent(rows, cols)
            return (self.likelihood.mean(mean, doubt + noise, self.stored(cols, 1)),)

        return _by_blocks(of_block, rows, cols)[0]

    def moments(self, rows: Indices, cols: Indices) -> Moments:
        """On the data's scale."""

        def of_block(rows: Indices, cols: Indices) -> Moments:
            return self._on_scale(self.stored(cols, 1), *self.latent(rows, cols))

        return Moments(*_by_blocks(of_block, rows, cols))

    def expected(self, cols: Indices, mean: Floats, doubt: Floats, noisiness: Floats) -> Moments:
        """On the data's scale, for rows as in `beliefs` with this latent mean and doubt."""
        cols = self.stored(cols, 1)
        own_doubts, noises = self.population.doubts[cols], self.population.noises[cols]
        return self._on_scale(cols, mean, doubt + noisiness * own_doubts, noisiness * noises)

    def probabilities(self, rows: Indices, cols: Indices) -> Floats:
        mean, doubt, noise = self.latent(rows, cols)
        return self.likelihood.probabilities(mean, doubt + noise, self.stored(cols, 1))

    def _on_scale(self, cols: Indices, mean: Floats, doubt: Floats, noise: Floats) -> Moments:
        law = mean, doubt + noise, cols
        if self.likelihood.link != "identity":
            total = self.likelihood.variance(*law)
            doubt = np.minimum(self.likelihood.slopes(*law) ** 2 * doubt, total)
            noise = total - doubt
        return Moments(self.likelihood.mean(*law), doubt, noise)

    def slopes(self, rows: Indices, cols: Indices) -> Floats:
        """The derivative of each prediction by its latent value."""
        mean, doubt, noise = self.latent(rows, cols)
        return self.likelihood.slopes(mean, doubt + noise, self.stored(cols, 1))

    def interval(self, rows: Indices, cols: Indices, confidence: float) -> tuple[Floats, Floats]:
        """For a new observation. It is stretched to hold the prediction, if need be."""
        low, high = _by_blocks(partial(self._interval, confidence), rows, cols)
        return low, high

    def _interval(self, confidence: float, rows: Indices, cols: Indices) -> tuple[Floats, Floats]:
        mean, doubt, noise = self.latent(rows, cols)
        variance, stored = doubt + noise, self.stored(cols, 1)
        reach = self.calibration.reach(confidence) * np.sqrt(variance)
        if self.blocks:  # the scores are those of linked cells
            normal = Calibration().reach(confidence) * np.sqrt(variance)
            reach = np.where(self.linked(rows, cols), reach, np.maximum(reach, normal))
        low, high = (self.likelihood.value(end, stored) for end in (mean - reach, mean + reach))
        prediction = self.likelihood.mean(mean, variance, stored)
        return np.minimum(low, prediction), np.maximum(high, prediction)

    def linked(self, rows: Indices, cols: Indices) -> Mask:
        if self.blocks is None:
            return np.ones(len(rows), dtype=bool)
        return ~self.blocks.apart(self.stored(rows, 0), self.stored(cols, 1))

    def beliefs(
        self, data: Observations, noisiness: Floats, *, members: Mask | bool = False
    ) -> RowBeliefs:
        """What is known of each row of `data`, as in `row_beliefs`."""
        data = self._by_stored_cols(data)
        found = row_beliefs(self.population, self.likelihood, data, noisiness, members=members)
        cols = self.stored(np.arange(self.shape[1]), 1)
        return found._replace(
            loadings=found.loadings[cols], intercepts=found.intercepts[cols], rest=found.rest[cols]
        )

    def fold_in(self, data: Observations, n_threads: int) -> Posterior:
        """The posterior of the rows of `data`, as more from the population."""
        data, population = self._by_stored_cols(data), self.population
        if self.occupied:  # the last stored row stands for no row here
            data = Observations(
                data.rows, data.cols, data.values, (data.shape[0] + 1, data.shape[1])
            )
        means, doubts = population.fold_in(data, self.likelihood, n_threads)
        ones, loadings, variances = np.ones(len(means)), population.loadings, population.variances
        # Of a row's doubt, its mean keeps as much as it does of the row's prior variance.
        in_mean = np.sum(loadings.mean(axis=0) ** 2) / (
            np.sum(loadings**2 / variances[:, None]) or 1
        )
        doubt = LowRank(
            np.column_stack([doubts, ones]), np.column_stack([variances, population.doubts])
        )
        mean = LowRank(
            np.column_stack([means, ones]), np.column_stack([loadings, population.intercepts])
        )
        keeps_knots = self.smooth is None and self.units.axis != 0
        return replace(
            self,
            likelihood=self.likelihood.admitting(data),
            mean=mean,
            doubt=doubt,
            mean_doubts=(
                doubts * in_mean * len(loadings) + population.doubts.mean() / len(loadings),
                population.doubts + variances * doubts.mean() / len(doubts),
            ),
            noises=(ones, population.noises),
            units=self.units if keeps_knots else Units.standard(),
            calibration=self.calibration if keeps_knots else Calibration(),
            smooth=None,
            blocks=None,
            occupied=self.occupied
            and Occupied(
                np.arange(len(ones) - 1), self.occupied.cols, (len(ones) - 1, self.shape[1])
            ),
            has_borrowed=True,
        )

    def stored(self, lines: Indices, side: int) -> Indices:
        """Where rows, or columns, stand in the stored arrays."""
        return self.occupied.places(lines, side) if self.occupied else lines

    def _by_stored_cols(self, data: Observations) -> Observations:
        if self.occupied is None:
            return data
        shape = data.shape[0], len(self.mean.right)
        return Observations(data.rows, self.stored(data.cols, 1), data.values, shape)


def _by_blocks(
    evaluate: Callable[[Indices, Indices], Sequence[Floats]], rows: Indices, cols: Indices
) -> Sequence[Floats]:
    if len(rows) <= BLOCK:
        return evaluate(rows, cols)
    parts = (
        evaluate(rows[at : at + BLOCK], cols[at : at + BLOCK]) for at in range(0, len(rows), BLOCK)
    )
    return [np.concatenate(part) for part in zip(*parts, strict=True)]
