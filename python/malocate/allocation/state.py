"""Everything that an allocator knows, as plain data: numbers, strings, arrays and completions.

Random draws derive from the seed and a request's id, so there is no generator to store.
"""

import math
import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Floats, Indices
from ..confidence import ErrorBound
from ..data.market import Market
from ..data.sharing import connected_groups
from ..model import Completion

STRATEGIES = ("adaptive", "equal", "paper")
LOSSES = ("total", "per_entry", "relative")
DESIGNS = ("auto", "balanced", "uniform")
GOALS = ("cells", "row_means", "col_means", "best_rows")
#: The methods that have a posterior.
MODELS = ("auto", "fast")
#: The method of an allocator whose estimator is the user's callable, which is not stored.
CUSTOM = "custom"


class Purpose(IntEnum):
    """Why a cell was observed."""

    TRAINING = 0
    #: A uniform draw that judges fits. No fit or plan sees it, unless it is released to TRAINING.
    AUDIT = 1
    #: One of two measurements of a uniformly drawn cell, which show the noise. It is trained on.
    REPEAT = 2
    #: Not asked for. It is trained on, and never enters a bound.
    SUPPLIED = 3
    #: Supplied for the very cells of an audit, so that fits must not see it.
    WITHHELD = 4


@dataclass(frozen=True, eq=False)
class Request:
    """Cells of one market to be measured, in this order."""

    id: int
    market: str
    rows: Indices = field(repr=False)
    cols: Indices = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Correction:
    """An answer that was replaced. `item` is its position in the request, and NaN is no answer."""

    request_id: int
    item: int
    old: float
    new: float


@dataclass(frozen=True, eq=False)
class Record:
    """A request with its answers so far, or data that was supplied. Changes replace it whole."""

    id: int
    rows: Indices
    cols: Indices
    purposes: NDArray[np.int8]
    #: The probability that each cell had of being among the request's draws of its kind, if known.
    chances: Floats
    #: NaN while there is no answer.
    values: Floats
    status: Literal["open", "closed", "cancelled", "supplied"] = "open"
    #: Whether anything has come back, if only blanks or the news that nothing will.
    returned: bool = False
    corrections: tuple[Correction, ...] = ()

    @cached_property
    def answers(self) -> int:
        return len(self.values) - int(np.count_nonzero(np.isnan(self.values)))

    @property
    def paid(self) -> bool:
        return self.status in ("open", "closed")

    @cached_property
    def digest(self) -> int:
        """Of the cells, in their order."""
        return zlib.crc32(self.rows.astype("<i4"), zlib.crc32(self.cols.astype("<i4")))

    @cached_property
    def audit_draws(self) -> int:
        return int(np.count_nonzero(self.purposes == Purpose.AUDIT))

    @cached_property
    def training_answers(self) -> int:
        """The answers that a plan may know of."""
        return int(np.count_nonzero((self.purposes != Purpose.AUDIT) & ~np.isnan(self.values)))


@dataclass(frozen=True)
class CurvePoint:
    """What one fit showed about a market's learning curve."""

    #: Cells asked or supplied for the fit, answered or not.
    size: int
    #: The error; in a market that is not repeatable, per cell not yet seen.
    error: float
    standard_error: float
    #: Set if the model accounts for all the error: the size at which its forecast diverges.
    pole: float | None = None
    #: True if the model calls most of the data noise, as it would a signal not yet found.
    mostly_noise: bool = False
    #: Of the market's values, over all its cells.
    variance: float = math.nan
    #: The noise variance, where repeats or the market's terms show it.
    noise: float = 0.0
    #: The share of the error that is left without the worst 1/256, 1/128, …, 1/2 of unknown cells.
    concentration: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Assessment:
    """A fit and its error, at one moment."""

    completion: Completion
    error: ErrorBound
    point: CurvePoint
    #: The ledger's revision then, and the sum of its group's `changes`.
    revision: int
    moment: int
    #: The records that had come back, and the training answers in them.
    records: tuple[int, ...]
    answers: int
    #: Whether this was the look that ends the budget, which has half of its audit's risk.
    final: bool = False


@dataclass(frozen=True)
class Audit:
    """The history of a market's audit draws: all that the proof needs to know of them."""

    #: The market's rows when the audit began. Rows added since had no chance of being drawn.
    rows: int
    #: Which audit of its market this is, and the first request that it holds.
    number: int = 1
    since: int = 0
    #: The moments at which a plan left the market alone for having met its target, or went on.
    turns: tuple[int, ...] = ()
    #: Whether the look that ends the budget has been taken.
    ended: bool = False


@dataclass(eq=False)
class Ledger:
    """One market's account."""

    market: Market
    #: This market's part of the risk that any guarantee fails.
    risk_share: float
    audit: Audit
    records: dict[int, Record] = field(default_factory=dict)
    #: Counts the changes to what has been observed.
    revision: int = 0
    #: The quick fit that planning relies on, and what each of those has shown.
    steering: Assessment | None = None
    curve: tuple[CurvePoint, ...] = ()
    #: Whether an answer that the quick fit may have used has been corrected since.
    outdated: bool = False
    #: The best fit, which users see. It never affects a plan, except to stop at a target.
    report: Assessment | None = None

    @property
    def changes(self) -> int:
        return self.revision + len(self.records)

    @property
    def asked(self) -> int:
        return sum(len(record.rows) for record in self.records.values() if record.paid)

    @property
    def audit_draws(self) -> int:
        return sum(record.audit_draws for record in self.records.values() if record.paid)

    @property
    def samples(self) -> int:
        return sum(record.answers for record in self.records.values() if record.paid)

    @property
    def supplied(self) -> int:
        return sum(len(x.rows) for x in self.records.values() if x.status == "supplied")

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
    design: str = "auto"
    method: str = "auto"
    target_error: float | None = None
    #: Whether the error bound is the user's callable, which is not stored.
    custom_bound: bool = False
    goal: str = "cells"
    top: int | None = None
    share: bool = True

    def __post_init__(self) -> None:
        if not _checks.number("p", self.p) >= 1:
            raise ValueError(f"p must be at least 1, not {self.p}")
        _checks.choice("loss", self.loss, LOSSES)
        _checks.choice("strategy", self.strategy, STRATEGIES)
        _checks.choice("design", self.design, DESIGNS)
        _checks.choice("goal", self.goal, GOALS)
        _checks.choice("share", self.share, (True, False))
        if (self.top is None) == (self.goal == "best_rows"):
            raise ValueError('goal="best_rows" needs top, the number to find; no other takes it')
        if self.top is not None:
            _checks.integer("top", self.top, 1)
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

    def groups(self) -> list[list[Ledger]]:
        """The markets that are fitted together. Only the Bayesian model fits several at once."""
        ledgers, settings = list(self.ledgers.values()), self.settings
        if not settings.share or settings.strategy == "paper" or settings.method not in MODELS:
            return [[ledger] for ledger in ledgers]
        groups = connected_groups([ledger.market.axes for ledger in ledgers])
        return [[ledgers[k] for k in group] for group in groups]


def moment_of(group: list[Ledger]) -> int:
    """A number that grows whenever any of these markets changes."""
    return sum(ledger.changes for ledger in group)


def is_reported(group: list[Ledger]) -> bool:
    """Whether the best fit of these markets has seen all their answers."""
    return all(x.report is not None and x.report.revision == x.revision for x in group)
