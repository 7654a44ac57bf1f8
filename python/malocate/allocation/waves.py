"""The adaptive and the equal strategy, which plan whole waves across markets."""

import math
from abc import abstractmethod
from dataclasses import replace
from itertools import takewhile

import numpy as np

from .._types import Floats, Indices
from ..data.market import Market
from .curves import fit_curve
from .drawing import draw_cells
from .policy import Draw, Policy, Refit, affordable, room
from .split import Standing, split_by_curves, split_equally, whole_cells
from .state import Ledger, Purpose
from .validation import fit_job, fresh_validation, next_look, steering_is_due, validation_size

#: Enough cells to fit something, and to judge it.
FIRST_BATCH = 8
# The share of the budget handed out after each wave. Waves start small, as the first is blind,
# and end small, as an overshoot cannot be taken back.
_SCHEDULE = (0.06, 0.15, 0.27, 0.41, 0.55, 0.68, 0.80, 0.90, 1.0)
# On the way to a target, the unfinished markets grow by this much a wave.
_TARGET_GROWTH = 0.25
# A market whose curve is extrapolated may grow by this much a wave. What goes beyond that is at
# stake, and may be this share of the budget.
_SAFE_GROWTH, _STAKE = 0.15, 0.01
# A market that has answered none of its last this many cells gets this many more small requests.
_PATIENCE, _LAST_CHANCES = 100, 3


