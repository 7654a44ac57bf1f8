"""Where each market of a study stands."""

from dataclasses import dataclass

from ..allocation.result import result_of
from ..allocation.state import State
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


def status_of(state: State, target_error: float | None) -> list[MarketStatus]:
    statuses = []
    for name, outcome in result_of(state).items():
        ledger = state.ledgers[name]
        shown = ledger.report or ledger.steering
        waiting = (record for record in ledger.records.values() if record.status == "open")
        statuses.append(
            MarketStatus(
                name,
                outcome.spent,
                answered=outcome.samples,
                pending=sum(len(record.values) - record.answers for record in waiting),
                supplied=len(outcome.observations) - outcome.samples,
                error=outcome.error,
                current=(shown.revision if shown else 0) == ledger.revision,
                budget_to_target=target_error and outcome.budget_to_reach(target_error),
            )
        )
    return statuses
