"""What an allocation hands back."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .. import _checks
from ..confidence import ErrorBound
from ..confidence.lines import posterior_for
from ..confidence.means import LineMeans, line_means
from ..confidence.ranking import Ranking, rank_rows
from ..data.market import Market
from ..data.observations import Observations
from ..model import Completion
from ..model.means import Means
from .availability import unspendable
from .display import as_html, as_text, leaders
from .fitting import blank_completion
from .forecast import Curve, fit_curve
from .goals import blanked, draws_of, wild_in
from .sample import Sample
from .state import Ledger, Record, State, Step
from .suspects import LARGEST

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class MarketResult:
    """One market's completion, with the error of that very completion."""

    market: Market
    completion: Completion
    error: ErrorBound
    #: Everything observed, supplied data included.
    observations: Observations
    #: Answers received.
    samples: int
    #: Budget used, on outstanding and unanswered cells too.
    spent: float
    #: Of the truth over all cells: the error of guessing its mean everywhere.
    variance: float
    _curve: Curve | None = field(repr=False)
    _size: int = field(repr=False)
    _top: int | None = field(repr=False)
    _records: tuple[Record, ...] = field(repr=False)
    _fitted: tuple[int, ...] = field(repr=False)
    _line_means: dict[int, LineMeans] = field(default_factory=dict, repr=False)

    def row_means(self, confidence: float = 0.95) -> Means:
        """Each row's mean over its measurable cells, with an interval."""
        return self._means(0).intervals(_checks.probability("confidence", confidence))

    def col_means(self, confidence: float = 0.95) -> Means:
        """Each column's mean over its measurable cells, with an interval."""
        return self._means(1).intervals(_checks.probability("confidence", confidence))

    def ranking(self, top: int | None = None, confidence: float = 0.95) -> Ranking:
        """The rows by their means. `top` is by default the goal's, or else 1."""
        top = _checks.integer("top", (self._top or 1) if top is None else top, 1)
        return rank_rows(self._means(0), top, _checks.probability("confidence", confidence))

    def budget_to_reach(self, target_error: float) -> float:
        """A forecast of the further budget that brings the error down to `target_error`.

        It is infinite where the learning curve does not get there, and NaN before there is one.
        """
        target_error = _checks.positive("target_error", target_error)
        if self.error.estimate <= target_error:
            return 0.0
        if self._curve is None:
            return math.nan
        # The curve pools earlier fits, so it gives the shape, and the estimate the level.
        level = float(self._curve(np.array(self._curve.size))) / self.error.estimate
        size = self._curve.size_for(level * target_error)
        return max(size - self._size, 0) * self.market.cost

    def _means(self, side: int) -> LineMeans:
        if side not in self._line_means:
            sample = Sample.of(self.market, self._records)
            is_wild = wild_in(sample, self.completion)
            draws = draws_of(blanked(sample, is_wild), side, self._fitted)
            means = line_means(posterior_for(self.completion, draws), draws)
            self._line_means[side] = means.allowing_for(draws_of(sample[is_wild], side))
        return self._line_means[side]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, MarketResult]):
    """Each market's result, by name."""

    _markets: dict[str, MarketResult]
    budget: float
    spent: float
    #: A step for every fit on the way, ending with the returned ones.
    history: tuple[Step, ...]
    goal: str = "cells"
    top: int | None = None
    #: The part of the budget for which the markets' cells and limits leave no room.
    unspendable: float = 0.0

    def __getitem__(self, name: str) -> MarketResult:
        return self._markets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._markets)

    def __len__(self) -> int:
        return len(self._markets)

    @property
    def observations(self) -> dict[str, Observations]:
        """In the form that `allocate` takes as `data`."""
        return {name: outcome.observations for name, outcome in self.items()}

    def plot(self) -> Figure:
        """Error and bound against budget, and where the samples went. Needs matplotlib.

        Under a goal, the highest means stand above these.
        """
        from .plots import plot_history

        return plot_history(self.history, leaders(self))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def result_of(state: State) -> Result:
    spent, goal, top = state.spent, state.settings.goal, state.settings.top
    markets = {name: _market_result(ledger, top) for name, ledger in state.ledgers.items()}
    last = (Step.of(state.ledgers[name], outcome.error, spent) for name, outcome in markets.items())
    earlier = (step for step in state.history if step.total_spent < spent)
    stranded = unspendable(state.ledgers.values(), state.budget - spent)
    return Result(markets, state.budget, spent, (*earlier, *last), goal, top, stranded)


def observations_of(ledger: Ledger) -> Observations:
    sample = Sample.of(ledger.market, ledger.records.values())
    return sample[sample.answered].observations()


def _market_result(ledger: Ledger, top: int | None) -> MarketResult:
    shown = ledger.report or ledger.steering
    points = ledger.curve
    if shown is not None:
        points = (*(point for point in points if point.size < shown.point.size), shown.point)
    observations = observations_of(ledger)
    # The answers overstate it, as they favour uncertain cells and may hold typing errors.
    variance = shown.point.variance if shown else math.nan
    if math.isnan(variance) and len(observations):
        variance = float(observations.values.clip(-LARGEST, LARGEST).var())
    return MarketResult(
        ledger.market,
        shown.completion if shown else blank_completion(ledger.market),
        shown.error if shown else ErrorBound(scope="matrix"),
        observations,
        ledger.samples,
        ledger.spent,
        variance,
        fit_curve(points, ledger.market),
        ledger.size,
        top,
        tuple(ledger.records.values()),
        shown.records if shown else (),
    )
