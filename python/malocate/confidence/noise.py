"""The noise variance, read from cells that were measured twice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._types import Floats, Indices
from ..data.cells import CellSpace
from ..data.observations import Observations
from ..kernels.pairs import double_samples
from ..model import Completion

# With fewer pairs, the estimate of the noise is mostly noise itself.
_FEWEST_PAIRS = 5
# Standard deviations at which cells are judged uneven. Even cells go this far about once in 10⁴.
_UNEVEN = 4.5


@dataclass(frozen=True)
class Repeats:
    """Disjoint pairs of answers, with their positions in the samples laid end to end."""

    rows: Indices
    cols: Indices
    first: Indices
    second: Indices
    #: The first answers above the second ones. NaN if unanswered.
    values: Floats

    @property
    def variances(self) -> Floats:
        """(Y − Y')²/2 of each pair, which is unbiased for its cell's noise variance."""
        return (self.values[0] - self.values[1]) ** 2 / 2

    def show_noise(self) -> bool:
        """Whether there are enough, and they are not mere copies of each other."""
        return len(self.variances) >= _FEWEST_PAIRS and bool(self.variances.any())


def find_repeats(samples: Sequence[Observations], *, keep_unanswered: bool = False) -> Repeats:
    columns = (s.asked if keep_unanswered else (s.rows, s.cols, s.values) for s in samples)
    rows, cols, values = map(np.concatenate, zip(*columns, strict=True))
    positions = Observations(rows, cols, np.arange(len(rows), dtype=float), samples[0].shape)
    if not len(positions):
        return Repeats(rows, cols, rows, rows, np.empty((2, 0)))
    pairs = double_samples(positions, n_threads=1)
    first, second = pairs.first.astype(np.int64), pairs.second.astype(np.int64)
    return Repeats(rows[first], cols[first], first, second, values[np.stack([first, second])])


def cells_of(fit: Completion, rows: Indices, cols: Indices) -> Indices:
    """A number for each cell, which its mirror image shares if the matrix is symmetric."""
    return CellSpace(fit.shape, fit.symmetric, None).number(rows, cols)


def cell_means(cells: Indices, values: Floats) -> Floats:
    """The mean of the values in each distinct cell, in the order of the cells' numbers."""
    _, cell = np.unique(cells, return_inverse=True)
    return np.bincount(cell, values) / np.bincount(cell)


def spread_like(repeats: Repeats, held_out: Observations) -> bool:
    """Whether repeats fall on rows and columns as held-out cells do. Noise may differ by cell."""
    return same_spread(repeats.rows, held_out.rows) and same_spread(repeats.cols, held_out.cols)


def repeats_by_chance(data: Observations) -> bool:
    """Whether no more cells are repeated than uniform draws would repeat."""
    rows, cols, _ = data.asked
    keys = np.sort(rows * data.shape[1] + cols)
    repeated = np.count_nonzero(keys[1:] == keys[:-1])
    cells = math.prod(data.shape)
    expected = len(keys) + cells * math.expm1(-len(keys) / cells)
    return bool(repeated <= expected + _UNEVEN * math.sqrt(max(expected, 0) + 1))


def same_spread(some: Indices, others: Indices) -> bool:
    """Pearson's test of two histograms, with the variance that it has on sparse counts."""
    if not len(some) or not len(others):
        return True
    _, bins = np.unique(np.concatenate([some, others]), return_inverse=True)
    totals = np.bincount(bins)
    share = len(some) / len(bins)
    excess = np.bincount(bins[: len(some)], minlength=len(totals)) - share * totals
    statistic = np.sum(excess**2 / totals) / (share * (1 - share))
    variance = 2 * len(totals) + len(totals) ** 2 / min(len(some), len(others))
    return bool(statistic <= len(totals) + _UNEVEN * math.sqrt(variance))
