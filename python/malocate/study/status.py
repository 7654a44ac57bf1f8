"""Where each market and request of a study stands."""

from dataclasses import dataclass, field

from .._types import Floats
from ..allocation.result import result_of
from ..allocation.state import Correction, Ledger, Request, State
from ..confidence import ErrorBound


@dataclass(frozen=True)
class MarketStatus:
    """One market's account, error and forecast."""

    market: str
    #: Budget used, on outstanding and unanswered cells too.
    spent: float
    #: Cells asked for and answered, still awaited, and supplied unasked.
    answered: int
    pending: int
    supplied: int
    error: ErrorBound
    #: Whether `error` takes every answer so far into account.
    current: bool
    #: As `MarketResult.budget_to_reach`; None without a target.
    budget_to_target: float | None


@dataclass(frozen=True, eq=False)
class RequestStatus(Request):
    """A request, and what has become of it."""

    #: NaN where there is no answer.
    values: Floats = field(repr=False)
    #: "open", "closed" or "cancelled".
    status: str
    #: Whether anything has come back, if only blanks or the news that nothing will.
    returned: bool
    corrections: tuple[Correction, ...]


def requests_of(state: State) -> list[RequestStatus]:
    requests = (
        RequestStatus(
            x.id,
            name,
            x.rows.copy(),
            x.cols.copy(),
            x.values.copy(),
            x.status,
            x.returned,
            x.corrections,
        )
        for name, ledger in state.ledgers.items()
        for x in ledger.records.values()
        if x.status != "supplied"
    )
    return sorted(requests, key=lambda request: request.id)


def status_of(state: State, target_error: float | None) -> list[MarketStatus]:
    statuses, stale = [], set()
    for group in state.groups():
        if any(_revision_shown(ledger) != ledger.revision for ledger in group):
            stale |= set(group)
    for name, outcome in result_of(state).items():
        ledger = state.ledgers[name]
        waiting = (record for record in ledger.records.values() if record.status == "open")
        statuses.append(
            MarketStatus(
                name,
                outcome.spent,
                answered=outcome.samples,
                pending=sum(len(record.values) - record.answers for record in waiting),
                supplied=len(outcome.observations) - outcome.samples,
                error=outcome.error,
                current=ledger not in stale,
                budget_to_target=target_error and outcome.budget_to_reach(target_error),
            )
        )
    return statuses


def _revision_shown(ledger: Ledger) -> int:
    shown = ledger.report or ledger.steering
    return shown.revision if shown else 0