class WavePolicy(Policy):
    """All but the split between markets, so that the strategies differ in nothing else."""

    @abstractmethod
    def split(self, standing: Standing, amount: float) -> Floats: ...

    def first_batch(self, market: Market) -> int:
        return min(FIRST_BATCH, market.cells.count)

    def wave_budget(self, waves_left: int | None) -> float:
        budget, spent, ledgers = self.state.budget, self.state.spent, self.state.ledgers.values()
        target = self.state.settings.target_error
        # With fewer cells than this, a fit shows nothing.
        least = sum(x.market.cost * max(sum(x.market.shape) / 2, 32) for x in ledgers)
        if waves_left is None:
            goal = next((share for share in _SCHEDULE if share > spent / budget + 0.04), 1.0)
            amount = max(goal * budget, min(least, budget / 3)) - spent
            unfinished = sum(x.spent for x in ledgers if not self.on_target(x))
            towards_target = max(_TARGET_GROWTH * unfinished, least - spent)
        else:
            amount = (budget - spent) / (waves_left if spent else max(1.5 * waves_left - 1, 1))
            start = max(spent, least)
            towards_target = start * (budget / start) ** (1 / waves_left) - spent
        amount = amount if target is None else min(amount, towards_target)
        return max(amount, float(self._first_batches().sum()))

    def plan(self, amount: float, most_cells: int | None, rng: np.random.Generator) -> list[Draw]:
        standing = self._standing()
        counts, audit = self._counts(standing, amount)
        if most_cells is not None:
            # Costs differ, so the budget that buys so many cells is found by trying.
            for _ in range(4):
                if counts.sum() not in (0, most_cells):
                    amount = float(counts @ standing.costs) * most_cells / counts.sum()
                    counts, audit = self._counts(standing, amount)
            if counts.sum() > most_cells:
                counts = np.diff(np.cumsum(counts) * most_cells // counts.sum(), prepend=0)
        while not affordable(self.state, dict(zip(self.state.ledgers, counts, strict=True))):
            counts[np.argmax(counts)] -= 1  # rounding can overdraw by a cell

        wanted = _validation_sizes(standing.after(counts * standing.costs))
        balanced = self.state.settings.design == "balanced"
        draws = []
        for k, ledger in enumerate(self.state.ledgers.values()):
            if count := int(counts[k]):
                held = self._validation(ledger, count, wanted[k]) if audit is None else audit[k]
                held = min(math.ceil(held), count)
                pairs = math.ceil(max(wanted[k], held) / 2.5)
                draws.append(draw_cells(ledger, count, held, pairs, balanced, rng))
        return draws

    def refits_for_plan(self) -> list[Refit]:
        state = self.state
        if state.budget - state.spent <= self._reserve(self._standing()):
            return []  # steering would use up the audit's draws
        due = [ledger for ledger in state.ledgers.values() if steering_is_due(ledger)]
        refits = [self._refit(ledger, None) for ledger in due]
        if (target := state.settings.target_error) is None:
            return refits
        reached = (x for x in state.ledgers.values() if x.report and x.report.error.upper < target)
        return self._reports({*due, *reached}) + refits

    def refits_for_result(self) -> list[Refit]:
        return self._reports(set(self.state.ledgers.values()))

    def _reports(self, ledgers: set[Ledger]) -> list[Refit]:
        state = self.state
        ended = state.budget - state.spent < 1.5 * max(
            x.market.cost for x in state.ledgers.values()
        )
        return [
            self._refit(ledger, next_look(ledger, ended))
            for ledger in state.ledgers.values()
            if ledger in ledgers
            and not (ledger.report and ledger.report.revision == ledger.revision)
        ]

    def _refit(self, ledger: Ledger, look: tuple[int, int] | None) -> Refit:
        job = fit_job(ledger, self.state.settings, self.estimator, self.bound, look)
        return Refit(ledger.market.name, "steering" if look is None else "report", job)

    def _standing(self) -> Standing:
        ledgers, left = self.state.ledgers.values(), self.state.budget - self.state.spent
        costs = np.array([x.market.cost for x in ledgers])
        cells = np.array([0 if self.on_target(x) else min(room(x), _trust(x)) for x in ledgers])
        sizes, spent = np.array([(x.size, x.spent) for x in ledgers], float).T
        return Standing(costs, sizes, spent, np.where(costs <= left * (1 + 1e-9), cells, 0) * costs)

    def _first_batches(self) -> Floats:
        """What it costs to bring each market up to its first batch."""
        ledgers = self.state.ledgers.values()
        return np.array(
            [max(self.first_batch(x.market) - x.asked, 0) * x.market.cost for x in ledgers]
        )

    def _counts(self, standing: Standing, amount: float) -> tuple[Indices, Floats | None]:
        """Cells for each market and, once the wave reaches the audit, how many belong to that."""
        left = self.state.budget - self.state.spent
        amount = min(max(amount, standing.costs[standing.room > 0].min(initial=left)), left)
        owed, audit = np.minimum(self._first_batches(), standing.room), None
        for_audit = min(amount, self._reserve(standing) - (left - amount))
        if for_audit > 0:
            ahead = standing.after(np.maximum(self.split(standing, amount - for_audit), owed))
            in_hand = [fresh_validation(ledger) for ledger in self.state.ledgers.values()]
            audit = np.clip(_validation_sizes(ahead) - in_hand, 0, standing.room / standing.costs)
            owed = np.maximum(owed, audit * standing.costs)
        owed *= min(amount / (owed.sum() or amount or 1), 1)
        # What is owed is mostly the audit, which teaches the fit nothing.
        rest = replace(standing.after(owed), sizes=standing.sizes)
        shares = owed + self.split(rest, max(amount - float(owed.sum()), 0))
        return whole_cells(shares, standing, amount, left), audit

    def _reserve(self, standing: Standing) -> float:
        """The cost of the audit, if the markets keep about their present shares."""
        left = self.state.budget - self.state.spent
        ahead = standing.spent + left / len(standing.spent)
        wanted = _validation_sizes(standing.after(left * ahead / ahead.sum()))
        return float(np.minimum(standing.costs * wanted, standing.room).sum())

    def _validation(self, ledger: Ledger, count: int, wanted: float) -> float:
        """How many of a request's cells, before the audit, are validation draws."""
        # A fit that explains its error needs only confirming.
        held = max(min(wanted, count / (10 if _explained(ledger) else 8)), min(count // 2, 4), 1)
        target, last = self.state.settings.target_error, ledger.report
        if target is None or last is None:
            return held
        if last.error.estimate < target < last.error.upper < math.inf:
            # Only its margin keeps the bound above the target, and that falls with validation.
            purposes = (ledger.records[i].purposes for i in last.untainted)
            judges = sum(int(np.sum(kinds == Purpose.VALIDATION)) for kinds in purposes)
            shrink = (last.error.upper - last.error.estimate) / (target - last.error.estimate)
            return max(held, min(judges * shrink**2, count / 2))
        return held


class AdaptivePolicy(WavePolicy):
    """Spends where the learning curves promise most."""

    def split(self, standing: Standing, amount: float) -> Floats:
        settings, ledgers = self.state.settings, self.state.ledgers.values()
        curves = [fit_curve(ledger.curve, ledger.market) for ledger in ledgers]
        importance = np.array([ledger.market.importance(settings.loss) for ledger in ledgers])
        return split_by_curves(standing, amount, curves, importance, settings.p, self.state.budget)

    def wave_budget(self, waves_left: int | None) -> float:
        """Where waves are free, they shrink rather than stake much on an extrapolation."""
        amount, budget = super().wave_budget(waves_left), self.state.budget
        if waves_left is not None or not self.state.spent:
            return amount
        standing, ledgers = self._standing(), self.state.ledgers.values()
        guessed = np.array([not _explained(x) for x in ledgers])
        # Up to half of an equal share, little can be wasted.
        safe = budget / 2 / len(ledgers) - standing.spent
        safe = np.maximum(safe, _SAFE_GROWTH * standing.sizes * standing.costs)
        while amount > 4 * _STAKE * budget:
            if np.maximum(self.split(standing, amount) - safe, 0)[guessed].sum() <= _STAKE * budget:
                break
            amount *= 0.7
        return amount


class EqualPolicy(WavePolicy):
    """Gives every market the same budget. What a full market cannot take goes to the others."""

    def split(self, standing: Standing, amount: float) -> Floats:
        return split_equally(standing, amount)

    def wave_budget(self, waves_left: int | None) -> float:
        if self.state.settings.target_error is None:
            return self.state.budget - self.state.spent
        return super().wave_budget(waves_left)


def _validation_sizes(standing: Standing) -> Floats:
    return validation_size(standing.sizes, standing.spent / standing.costs)


def _explained(ledger: Ledger) -> bool:
    return bool(ledger.curve) and ledger.curve[-1].pole is not None


def _trust(ledger: Ledger) -> float:
    """The most cells worth asking of a market, given how long it has been silent."""
    closed = (record for record in reversed(ledger.records.values()) if record.status == "closed")
    silent = [len(record.rows) for record in takewhile(lambda record: not record.answers, closed)]
    if len(silent) < 2 or sum(silent) < _PATIENCE:
        return math.inf
    return _PATIENCE / 2 if sum(silent[_LAST_CHANCES:]) < _PATIENCE else 0
