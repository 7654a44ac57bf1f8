"""Which cells of a market may still be asked, under its limits."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from .._types import Indices, Mask
from ..data.cells import distinct, positions_in
from . import design
from .sample import Sample
from .state import Ledger

NO_CELLS = np.empty(0, np.int64)
# Below this many candidates' worth of open cells, listing them all is quicker than sampling.
_LISTED = 4


class Availability:
    """What is left while one request is put together. `take` books cells against the limits."""

    def __init__(self, ledger: Ledger) -> None:
        self.market = market = ledger.market
        self.space = market.cells
        self._records, self._since = list(ledger.records.values()), ledger.audit.since
        #: Required cells that have not been asked. The limits already allow for them.
        self.owed = market.required_cells
        if len(self.owed):
            past = self.past
            self.owed = np.setdiff1d(self.owed, past.cells[past.paid & ~past.audit])
        #: How many more cells each row and each column may have, or None for any number.
        self.row_room: Indices | None = None
        self.col_room: Indices | None = None
        if market.limited:
            self._set_rooms()

    @cached_property
    def past(self) -> Sample:
        return Sample.of(self.market, self._records)

    @cached_property
    def withdrawn(self) -> Sample:
        """Training cells of cancelled requests, which the audit has had no chance to draw."""
        market = self.market
        records = () if market.repeatable or market.limited else self._records
        if not len(cancelled := Sample.cancelled(market, records, self._since)):
            return cancelled
        _, first = np.unique(cancelled.cells, return_index=True)
        taken = np.concatenate([self.past.cells, market.required_cells])
        return cancelled[first[~np.isin(cancelled.cells[first], taken)]]

    @cached_property
    def room(self) -> float:
        """The most cells that could be asked at first. Unless it is zero, at least one can."""
        if not self.market.askable:
            return 0
        if not self.market.limited:
            if self.market.repeatable:
                return math.inf
            return self.space.count - len(self._bought) + len(self.owed)
        sides = zip((self.row_room, self.col_room), self._free_cells(), strict=True)
        rooms = [int(np.minimum(room, free).sum()) for room, free in sides if room is not None]
        return (math.ceil(min(rooms) / 2) if self.market.symmetric else min(rooms)) + len(self.owed)

    def visit_sizes(self) -> tuple[Indices, Indices]:
        """For a `one_visit` market: each row's required cells, and the most others."""
        assert self.row_room is not None
        required = np.bincount(self.space.locate(self.owed)[0], minlength=len(self.row_room))
        return required, np.minimum(self.row_room, self._free_cells()[0]).clip(0)

    def keep_rows(self, rows: Indices, room: Indices) -> None:
        """Confines the request to these rows, with so much room beyond their required cells."""
        self.row_room = np.zeros(self.market.shape[0], np.int64)
        self.row_room[rows] = room
        self.owed = self.owed[np.isin(self.space.locate(self.owed)[0], rows)]

    def chance(self, count: int, besides: Indices) -> float:
        """Each open cell's chance of being among so many uniform draws that avoid `besides`."""
        cells = self.space.count
        if self.market.limited:
            (rows, cols), mask = self._open_lines(), self.market.measurable
            cells = int(rows.sum() * cols.sum() if mask is None else mask[rows][:, cols].sum())
            cells //= 1 + self.market.symmetric
        chance = count / max(cells - int(np.count_nonzero(self.open(besides))), 1)
        return chance if self.market.repeatable else min(chance, 1.0)

    def candidates(self, count: int, besides: Indices, rng: np.random.Generator) -> Indices:
        """Up to `count` distinct cells in open lines, drawn uniformly, but none of `besides`."""
        besides = distinct(besides)
        if not self.market.limited:
            return design.unseen(
                self.space, besides, min(count, self.space.count - len(besides)), rng
            )
        rows, cols = map(np.flatnonzero, self._open_lines())
        grid, tried = len(rows) * len(cols), 2 * count
        while True:
            whole = grid <= _LISTED * tried
            places = rng.permutation(grid) if whole else rng.choice(grid, tried, replace=False)
            i, j = rows[places // max(len(cols), 1)], cols[places % max(len(cols), 1)]
            cells = self.space.number(i, j)[(i <= j) | (not self.market.symmetric)]
            cells = cells[(cells >= 0) & (positions_in(besides, cells) < 0)]
            if whole or len(cells) >= count:
                return cells[:count]
            tried *= 4

    def uniform(self, count: int, besides: Indices, rng: np.random.Generator) -> Indices:
        """Takes up to `count` uniform draws. If the market is repeatable, they are independent."""
        repeatable, drawn = self.market.repeatable, NO_CELLS
        if repeatable and not self.market.limited:
            return design.uniform(self.space, count, rng)
        while missing := count - len(drawn):
            barred = NO_CELLS if repeatable else np.concatenate([besides, drawn])
            if not len(cells := self.candidates(missing, barred, rng)):
                break
            drawn = np.concatenate([drawn, cells[self.take(cells)]])
        return drawn

    def take(self, cells: Indices) -> Mask:
        """Books the cells for which there is room, earlier ones first, and marks them."""
        fits = self.open(cells)
        if self.market.limited:
            for room, lines, at in self._ends(cells[fits]):
                crowded = at[turns(lines) >= room[lines]]
                fits[np.flatnonzero(self.open(cells))[crowded]] = False
            self._book(cells[fits], 1)
        return fits

    def give_back(self, cells: Indices) -> None:
        self._book(cells, -1)

    def open(self, cells: Indices) -> Mask:
        """Marks the cells whose row and column both have room."""
        if not self.market.limited:
            return np.ones(len(cells), bool)
        (open_rows, open_cols), (rows, cols) = self._open_lines(), self.space.locate(cells)
        return open_rows[rows] & open_cols[cols]

    @cached_property
    def _bought(self) -> Indices:
        return distinct(np.concatenate([self.past.cells, self.owed]))

    def _set_rooms(self) -> None:
        market, asked = self.market, self.past[self.past.paid]
        limits = [market.row_limit, market.col_limit]
        if market.one_visit and limits[0] is None:
            limits[0] = np.iinfo(np.int32).max if market.repeatable else market.shape[1]
        self.row_room, self.col_room = (
            None if limit is None else np.broadcast_to(limit, size).astype(np.int64)
            for limit, size in zip(limits, market.shape, strict=True)
        )
        if market.symmetric:
            rooms = [room for room in (self.row_room, self.col_room) if room is not None]
            self.row_room = self.col_room = np.minimum.reduce(rooms)
        self._book(np.concatenate([asked.cells, self.owed]), 1)
        if market.one_visit and self.row_room is not None:
            self.row_room[asked.rows] = 0

    def _ends(self, cells: Indices) -> list[tuple[Indices, Indices, Indices]]:
        """For each limited side: its room, the lines that cells use, and which cell uses each."""
        (rows, cols), at = self.space.locate(cells), np.arange(len(cells))
        if self.market.symmetric and self.row_room is not None:
            counted = np.column_stack([at >= 0, rows != cols]).ravel()
            lines = np.column_stack([rows, cols]).ravel()
            return [(self.row_room, lines[counted], np.repeat(at, 2)[counted])]
        sides = ((self.row_room, rows), (self.col_room, cols))
        return [(room, lines, at) for room, lines in sides if room is not None]

    def _book(self, cells: Indices, sign: int) -> None:
        for room, lines, _ in self._ends(cells):
            room -= sign * np.bincount(lines, minlength=len(room))

    def _open_lines(self) -> tuple[Mask, Mask]:
        rows, cols = (
            np.ones(size, bool) if room is None else room > 0
            for room, size in zip((self.row_room, self.col_room), self.market.shape, strict=True)
        )
        return rows, cols

    def _free_cells(self) -> tuple[Indices, Indices]:
        """How often each row and each column could still be asked, within the open lines."""
        market, (open_rows, open_cols) = self.market, self._open_lines()
        if market.measurable is None:
            by_row, by_col = open_rows * int(open_cols.sum()), open_cols * int(open_rows.sum())
        else:
            cells = market.measurable & open_rows[:, None] & open_cols
            by_row, by_col = cells.sum(axis=1), cells.sum(axis=0)
        if market.repeatable:
            return (by_row > 0) * np.iinfo(np.int32).max, (by_col > 0) * np.iinfo(np.int32).max
        rows, cols = self.space.locate((bought := self._bought)[self.open(bought)])
        if market.symmetric:
            rows = cols = np.concatenate([rows, cols[rows != cols]])
        return (
            by_row - np.bincount(rows, minlength=len(by_row)),
            by_col - np.bincount(cols, minlength=len(by_col)),
        )


def room(ledger: Ledger) -> float:
    """How many more cells may be asked."""
    return Availability(ledger).room


def owed(ledger: Ledger) -> int:
    """How many required cells have yet to be asked."""
    return 0 if ledger.market.required is None else len(Availability(ledger).owed)


def owed_cost(ledgers: Iterable[Ledger]) -> float:
    return math.fsum(owed(ledger) * ledger.market.cost for ledger in ledgers)


def unspendable(ledgers: Iterable[Ledger], left: float) -> float:
    """The part of the budget `left` for which the markets have no room."""
    return max(left - math.fsum(room(ledger) * ledger.market.cost for ledger in ledgers), 0.0)


def turns(lines: Indices) -> Indices:
    """How many earlier entries name the same line."""
    order = np.argsort(lines, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(lines)) - np.searchsorted(lines[order], lines[order])
    return turns
