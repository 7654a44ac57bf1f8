"""An allocator that sees true errors and holds nothing out. It is for comparisons only."""

import math
from dataclasses import dataclass

import numpy as np

from .. import _checks, _runtime
from .._types import Floats, Seed
from ..allocation import Market, design
from ..allocation.fitting import fit_group
from ..allocation.policy import Estimator
from ..data.observations import Observations
from .sampling import World, generator

# Curves are measured at sizes this far apart, and the budget is split in this many parts.
_SIZE_RATIO = 1.15
_BUDGET_PARTS = 1000


@dataclass(frozen=True)
class Oracle:
    """Each market's measured true-error curve."""

    world: World
    sizes: dict[str, Floats]
    errors: dict[str, Floats]

    def best_split(
        self, budget: float, p: float = math.inf, loss: str = "total"
    ) -> tuple[dict[str, float], dict[str, float]]:
        """The samples and the errors of the split with the lowest L_p.

        Curves with cliffs are not convex, so the split is found by dynamic programming.
        """
        parts = np.arange(_BUDGET_PARTS + 1)
        left_over = parts[:, None] - parts
        best, choices = np.full(len(parts), -math.inf), []
        for market in self.world.markets:
            errors = self.error_at(market.name, parts * budget / _BUDGET_PARTS / market.cost)
            own = np.log(self.world.importance(market, loss) * errors)
            others = np.where(left_over >= 0, best[left_over], math.inf)
            both = np.maximum(own, others) if p == math.inf else np.logaddexp(p * own, others)
            choices.append(both.argmin(axis=1))
            best = both.min(axis=1)
        samples, left = {}, _BUDGET_PARTS
        for market, choice in zip(self.world.markets[::-1], choices[::-1], strict=True):
            samples[market.name] = float(choice[left] * budget / _BUDGET_PARTS / market.cost)
            left -= choice[left]
        return samples, {x: float(self.error_at(x, np.array(n))) for x, n in samples.items()}

    def error_at(self, name: str, sizes: Floats) -> Floats:
        logs = np.log(np.maximum(self.errors[name], 1e-300))
        return np.exp(np.interp(np.log1p(sizes), np.log1p(self.sizes[name]), logs))


def oracle(
    world: World,
    budget: float,
    *,
    method: str | Estimator = "auto",
    design: str = "balanced",
    random_state: Seed = None,
    n_threads: int | None = None,
) -> Oracle:
    """Measures every market's true error at sizes up to what `budget` could buy of it."""
    balanced = _checks.choice("design", design, ("balanced", "uniform")) == "balanced"
    rng, threads = generator(random_state), _runtime.thread_count(n_threads)
    sizes, errors = {}, {}
    for market in world.markets:
        most = min(budget / market.cost, math.inf if market.repeatable else market.cells.count)
        least = min(sum(market.shape) / 2, most / 2)
        steps = math.ceil(math.log(most / least, _SIZE_RATIO)) + 1
        grid = np.unique(np.geomspace(least, most, steps).round())
        sizes[market.name] = np.append(0, grid)
        errors[market.name] = _true_curve(
            world, market, sizes[market.name], method, balanced, rng, threads
        )
    return Oracle(world, sizes, errors)


def _true_curve(
    world: World,
    market: Market,
    sizes: Floats,
    method: str | Estimator,
    balanced: bool,
    rng: np.random.Generator,
    n_threads: int,
) -> Floats:
    space, fit = market.cells, None
    errors: list[float] = []
    cells, values = np.empty(0, np.int64), np.empty(0)
    for size in sizes:
        new = design.for_training(market, cells, int(size) - len(cells), balanced, rng)
        cells = np.append(cells, new)
        values = np.append(values, world(market.name, *space.locate(new)))
        data = Observations(*space.locate(cells), values, market.shape)
        (fit,) = fit_group(
            [market], [data], method, [fit if len(errors) > 1 else None], 0, n_threads
        )
        shown = fit if market.repeatable or not len(data) else fit.with_exact_cells(data)
        errors.append(world.true_error(market.name, shown))
    return np.array(errors)
