"""Giving observed cells back the part of their values that the components miss.

Without repeats that part cannot be told from noise. With them it can, and a matrix of any rank is
then learnt as far as its cells have been measured.
"""

import math
from dataclasses import replace

import numpy as np

from ..data.observations import Observations
from .bayes import Fit
from .completion import Completion, OwnCells
from .symmetry import cell_keys
from .tails import kurtosis

#: Standard errors by which the residuals must exceed the noise of the repeats.
_DEVIATIONS = 3.0
_FEWEST_REPEATS = 5


def with_misfit_restored(completion: Completion, fit: Fit, data: Observations) -> Completion:
    """Moves each observed cell towards the mean of its observations, as far as that is signal."""
    if not _most_noise(fit.repeat_variance, fit.repeats) < (fit.completion.noise_variance or 0):
        return completion
    keys, cells, counts = np.unique(
        cell_keys(data, completion.symmetric), return_inverse=True, return_counts=True
    )
    residuals = data.values - completion.predict(data.rows, data.cols)
    unit = np.abs(residuals).max() or 1.0
    residuals /= unit
    gaps = np.bincount(cells, residuals) / counts
    repeats = len(data) - len(keys)
    noise = float(np.sum((residuals - gaps[cells]) ** 2)) / max(repeats, 1)
    # Exact copies in twos are an accident of bookkeeping. In larger numbers they show no noise.
    if not repeats or (noise < 1e-20 and np.count_nonzero(counts > 2) < _FEWEST_REPEATS):
        return completion

    # Heavy tails make a variance harder to measure.
    scatter = max(kurtosis(residuals) - 1, 2)
    most_noise = _most_noise(noise, repeats * 2 / scatter)
    kept = max(1 - (completion.degrees_of_freedom or 0) / len(keys), 0.1)
    chance = 1 + _DEVIATIONS * math.sqrt(scatter / (kept * len(keys)))
    misfit = np.mean(gaps**2) / kept - chance * most_noise * np.mean(1 / counts)
    if not misfit > 0:
        return completion

    rows, cols = np.divmod(keys, data.shape[1])
    trust = misfit / (misfit + noise / counts)
    values = completion.predict(rows, cols) + unit * trust * gaps
    doubts = fit.uncertainty.row_doubt[rows] + fit.uncertainty.col_doubt[cols]
    variances = unit**2 * noise * (1 + trust / counts) + (1 - trust) ** 2 * doubts
    limits = completion.value_range or (None, None)
    return replace(completion, own_cells=OwnCells(keys, values.clip(*limits), variances))


def _most_noise(variance: float, freedom: float) -> float:
    """An upper confidence limit, from Wilson and Hilferty's approximation to χ²."""
    if freedom < _FEWEST_REPEATS:
        return math.inf
    spread = 2 / (9 * freedom)
    return variance / (1 - spread - _DEVIATIONS * math.sqrt(spread)) ** 3
