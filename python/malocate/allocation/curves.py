"""Learning curves: what a market's error would be with more samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._types import Floats
from ..data.market import Market
from .state import CurvePoint

# Before evidence, error is taken to fall as size^−slope with this mean and deviation.
_PRIOR_SLOPE, _PRIOR_SPREAD = 0.7, 0.7
# A point this far back in log size is off the local power law by about this much times that far².
_CURVATURE = 0.25
# A steeper fall than this is the cliff where the rank is found, and says nothing of what follows.
_CLIFF_SLOPE = 3.0
_FLATTEST, _STEEPEST = 0.2, 2.0
# However well measured, today's log error foretells a later one only this well. Without it, small
# differences between markets on a plateau would send some over the cliff and strand the others.
_FORESIGHT = 0.2


@dataclass(frozen=True)
class Curve:
    """error(n) = error·((size − pole)/(n − pole))^slope, on unknown cells."""

    size: float
    error: float
    slope: float
    #: The standard error of log `error`.
    spread: float = 0.0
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
        # Copies in supplied data count in the size, so it can pass the number of cells.
        unknown = np.maximum(1 - sizes / self.complete_at, 1e-9)
        return self.error * shrink**self.slope * unknown

    def size_for(self, target: float) -> float:
        """The size at which the error reaches `target`; infinite if that is out of sight."""
        sizes = self.size * np.geomspace(1, 1e3, 2000)
        reached = np.flatnonzero(self(sizes) <= target)
        return min(float(sizes[reached[0]]), self.complete_at) if len(reached) else math.inf


def fit_curve(points: Sequence[CurvePoint], market: Market) -> Curve | None:
    complete_at = math.inf if market.repeatable else market.cells.count
    points = [point for point in points if point.size and math.isfinite(point.error)]
    if not points:
        return None
    last = points[-1]
    if last.pole is None:
        return _power_law(points, complete_at)
    return Curve(
        last.size,
        last.error,
        slope=1.0,
        spread=last.standard_error / (last.error or 1),
        pole=last.pole,
        explained=True,
        doubtful=last.mostly_noise,
    )


def _power_law(points: Sequence[CurvePoint], complete_at: float) -> Curve:
    """A local regression of log error on log size."""
    # An estimate at or below zero is not evidence of a tiny error.
    errors = np.array([max(point.error, point.standard_error, 1e-300) for point in points])
    noise = np.array([point.standard_error for point in points]) / errors
    back = np.log(points[-1].size / np.array([point.size for point in points]))
    logs = np.log(errors)
    after_cliff = logs - logs[-1] <= _CLIFF_SLOPE * np.abs(back) + 3 * np.hypot(noise, noise[-1])
    weights = after_cliff / (0.02**2 + noise**2 + (_CURVATURE * back**2) ** 2)

    total = float(weights.sum())
    mean_back, mean_log = float(weights @ back) / total, float(weights @ logs) / total
    evidence = float(weights @ (back - mean_back) ** 2) + 1 / _PRIOR_SPREAD**2
    trend = float(weights @ ((back - mean_back) * (logs - mean_log)))
    slope = (trend + _PRIOR_SLOPE / _PRIOR_SPREAD**2) / evidence
    return Curve(
        points[-1].size,
        math.exp(mean_log - slope * mean_back),
        slope=min(max(slope, _FLATTEST), _STEEPEST),
        spread=math.sqrt(1 / total + mean_back**2 / evidence + _FORESIGHT**2),
        complete_at=complete_at,
        stalled=slope < _FLATTEST,
    )
