"""The cells asked of one market, and what each stands for in the mean of its row or column."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from .._types import Floats, Indices, Mask
from ..data.market import Market


@dataclass(frozen=True, eq=False)
class Draws:
    """Distinct cells, row by row, seen from one side: a line is a row, or a column."""

    market: Market
    #: 0 where the lines are rows, and 1 where they are columns.
    side: int
    rows: Indices
    cols: Indices
    #: The cell's first answer, or NaN.
    values: Floats
    #: The probability with which it was drawn, given the earlier batches. NaN if it was supplied.
    chances: Floats
    #: Numbers that rise with time, and are equal for cells that were drawn together.
    batches: Indices
    #: Whether the fit in hand was made with that answer.
    fitted: Mask
    #: How often the cell was answered, and the mean of the answers.
    repeats: Floats
    averages: Floats

    @classmethod
    def of(
        cls,
        market: Market,
        side: int,
        cells: tuple[Indices, Indices],
        values: Floats,
        chances: Floats,
        batches: Indices,
        fitted: Mask,
    ) -> Draws:
        """From cells in the order asked. A symmetric market's cell lies in two rows."""
        (rows, cols), columns = cells, (values, chances, batches, fitted)
        if market.symmetric:
            off = np.flatnonzero(rows != cols)
            rows, cols = np.append(rows, cols[off]), np.append(cols, rows[off])
            values, chances, batches, fitted = (np.append(x, x[off]) for x in columns)
        # Of a cell's copies, an answer outranks a blank, and one asked for outranks one supplied.
        keys, is_blank = (rows * market.shape[1] + cols) << 2, np.isnan(values)
        keys += np.int8(2) * is_blank + np.isnan(chances)
        first = order = np.argsort(keys, kind="stable")
        keys = keys[order] >> 2
        repeats, totals = np.broadcast_to(1.0, len(keys)), None
        if (is_copy := keys[1:] == keys[:-1]).any():
            starts = np.flatnonzero(np.append(True, ~is_copy))
            first, repeats = order[starts], repeats[starts]
            if market.repeatable:
                repeats = np.add.reduceat(1.0 - is_blank[order], starts).clip(1)
                totals = np.add.reduceat(np.nan_to_num(values[order]), starts)
        columns = values[first], chances[first], batches[first], fitted[first]
        averages = columns[0] if totals is None else totals / repeats
        side = 0 if market.symmetric else side
        return cls(market, side, rows[first], cols[first], *columns, repeats, averages)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, keep: Mask | Indices) -> Draws:
        if keep.dtype == bool and keep.all():
            return self
        return replace(self, **{x.name: getattr(self, x.name)[keep] for x in fields(self)[2:]})

    @cached_property
    def answers(self) -> Draws:
        return self[~np.isnan(self.values)]

    @property
    def lines(self) -> Indices:
        return self.cols if self.side else self.rows

    @property
    def sizes(self) -> Indices:
        """The measurable cells of each line."""
        return self.market.cells.line_sizes[self.side]

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.lines, minlength=len(self.sizes))

    @property
    def others(self) -> Indices:
        """How many of each line's cells are not among these."""
        return self.sizes - self.counts

    def totals(self, values: Floats | Mask) -> Floats:
        """The sum of one value for each cell, by line."""
        return np.bincount(self.lines, values, len(self.sizes)).astype(float)

    def in_rows(self, rows: Indices) -> tuple[Indices, Indices]:
        """The positions of the cells in these rows, and where each one's row stands among them."""
        starts = np.searchsorted(self.rows, rows)
        counts = np.searchsorted(self.rows, rows, side="right") - starts
        places = np.repeat(np.arange(len(rows)), counts)
        return np.arange(len(places)) + (starts - counts.cumsum() + counts)[places], places

    def weights(self) -> Floats:
        """How much of its line's other cells each one stands for. A line's weights sum to one.

        A batch's draws, each over its chance, sum to the cells then free, on average. The batches
        are pooled so that even draws get even weights. Supplied and required cells get none.
        """
        weights = np.zeros(len(self))
        is_random = self.chances < 1
        random = self[is_random]
        _, batch = np.unique(random.batches, return_inverse=True)
        stride = len(random) + 1
        groups, group, together = np.unique(
            random.lines * stride + batch, return_inverse=True, return_counts=True
        )
        at_first = (self.others + random.counts)[random.lines]
        earlier = np.cumsum(together) - together
        earlier -= earlier[np.searchsorted(groups, groups // stride * stride)]
        free = at_first - earlier[group]
        odds = together[group] / np.maximum(free - together[group], 1) * (1 / random.chances - 1)
        one_chance = np.empty(stride)
        one_chance[batch] = random.chances
        is_uneven = np.bincount(batch, random.chances != one_chance[batch])[batch] > 0
        weights[is_random] = np.maximum(1 + is_uneven * at_first / free * (odds - 1), 0)
        totals = self.totals(weights)
        return weights / np.where(totals > 0, totals, 1)[self.lines]
