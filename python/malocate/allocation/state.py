"""Everything that an allocator knows, as plain data: numbers, strings, arrays and completions.

Random draws derive from the seed and a request's id, so there is no generator to store.
"""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Floats, Indices
from ..confidence import ErrorBound
from ..data.market import Market
from ..model import Completion

STRATEGIES = ("adaptive", "equal", "paper")
#: The look of the report that ends the budget.
AUDIT = (-1, -1)
#: The method of an allocator whose estimator is the user's callable, which is not stored.
CUSTOM = "custom"


class Purpose(IntEnum):
    """Why a cell was observed."""

    TRAINING = 0
    #: A uniform draw. It is held out until it has steered a wave, and trained on afterwards.
    VALIDATION = 1
    #: A second measurement of a validation cell, to show the noise. It is held out with it.
    REPEAT = 2
    #: Not asked for. It is trained on, and never enters a bound.
    SUPPLIED = 3


@dataclass(frozen=True, eq=False)
class Request:
    """Cells of one market to be measured, in this order."""

    id: int
    market: str
    rows: Indices = field(repr=False)
    cols: Indices = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class Record:
    """A request with its answers so far, or data that was supplied. Changes replace it whole."""

    id: int
    rows: Indices
    cols: Indices
    purposes: NDArray[np.int8]
    #: NaN while there is no answer.
    values: Floats
    status: Literal["open", "closed", "cancelled", "supplied"] = "open"

    @property
    def answers(self) -> int:
        return len(self.values) - int(np.count_nonzero(np.isnan(self.values)))

    @property
    def paid(self) -> bool:
        return self.status in ("open", "closed")

    @property
    def returned(self) -> bool:
        """Whether anything has come back, if only the news that nothing will."""
        return self.status == "closed" or self.answers > 0


@dataclass(frozen=True)
class CurvePoint:
    """What one fit showed about a market's learning curve."""

    #: Cells asked or supplied for the fit, answered or not.
    size: int
    #: The error; in a market that is not repeatable, per cell not yet seen.
    error: float
    standard_error: float
    #: Set if `error` is what the fit's own noise and degrees of freedom predict, and the
    #: measurement agrees: the size at which that prediction diverges.
    pole: float | None = None
    #: True if that prediction calls most of the data noise, as it would a signal not yet found.
    mostly_noise: bool = False


@dataclass(frozen=True, eq=False)
class Assessment:
    """A fit and its error, at one moment."""

    completion: Completion
    error: ErrorBound
    point: CurvePoint
    #: The ledger's revision at that moment.
    revision: int
    #: The records that had come back, and how many answers they held.
    records: tuple[int, ...]
    answers: int
    #: Those of them whose validation draws had no influence on the fit, not even through a plan.
    untainted: tuple[int, ...]
    #: Which held-out set this looked at, and for which time. It sets the guarantee's risk.
    look: tuple[int, int] = (0, 0)


@dataclass(eq=False)
class Ledger:
    """One market's account."""

    market: Market
    #: This market's part of the risk that any guarantee fails.
    risk_share: float
    records: dict[int, Record] = field(default_factory=dict)
    #: Counts the changes to what has been observed.
    revision: int = 0
    #: The quick fit that planning relies on, and what each of those has shown.
    steering: Assessment | None = None
    curve: tuple[CurvePoint, ...] = ()
    #: The best fit, which users see. It never affects a plan, except to stop at a target.
    report: Assessment | None = None
    #: The last look of a report, the audit aside, and whether the audit has been used.
    looks: tuple[int, int] = (0, 0)
    audited: bool = False

    @property
    def fresh_records(self) -> list[Record]:
        """The requests that have not steered anything yet."""
        steered = set(self.steering.records if self.steering else ())
        return [r for r in self.records.values() if r.paid and r.id not in steered]

    @property
    def asked(self) -> int:
        return sum(len(record.rows) for record in self.records.values() if record.paid)

    @property
    def samples(self) -> int:
        return sum(record.answers for record in self.records.values() if record.paid)

    @property
    def size(self) -> int:
        """Cells asked or supplied."""
        return sum(len(r.rows) for r in self.records.values() if r.status != "cancelled")

    @property
    def spent(self) -> float:
        return self.asked * self.market.cost


@dataclass(frozen=True)
class Step:
    """A market just after a fit."""

    market: str
    #: The budget handed out to all markets by then, and to this one.
    total_spent: float
    spent: float
    samples: int
    estimate: float
    upper: float

    @classmethod
    def of(cls, ledger: Ledger, error: ErrorBound, total_spent: float) -> Step:
        name = ledger.market.name
        return cls(name, total_spent, ledger.spent, ledger.samples, error.estimate, error.upper)


@dataclass(frozen=True)
class Settings:
    """The options of `allocate` that are data."""

    seed: int
    p: float = math.inf
    loss: str = "total"
    strategy: str = "adaptive"
    design: str = "balanced"
    method: str = "auto"
    target_error: float | None = None
    #: Whether the error bound is the user's callable, which is not stored.
    custom_bound: bool = False

    def __post_init__(self) -> None:
        if not _checks.number("p", self.p) >= 1:
            raise ValueError(f"p must be at least 1, not {self.p}")
        _checks.choice("loss", self.loss, ("total", "per_entry"))
        _checks.choice("strategy", self.strategy, STRATEGIES)
        _checks.choice("design", self.design, ("balanced", "uniform"))
        if self.target_error is not None:
            _checks.positive("target_error", self.target_error)


@dataclass(eq=False)
class State:
    settings: Settings
    budget: float
    ledgers: dict[str, Ledger] = field(default_factory=dict)
    next_id: int = 1
    #: One step for each steering fit.
    history: list[Step] = field(default_factory=list)

    @property
    def spent(self) -> float:
        """The budget handed out, outstanding requests included."""
        return math.fsum(ledger.spent for ledger in self.ledgers.values())
