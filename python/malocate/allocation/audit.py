"""Measures and bounds the error of one fit on its market's audit draws."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np

from .._types import Indices, Mask
from ..confidence import ErrorBound
from ..confidence.calibrated import calibrated_bound
from ..confidence.estimate import scope_of, with_guarantee
from ..confidence.guarantee import guaranteed_loss, worst_losses
from ..confidence.noise import Repeats, find_repeats, spread_like
from ..confidence.tolerance import tolerance
from ..data.cells import distinct
from ..data.observations import Observations
from ..model import Completion
from .goals import draws_of
from .policy import CONFIDENCE, Bound
from .sample import Sample
from .state import Ledger, Purpose


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a job needs of one ledger."""

    #: Every record that is not cancelled, and the ids of those that have come back.
    sample: Sample
    returned: tuple[int, ...]
    #: Cells that the audit could not draw, as requests held them that were cancelled since.
    passed_over: Indices
    #: The rows that the audit was drawn from.
    rows: int
    revision: int

    @classmethod
    def of(cls, ledger: Ledger) -> Evidence:
        market, records = ledger.market, ledger.records.values()
        return cls(
            Sample.of(market, records),
            tuple(record.id for record in records if record.returned),
            Sample.cancelled(market, records, ledger.audit.since).cells,
            ledger.audit.rows,
            ledger.revision,
        )

    @cached_property
    def back(self) -> Mask:
        return self.sample.among(self.returned)

    @property
    def judges(self) -> Mask:
        """The audit draws up to the last request that has come back.

        An earlier one that has not may be silent because of its values, so it counts as unanswered.
        """
        sample = self.sample
        last = sample.record_ids[sample.paid & self.back].max(initial=0)
        return sample.audit & (sample.record_ids <= last)


def judge(
    fit: Completion, evidence: Evidence, training: Observations, level: float, risk: float | None
) -> ErrorBound:
    """The error of `with_known_cells(fit, …)`. Without a `risk`, nothing is proved of it."""
    sample, market, judges = evidence.sample, evidence.sample.market, evidence.judges
    held_out = sample[judges].observations()
    noise, unknown = _noise(sample, held_out), unknown_cells(sample)
    seen = sample[sample.answered & ~sample.audit & ~sample.withheld]
    error = calibrated_bound(
        fit,
        held_out,
        training,
        noise,
        level,
        population=max(unknown, 1),
        trained=draws_of(seen, 0, evidence.sample.record_ids),
        quick=risk is None,
    )
    whole = not market.limited and evidence.rows == market.shape[0]
    whole = whole and not len(_outsiders(evidence))
    # Cells that are still out were closed to the audit, unless they can be asked again.
    scope: Literal["matrix", "observed"] = "matrix" if whole else "observed"
    if whole and not sample.answered.all():
        asked = sample[sample.paid & (evidence.back | (not market.repeatable))]
        scope = scope_of(asked.observations())
    error = replace(error, scope=scope, confidence=CONFIDENCE)
    error = over_all_cells(error, sample)
    if risk is None or not unknown or _positions_steer(sample):
        return error

    # A market that is not repeatable has a pool of cells left, unless limits stratify the draws.
    left: float = _pool(evidence, judges) - len(held_out.asked[0])
    left = math.inf if market.repeatable or market.limited else left
    if market.limited or whole:
        error = replace(error, tolerance=tolerance(fit, held_out, risk, population=left))
    return with_guarantee(error, guarantee(fit, evidence, judges, risk))


