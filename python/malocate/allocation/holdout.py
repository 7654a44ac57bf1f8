"""Which draws are held out, and what each look at them may risk. docs/proofs.md has the reasons.

A market's audit is a uniform sample that grows with its requests. No fit of any market sees it, and
no plan does, except to leave a market alone that has met its target.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._types import Indices
from ..data.cells import distinct, positions_in
from ..data.market import Market
from ..data.sharing import shared_nodes
from .policy import CONFIDENCE
from .sample import Sample
from .state import Audit, Ledger, Purpose, Record, Settings

# Each 1% held out costs 1 to 2% of accuracy, and 500 draws measure an error to about 10%. So an
# audit is this share of a small market's cells, and this multiple of a large one's square root.
_SHARE, _ROOTS = 0.06, 5
# Fewer draws than this say next to nothing.
_FEWEST = 12
# Where means or winners are wanted, a few dozen cells may be all that a row gets.
_SHARE_UNDER_A_GOAL = 0.02
# `upper` lies about this many standard errors above the estimate, and a squared normal error has a
# deviation of √2 times its mean.
_MARGIN = 3 * math.sqrt(2)
# Chance seldom exceeds its mean by this many deviations.
_UNLIKELY = 4


def audit_size(ledger: Ledger, settings: Settings, more: int) -> float:
    """The draws that the audit should hold once `more` cells have been asked."""
    size, asked = ledger.size + more, ledger.asked + more
    usual = min(max(min(_ROOTS * math.sqrt(size), _SHARE * size), _FEWEST), asked / 4)
    target, point = settings.target_error, ledger.curve[-1] if ledger.curve else None
    if target is None:
        return usual if settings.goal == "cells" else min(usual, _SHARE_UNDER_A_GOAL * asked)
    if point is None or point.error >= target:
        return usual
    # Only its margin can keep the bound above the target now, and that falls as the audit grows.
    loss = point.error + (point.noise if ledger.market.repeatable else 0.0)
    return max(usual, min(_MARGIN * loss / (target - point.error), math.sqrt(asked / 3)) ** 2)


def is_outgrown(ledger: Ledger) -> bool:
    """Whether rows have been added that the audit's earlier draws had no chance to reach."""
    market = ledger.market
    # Under limits on the rows, the audit is a sample within each row, and goes on.
    return market.shape[0] > ledger.audit.rows and not market.one_visit and market.row_limit is None


def admitted(record: Record, ledger: Ledger, group: list[Ledger]) -> Record:
    """Supplied data, with those cells withheld that would show a fit where an audit's draws fell.

    Data that meets an audit more often than by chance was gathered with it: the same answers sent
    in again, or another trait of the same plots.
    """
    market, withheld = ledger.market, np.zeros(len(record.rows), bool)
    cells = market.cells.number(record.rows, record.cols)
    for other in group:
        if not other.audit_draws or (other is ledger and not market.repeatable):
            continue
        audit = _audit_cells(other, market)
        by_chance = len(audit) * len(distinct(cells)) / market.cells.count
        if np.isin(audit, cells).sum() > by_chance + _UNLIKELY * math.sqrt(by_chance) + 1:
            withheld |= np.isin(cells, audit)
    return replace(record, purposes=np.where(withheld, np.int8(Purpose.WITHHELD), record.purposes))


def _audit_cells(ledger: Ledger, market: Market) -> Indices:
    """The cells of `market` whose row and column are those of one of the ledger's audit draws."""
    sample = Sample.of(ledger.market, ledger.records.values())
    ends = []
    for side, lines in enumerate((sample.rows, sample.cols)):
        own, theirs = shared_nodes([market.axes[side], ledger.market.axes[side]])
        ends.append(positions_in(own, theirs[lines[sample.audit]]))
    shared = np.minimum(*ends) >= 0
    cells = market.cells.number(ends[0][shared], ends[1][shared])
    return distinct(cells[cells >= 0])


def restart(ledger: Ledger, first_request: int) -> None:
    """Hands all the audit's draws over to training, and begins another."""
    # An audit that has no draws has taken no risk.
    number = ledger.audit.number + any(x.audit_draws for x in ledger.records.values())
    release(ledger, None)
    ledger.audit = Audit(ledger.market.shape[0], number, first_request)


def note_turn(ledger: Ledger, is_on_target: bool, moment: int) -> None:
    """Records that a plan begins, or ceases, to leave the market alone."""
    if is_on_target != len(ledger.audit.turns) % 2:
        ledger.audit = replace(ledger.audit, turns=(*ledger.audit.turns, moment))


def release(ledger: Ledger, cells: Indices | None) -> None:
    """Turns the audit draws at these cells, or all, into training draws, for good."""
    if cells is not None and not len(cells):
        return
    for record in [
        record for record in ledger.records.values() if record.audit_draws and record.paid
    ]:
        freed = record.purposes == Purpose.AUDIT
        if cells is not None:
            freed &= np.isin(ledger.market.cells.number(record.rows, record.cols), cells)
        if freed.any():
            purposes = np.where(freed, np.int8(Purpose.TRAINING), record.purposes)
            ledger.records[record.id] = replace(record, purposes=purposes)


def weight(n: int) -> float:
    """The n-th of a series of shares that sum to 1."""
    return 1 / (n * (n + 1))


def look_risk(ledger: Ledger, moment: int | None = None) -> float:
    """The risk of the guarantee at this moment, or without one at the end of the budget.

    Over all markets, audits, turns and moments, these sum to at most 1 − CONFIDENCE.
    """
    audit = ledger.audit
    turns = math.prod(weight(b - a + 1) for a, b in pairwise((0, *audit.turns)))
    look = 1 if moment is None else weight(moment + 1)
    history = weight(audit.number) * weight(len(audit.turns) + 1) * turns
    return (1 - CONFIDENCE) * ledger.risk_share * history * look / 2
