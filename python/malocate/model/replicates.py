"""Giving observed cells back the part of their values that the components miss.

Without repeats that part cannot be told from noise. With them it can, and a matrix of any rank is
then learnt as far as its cells have been measured.
"""

import math
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices, Mask, Shape
from ..data.observations import Observations
from .posterior import Posterior
from .search import Found
from .symmetry import cell_keys

#: Standard errors by which the cells' means must stray further than their repeats explain.
_DEVIATIONS = 3.0
_FEWEST_REPEATS = 5


class OwnCells(NamedTuple):
    """Cells whose estimates do not come from the posterior alone."""

    #: Sorted positions `row * shape[1] + col`; in the upper triangle if the matrix is symmetric.
    keys: Indices
    values: Floats
    #: Of a new observation about each value. Zero where the cell is known exactly.
    variances: Floats

    def find(self, rows: Indices, cols: Indices, shape: Shape) -> tuple[Mask, Indices]:
        """Whether each cell is among these, and if so where."""
        wanted, size = rows * shape[1] + cols, shape[0] * shape[1]
        if size <= 8 * wanted.size:
            places = np.zeros(size, np.intp)
            places[self.keys] = np.arange(len(self.keys))
            at = places[wanted]
        else:
            # Searches in order share their cache lines, which repays the sort several times.
            order, at = wanted.argsort(), np.empty(len(wanted), np.intp)
            at[order] = self.keys[:-1].searchsorted(wanted[order])
        return self.keys[at] == wanted, at


def own_estimates(
    posterior: Posterior, data: Observations, symmetric: bool, found: Found
) -> tuple[OwnCells, float] | None:
    """Each observed cell, moved towards its mean as far as that is signal, and that share."""
    # The quick fit's own figures rule most data out, and sooner than sorting the cells would.
    distinct = found.cells / (1 + symmetric)
    chance = distinct / max(len(data), 1) / math.sqrt(max(min(distinct, len(data) - distinct), 1))
    if not found.noise > found.repeat_variance * (1 + _DEVIATIONS * chance):
        return None
    keys, cells, counts = np.unique(
        cell_keys(data, symmetric), return_inverse=True, return_counts=True
    )
    repeats = len(data) - len(keys)
    if repeats < _FEWEST_REPEATS:
        return None
    predictions, doubts, noises = posterior.moments(*np.divmod(keys, data.shape[1]))
    # A level that is all but certain would make any other an endless surprise.
    units = np.sqrt(noises + doubts)
    if len(posterior.likelihood.levels):
        units[:] = units.mean() or 1
    residuals = (data.values - predictions[cells]) / units[cells]
    gaps = np.bincount(cells, residuals) / counts
    noise = float(np.sum((residuals - gaps[cells]) ** 2)) / repeats
    # Exact copies in twos are an accident of bookkeeping. In larger numbers they show no noise.
    if noise < 1e-20 and np.count_nonzero(counts > 2) < _FEWEST_REPEATS:
        return None

    kept = max(1 - found.freedom / found.cells, 0.1)
    observed, by_chance = np.mean(gaps**2) / kept, noise * np.mean(1 / counts)
    # Heavy tails make a variance harder to measure.
    scatter = max(np.mean(residuals**4) / (np.mean(residuals**2) ** 2 or 1) - 1, 2)
    margin = _DEVIATIONS * math.sqrt(scatter * (1 / repeats + 1 / (kept * len(keys))))
    if not observed > math.exp(margin) * by_chance:
        return None
    misfit = float(observed - by_chance)
    trust = misfit / (misfit + noise / counts)
    variances = units**2 * noise * (1 + trust / counts) + (1 - trust) ** 2 * doubts
    return OwnCells(keys, predictions + units * trust * gaps, variances), misfit / (misfit + noise)