def guarantee(fit: Completion, evidence: Evidence, judges: Mask, risk: float) -> float:
    """A proved bound on the error of `with_known_cells(fit, …)`, from these draws of the sample."""
    sample, market = evidence.sample, evidence.sample.market
    if market.value_range is None:
        return math.inf
    space, held_out = market.cells, sample[judges].observations()
    worst = (market.value_range[1] - market.value_range[0]) ** 2
    if market.limited:
        return guaranteed_loss(fit, held_out, market.value_range, risk)
    audited = space.count_before(evidence.rows)
    if market.repeatable:
        # A symmetric market's draws are uniform over one triangle, not over its mask.
        even = not market.symmetric and audited == space.count
        over = even and (market.measurable is None or market.measurable)
        loss = guaranteed_loss(fit, held_out, market.value_range, risk, uniform_over=over)
        return (loss + (1 - audited / space.count) * (worst - loss)) * space.mirror_factor

    known = distinct(sample.cells[sample.answered])
    barred = np.setdiff1d(_barred(evidence, judges), known, assume_unique=True)
    now_exact = float(np.sum((held_out.values - fit.predict(held_out.rows, held_out.cols)) ** 2))
    total = _pool(evidence, judges) * guaranteed_loss(fit, held_out, market.value_range, risk)
    total += float(worst_losses(fit.predict(*space.locate(barred)), market.value_range).sum())
    total += worst * (space.count - audited - np.count_nonzero(known >= audited)) - now_exact
    return min(total, unknown_cells(sample) * worst) / space.count * space.mirror_factor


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
    return sample.market.cells.count - len(distinct(sample.cells[sample.answered]))


def with_known_cells(fit: Completion, sample: Sample) -> Completion:
    """Where asking again gives the same answer, every answer is the truth."""
    if sample.market.repeatable or not sample.answered.any():
        return fit
    return fit.with_exact_cells(sample.once_per_cell().observations())


def over_all_cells(bound: ErrorBound, sample: Sample) -> ErrorBound:
    """Spreads an error per unknown cell over the known ones too."""
    if sample.market.repeatable:
        return bound
    share = unknown_cells(sample) / sample.market.cells.count
    if not share:
        return ErrorBound(0.0, 0.0, 0.0, False, "matrix", 0.0, bound.confidence, 0.0, 0.0)
    return replace(
        bound,
        estimate=share * bound.estimate,
        upper=share * bound.upper,
        guaranteed=share * bound.guaranteed,
        standard_error=share * bound.standard_error,
    )


def _noise(sample: Sample, held_out: Observations) -> Repeats | float:
    """The noise as repeats show it. A declared variance may be too high, so it only lowers that."""
    market = sample.market
    if not market.repeatable:
        return 0.0  # the answers are the truth
    repeats = find_repeats([held_out, sample[sample.paid & ~sample.audit].observations()])
    if not spread_like(repeats, held_out):
        uniform = sample[sample.purposes == Purpose.REPEAT].observations()
        repeats = find_repeats([held_out, uniform])
    declared = market.noise_variance
    if declared is not None and (not repeats.show_noise() or declared <= _least(repeats)):
        return declared
    return repeats


def _least(repeats: Repeats) -> float:
    """A noise variance so low that the repeats leave little doubt of it."""
    return float(repeats.variances.mean() - repeats.variances.std() / len(repeats.variances) ** 0.5)


def _positions_steer(sample: Sample) -> bool:
    """Whether limits on both sides let the plan see where the audit draws fell."""
    market = sample.market
    on_rows = market.one_visit or market.row_limit is not None
    return market.limited and (market.symmetric or (on_rows and market.col_limit is not None))


def _barred(evidence: Evidence, judges: Mask) -> Indices:
    """The cells of the audited rows that the audit could not draw, if they are not repeatable."""
    sample, market = evidence.sample, evidence.sample.market
    # Audit draws that are still out were drawn like the judges, so their cells stay in the pool.
    taken = sample.cells[~judges & (sample.answered | ~sample.audit)]
    cells = distinct(np.concatenate([taken, evidence.passed_over, market.required_cells]))
    return cells[cells < market.cells.count_before(evidence.rows)]


def _pool(evidence: Evidence, judges: Mask) -> int:
    """The number of cells of which the judges are a uniform sample."""
    if evidence.sample.market.repeatable:
        return 0
    audited = evidence.sample.market.cells.count_before(evidence.rows)
    return audited - len(_barred(evidence, judges))


def _outsiders(evidence: Evidence) -> Indices:
    """Cells that may still be asked, though the audit could not draw them."""
    if evidence.sample.market.repeatable:
        return evidence.passed_over[:0]
    return np.setdiff1d(evidence.passed_over, evidence.sample.cells)
