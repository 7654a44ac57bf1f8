"""A market's rows folded into a fit's population anew, a block of them at a time.

Answers and rows that the fit has not seen then count at once, and every answer has a prediction
that was made without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices, Mask
from ..data.observations import Observations
from ..model.beliefs import RowBeliefs
from ..model.posterior import Moments, Posterior
from .draws import Draws

# A block's cells times the model's rank, so that its temporaries take some tens of megabytes.
_BLOCK = 1 << 21
# Rows with more cells than this between them are looked at in a sample of the columns.
_MOST_CELLS = 1 << 21
# The most that a column's fit is taken to have absorbed of one answer.
_MOST_LEVERAGE = 0.5
_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows, at all the columns or a sorted sample of them. Arrays are rows by columns."""

    draws: Draws
    rows: Indices
    cols: Indices

    @cached_property
    def measurable(self) -> Mask:
        mask, shape = self.draws.market.measurable, (len(self.rows), len(self.cols))
        return np.ones(shape, bool) if mask is None else mask[np.ix_(self.rows, self.cols)]

    @cached_property
    def unknown(self) -> Mask:
        return self.without(self.draws.answers)

    @property
    def uncertain(self) -> Mask:
        return self.measurable if self.draws.market.repeatable else self.unknown

    def without(self, draws: Draws) -> Mask:
        """Marks the measurable cells that are not among these."""
        at, places = draws.in_rows(self.rows)
        found = np.searchsorted(self.cols, draws.cols[at]).clip(max=len(self.cols) - 1)
        inside = self.cols[found] == draws.cols[at]
        marks = self.measurable.copy()
        marks[places[inside], found[inside]] = False
        return marks


