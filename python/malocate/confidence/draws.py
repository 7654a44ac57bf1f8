"""The cells asked of one market, and what each stands for in the mean of its row."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from .._types import Floats, Indices, Mask
from ..data.cells import distinct
from ..data.market import Market


@dataclass(frozen=True, eq=False)
class Draws:
    """Cells, seen from one side: a line is a row or a column, and a place is a cell within it."""

    market: Market
    #: 0 where the lines are rows, and 1 where they are columns.
    side: int
    lines: Indices
    places: Indices
    #: NaN where there is no answer.
    values: Floats
    #: The probability with which each was drawn, given the earlier batches. NaN if unknown.
    chances: Floats
    #: Numbers that rise with time, and are equal for cells that were drawn together.
    batches: Indices

    @classmethod
    def of(
        cls, market: Market, side: int, rows: Indices, cols: Indices, *others: np.ndarray
    ) -> Draws:
        """`others` are the values, chances and batches. A symmetric cell lies in two lines."""
        lines, places = (cols, rows) if side else (rows, cols)
        draws = cls(market, side, lines, places, *others)
        if not market.symmetric:
            return draws
        off = np.flatnonzero(rows != cols)
        doubled = draws[np.append(np.arange(len(rows)), off)]
        return replace(
            doubled, lines=np.append(lines, places[off]), places=np.append(places, lines[off])
        )

    def __getitem__(self, keep: Mask | Indices) -> Draws:
        columns = (getattr(self, field.name)[keep] for field in fields(self)[2:])
        return Draws(self.market, self.side, *columns)

    @property
    def sizes(self) -> Indices:
        """The measurable cells of each line."""
        return self.market.cells.line_sizes[self.side]

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.lines, minlength=len(self.sizes))

    @cached_property
    def keys(self) -> Indices:
        return self.lines * self.market.shape[1 - self.side] + self.places

    @cached_property
    def unknown(self) -> Indices:
        """Each line's cells that are not among these; all of them, if answers are noisy."""
        if self.market.repeatable:
            return self.sizes
        lines = distinct(self.keys) // self.market.shape[1 - self.side]
        return self.sizes - np.bincount(lines, minlength=len(self.sizes))

    def answers(self) -> Draws:
        """Those with a value. Where asking again gives the same, a cell's last alone."""
        answers = self[~np.isnan(self.values)]
        if self.market.repeatable:
            return answers
        order = np.lexsort((-answers.batches, np.isnan(answers.chances), answers.keys))
        return answers[order[np.diff(answers.keys[order], prepend=-1) > 0]]

    def cells(self, lines: Indices, places: Indices) -> tuple[Indices, Indices]:
        """As rows and columns."""
        return (places, lines) if self.side else (lines, places)

    def totals(self, values: Floats) -> Floats:
        """The sum of one value for each draw, by line."""
        return np.bincount(self.lines, values, len(self.sizes)).astype(float)

    def weights(self) -> Floats:
        """How much of its line's unknown cells each draw stands for. A line's weights sum to one.

        A batch's draws, each over its chance, sum to the cells then free, on average. The batches
        are pooled so that even draws get even weights. Supplied and required cells get none.
        """
        weights = np.zeros(len(self.lines))
        is_random = self.chances < (np.inf if self.market.repeatable else 1)
        random = self[is_random]
        _, batch = np.unique(random.batches, return_inverse=True)
        stride = len(random.lines) + 1
        groups, group, together = np.unique(
            random.lines * stride + batch, return_inverse=True, return_counts=True
        )
        free = at_first = self.sizes[random.lines]
        odds = together[group] / free / random.chances
        if not self.market.repeatable:
            at_first = at_first - (self.counts - random.counts)[random.lines]
            earlier = np.cumsum(together) - together
            earlier -= earlier[np.searchsorted(groups, groups // stride * stride)]
            free = at_first - earlier[group]
            odds = together[group] / np.maximum(free - together[group], 1)
            odds *= 1 / random.chances - 1
        one_chance = np.empty(stride)
        one_chance[batch] = random.chances
        is_uneven = np.bincount(batch, random.chances != one_chance[batch])[batch] > 0
        weights[is_random] = np.maximum(1 + is_uneven * at_first / free * (odds - 1), 0)
        totals = self.totals(weights)
        return weights / np.where(totals > 0, totals, 1)[self.lines]
