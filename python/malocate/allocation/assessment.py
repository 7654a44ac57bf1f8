"""Fits one market and measures the error of that very fit. Runs in any thread or process."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from .._types import Mask
from ..confidence import ErrorBound
from ..confidence.calibrated import calibrated_bound
from ..confidence.estimate import scope_of, with_guarantee
from ..confidence.guarantee import guaranteed_loss
from ..confidence.noise import Repeats, find_repeats
from ..data.cells import distinct
from ..data.observations import Observations
from ..model import Completion
from .explanation import explain, sharpen, with_training_outliers
from .fitting import fit_market
from .policy import CONFIDENCE, Bound, Estimator
from .sample import Sample
from .state import Assessment, CurvePoint, Purpose


@dataclass(frozen=True, eq=False)
class FitJob:
    #: Every record that has come back.
    sample: Sample
    #: The records whose validation draws stay out of the fit.
    held_out: tuple[int, ...]
    #: Those of them on whose values the fit does not depend in any way, not even through a plan.
    untainted: tuple[int, ...]
    method: str | Estimator
    bound: Bound | None
    warm_start: Completion | None
    seed: int
    revision: int
    #: The level at which `upper` is computed.
    confidence: float
    #: The chance that the guarantee may fail, or None for no guarantee.
    risk: float | None = None
    look: tuple[int, int] = (0, 0)

    def __call__(self, n_threads: int) -> Assessment:
        sample, market = self.sample, self.sample.market
        held = sample.held_out_in(self.held_out)
        if not market.repeatable:
            # A cell that was also supplied is known, so it says nothing of the unknown ones.
            held &= ~np.isin(sample.cells, sample[sample.purposes == Purpose.SUPPLIED].cells)
        learnt = sample[~held]
        training = (learnt if market.repeatable else learnt.once_per_cell()).observations()
        validation = sample[held & (sample.purposes == Purpose.VALIDATION)]

        fit = fit_market(market, training, self.method, self.warm_start, self.seed, n_threads)
        held_out = validation.observations()
        if self.bound is None:
            noise = self._noise(held_out, held)
            unknown = max(unknown_cells(sample), 1)
            measured = calibrated_bound(
                fit, held_out, training, noise, self.confidence, population=unknown
            )
            asked = sample[sample.purposes != Purpose.SUPPLIED].observations()
            measured = replace(measured, scope=scope_of(asked), confidence=CONFIDENCE)
            point = explain(fit, training, len(learnt), market, measured, noise)
            if point is None:
                point = sharpen(fit, held_out, asked.values, len(learnt), measured)
                point = with_training_outliers(point, fit, training, held_out, measured)
        else:
            measured = custom_bound(self.bound, fit, held_out, training)
            level, spread = min(measured.estimate, measured.upper), measured.standard_error
            point = CurvePoint(len(learnt), level, spread if math.isfinite(spread) else 0.0)

        error = over_all_cells(measured, sample)
        if self.risk is not None and self.bound is None:
            trusted = validation[validation.held_out_in(self.untainted)]
            error = with_guarantee(error, market_guarantee(fit, sample, trusted, self.risk))
        return Assessment(
            with_known_cells(fit, sample),
            error,
            point,
            self.revision,
            tuple(distinct(sample.record_ids).tolist()),
            int(sample.answered.sum()),
            self.untainted,
            self.look,
        )

    def _noise(self, held_out: Observations, held: Mask) -> Repeats | float:
        sample, market = self.sample, self.sample.market
        if not market.repeatable:
            return 0.0  # the answers are the truth
        if market.noise_variance is not None:
            return market.noise_variance
        others = sample.shows_noise & ~(held & (sample.purposes == Purpose.VALIDATION))
        return find_repeats([held_out, sample[others].observations()])


def custom_bound(
    bound: Bound, fit: Completion, held_out: Observations, training: Observations
) -> ErrorBound:
    if not len(held_out) or not len(training):
        return ErrorBound()
    result = bound(fit, held_out, training)
    if isinstance(result, Real):
        result = ErrorBound(estimate=float(result), upper=float(result), standard_error=0.0)
    if not isinstance(result, ErrorBound) or math.isnan(result.estimate) or not result.upper >= 0:
        raise TypeError(f"bound must return an ErrorBound or a number ≥ 0, not {result!r}")
    return result


def unknown_cells(sample: Sample) -> float:
    """How many cells can still be wrong: infinite, in effect, where answers are noisy."""
    if sample.market.repeatable:
        return math.inf
    return sample.market.cells.count - len(distinct(sample[sample.answered].cells))


def with_known_cells(fit: Completion, sample: Sample) -> Completion:
    """Where asking again gives the same answer, every answer is the truth."""
    if sample.market.repeatable or not sample.answered.any():
        return fit
    return fit.with_exact_cells(sample.once_per_cell().observations())


def market_guarantee(fit: Completion, sample: Sample, trusted: Sample, risk: float) -> float:
    """Bounds the error of `with_known_cells(fit, sample)` from validation draws."""
    market = sample.market
    if market.value_range is None:
        return math.inf
    if market.repeatable:
        # A symmetric market's draws are uniform over one triangle, not over its mask.
        over = not market.symmetric and (market.measurable is None or market.measurable)
        loss = guaranteed_loss(
            fit, trusted.observations(), market.value_range, risk, uniform_over=over
        )
        return (loss - (market.noise_variance or 0.0)) * market.cells.mirror_factor

    # Only the last request's draws are uniform over cells that nothing since has been chosen from.
    last = sample.record_ids[sample.purposes != Purpose.SUPPLIED].max(initial=0)
    draws = trusted[trusted.record_ids == last]
    held_out = draws.observations()
    loss = guaranteed_loss(fit, held_out, market.value_range, risk)
    worst = (market.value_range[1] - market.value_range[0]) ** 2
    unknown = unknown_cells(sample)
    never_asked = market.cells.count - len(distinct(sample.cells))
    refused = unknown - never_asked - (len(draws) - len(held_out))
    now_exact = float(np.sum((held_out.values - fit.predict(held_out.rows, held_out.cols)) ** 2))
    total = (never_asked + len(draws)) * loss - now_exact + refused * worst
    return min(total, unknown * worst) / market.cells.count * market.cells.mirror_factor


def over_all_cells(bound: ErrorBound, sample: Sample) -> ErrorBound:
    """Spreads an error per unknown cell over the known ones too."""
    if sample.market.repeatable:
        return bound
    share = unknown_cells(sample) / sample.market.cells.count
    if not share:
        return ErrorBound(0.0, 0.0, 0.0, False, "matrix", 0.0, bound.confidence)
    return replace(
        bound,
        estimate=share * bound.estimate,
        upper=share * bound.upper,
        guaranteed=share * bound.guaranteed,
        standard_error=share * bound.standard_error,
    )