def blocks(
    draws: Draws, rows: Indices, least_cols: float, rank: int, rng: np.random.Generator
) -> Iterator[Block]:
    """These rows, each at `least_cols` columns or more. Every column is used about as often."""
    size = width = draws.market.shape[1]
    if draws.market.measurable is None:
        width = min(size, int(max(_MOST_CELLS / max(len(rows), 1), least_cols)))
    height = max(_BLOCK // ((rank + 2) * max(width, 4 * rank)), 1)
    order = np.arange(size)
    if width < size:
        rows, order = rng.permutation(rows), rng.permutation(size)
        height = max(min(height, len(rows) * width // size), 1)
    for turn, start in enumerate(range(0, len(rows), height)):
        cols = np.sort(order[(turn * width + np.arange(width)) % size])
        yield Block(draws, rows[start : start + height], cols)


class RowDoubts(NamedTuple):
    #: For each row: the variance of its mean; the mean variance that not knowing their columns
    #: gives its cells; and the probability that it is a stranger to the population.
    of_means: Floats
    of_columns: Floats
    strangeness: Floats
    #: For each cell: how much of the variance of its row's mean an answer would remove.
    gains: Floats


class Folded:
    """What a posterior makes of a block, given its rows' answers, on the data's scale."""

    def __init__(self, posterior: Posterior, block: Block, *, members: bool = False) -> None:
        """With `members`, no row is suspected of lying outside the population."""
        self._posterior, self._block = posterior, block
        self._answers = block.draws.answers
        self._was_fitted = block.rows < posterior.shape[0]
        self._stored = posterior.stored(block.rows[self._was_fitted], 0)
        # A row in units of its own is folded in as one in the population's.
        self._shifts, self._stretches = np.zeros(len(block.rows)), np.ones(len(block.rows))
        if (units := posterior.units).axis == 0:
            stretches = units.scales[self._stored] / np.median(units.scales)
            shifts = units.centres[self._stored] - stretches * np.median(units.centres)
            self._shifts[self._was_fitted], self._stretches[self._was_fitted] = shifts, stretches
        self._noisiness = np.ones(len(block.rows))
        if typical := float(posterior.population.noises.mean()):
            noises = posterior.noises[0][self._stored] * posterior.noises[1].mean()
            self._noisiness[self._was_fitted] = (
                noises / typical / self._stretches[self._was_fitted] ** 2
            )
        # Where a row has no answer, all that is known of it is what the fit borrowed.
        is_blank = ~np.isin(np.arange(len(block.rows)), self._answers.in_rows(block.rows)[1])
        is_placed = is_blank & self._was_fitted & posterior.has_borrowed
        self._beliefs = self._believed(self._answers, members=members | is_placed)

    @cached_property
    def moments(self) -> Moments:
        return self._on_grid(*self._latent)

    def lent(self) -> Floats:
        """What the fit adds to a member's predictions: from features, order and other markets."""
        block, fitted, lent = self._block, self._was_fitted, np.zeros(self._block.unknown.shape)
        if fitted.any():
            alone = self._believed(self._answers[self._answers.fitted], members=True)
            cells = np.meshgrid(block.rows[fitted], block.cols, indexing="ij")
            lent[fitted] = self._posterior.predict(*map(np.ravel, cells)).reshape(cells[0].shape)
            lent[fitted] -= self._on_grid(*alone.latent(block.cols)).mean[fitted]
        return lent * self._beliefs.membership[:, None]

    def left_out(self) -> tuple[Indices, Floats]:
        """The rows' answers by position, and for each: its residual had it been left out, the
        variance expected of that, and the noise in it."""
        at, places = self._answers.in_rows(self._block.rows)
        cols, latent = self._answers.cols[at], self._beliefs.left_out
        mean, doubt, noise = self._expected(places, cols, *latent)
        slopes = self._slopes(places, cols, *latent)
        # The fit of a column has absorbed the share of an answer's variance that is its own doubt.
        absorbed = self._answers.fitted[at] * self._column_doubts(places, cols, slopes)
        leverage = np.minimum(absorbed / np.maximum(doubt + noise, _TINY), _MOST_LEVERAGE)
        residuals = (self._answers.values[at] - mean) / (1 - leverage)
        return at, np.array([residuals, doubt + noise, noise])

    def doubts(self) -> RowDoubts:
        block, beliefs, market = self._block, self._beliefs, self._block.draws.market
        (mean, doubt), places = self._latent, np.arange(len(block.rows))[:, None]
        slopes = self._slopes(places, block.cols, mean, doubt)
        variances = np.maximum(self.moments.doubt + self.moments.noise, _TINY)
        # The part of a cell's doubt that it shares with no other in its row.
        own = variances - slopes**2 * (doubt - beliefs.strays[:, None] - beliefs.rest[block.cols])
        own = np.maximum(own - market.repeatable * self.moments.noise, 0)

        sizes = market.cells.line_sizes[0][block.rows, None].clip(1)
        left = 1 if market.repeatable else self._answers.others[block.rows, None] / sizes
        parts = block.uncertain * (left / block.uncertain.sum(axis=1, keepdims=True).clip(1))
        loadings = beliefs.loadings[block.cols]
        gradients = (parts * slopes) @ loadings
        moved = np.matvec(beliefs.covariances, gradients) * self._narrowing()[:, None]
        covariances = slopes * (moved @ loadings.T) + own / sizes
        return RowDoubts(
            np.maximum(np.vecdot(gradients, moved), 0) + np.vecdot(parts, own / sizes),
            np.vecdot(parts * left, self._column_doubts(places, block.cols, slopes)),
            beliefs.strangeness,
            (covariances / np.sqrt(variances)) ** 2,
        )

    @cached_property
    def _latent(self) -> tuple[Floats, Floats]:
        return self._beliefs.latent(self._block.cols)

    def _believed(self, answers: Draws, *, members: Mask | bool) -> RowBeliefs:
        at, places = answers.in_rows(self._block.rows)
        values = (answers.values[at] - self._shifts[places]) / self._stretches[places]
        shape = len(self._block.rows), answers.market.shape[1]
        data = Observations(places, answers.cols[at], values, shape)
        return self._posterior.beliefs(data, self._noisiness, members=members)

    def _on_grid(self, mean: Floats, doubt: Floats) -> Moments:
        return self._expected(np.arange(len(mean))[:, None], self._block.cols, mean, doubt)

    def _expected(self, places: Indices, cols: Indices, mean: Floats, doubt: Floats) -> Moments:
        mean, doubt, noise = self._posterior.expected(cols, mean, doubt, self._noisiness[places])
        stretches = self._stretches[places]
        return Moments(
            self._shifts[places] + stretches * mean, stretches**2 * doubt, stretches**2 * noise
        )

    def _slopes(self, places: Indices, cols: Indices, mean: Floats, doubt: Floats) -> Floats:
        posterior, cols = self._posterior, self._posterior.stored(cols, 1)
        variances = doubt + self._noisiness[places] * posterior.population.variances[cols]
        return self._stretches[places] * posterior.likelihood.slopes(mean, variances, cols)

    def _column_doubts(self, places: Indices, cols: Indices, slopes: Floats) -> Floats:
        doubts = self._posterior.population.doubts[self._posterior.stored(cols, 1)]
        return slopes**2 * self._noisiness[places] * doubts

    def _narrowing(self) -> Floats:
        """The share of each row's doubt that is left by what the fit borrowed, and by repeats."""
        posterior, beliefs, fitted = self._posterior, self._beliefs, self._was_fitted
        shares = np.ones(len(fitted))
        if (posterior.has_borrowed or self._block.draws.market.repeatable) and not posterior.smooth:
            level = beliefs.loadings.mean(axis=0)
            alone = self._stretches**2 * (beliefs.covariances @ level @ level)
            fits = posterior.mean_doubts[0][self._stored]
            shares[fitted] = fits / np.maximum(alone[fitted], fits + _TINY)
        return 1 - beliefs.membership * (1 - shares)
