"""Corrections to the model's variances, from its errors on observations that it has not seen."""

from typing import NamedTuple

import numpy as np

from .._types import Floats

#: Fewer cells than this leave too few errors to learn from.
FEWEST_CELLS = 50
#: Scores beyond this many are thinned to evenly spaced order statistics.
_MOST_SCORES = 499
#: How errors vary with the prediction is sought in at least this many, and kept at these quantiles.
_FEWEST_FOR_KNOTS, _KNOTS = 150, np.array([1, 3, 7, 15, 30, 50, 70, 85, 93, 97, 99]) / 100
#: In mean scores. A larger one is beyond any usual interval, and by how much does not matter.
_LARGEST_SCORE = 6
#: The polynomial can turn up at either end alone.
_DEGREE = 4
#: Damped steps of Fisher's scoring, which settles quickly on orthonormal terms.
_STEPS, _DAMPING = 4, 0.8


class Calibration(NamedTuple):
    #: Sorted absolute errors, in predicted standard deviations.
    scores: Floats = np.empty(0)
    #: Predictions, and the factor by which the deviation there differs from the model's.
    knots: Floats = np.empty(0)
    factors: Floats = np.empty(0)

    @classmethod
    def of(cls, errors: Floats, variances: Floats, predictions: Floats | None) -> Calibration:
        """Without `predictions`, the errors are taken not to depend on them."""
        scores, knots, factors = np.abs(errors) / np.sqrt(variances), np.empty(0), np.empty(0)
        if predictions is not None:
            knots, factors = _by_prediction(scores, predictions)
            scores /= np.interp(predictions, knots, factors) if len(knots) else 1
        scores.sort()
        if len(scores) > _MOST_SCORES:
            ranks = np.arange(1, _MOST_SCORES + 1) * (len(scores) + 1) // (_MOST_SCORES + 1)
            scores = scores[ranks - 1]
        # Errors that are all but all zero say that the values are alike so far, and no more.
        return cls(scores, knots, factors) if np.count_nonzero(scores) * 2 > len(scores) else cls()

    @classmethod
    def of_few(cls, freedom: float) -> Calibration:
        """Student's t, for a variance that rests on so few degrees of freedom."""
        from scipy.special import stdtrit

        levels = np.arange(1, _MOST_SCORES + 1) / (_MOST_SCORES + 1)
        return cls(stdtrit(max(freedom, 1), (1 + levels) / 2))

    def matching(self, errors: Floats, variances: Floats, predictions: Floats) -> Calibration:
        """The same intervals, from variances that add up to the squared errors."""
        if not len(self.knots):
            return self
        variances = variances * self.inflation(predictions)
        squares = np.minimum(errors**2, _LARGEST_SCORE**2 * variances)
        level = np.sqrt(squares.sum() / variances.sum())
        return Calibration(self.scores / level, self.knots, self.factors * level)

    def inflation(self, predictions: Floats) -> Floats | float:
        """The factor in the variance."""
        return np.interp(predictions, self.knots, self.factors) ** 2 if len(self.knots) else 1.0

    def reach(self, confidence: float) -> float:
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


def _by_prediction(scores: Floats, predictions: Floats) -> tuple[Floats, Floats]:
    """Regresses the log variance on a polynomial in the predictions' normal scores."""
    count = len(scores)
    if count < _FEWEST_FOR_KNOTS or not scores.any():
        return np.empty(0), np.empty(0)
    order, shares = predictions.argsort(), (np.arange(count) + 0.5) / count
    at = (_KNOTS * count).astype(int)
    normal = 4.91 * (shares**0.14 - (1 - shares) ** 0.14)  # Tukey's approximation
    powers = np.vander(normal.clip(normal[at[0]], normal[at[-1]]), _DEGREE + 1, increasing=True)
    terms, slopes = np.linalg.qr(powers)[0].T[1:] * np.sqrt(count), np.zeros(_DEGREE)
    squares = np.minimum(scores[order] / scores.mean(), _LARGEST_SCORE) ** 2
    for _ in range(_STEPS):
        rest = squares * np.exp(-slopes @ terms)
        rest /= rest.mean()
        slopes += _DAMPING * terms @ (rest - 1) / count
    slopes *= slopes**2 / (slopes**2 + max(rest.var(), 1) / count)  # less what chance explains
    return predictions[order[at]], np.exp(slopes @ terms[:, at] / 2)
