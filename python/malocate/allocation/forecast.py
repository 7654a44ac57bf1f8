"""Learning curves: what a market's error would be with more samples.

These figures steer. They come from training draws alone, and never enter a bound.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._types import Floats
from ..confidence import ErrorBound
from ..confidence.noise import find_repeats
from ..data.cells import distinct
from ..data.market import Market
from ..model import Completion
from . import design
from .sample import Sample
from .state import Assessment, CurvePoint

# The posterior is averaged over this many cells, which gives its mean to about 2%.
_CELLS = 2000
# The shares of the unknown cells at which a point's `concentration` is given.
_WORST_SHARES = 2.0 ** np.arange(-8, 0)
# The model misses structure if its noise exceeds the measured one by so many standard errors.
_DEVIATIONS = 2.5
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


class Noise(NamedTuple):
    """The noise variance, if anything shows it, and its relative standard error."""

    variance: float | None
    spread: float = 0.0

    @property
    def most(self) -> float:
        """An upper confidence limit. The cube root of a mean of squares is close to normal."""
        root = 1 - self.spread**2 / 9 - _DEVIATIONS * self.spread / 3
        return (self.variance or 0.0) / root**3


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
    #: As in `CurvePoint`, if the design buys the worst cells first.
    concentration: tuple[float, ...] = ()
    #: True if the model accounts for the error; False if the curve is only extrapolated.
    explained: bool = False
    #: True if more samples have not been seen to help.
    stalled: bool = False
    #: True if the market looks like noise, which a weak signal does too at first.
    doubtful: bool = False

    def __call__(self, sizes: Floats) -> Floats:
        shrink = (self.size - self.pole) / (np.maximum(sizes, self.size) - self.pole)
        return self.error * shrink**self.slope * self._unknown(sizes)

    def size_for(self, target: float) -> float:
        """The size at which the error reaches `target`; infinite if that is out of sight."""
        sizes = self.size * np.geomspace(1, 1e3, 2000)
        reached = np.flatnonzero(self(sizes) <= target)
        return min(float(sizes[reached[0]]), self.complete_at) if len(reached) else math.inf

    def _unknown(self, sizes: Floats) -> Floats | float:
        """The share of the error that lies in cells not yet bought."""
        if self.complete_at == math.inf:
            return 1.0
        # Copies in supplied data count in the size, so it can pass the number of cells.
        left = max(self.complete_at - self.size, 1)
        shares = _WORST_SHARES[: len(self.concentration)]
        kept = np.interp(
            (sizes - self.size) / left, [0, *shares, 1], [1, *self.concentration, 1e-9]
        )
        return kept * left / self.complete_at


@dataclass(frozen=True, kw_only=True)
class GoalCurve(Curve):
    """The error of means or winners, as a function of the cells bought beyond `size`."""

    errors: Callable[[Floats], Floats]
    error: float = math.nan
    slope: float = math.nan
    explained: bool = True

    def __call__(self, sizes: Floats) -> Floats:
        return self.errors(np.maximum(sizes - self.size, 0))


def repeats_of(visible: Sample) -> Noise:
    repeats = find_repeats([visible[visible.paid].observations()])
    if len(repeats.variances) < 3:
        return Noise(visible.market.noise_variance)
    return Noise(float(repeats.variances.mean()), math.sqrt(2 / len(repeats.variances)))


def modelled_point(
    fit: Completion, visible: Sample, size: int, rng: np.random.Generator
) -> CurvePoint:
    """The error that the posterior expects, and what the repeats show that it misses."""
    market, space = visible.market, visible.market.cells
    if not fit.posterior:
        return CurvePoint(size, math.inf, math.inf)
    cells = (
        rng.integers(space.count, size=_CELLS) if space.count > _CELLS else np.arange(space.count)
    )
    mean, doubt, noise = fit.moments(*space.locate(cells))
    error, unexplained = float(doubt.mean()), float(noise.mean())
    variance = float(mean.var()) + error
    # The realised error scatters about the posterior's like a mean of this many squares.
    spread = math.sqrt(2 / max(len(visible), 1))

    if not market.repeatable:
        known = distinct(visible.cells)
        if len(known) < space.count and len(known) > space.count / 10:
            cells = design.unseen(space, known, min(_CELLS, space.count - len(known)), rng)
            _, doubt, noise = fit.moments(*space.locate(cells))
        errors = np.sort(doubt + noise)[::-1]
        total = float(errors.sum()) or 1.0
        running = np.append(0, errors.cumsum()) / total
        left = 1 - np.interp(_WORST_SHARES * len(errors), np.arange(len(running)), running)
        return CurvePoint(
            size,
            float(errors.mean()),
            spread * float(errors.mean()),
            variance=variance + unexplained,
            concentration=tuple(left.tolist()),
        )

    measured = repeats_of(visible)
    # Near the size at which the rank is found, a fit takes some of its own error for noise.
    if unexplained > measured.most + error / 2 or not (error and size):
        missed = unexplained - (measured.variance or 0.0)
        spread = math.hypot(
            spread * (error + unexplained), measured.spread * (measured.variance or 0)
        )
        return CurvePoint(
            size, error + missed, spread, variance=variance + missed, noise=measured.variance or 0.0
        )
    # With f degrees of freedom and n samples, doubt is to noise as f is to n − f.
    pole = size * min(error / (error + unexplained), 0.9)
    spread = math.hypot(spread, math.sqrt(pole) / (size - pole))
    mostly_noise = unexplained + error > (variance + unexplained) / 2
    # That doubt is of a cell left out. Over all cells, f of them are as good as measured.
    error *= 1 - min(pole / space.count, error / (error + unexplained))
    return CurvePoint(size, error, spread * error, pole, mostly_noise, variance, unexplained)


def checked(point: CurvePoint, visible: Sample, earlier: Assessment | None) -> CurvePoint:
    """Raises an error that has fallen faster than the draws since the `earlier` fit bear out.

    A fit of few cells can be far too sure, and its market would then never be asked again.
    """
    if (point.pole is not None and point.size >= sum(visible.market.shape)) or not len(visible):
        return point
    if earlier is None:
        least = point.variance * min(sum(visible.market.shape) / 2 / len(visible), 1) ** 2
        return replace(point, error=max(point.error, least))
    fit = earlier.completion
    new = visible[~visible.among(earlier.records) & (visible.chances > 0)]
    new = new[np.flatnonzero(new.rows < fit.shape[0])[-_CELLS:]]
    # Each draw stands for so many cells that can still be wrong.
    weights = np.maximum(1 / new.chances - (not visible.market.repeatable), 0)
    if np.count_nonzero(weights) < 2:
        return point
    losses = np.sort(weights * (new.values - fit.predict(new.rows, new.cols)) ** 2)
    losses[-1] = losses[-2]  # it may be a typing error
    error = float(losses.sum() / weights.sum()) - point.noise
    fall = (earlier.point.size / point.size) ** (
        _CLIFF_SLOPE if visible.market.repeatable else _STEEPEST
    )
    return replace(point, error=max(point.error, error * fall))


def measured_point(measured: ErrorBound, visible: Sample, size: int) -> CurvePoint:
    """For an estimator that has no posterior: its error on draws that it has not seen."""
    spread = measured.standard_error if math.isfinite(measured.standard_error) else 0.0
    noise = (repeats_of(visible).variance or 0.0) if visible.market.repeatable else 0.0
    variance = float(visible.values.var()) if len(visible) else math.nan
    error = min(measured.estimate, measured.upper)
    return CurvePoint(size, error, spread, variance=max(variance - noise, error), noise=noise)


def fit_curve(
    points: Sequence[CurvePoint], market: Market, *, by_value: bool = False
) -> Curve | None:
    points = [point for point in points if point.size and math.isfinite(point.error)]
    if not points:
        return None
    last = points[-1]
    # With fewer cells than lines, not even one component can have been found.
    is_early = market.repeatable and last.size < sum(market.shape)
    if last.pole is None or is_early:
        complete_at = math.inf if market.repeatable else market.cells.count
        curve = _power_law(points, complete_at, last.concentration if by_value else ())
        return replace(curve, doubtful=is_early)
    return Curve(
        last.size,
        last.error,
        slope=1.0,
        spread=last.standard_error / (last.error or 1),
        pole=last.pole,
        explained=True,
        doubtful=last.mostly_noise,
    )


def _power_law(
    points: Sequence[CurvePoint], complete_at: float, concentration: tuple[float, ...]
) -> Curve:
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
        concentration=concentration,
        # Where a bought cell is exact, only a market that is mostly noise gains nothing more.
        stalled=slope < _FLATTEST
        and (complete_at == math.inf or points[-1].error > points[-1].variance / 2),
    )
