"""Learning curves: what a market's error would be with more samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._types import Floats
from .state import CurvePoint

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
    #: True if the market looks like noise, which a weak signal does too at first.
    doubtful: bool = False

    def __call__(self, sizes: Floats) -> Floats:
        shrink = (self.size - self.pole) / (np.maximum(sizes, self.size) - self.pole)
        unknown = np.maximum(1 - sizes / self.complete_at, 0)
        return (self.floor + (self.error - self.floor) * shrink**self.slope) * unknown

    def size_for(self, target: float) -> float:
        """The size at which the error reaches `target`; infinite if that is out of sight."""
        sizes = self.size * np.geomspace(1, 1e3, 2000)
        reached = np.flatnonzero(self(sizes) <= target)
        return min(float(sizes[reached[0]]), self.complete_at) if len(reached) else math.inf


def fit_curve(points: Sequence[CurvePoint], complete_at: float) -> Curve | None:
    points = [point for point in points if point.size and math.isfinite(point.error)]
    if not points:
        return None
    last = points[-1]
    if last.explained is not None:
        error, floor, pole = last.explained
        return Curve(
            last.size, error, 1.0, floor, pole, complete_at, True, False, last.mostly_noise
        )
    error, slope, stalled = _power_law(points)
    return Curve(last.size, error, slope, complete_at=complete_at, stalled=stalled)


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
