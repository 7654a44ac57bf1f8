"""The adaptive and the equal strategy, which plan whole waves across markets."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile

import numpy as np

from .._types import Floats, Indices
from ..data.market import Market
from . import holdout
from .assessment import FitJob
from .availability import Availability, owed, owed_cost
from .by_value import blind, by_value
from .drawing import Chooser, draw_cells
from .forecast import Curve, fit_curve
from .goals import Aim
from .policy import Draw, Policy, Refit, affordable
from .sample import Sample
from .split import Standing, split_by_curves, split_equally, thinned, whole_cells
from .state import Ledger, is_reported
from .visits import book_visits

#: Enough cells to fit something, and to judge it.
FIRST_BATCH = 8
# The share of the budget handed out after each wave. Waves start small, as the first is blind,
# and end small, as an overshoot cannot be taken back.
_SCHEDULE = (0.06, 0.15, 0.27, 0.41, 0.55, 0.68, 0.80, 0.90, 1.0)
# Where answers are noisy, fewer cells than this for each market are not worth a wave's fits.
_SMALLEST_WAVE = 160
# On the way to a target, the unfinished markets grow by this much a wave.
_TARGET_GROWTH = 0.25
# The best fit is tried against a target once the quick fit's error is within this factor of it.
_NEAR_TARGET = 2.0
# A market whose curve is extrapolated may grow by this much a wave. What goes beyond that is at
# stake, and may be this share of the budget.
_SAFE_GROWTH, _STAKE = 0.15, 0.01
# A market that has answered none of its last this many cells gets this many more small requests.
_PATIENCE, _LAST_CHANCES = 100, 3
# A group is refitted for steering once its answers have grown by this much. Supplied answers
# count for little in that, since it is the other cells that are being chosen.
_REFIT_GROWTH, _SUPPLIED_WEIGHT = 0.08, 0.05


class WavePolicy(Policy):
    """All but the split between markets, so that the strategies differ in nothing else."""

    @abstractmethod
    def split(self, standing: Standing, amount: float) -> Floats: ...

    def first_batch(self, market: Market) -> int:
        return min(FIRST_BATCH, market.cells.count) if market.askable else 0

    def wave_budget(self, waves_left: int | None) -> float:
        budget, spent, ledgers = self.state.budget, self.state.spent, self.state.ledgers.values()
        target = self.state.settings.target_error
        standing = self._standing()
        # Waves divide what can be spent, so that limits do not hurry them.
        budget = min(budget, spent + float(standing.room.sum())) or budget
        # With fewer cells than this, a fit shows nothing.
        lacking = [max(sum(x.market.shape) / 2 - x.supplied, 32) for x in ledgers]
        least = float(lacking @ (standing.costs * (standing.room > 0)))
        if waves_left is None:
            goal = next((share for share in _SCHEDULE if share > spent / budget + 0.04), 1.0)
            amount = max(goal * budget, min(least, budget / 3)) - spent
            if self.state.settings.goal == "cells":
                fewest = (
                    _SMALLEST_WAVE
                    * sum(x.market.repeatable for x in ledgers)
                    * standing.costs.min()
                )
                amount = max(amount, fewest if spent else min(fewest, budget / 3))
                amount = amount if budget - spent - amount > fewest / 2 else budget - spent
            towards_target = max(
                _TARGET_GROWTH * standing.spent[standing.room > 0].sum(), least - spent
            )
        else:
            amount = (budget - spent) / (waves_left if spent else max(1.5 * waves_left - 1, 1))
            start = max(spent, least) or budget
            towards_target = start * (budget / start) ** (1 / waves_left) - spent
        if target is not None and waves_left != 1:
            amount = min(amount, towards_target)
        return max(amount, float(self._dues(standing).sum()))

    def plan(self, amount: float, most_cells: int | None, rng: np.random.Generator) -> list[Draw]:
        state, standing = self.state, self._standing()
        counts = self._counts(standing, amount, rng)
        if most_cells is not None:
            # Costs differ, so the budget that buys so many cells is found by trying.
            for _ in range(4 if np.ptp(standing.costs) else 0):
                if counts.sum() not in (0, most_cells):
                    amount = float(counts @ standing.costs) * most_cells / counts.sum()
                    counts = self._counts(standing, amount, rng)
            counts = thinned(counts, most_cells, rng)
        while not affordable(state, dict(zip(state.ledgers, counts, strict=True))):
            counts[np.argmax(counts)] -= 1  # rounding can overdraw by a cell

        shares = zip(state.ledgers.values(), counts.tolist(), strict=True)
        wave = {self._available(ledger, to_take=True): count for ledger, count in shares if count}
        if any(available.market.one_visit for available in wave):
            left = state.budget - state.spent
            spare = left - owed_cost(state.ledgers.values())
            wave = book_visits(wave, left, spare, len(state.ledgers), most_cells, rng)
        draws = (self._draw(available, count, rng) for available, count in wave.items() if count)
        return [draw for draw in draws if len(draw.cells)]

    def refits_for_plan(self) -> list[Refit]:
        if self._is_spent():
            return []
        goal = self.state.settings.goal
        return [self._refit(x, report=False) for x in self.state.groups() if _is_due(x, goal)]

    def refits_for_target(self) -> list[Refit]:
        if (target := self.state.settings.target_error) is None or self._is_spent():
            return []

        near = (x for x in self.state.groups() if any(_is_near(ledger, target) for ledger in x))
        return [self._refit(group, report=True) for group in near if not is_reported(group)]

    def refits_for_result(self) -> list[Refit]:
        is_spent, refits = self._is_spent(), []
        for group in self.state.groups():
            records = (record for ledger in group for record in ledger.records.values())
            at_end = is_spent and all(record.status != "open" for record in records)
            if not is_reported(group) or (at_end and not all(x.audit.ended for x in group)):
                refits.append(self._refit(group, report=True, at_end=at_end))
        return refits

    def _refit(self, group: list[Ledger], *, report: bool, at_end: bool = False) -> Refit:
        tools = self.state.settings, self.estimator, self.bound
        job = FitJob.of(group, *tools, report=report, at_end=at_end)
        return Refit(tuple(x.market.name for x in group), "report" if report else "steering", job)

    def _is_spent(self) -> bool:
        left, ledgers = self.state.budget - self.state.spent, self.state.ledgers.values()
        return not any(_buys(left, x.market.cost) and self._available(x).room for x in ledgers)

    def _standing(self) -> Standing:
        ledgers, left = self.state.ledgers.values(), self.state.budget - self.state.spent
        costs = np.array([x.market.cost for x in ledgers])
        cells = np.array([self._room(x) if _buys(left, x.market.cost) else 0 for x in ledgers])
        sizes, spent = np.array([(x.size, x.spent) for x in ledgers], float).T
        needs = np.sqrt([x.market.cells.count for x in ledgers]) * np.where(cells > 0, 1, 1e-9)
        return Standing(costs, sizes, spent, cells * costs, needs)

    def _room(self, ledger: Ledger) -> float:
        wanted = 0 if self.on_target(ledger) else _trust(ledger)
        return min(self._available(ledger).room, max(wanted, owed(ledger)))

    def _dues(self, standing: Standing) -> Floats:
        """What each market must have before any other gets more: required cells, or a start."""
        ledgers = self.state.ledgers.values()
        required = np.array([owed(x) for x in ledgers]) * standing.costs
        start = np.array([self.first_batch(x.market) - x.asked for x in ledgers]) * standing.costs
        start = np.clip(start - required, 0, standing.room - required)
        spare = max(self.state.budget - self.state.spent - required.sum(), 0)
        start *= min(spare / (start.sum() or 1), 1)
        # A row's required cells go out with its visit, whenever that is.
        waits = np.array([x.market.one_visit for x in ledgers])
        return start + required * ~waits

    def _counts(self, standing: Standing, amount: float, rng: np.random.Generator) -> Indices:
        left, ledgers = self.state.budget - self.state.spent, self.state.ledgers.values()
        amount = min(max(amount, standing.costs[standing.room > 0].min(initial=left)), left)
        dues = self._dues(standing)
        waiting = np.array([owed(x) if x.market.one_visit else 0 for x in ledgers]) * standing.costs
        dues += waiting * min(amount / (left or 1), 1)
        if dues.sum() >= amount:
            return whole_cells(dues * amount / (dues.sum() or 1), standing, amount, left, rng)
        ahead, rest = standing.after(dues), amount - float(dues.sum())
        is_choice = np.count_nonzero(ahead.room > 0) > 1
        shares = dues + (self.split if is_choice else split_equally)(ahead, rest)
        return whole_cells(shares, standing, amount, left, rng)

    def _draw(self, available: Availability, count: int, rng: np.random.Generator) -> Draw:
        ledger = self.state.ledgers[available.market.name]
        size = holdout.audit_size(ledger, self.state.settings, count)
        restarts = holdout.is_outgrown(ledger)
        draw = draw_cells(available, count, size, self._chooser(ledger), rng, fresh_audit=restarts)
        return replace(draw, restarts_audit=restarts)

    def _chooser(self, ledger: Ledger) -> Chooser:
        settings, fit = self.state.settings, ledger.steering and ledger.steering.completion
        if settings.design != "auto":
            return partial(blind, settings.design == "balanced")
        if settings.goal != "cells":
            return self._aim(ledger).choose
        if fit and fit.posterior and fit.shape == ledger.market.shape:
            return partial(by_value, fit)
        return partial(by_value, None)

    def _aim(self, ledger: Ledger) -> Aim:
        """It is kept until the ledger or its fit changes."""
        now, kept = (ledger.changes, ledger.steering), self._aims.get(ledger)
        if kept is None or kept[0] != now:
            past = Sample.of(ledger.market, ledger.records.values())
            askable = sum(x.market.askable for x in self.state.ledgers.values())
            share = (self.state.budget - self.state.spent) / askable
            planned = ledger.size + share / ledger.market.cost
            aim = Aim(self.state.settings, ledger.steering, past, planned)
            kept = self._aims[ledger] = now, aim
        return kept[1]

    @cached_property
    def _aims(self) -> dict[Ledger, tuple[object, Aim]]:
        return {}


class AdaptivePolicy(WavePolicy):
    """Spends where the learning curves promise most."""

    def split(self, standing: Standing, amount: float) -> Floats:
        settings, ledgers = self.state.settings, self.state.ledgers.values()
        curves = [self._curve(ledger) for ledger in ledgers]
        importance = np.array([self._importance(ledger) for ledger in ledgers])
        return split_by_curves(standing, amount, curves, importance, settings.p, self.state.budget)

    def wave_budget(self, waves_left: int | None) -> float:
        """Where waves are free, they shrink rather than stake much on an extrapolation."""
        amount, budget = super().wave_budget(waves_left), self.state.budget
        ledgers = self.state.ledgers.values()
        is_of_cells = self.state.settings.goal == "cells"
        guessed = np.array([is_of_cells and not _explained(x) for x in ledgers])
        if waves_left is not None or not self.state.spent or len(ledgers) < 2 or not guessed.any():
            return amount
        standing = self._standing()
        # Up to half of an equal share, little can be wasted.
        safe = budget / 2 / len(ledgers) - standing.spent
        safe = np.maximum(safe, _SAFE_GROWTH * standing.sizes * standing.costs)
        while amount > 4 * _STAKE * budget:
            if np.maximum(self.split(standing, amount) - safe, 0)[guessed].sum() <= _STAKE * budget:
                break
            amount *= 0.7
        return amount

    def _curve(self, ledger: Ledger) -> Curve | None:
        if self.state.settings.goal != "cells":
            return self._aim(ledger).curve(ledger.size)
        return fit_curve(ledger.curve, ledger.market, by_value=self.state.settings.design == "auto")

    def _importance(self, ledger: Ledger) -> float:
        loss = self.state.settings.loss
        variance = ledger.curve[-1].variance if loss == "relative" and ledger.curve else 1.0
        importance = ledger.market.importance(loss) / (variance if variance > 0 else 1.0)
        if loss == "total" and (goal := self.state.settings.goal) != "cells":
            cells = ledger.market.cells
            importance *= np.count_nonzero(cells.line_sizes[goal == "col_means"]) / cells.entries
        return float(importance)


class EqualPolicy(WavePolicy):
    """Gives every market the same budget. What a full market cannot take goes to the others."""

    def split(self, standing: Standing, amount: float) -> Floats:
        return split_equally(standing, amount)

    def wave_budget(self, waves_left: int | None) -> float:
        settings = self.state.settings
        if settings.target_error is None and settings.design != "auto":
            return self.state.budget - self.state.spent  # no fit could change a thing
        return super().wave_budget(waves_left)


def _buys(left: float, cost: float) -> bool:
    return cost <= left * (1 + 1e-9)


def _is_due(group: list[Ledger], goal: str) -> bool:
    """Whether a new quick fit could change a plan."""
    now = [sum(record.training_answers for record in x.records.values()) for x in group]
    new = sum(now) - sum(x.steering.answers for x in group if x.steering)
    if not any(now):
        return False
    if any(x.outdated or x.steering is None for x in group):
        return True
    # Under a goal, plans fold in the answers that the fit has not seen.
    discount = 1 - _SUPPLIED_WEIGHT if goal == "cells" else 0
    weighted = sum(now) - discount * sum(x.supplied for x in group)
    return new > _REFIT_GROWTH * (weighted - new)


def _is_near(ledger: Ledger, target: float) -> bool:
    """It must not look at the audit, or that would decide when others in the group may stop."""
    if len(ledger.audit.turns) % 2:
        return True
    if ledger.steering is None or ledger.steering.revision != ledger.revision:
        return False
    market = ledger.market
    unknown = 1 if market.repeatable else 1 - ledger.size / market.cells.count
    return unknown * ledger.steering.point.error < _NEAR_TARGET * target


def _explained(ledger: Ledger) -> bool:
    return bool(ledger.curve) and ledger.curve[-1].pole is not None


def _trust(ledger: Ledger) -> float:
    """The most cells worth asking of a market, given how long it has been silent."""
    asked = (record for record in reversed(ledger.records.values()) if record.paid)
    unanswered = takewhile(lambda record: not record.training_answers, asked)
    silent = [len(record.rows) for record in unanswered if record.status == "closed"]
    if len(silent) < 2 or sum(silent) < _PATIENCE:
        return math.inf
    return _PATIENCE / 2 if sum(silent[_LAST_CHANCES:]) < _PATIENCE else 0
