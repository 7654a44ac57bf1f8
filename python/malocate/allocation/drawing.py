"""Turns a market's share of a wave into cells, each with its purpose."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import Floats, Indices
from ..data.cells import distinct, positions_in
from .availability import NO_CELLS, Availability
from .policy import Draw
from .sample import Sample
from .state import Purpose

#: Takes up to so many training cells from what is available, and returns them with their chances.
#: It is given the draws so far, the audit's aside, and must not look at any others.
type Chooser = Callable[[Availability, Sample, int, np.random.Generator], tuple[Indices, Floats]]

# The audit's draws for each pair of measurements that shows the noise, and for each that a plan
# may see. The first balances the two margins of `upper`; a plan only looks for gross misfit.
_DRAWS_PER_PAIR, _DRAWS_PER_VISIBLE_PAIR = 2.5, 8
_FEWEST_PAIRS = 6


def draw_cells(
    available: Availability,
    count: int,
    audit_size: float,
    choose: Chooser,
    rng: np.random.Generator,
    *,
    fresh_audit: bool = False,
) -> Draw:
    """Up to `count` cells, shuffled so that any part that comes back holds some of each kind."""
    request, repeatable = _Request(available, fresh_audit), available.market.repeatable
    request.add(available.owed[:count], Purpose.TRAINING, 1.0)
    if len(withdrawn := available.withdrawn):
        again = withdrawn[rng.permutation(len(withdrawn))[: count - request.size]]
        request.add(again.cells, Purpose.TRAINING, again.chances)
    free = count - request.size
    judges = max(min(int(audit_size) - len(request.sealed), math.ceil(free / 2)), 0)
    request.add_uniform(judges, Purpose.AUDIT, rng)
    if repeatable:
        pairs = _pairs_wanted(request.visible(), free - judges, audit_size)
        request.add_pairs(min(pairs, (free - judges) // 4), rng)

    cells, chances = choose(available, request.visible(), count - request.size, rng)
    # The design cannot avoid the audit's cells without seeing them. So the audit gives way, and
    # draws others: it then stays a uniform sample of the cells that no design has chosen.
    claimed = positions_in(NO_CELLS if repeatable else np.sort(request.sealed), cells) >= 0
    available.give_back(request.claim(cells[claimed]))
    request.add(cells[~claimed], Purpose.TRAINING, chances[~claimed])
    request.add_uniform(int(claimed.sum()), Purpose.AUDIT, rng)
    request.add_uniform(count - request.size, Purpose.TRAINING, rng)
    return request.shuffled(rng)


class _Request:
    """The draws of one request, as they are made."""

    def __init__(self, available: Availability, fresh_audit: bool) -> None:
        self._available, past = available, available.past
        hidden = past.audit & (not fresh_audit)
        self._seen, self._earlier_audit = past[~hidden], past.cells[hidden]
        if (withheld := self._seen.withheld).any():
            self._seen = replace(self._seen, values=np.where(withheld, np.nan, self._seen.values))
            self._seen = self._seen[~withheld | (not available.market.repeatable)]
        self._cells, self._claimed = NO_CELLS, NO_CELLS
        self._purposes, self._chances = np.empty(0, np.int8), np.empty(0)

    @property
    def size(self) -> int:
        return len(self._cells)

    @property
    def sealed(self) -> Indices:
        """The cells of the audit."""
        return np.concatenate([self._earlier_audit, self._cells[self._purposes == Purpose.AUDIT]])

    def visible(self) -> Sample:
        """All other draws, with the required cells that have yet to go out."""
        shown, later = self._purposes != Purpose.AUDIT.value, self._available.owed
        if len(later):
            later = np.setdiff1d(later, self._cells)
        cells = np.concatenate([self._cells[shown], later])
        purposes = np.concatenate([self._purposes[shown], np.zeros(len(later), np.int8)])
        return self._seen.with_pending(cells, purposes)

    def add(self, cells: Indices, purpose: Purpose, chances: Floats | float) -> None:
        if not len(cells):
            return
        self._cells = np.concatenate([self._cells, cells])
        self._purposes = np.concatenate([self._purposes, np.full(len(cells), purpose, np.int8)])
        self._chances = np.concatenate([self._chances, np.full(len(cells), chances)])

    def add_uniform(self, count: int, purpose: Purpose, rng: np.random.Generator) -> None:
        if count:
            available = self._available
            besides = NO_CELLS
            if not available.market.repeatable:
                besides = distinct(
                    np.concatenate([available.past.cells, available.owed, self._cells])
                )
            chance = available.chance(count, besides)
            self.add(available.uniform(count, besides, rng), purpose, chance)

    def add_pairs(self, count: int, rng: np.random.Generator) -> None:
        if count:
            chance = self._available.chance(2 * count, NO_CELLS)
            first = self._available.uniform(count, NO_CELLS, rng)
            self.add(np.append(first, first[self._available.take(first)]), Purpose.REPEAT, chance)

    def claim(self, cells: Indices) -> Indices:
        """Turns the audit draws at these cells into training draws."""
        if len(cells):
            self._purposes[np.isin(self._cells, cells)] = Purpose.TRAINING
        self._claimed = cells
        return cells

    def shuffled(self, rng: np.random.Generator) -> Draw:
        order, name = rng.permutation(self.size), self._available.market.name
        columns = self._cells[order], self._purposes[order], self._chances[order]
        return Draw(name, *columns, self._claimed)


def _pairs_wanted(visible: Sample, training: int, audit_size: float) -> int:
    """Pairs to buy, beyond the repeated cells in hand and those that chance will bring."""
    cells, total = visible.cells[visible.paid], visible.market.cells.count
    seen = len(distinct(cells))
    in_hand = min(len(cells) - seen, len(cells) // 2) + max(seen + training - total, 0)
    by_chance = audit_size * min((seen + training) / total, 1)
    wanted = max(audit_size / _DRAWS_PER_PAIR - by_chance, audit_size / _DRAWS_PER_VISIBLE_PAIR)
    return max(math.ceil(max(wanted, _FEWEST_PAIRS)) - in_hand, 0)
