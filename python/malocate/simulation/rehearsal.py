"""Ways of spending a budget, tried on known tables and judged by the goal."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._types import Floats, Mask
from ..allocation import Market, Result, allocate
from ..data.observations import Observations
from ..model import Completion
from .plain import answers_of, centred_means, plain_means, plain_predictions
from .sampling import World
from .theory import lp_loss

#: What people do without a model. The first two spread an equal split evenly at random. The last
#: asks every row the same random columns, and takes plain means.
BASELINES = ("plain means", "centred means", "same columns")


@dataclass(frozen=True)
class Outcome:
    """How one way did. Errors are the goal's: mean squared, or the share of the best missed."""

    errors: dict[str, float]
    samples: dict[str, int]
    #: L_p of the errors, as `allocate` weighs them.
    loss: float
    #: The same on the scale of one market's error.
    error: float
    #: None for a baseline.
    result: Result | None


@dataclass
class Rehearsal:
    """One seed's trial run. `options` are further arguments of `allocate`."""

    world: World
    seed: int
    goal: str = "cells"
    top: int | None = None
    p: float = math.inf
    loss: str = "total"
    #: The share of the rows that is known whole beforehand. Errors are those of the others.
    known: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._new = _new_rows(self.world.markets, self.known, np.random.default_rng(self.seed))
        self._data = {}
        for market in self.world.markets if self.known else ():
            cells = np.nonzero(_measurable(market) & ~self._new[market.name][:, None])
            values = self.world(market.name, *cells)
            self._data[market.name] = Observations(cells[0], cells[1], values, market.shape)

    @property
    def baselines(self) -> list[str]:
        """Those that serve the goal and can keep the limits."""
        if self.goal == "cells":
            return list(BASELINES[:1])
        is_free = all(x.col_limit is None and x.required is None for x in self.world.markets)
        return list(BASELINES if is_free and self.goal != "col_means" else BASELINES[:2])

    def run(self, way: str, budget: float) -> Outcome:
        """`way` is a strategy of `allocate`, or one of `baselines`."""
        result = None
        if way in BASELINES:
            seen = self._same_columns(budget) if way == "same columns" else self._spread(budget)
            estimates = {x.name: self._plain(x, seen[x.name], way) for x in self.world.markets}
        else:
            aim = {"goal": self.goal, "top": self.top, "p": self.p, "loss": self.loss}
            result = self._allocate(budget, strategy=way, **aim, **self.options)
            seen = result.observations
            estimates = {name: self._modelled(result, name) for name in result}
        errors = {x.name: self._error(x, estimates[x.name]) for x in self.world.markets}
        samples = {name: len(x) - len(self._data.get(name, ())) for name, x in seen.items()}
        weights = np.array([self._weight(market) for market in self.world.markets])
        units = np.array([self._unit(market) for market in self.world.markets])
        loss = lp_loss(weights * list(errors.values()) / units, self.p)
        return Outcome(errors, samples, loss, loss / lp_loss(weights, self.p), result)

    @property
    def _side(self) -> int:
        return int(self.goal == "col_means")

    def _allocate(self, budget: float, **options: Any) -> Result:
        world = self.world
        return allocate(
            world.markets, world, budget, data=self._data, random_state=self.seed, **options
        )

    def _spread(self, budget: float) -> dict[str, Observations]:
        options = {"strategy": "equal", "design": "balanced", "waves": 1}
        return self._allocate(budget, method=_no_fit, **options).observations

    def _same_columns(self, budget: float) -> dict[str, Observations]:
        rng, seen = np.random.default_rng(self.seed), {}
        # What a small market cannot use goes to the larger ones.
        markets = sorted(self.world.markets, key=lambda market: market.cells.count * market.cost)
        for done, market in enumerate(markets):
            order = rng.permutation(market.shape[1])
            room = (_measurable(market) & self._new[market.name][:, None])[:, order]
            if market.row_limit is not None:
                room &= room.cumsum(axis=1) <= np.reshape(market.row_limit, (-1, 1))
            count = int(budget / (len(markets) - done) / market.cost)
            at, rows = (part[:count] for part in np.nonzero(room.T))
            budget -= len(rows) * market.cost
            parts = [(rows, order[at], self.world(market.name, rows, order[at]))]
            parts += [self._data[market.name].asked] if self.known else []
            rows, cols, values = map(np.concatenate, zip(*parts, strict=True))
            seen[market.name] = Observations(rows, cols, values, market.shape)
        return {market.name: seen[market.name] for market in self.world.markets}

    def _plain(self, market: Market, seen: Observations, way: str) -> Floats:
        seen = answers_of(market, seen)
        if self.goal != "cells":
            means = (centred_means if way == "centred means" else plain_means)(seen, self._side)
            return np.where(np.isnan(means), seen.values.mean() if len(seen) else 0.0, means)
        rows, cols = np.indices(market.shape, sparse=True)
        table = plain_predictions(seen, rows, cols)["row and column means"]
        if not market.repeatable:
            table[seen.rows, seen.cols] = seen.values
        return table.clip(*market.value_range or (-math.inf, math.inf))

    def _modelled(self, result: Result, name: str) -> Floats:
        if self.goal == "cells":
            return result[name].completion.to_dense()
        return (result[name].row_means, result[name].col_means)[self._side]().estimate

    def _error(self, market: Market, estimate: Floats) -> float:
        truth, exists, new = (
            self.world.truths[market.name],
            _measurable(market),
            self._new[market.name],
        )
        if self.goal == "cells":
            return float(np.mean((estimate - truth)[exists & new[:, None]] ** 2))
        counts = exists.sum(axis=1 - self._side)
        lines = (counts > 0) & (new if self.goal == "row_means" else True)
        means = truth.sum(axis=1 - self._side, where=exists)[lines] / counts[lines]
        if self.goal != "best_rows":
            return float(np.mean((estimate[lines] - means) ** 2))
        # Ties among estimates fall at random, and a row that ties with the true best is no miss.
        ties, top = (
            np.random.default_rng(self.seed).random(len(means)),
            min(self.top or 1, len(means)),
        )
        chosen = np.lexsort((ties, -estimate[lines]))[:top]
        return float(np.mean(means[chosen] < np.sort(means)[-top]))

    def _weight(self, market: Market) -> float:
        if self.goal == "cells" or self.loss != "total":
            return market.importance(self.loss)
        return market.weight * (1 if self.goal == "best_rows" else market.shape[self._side])

    def _unit(self, market: Market) -> float:
        if self.loss != "relative" or self.goal == "best_rows":
            return 1.0
        return float(self.world.truths[market.name][_measurable(market)].var()) or 1.0


