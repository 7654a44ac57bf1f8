"""Which draws judge which fit, in the adaptive and the equal strategy.

A request's validation draws judge one fit, steer one wave, and are then trained on. The end of the
budget buys every market an audit: draws that judge the returned fit and have steered nothing.
"""

import numpy as np

from .._types import Floats
from .assessment import FitJob
from .policy import CONFIDENCE, Bound, Estimator, look_risk
from .sample import Sample
from .state import AUDIT, Ledger, Purpose, Settings

# A market is refitted for steering once its answers have grown by this much.
_REFIT_GROWTH = 1.08
# Stopping at a target picks a moment when the bound is low by luck, among about this many.
_LOOKS_NEAR_TARGET = 3


def validation_size(sizes: Floats, asked: Floats) -> Floats:
    """Draws to hold out of a market with so many cells, of which `asked` were paid for.

    Each 1% held out costs 1 to 2% of accuracy; 500 draws measure an error to about 10%.
    """
    return np.minimum(np.maximum(np.minimum(5 * np.sqrt(sizes), 0.06 * sizes), 12), asked / 4)


def fresh_validation(ledger: Ledger) -> int:
    return sum(int(np.sum(r.purposes == Purpose.VALIDATION)) for r in ledger.fresh_records)


def steering_is_due(ledger: Ledger) -> bool:
    last = ledger.steering
    if (last and last.revision == ledger.revision) or not _fresh_ids(ledger):
        return False
    answers = sum(record.answers for record in ledger.records.values())
    return answers > _REFIT_GROWTH * (last.answers if last else 0)


def next_look(ledger: Ledger, budget_is_spent: bool) -> tuple[int, int]:
    """Numbers a report by what it could not have learnt from its held-out values."""
    fresh = bool(_fresh_ids(ledger))
    outstanding = any(record.status == "open" for record in ledger.records.values())
    if budget_is_spent and fresh and not outstanding and not ledger.audited:
        return AUDIT
    held_out_set = max(len(ledger.curve) + fresh, 1)
    last_set, times = ledger.looks
    return held_out_set, times + 1 if last_set == held_out_set else 1


def fit_job(
    ledger: Ledger,
    settings: Settings,
    estimator: Estimator | None,
    bound: Bound | None,
    look: tuple[int, int] | None,
) -> FitJob:
    """A report for this `look`; without one, a quick fit for steering."""
    sample = Sample.of(ledger.market, (r for r in ledger.records.values() if r.returned))
    last = ledger.steering
    held_out = untainted = _fresh_ids(ledger)
    if last and 2 * sample.held_out_in(held_out).sum() < sample.held_out_in(last.untainted).sum():
        # Too few new draws to judge by, so the old ones stay out too. They have steered the new
        # requests, if there are any, and then cannot serve the guarantee.
        held_out, untainted = last.untainted + held_out, untainted or last.untainted
    method = "fast" if look is None and settings.method == "auto" else settings.method
    looks = 1 if settings.target_error is None else _LOOKS_NEAR_TARGET
    return FitJob(
        sample,
        held_out,
        untainted,
        estimator or method,
        bound,
        last.completion if last else None,
        settings.seed,
        ledger.revision,
        confidence=1 - (1 - CONFIDENCE) / looks,
        risk=None if look is None else look_risk(ledger, look),
        look=look or (0, 0),
    )


def _fresh_ids(ledger: Ledger) -> tuple[int, ...]:
    return tuple(record.id for record in ledger.fresh_records if record.returned)
