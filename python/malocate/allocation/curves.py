"""Learning curves: what a market's error would be with more samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._types import Floats
from ..completion import Completion
from ..confidence import ErrorBound
from ..observations import Observations
from .market import Market
from .state import CurvePoint

# A fit explains its error if the measured error exceeds its prediction by no more than this many
# standard errors plus this share, which the prediction's own approximations account for.
_TOLERATED_DEVIATIONS = 2.5
_TOLERATED_SHARE = 0.15
# Before evidence, error is taken to fall as size^−slope with this mean and deviation.
_PRIOR_SLOPE, _PRIOR_SPREAD = 0.7, 0.7
# A point this far back in log size is off the local power law by about this much times that far².
_CURVATURE = 0.25
# A steeper fall than this is the cliff where the rank is found, and says nothing of what follows.
_CLIFF_SLOPE = 3.0
_FLATTEST, _STEEPEST = 0.2, 2.0


@dataclass(frozen=True)
class Curve:
    """error(n) = floor + (error − floor)·((size − pole)/(n − pole))^slope, on unknown cells."""

    size: float
    error: float
    slope: float
    floor: float = 0.0
    pole: float = 0.0
    #: The size at which every cell is known, in a market that is not repeatable.
    complete_at: float = math.inf
    #: True if the fit explains the error; False if the curve is only extrapolated.
    explained: bool = False
    #: True if more samples have not been seen to help.
    stalled: bool = False

    def __call__(self, sizes: Floats) -> Floats:
        shrink = (self.size - self.pole) / (np.maximum(sizes, self.size) - self.pole)
        unknown = np.maximum(1 - sizes / self.complete_at, 0)
        return (self.floor + (self.error - self.floor) * shrink**self.slope) * unknown

    def size_for(self, target: float) -> float:
        """The size at which the error reaches `target`; infinite if that is out of sight."""
        sizes = self.size * np.geomspace(1, 1e3, 2000)
        reached = np.flatnonzero(self(sizes) <= target)
        return min(float(sizes[reached[0]]), self.complete_at) if len(reached) else math.inf


def curve_point(
    fit: Completion,
    training: Observations,
    measured: ErrorBound,
    size: int,
    market: Market,
    may_explain: bool,
) -> CurvePoint:
    """Held-out samples measure an error to 20% or so. Where a fit has found the rank, its residuals
    and degrees of freedom predict the same error to a few per cent, and the measurement only has to
    confirm that."""
    explained = _prediction(fit, training, size, market, measured) if may_explain else None
    if explained is not None:
        excess = measured.estimate - (1 + _TOLERATED_SHARE) * explained[0]
        shortfall = (1 - _TOLERATED_SHARE) * explained[0] - measured.upper
        if excess > _TOLERATED_DEVIATIONS * measured.standard_error or shortfall > explained[0] / 4:
            explained = None
    return CurvePoint(size, measured.estimate, measured.standard_error, explained)


def fit_curve(points: Sequence[CurvePoint], complete_at: float) -> Curve | None:
    points = [point for point in points if point.size and math.isfinite(point.error)]
    if not points:
        return None
    last = points[-1]
    if last.explained is not None:
        error, floor, pole = last.explained
        stalled = floor > 0.9 * error
        return Curve(last.size, error, 1.0, floor, pole, complete_at, True, stalled)
    error, slope, stalled = _power_law(points)
    return Curve(last.size, error, slope, complete_at=complete_at, stalled=stalled)


def _prediction(
    fit: Completion, training: Observations, size: int, market: Market, measured: ErrorBound
) -> tuple[float, float, float] | None:
    """The error of least squares with the fit's degrees of freedom on the cells that it saw."""
    freedom, cells = fit.degrees_of_freedom, market.cells.count
    if freedom is None or not len(training):
        return None
    keys = np.sort(training.rows * market.shape[1] + training.cols)
    visits = np.diff(np.flatnonzero(np.diff(keys, prepend=-1, append=-1)))
    if len(visits) < cells and len(visits) < 1.1 * freedom:
        return None
    residuals = training.values - fit.predict(training.rows, training.cols)
    noise = float(np.sum(residuals**2)) / max(len(training) - freedom, 1)
    leverage = _leverage(np.bincount(visits) / cells, freedom / cells)
    pole = min(freedom * size / len(training) * (1 - len(visits) / cells / 4), 0.9 * size)
    if not market.repeatable:
        return noise * (1 + leverage), noise, pole
    floor = noise if measured.includes_noise else 0.0
    return (
        floor + noise * leverage * max(1 - freedom / cells, len(visits) / len(training) / 4),
        floor,
        pole,
    )


def _leverage(shares: Floats, freedom: float) -> float:
    """The variance at a left-out cell over the noise's, if `shares[m]` of the cells have m visits.

    For a generic subspace with `freedom` dimensions per cell, it is the t at which the mean of
    m·t/(1 + m·t) equals `freedom`. That mean is concave, so Newton's method climbs to it from zero.
    """
    visits = np.flatnonzero(shares)
    shares, t = shares[visits], 0.0
    freedom = min(freedom, 0.9 * float(shares.sum()))
    for _ in range(8):
        damping = 1 / (1 + visits * t)
        t += (freedom - float(shares @ (1 - damping))) / float(shares @ (visits * damping**2))
    return t


def _power_law(points: Sequence[CurvePoint]) -> tuple[float, float, bool]:
    """The present error, its slope and whether it has stalled, by local regression on logs."""
    # An estimate at or below zero is not evidence of a tiny error.
    errors = np.array([max(point.error, point.standard_error, 1e-300) for point in points])
    noise = np.array([point.standard_error for point in points]) / errors
    back = np.log(points[-1].size / np.array([point.size for point in points]))
    logs = np.log(errors)
    after_cliff = logs - logs[-1] <= _CLIFF_SLOPE * np.abs(back) + 3 * np.hypot(noise, noise[-1])
    weights = after_cliff / (0.02**2 + noise**2 + (_CURVATURE * back**2) ** 2)

    mean_back, mean_log = (float(np.average(x, weights=weights)) for x in (back, logs))
    evidence = float(weights @ (back - mean_back) ** 2)
    trend = float(weights @ ((back - mean_back) * (logs - mean_log)))
    slope = (trend + _PRIOR_SLOPE / _PRIOR_SPREAD**2) / (evidence + 1 / _PRIOR_SPREAD**2)
    error = math.exp(mean_log - slope * mean_back)
    return error, min(max(slope, _FLATTEST), _STEEPEST), slope < _FLATTEST
