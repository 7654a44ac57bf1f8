"""What the allocator needs of a strategy."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._types import Indices
from ..confidence import ErrorBound
from ..data.cells import distinct
from ..data.market import Market
from ..data.observations import Observations
from ..model import Completion
from .sample import Sample
from .state import AUDIT, Assessment, Ledger, State

#: Returns a Completion, or the completed matrix as an array.
type Estimator = Callable[[Observations], Any]
#: Takes the fit, the held-out and the training observations; returns an ErrorBound or a number.
type Bound = Callable[[Completion, Observations, Observations], ErrorBound | float]
#: A fit that can run in another process. It takes the number of threads to use.
type Job = Callable[[int], Assessment]

#: The confidence of every bound in a result.
CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Draw:
    """Cells to ask of one market, and the purpose of each."""

    market: str
    cells: Indices
    purposes: NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class Refit:
    """A fit that is due, and the slot of its market's ledger that it goes to."""

    market: str
    slot: Literal["steering", "report"]
    job: Job


class Policy(ABC):
    """Reads the state and proposes draws and fits. Only the allocator changes the state."""

    def __init__(self, state: State, estimator: Estimator | None, bound: Bound | None) -> None:
        self.state = state
        self.estimator = estimator
        self.bound = bound

    @abstractmethod
    def first_batch(self, market: Market) -> int:
        """The fewest cells with which a market can start. Raises if it cannot be served."""

    @abstractmethod
    def wave_budget(self, waves_left: int | None) -> float:
        """How much to hand out next, when answers come at once."""

    @abstractmethod
    def plan(self, amount: float, most_cells: int | None, rng: np.random.Generator) -> list[Draw]:
        """The next wave: about `amount` of budget, and never more than is left."""

    @abstractmethod
    def refits_for_plan(self) -> list[Refit]: ...

    @abstractmethod
    def refits_for_result(self) -> list[Refit]: ...

    def on_target(self, ledger: Ledger) -> bool:
        """Whether what users would be shown now meets the target."""
        target, shown = self.state.settings.target_error, ledger.report or ledger.steering
        if target is None or shown is None or shown.revision != ledger.revision:
            return False
        return shown.error.upper < target


def room(ledger: Ledger) -> float:
    """How many more cells may be asked."""
    if ledger.market.repeatable:
        return math.inf
    taken = Sample.of(ledger.market, ledger.records.values()).cells
    return ledger.market.cells.count - len(distinct(taken))


def affordable(state: State, counts: dict[str, int]) -> bool:
    """Whether asking so many more cells keeps the sum of every market's spending in budget."""
    spent = ((x.asked + counts.get(name, 0)) * x.market.cost for name, x in state.ledgers.items())
    return math.fsum(spent) <= state.budget


def look_risk(ledger: Ledger, look: tuple[int, int]) -> float:
    """The risk of one guarantee. Over all markets and looks, these sum to at most 1 − CONFIDENCE.

    Half goes to the audit at the end of the budget, and half to all possible others.
    """
    share = 0.5 if look == AUDIT else 0.5 / math.prod(n * (n + 1) for n in look)
    return (1 - CONFIDENCE) * ledger.risk_share * share
