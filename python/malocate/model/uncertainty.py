"""How far a new observation may fall from its prediction."""

from dataclasses import dataclass

import numpy as np

from .._types import Floats, Indices

#: Calibration scores beyond this many are thinned to evenly spaced order statistics.
_MOST_SCORES = 499


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A variance for every cell, and the standardised errors that calibrate it."""

    #: The noise of cell (i, j) has variance `row_noise[i] * col_noise[j]`; `row_noise` is near 1.
    row_noise: Floats
    col_noise: Floats
    #: The variance that not knowing a row, or a column, adds to its predictions.
    row_doubt: Floats
    col_doubt: Floats
    #: The share of the cells that were observed.
    density: float
    #: Sorted absolute errors on unseen observations, in predicted standard deviations.
    scores: Floats

    def noise(self, rows: Indices, cols: Indices) -> Floats:
        return self.row_noise[rows] * self.col_noise[cols]

    def variance(self, rows: Indices, cols: Indices) -> Floats:
        return self.noise(rows, cols) + self.row_doubt[rows] + self.col_doubt[cols]

    def left_out_ratio(self, rows: Indices, cols: Indices) -> Floats:
        """1 / (1 − leverage): a training cell's leave-one-out error over its residual."""
        return self.variance(rows, cols) / self.noise(rows, cols)

    def half_width(self, rows: Indices, cols: Indices, confidence: float) -> Floats:
        return self._quantile(confidence) * np.sqrt(self.variance(rows, cols))

    def _quantile(self, confidence: float) -> float:
        """The k-th of n scores covers k / (n + 1); past the last, a normal tail takes over."""
        count = len(self.scores)
        if not count:
            return normal_reach(confidence)
        levels = np.arange(count + 1) / (count + 1)
        if confidence > levels[-1]:
            return self.scores[-1] * normal_reach(confidence) / normal_reach(levels[-1])
        return float(np.interp(confidence, levels, np.append(0.0, self.scores)))


def normal_reach(confidence: float) -> float:
    """The deviations either side of a normal's mean that cover so much of it."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - confidence) / 2)


def calibration_scores(errors: Floats, variances: Floats) -> Floats:
    scores = np.sort(np.abs(errors) / np.sqrt(np.maximum(variances, np.finfo(float).tiny)))
    if len(scores) <= _MOST_SCORES:
        return scores
    ranks = np.arange(1, _MOST_SCORES + 1) * (len(scores) + 1) // (_MOST_SCORES + 1)
    return scores[ranks - 1]
