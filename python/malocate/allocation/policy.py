"""What the allocator needs of a strategy."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices
from ..confidence import ErrorBound
from ..data.market import Market
from ..data.observations import Observations
from ..model import Completion
from .availability import Availability
from .state import Assessment, Ledger, State

#: Returns a Completion, or the completed matrix as an array.
type Estimator = Callable[[Observations], Any]
#: Takes the fit, the held-out and the training observations; returns an ErrorBound or a number.
type Bound = Callable[[Completion, Observations, Observations], ErrorBound | float]
#: A fit of one group of markets that can run in another process. It takes the threads to use.
type Job = Callable[[int], list[Assessment]]

#: The confidence of every bound in a result.
CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Draw:
    """Cells to ask of one market, and the purpose of each."""

    market: str
    cells: Indices
    purposes: NDArray[np.int8]
    chances: Floats
    #: Earlier audit draws at these cells become training draws, as the design wants them.
    claimed: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    #: Whether all earlier audit draws do, and this request begins a new audit.
    restarts_audit: bool = False


@dataclass(frozen=True, eq=False)
class Refit:
    """A fit that is due, and the slot of its markets' ledgers that it goes to."""

    markets: tuple[str, ...]
    slot: Literal["steering", "report"]
    job: Job


class Policy(ABC):
    """Reads the state and proposes draws and fits. Only the allocator changes the state."""

    def __init__(
        self, state: State, estimator: Estimator | None, bound: Bound | None, n_threads: int
    ) -> None:
        self.n_threads = n_threads
        self.state = state
        self.estimator = estimator
        self.bound = bound
        self._availabilities: dict[str, tuple[int, Availability]] = {}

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

    def refits_for_target(self) -> list[Refit]:
        """What a plan needs after `refits_for_plan`, to tell which markets are finished."""
        return []

    @abstractmethod
    def refits_for_result(self) -> list[Refit]: ...

    def shown(self, ledger: Ledger) -> Assessment | None:
        """The fit that users would be given."""
        return ledger.report

    def on_target(self, ledger: Ledger) -> bool:
        """Whether what users would be shown now meets the target."""
        target, shown = self.state.settings.target_error, self.shown(ledger)
        if target is None or shown is None or shown.revision != ledger.revision:
            return False
        return shown.error.upper < target

    def _available(self, ledger: Ledger, *, to_take: bool = False) -> Availability:
        """It is kept until the ledger changes, or cells are taken from it."""
        changes, available = self._availabilities.pop(ledger.market.name, (-1, None))
        if available is None or changes != ledger.changes:
            available = Availability(ledger)
        if not to_take:
            self._availabilities[ledger.market.name] = ledger.changes, available
        return available


def affordable(state: State, counts: dict[str, int]) -> bool:
    """Whether asking so many more cells keeps the sum of every market's spending in budget."""
    spent = ((x.asked + counts.get(name, 0)) * x.market.cost for name, x in state.ledgers.items())
    return math.fsum(spent) <= state.budget
