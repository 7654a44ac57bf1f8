"""A table's columns on one scale: numbers standardised, and categories as indicators."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices

#: Rarer categories than these are never predicted, which keeps a column of names from swamping
#: the table.
_MOST_CATEGORIES = 100
#: The prior's noise in an indicator. Those of one column add up to 1, which would make it none.
_INDICATOR_NOISE = 0.02


class Coding(NamedTuple):
    """The scores have a column for each column of numbers, and then for each common category."""

    numbers: Indices
    #: For every column of the table. A constant one has a scale of 0.
    means: Floats
    scales: Floats
    #: By column, the codes of its common categories and their shares.
    categories: dict[int, tuple[Floats, Floats]]

    @classmethod
    def of(cls, table: Floats, categorical: Mapping[int, object]) -> Coding:
        seen = table == table
        counts = np.maximum(seen.sum(axis=0), 1)
        values = np.where(seen, table, 0)
        peaks = np.abs(values).max(axis=0, initial=np.finfo(float).tiny)
        values /= peaks  # so that squares stay in range
        means = values.sum(axis=0) / counts
        deviations = np.sqrt((seen * (values - means) ** 2).sum(axis=0) / counts)
        scales = np.where(deviations > 1e-12, deviations * peaks, 0.0)  # constant up to rounding
        categories = {}
        for column in categorical:
            codes, totals = np.unique_counts(table[seen[:, column], column])
            most = np.clip(np.count_nonzero(totals > 1), 1, _MOST_CATEGORIES)
            common = np.argsort(-totals, kind="stable")[:most]
            categories[column] = codes[common], totals[common] / counts[column]
        numbers = np.array([at for at in range(len(means)) if at not in categories], np.int64)
        return cls(numbers, means * peaks, scales, categories)

    @property
    def sources(self) -> Indices:
        """The column of the table that each score comes from."""
        repeated = (np.full(len(codes), at) for at, (codes, _) in self.categories.items())
        return np.concatenate([self.numbers, *repeated])

    @property
    def least_noise(self) -> Floats:
        return _INDICATOR_NOISE * (np.arange(len(self.sources)) >= len(self.numbers))

    def scores(self, table: Floats) -> Floats:
        standard = (table - self.means) / np.where(self.scales > 0, self.scales, np.inf)
        parts = [standard[:, self.numbers]]
        for column, (codes, shares) in self.categories.items():
            cells = table[:, [column]]
            parts.append(np.where(np.isnan(cells), np.nan, (cells == codes) - shares))
        return np.ascontiguousarray(np.hstack(parts))

    def values(self, scores: Floats) -> Floats:
        """Numbers in their units, and the code of the likeliest category."""
        table, first = np.zeros((len(scores), len(self.means))), len(self.numbers)
        table[:, self.numbers] = scores[:, :first]
        table = self.means + self.scales * table
        for column, (codes, shares) in self.categories.items():
            chances = shares + scores[:, first : (first := first + len(codes))]
            table[:, column] = codes[chances.argmax(axis=1)]
        return table