def budget_needed(budgets: Sequence[float], errors: Sequence[float], target: float) -> float:
    """Where a curve falls to `target` and stays there: infinite if it ends above it."""
    above = np.flatnonzero(np.array(errors) > target)
    if not len(above):
        return budgets[0]
    if (last := int(above[-1])) == len(budgets) - 1:
        return math.inf
    scale = math.log if errors[last + 1] > 0 else float
    part = (scale(errors[last]) - scale(target)) / (scale(errors[last]) - scale(errors[last + 1]))
    return budgets[last] * (budgets[last + 1] / budgets[last]) ** part


def _new_rows(markets: Sequence[Market], known: float, rng: np.random.Generator) -> dict[str, Mask]:
    """The same rows are new in markets that list the same rows."""
    drawn: dict[object, Mask] = {}
    new = {}
    for market in markets:
        size = market.shape[0]
        if (rows := market.row_labels or size) not in drawn:
            drawn[rows] = rng.permutation(size) >= min(round(known * size), size - 1)
        new[market.name] = drawn[rows]
    return new


def _measurable(market: Market) -> Mask:
    return np.ones(market.shape, bool) if market.measurable is None else market.measurable


def _no_fit(data: Observations) -> Completion:
    return Completion(np.zeros((data.shape[0], 1)), np.zeros((data.shape[1], 1)))
