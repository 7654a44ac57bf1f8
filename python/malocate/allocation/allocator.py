"""The allocator: an ask/tell state machine with no I/O, behind `allocate` and `Study`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _runtime
from .._types import Data, Floats, Progress, Seed
from ..data.labels import is_default
from ..data.market import Market
from . import holdout
from .availability import owed_cost
from .execution import Executor, run_jobs
from .paper import PaperPolicy
from .policy import Bound, Estimator, Policy, Refit
from .result import Result, result_of
from .sample import supplied_record
from .state import (
    CUSTOM,
    Assessment,
    Audit,
    Correction,
    Ledger,
    Purpose,
    Record,
    Request,
    Settings,
    State,
    Step,
)
from .waves import AdaptivePolicy, EqualPolicy

#: The most cells that a budget may buy. Each takes about 100 bytes while its market is fitted.
MAX_CELLS_BOUGHT = 10**9

_POLICIES: dict[str, Callable[[State, Estimator | None, Bound | None, int], Policy]] = {
    "adaptive": AdaptivePolicy,
    "equal": EqualPolicy,
    "paper": PaperPolicy,
}
# The part of the guarantees' risk kept for markets that join later.
_RISK_FOR_NEWCOMERS = 0.1


class Allocator:
    """Every method checks its input before it changes `state`, so a refused call changes nothing.

    Records and assessments are immutable and replaced whole, so a store can tell what a call
    changed by identity. To refit without holding a lock, it can take `refits_for_plan` or
    `refits_for_result`, `run` them, and `accept` the outcome later.
    """

    def __init__(
        self,
        state: State,
        *,
        estimator: Estimator | None = None,
        bound: Bound | None = None,
        executor: Executor | None = None,
        n_threads: int | None = None,
    ) -> None:
        if bound is not None and not callable(bound):
            raise TypeError(f"bound must be a callable or None, not {bound!r}")
        if executor is not None and not hasattr(executor, "submit"):
            raise TypeError(f"executor must be an Executor or a Dask client, not {executor!r}")
        threads = _runtime.thread_count(n_threads)
        self.state = state
        self.policy = _POLICIES[state.settings.strategy](state, estimator, bound, threads)
        self.executor = executor
        self.n_threads = n_threads
        self._owners = {
            i: x
            for x in state.ledgers.values()
            for i, record in x.records.items()
            if record.status != "supplied"
        }

    @classmethod
    def start(
        cls,
        markets: Iterable[Market],
        budget: float,
        *,
        p: float = math.inf,
        loss: str = "total",
        strategy: str = "adaptive",
        design: str = "auto",
        method: str | Estimator = "auto",
        bound: Bound | None = None,
        target_error: float | None = None,
        executor: Executor | None = None,
        goal: str = "cells",
        top: int | None = None,
        share: bool = True,
        random_state: Seed = None,
        n_threads: int | None = None,
    ) -> Allocator:
        estimator, name = (method, CUSTOM) if callable(method) else (None, method)
        if estimator is None:
            _checks.choice("method", name, ("auto", "fast", "sqrt_lasso"))
        seed = _runtime.seed(random_state)
        custom = bound is not None
        settings = Settings(
            seed, p, loss, strategy, design, name, target_error, custom, goal, top, share
        )
        state = State(settings, _checks.positive("budget", budget))
        self = cls(state, estimator=estimator, bound=bound, executor=executor, n_threads=n_threads)

        if not isinstance(markets, Iterable):
            raise TypeError(f"markets must be a list of Market, not {type(markets).__name__}")
        markets = list(markets)
        if not markets:
            raise ValueError("markets is empty")
        for market in markets:
            ledger = self._new_ledger(market, (1 - _RISK_FOR_NEWCOMERS) / len(markets))
            state.ledgers[market.name] = ledger
        if not any(market.askable for market in markets):
            raise ValueError("no market is askable")
        least = math.fsum(market.cost * self.policy.first_batch(market) for market in markets)
        if state.budget < least:
            raise ValueError(
                f"budget {budget:g} is too small to start: "
                f"with strategy={strategy!r}, a first batch of every market costs {least:g}"
            )
        self._check_size(state.budget)
        self._check_required(state.ledgers.values())
        return self

    def ask(self, n: int) -> list[Request]:
        """One wave of at most `n` cells. It is empty once there is nothing left to ask."""
        _checks.integer("n", n, 1)
        self._prepare()
        return self.plan(n)

    def plan(self, n: int) -> list[Request]:
        """`ask`, on the fits in hand."""
        n = _checks.integer("n", n, 1)
        costs = [ledger.market.cost for ledger in self.state.ledgers.values()]
        return self._issue(n * math.fsum(costs) / len(costs), n)

    def ask_wave(self, waves_left: int | None = None) -> list[Request]:
        """Plans a wave of the size that the policy prefers."""
        self._prepare()
        return self._issue(self.policy.wave_budget(waves_left), None)

    def tell(self, request_id: int, values: ArrayLike, *, source: str = "values") -> None:
        """Records answers in the request's order. NaN leaves a cell pending."""
        ledger, record = self._request(request_id)
        if record.status == "cancelled":
            raise ValueError(f"request {request_id} was cancelled, so it takes no answers")
        merged = _merged(record, ledger.market, values, source)
        if not (record.returned and np.array_equal(merged, record.values, equal_nan=True)):
            status = record.status if np.isnan(merged).any() else "closed"
            self._update(ledger, replace(record, values=merged, status=status, returned=True))

    def correct(self, request_id: int, item: int, value: float) -> None:
        """Replaces one answer, or withdraws it for NaN. The old one stays on record."""
        ledger, record = self._request(request_id)
        if _checks.integer("item", item) >= len(record.values):
            raise ValueError(
                f"request {request_id} has items 0 to {len(record.values) - 1}, not {item}"
            )
        name = f"the correction of request {request_id}"
        new = _checks.measurements(name, [_checks.number("value", value)])
        _checks.within_range(name, new, ledger.market.value_range)
        old = float(record.values[item])
        if math.isnan(old) and all(earlier.item != item for earlier in record.corrections):
            raise ValueError(f"item {item} of request {request_id} has no answer to correct")
        if np.array_equal(new, [old], equal_nan=True):
            return
        values = record.values.copy()
        values[item] = new[0]
        corrections = (*record.corrections, Correction(record.id, int(item), old, float(new[0])))
        status = record.status if np.isnan(values).any() else "closed"
        self._update(ledger, replace(record, values=values, corrections=corrections, status=status))
        if record.purposes[item] != Purpose.AUDIT or self.state.settings.strategy == "paper":
            ledger.outdated = True

    def close_request(self, request_id: int) -> None:
        """Stops waiting for the rest. It stays paid for, and late answers are still taken."""
        ledger, record = self._request(request_id)
        if record.status == "cancelled":
            raise ValueError(f"request {request_id} was cancelled")
        if record.status == "open":
            self._update(ledger, replace(record, status="closed", returned=True))

    def cancel(self, request_id: int) -> None:
        """Refunds a request that was never sent out."""
        ledger, record = self._request(request_id)
        if record.answers or record.corrections or record.status == "closed":
            raise ValueError(f"request {request_id} has answers or is closed: it was sent out")
        if record.status == "open":
            self._update(ledger, replace(record, status="cancelled", returned=False))

    def pending(self) -> list[Request]:
        """The open requests, whole, oldest first."""
        found = ((x, r) for x in self.state.ledgers.values() for r in x.records.values())
        requests = (_request(ledger, record) for ledger, record in found if record.status == "open")
        return sorted(requests, key=lambda request: request.id)

    def add(self, name: str, data: Data) -> None:
        """Takes observations that nobody asked for. They cost nothing, and enter no bound."""
        if name not in self.state.ledgers:
            raise ValueError(f"data names the market {name!r}, which does not exist")
        ledger = self.state.ledgers[name]
        record = supplied_record(self.state.next_id, ledger.market, data)
        if record.answers:
            self.state.next_id += 1
            cells = ledger.market.cells.number(record.rows, record.cols)
            if self.state.settings.strategy != "paper":  # whose batches keep their halves
                if self._owners:  # or else there is no audit yet
                    group = next(x for x in self.state.groups() if ledger in x)
                    record = holdout.admitted(record, ledger, group)
                if not ledger.market.repeatable:
                    holdout.release(ledger, cells[record.purposes == Purpose.SUPPLIED])
            self._update(ledger, record)

    def add_rows(self, name: str, labels: Any, features: Any = None, positions: Any = None) -> None:
        if name not in self.state.ledgers:
            raise ValueError(f"there is no market {name!r}")
        if self.state.settings.strategy == "paper":
            raise ValueError('a market cannot gain rows with strategy="paper"')
        ledger = self.state.ledgers[name]
        others = [x for x in self.state.ledgers.values() if x is not ledger]
        rows = ledger.market.axes[0]
        if is_default(rows.labels) and any(x.market.axes[0] is rows for x in others):
            raise ValueError(
                f"market {name!r} shares rows that have no labels, so it cannot gain rows alone"
            )
        grown = replace(ledger, market=ledger.market.with_rows(labels, features, positions))
        self._check_required([*others, grown])
        ledger.market = grown.market
        ledger.revision += 1

    def add_market(self, market: Market) -> None:
        # The n-th newcomer gets 1/(n(n + 1)) of what was kept, and finds 1/n of it spare.
        spare = 1 - math.fsum(ledger.risk_share for ledger in self.state.ledgers.values())
        newcomer = round(_RISK_FOR_NEWCOMERS / spare)
        ledger = self._new_ledger(market, _RISK_FOR_NEWCOMERS * holdout.weight(newcomer))
        self._check_required([*self.state.ledgers.values(), ledger])
        self.state.ledgers[market.name] = ledger

    def raise_budget(self, total: float) -> None:
        total = _checks.positive("total", total)
        if total < self.state.budget:
            raise ValueError(f"total {total:g} is below the present budget {self.state.budget:g}")
        self._check_size(total)
        self.state.budget = total

    def result(self) -> Result:
        """Every market's best fit on the answers so far, and its error."""
        self._refit(self.refits_for_result())
        return result_of(self.state)

    def refits_for_plan(self) -> list[Refit]:
        return self.policy.refits_for_plan()

    def refits_for_target(self) -> list[Refit]:
        return self.policy.refits_for_target()

    def refits_for_result(self) -> list[Refit]:
        return self.policy.refits_for_result()

    def run(self, refits: list[Refit], progress: Progress = False) -> list[list[Assessment]]:
        """Does the fitting, which changes nothing."""
        if not refits:
            return []
        settings = self.state.settings
        if settings.method == CUSTOM and self.policy.estimator is None:
            raise ValueError("method was a callable, which is not stored: pass it again")
        if settings.custom_bound and self.policy.bound is None:
            raise ValueError("bound was a callable, which is not stored: pass it again")
        assessments = []
        with _runtime.reporter(progress, "refit") as report:
            for assessment in run_jobs([x.job for x in refits], self.executor, self.n_threads):
                assessments.append(assessment)
                report(len(assessments) / len(refits))
        return assessments

    def accept(self, refits: list[Refit], outcomes: list[list[Assessment]]) -> None:
        """Files the outcome of `run`. An assessment is dropped if a newer one got there first."""
        spent = self.state.spent
        for refit, assessments in zip(refits, outcomes, strict=True):
            for name, assessment in zip(refit.markets, assessments, strict=True):
                ledger = self.state.ledgers[name]
                held = getattr(ledger, refit.slot)
                if held is not None and _age(held) >= _age(assessment):
                    continue
                setattr(ledger, refit.slot, assessment)
                if refit.slot == "steering":
                    # A corrected answer has spoilt what the earlier fits showed.
                    earlier = () if ledger.outdated else ledger.curve
                    size = assessment.point.size
                    ledger.curve = (*(x for x in earlier if x.size < size), assessment.point)
                    ledger.outdated &= assessment.revision != ledger.revision
                    self.state.history.append(Step.of(ledger, assessment.error, spent))
                elif assessment.final:
                    ledger.audit = replace(ledger.audit, ended=True)

    def _prepare(self) -> None:
        self._refit(self.refits_for_plan())
        self._refit(self.refits_for_target())

    def _refit(self, refits: list[Refit]) -> None:
        self.accept(refits, self.run(refits))

    def _issue(self, amount: float, most_cells: int | None) -> list[Request]:
        state = self.state
        records = (
            record for ledger in state.ledgers.values() for record in ledger.records.values()
        )
        # Data from an earlier run with the same seed must not bring back that run's draws.
        supplied = sum(record.digest for record in records if record.status == "supplied")
        rng = np.random.default_rng([state.settings.seed, state.next_id, supplied])
        draws = self.policy.plan(amount, most_cells, rng)
        if state.settings.target_error is not None:
            for ledger in state.ledgers.values():
                holdout.note_turn(ledger, self.policy.on_target(ledger), state.next_id)
        requests = []
        for draw in draws:
            ledger = state.ledgers[draw.market]
            if draw.restarts_audit:
                holdout.restart(ledger, state.next_id)
            holdout.release(ledger, draw.claimed)
            rows, cols = ledger.market.cells.locate(draw.cells)
            blanks = np.full(len(rows), np.nan)
            record = Record(state.next_id, rows, cols, draw.purposes, draw.chances, blanks)
            state.next_id += 1
            ledger.records[record.id] = record
            self._owners[record.id] = ledger
            requests.append(_request(ledger, record))
        return requests

    def _new_ledger(self, market: Market, risk_share: float) -> Ledger:
        if not isinstance(market, Market):
            raise TypeError(f"markets must be Market objects, not {type(market).__name__}")
        if market.name in self.state.ledgers:
            raise ValueError(f"two markets are named {market.name!r}")
        if market.askable and (top := self.state.settings.top) and top >= market.shape[0]:
            raise ValueError(f"top is {top}, but market {market.name!r} has {market.shape[0]} rows")
        self.policy.first_batch(market)
        return Ledger(market, risk_share, Audit(market.shape[0]))

    def _check_required(self, ledgers: Iterable[Ledger]) -> None:
        owed, left = owed_cost(ledgers), self.state.budget - self.state.spent
        if owed > left * (1 + 1e-9):
            raise ValueError(f"the required cells cost {owed:g}, but the budget leaves {left:g}")

    def _check_size(self, budget: float) -> None:
        markets = [ledger.market for ledger in self.state.ledgers.values()]
        capacities = (math.inf if x.repeatable else x.cells.count for x in markets)
        pairs = zip(markets, capacities, strict=True)
        if max(min(budget / market.cost, most) for market, most in pairs) > MAX_CELLS_BOUGHT:
            raise ValueError(f"budget {budget:g} buys more than {MAX_CELLS_BOUGHT:,} cells")

    def _request(self, request_id: int) -> tuple[Ledger, Record]:
        ledger = self._owners.get(_checks.integer("request_id", request_id))
        if ledger is None:
            raise ValueError(f"there is no request {request_id}")
        return ledger, ledger.records[request_id]

    def _update(self, ledger: Ledger, record: Record) -> None:
        ledger.records[record.id] = record
        ledger.revision += 1


def _age(assessment: Assessment) -> tuple[int, int, bool]:
    return assessment.moment, len(assessment.records), assessment.final


def _request(ledger: Ledger, record: Record) -> Request:
    # Copies, since samplers shift or sort indices in place.
    return Request(record.id, ledger.market.name, record.rows.copy(), record.cols.copy())


def _merged(record: Record, market: Market, values: ArrayLike, source: str) -> Floats:
    name = f"{source} for request {record.id} of market {market.name!r}"
    told = _checks.measurements(name, values)
    if told.shape != record.values.shape:
        found = f"length {len(told)}" if told.ndim == 1 else f"shape {told.shape}"
        raise ValueError(f"{name} has {found}, but {len(record.values)} cells were asked")
    _checks.within_range(name, told, market.value_range)
    conflicts = np.flatnonzero(np.abs(told - record.values) > 0)
    if len(conflicts):
        at = conflicts[0]
        raise ValueError(
            f"{name} gives {told[at]} at position {at}, "
            f"which conflicts with the earlier answer {record.values[at]}"
        )
    return np.where(np.isnan(record.values), told, record.values)
