"""Spending for the means of rows or columns, or to find the best rows. docs/bounds.md explains it.

Lines get cells where they lower the goal's error most. Within a row, a cell is the likelier the
more it tells of the row's mean; a column's cells are drawn evenly.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._types import Floats, Indices, Mask
from ..confidence.blocks import Block, Folded, blocks
from ..confidence.draws import Draws
from ..confidence.lines import line_beliefs, posterior_for
from ..model import Completion
from . import winners
from .availability import NO_CELLS, Availability, turns
from .forecast import Curve, GoalCurve
from .sample import Sample
from .state import Assessment, Settings
from .suspects import LARGEST

# A cell's rate of being drawn is its gain to this power.
_GREED = 4.0
# This share of the draws ignores the model, so that a wrong one is found out.
_BLIND_SHARE = 0.15
# That share grows once residuals vary this many times more than the model expects.
_TOLERATED_SCATTER = 2
# A large market's rows are looked at in so many columns for each answer, or each cell wanted.
_CHOICES = 4
# A column with this many answers is known about as well as it needs to be.
_ENOUGH_ANSWERS = 15
# Whatever the model claims, it makes an answer worth at most so many. No line is then left out
# because lines seem all alike.
_MOST_WORTH = 5
# The standard error of the log of a forecast.
_FORESIGHT = 0.1


def draws_of(sample: Sample, side: int, fitted: ArrayLike = ()) -> Draws:
    """`fitted` are the records that the fit has seen. An audit's draws are batches apart."""
    is_fitted = np.isin(sample.record_ids, fitted) & ~sample.audit
    batches, cells = 2 * sample.record_ids - sample.audit, (sample.rows, sample.cols)
    values, is_fitted = sample.values.clip(-LARGEST, LARGEST), is_fitted & ~sample.withheld
    return Draws.of(sample.market, side, cells, values, sample.chances, batches, is_fitted)


def wild_in(sample: Sample, fit: Completion) -> Mask:
    """Marks the answers that the fit left out as far from all the others."""
    marks = np.abs(sample.values) > LARGEST
    if wild := fit.wild:
        cells = sample.market.cells.number(wild.rows, wild.cols)
        marks |= np.isin(sample.cells, cells) & np.isin(sample.values, wild.values)
    return marks


def blanked(sample: Sample, marks: Mask) -> Sample:
    return replace(sample, values=np.where(marks, np.nan, sample.values)) if marks.any() else sample


class Aim:
    """One market's part in a goal, given its draws so far.

    A line's `doubt` is the variance of its mean, and its `worth` is the number of cells that all
    that is known of it amounts to.
    """

    def __init__(
        self, settings: Settings, steering: Assessment | None, past: Sample, planned: float
    ) -> None:
        """`planned` is about how many cells the market will have in the end."""
        self._per_column, self._to_come = planned / past.market.shape[1], planned - len(past)
        self._top = settings.top if settings.goal == "best_rows" else None
        side = int(settings.goal == "col_means")
        self._draws = draws = draws_of(
            _for_planning(past, steering), side, steering.records if steering else ()
        )
        self._posterior = posterior_for(steering.completion if steering else None, draws)
        self._unknown = draws.answers.others.astype(float)
        if past.market.repeatable:
            self._unknown = np.where(draws.sizes > 0, math.inf, 0)
        self._doubt, self._worth = np.sign(self._unknown), np.ones(len(draws.sizes))
        self._trust = 1 - _BLIND_SHARE
        if self._posterior is not None:
            self._learn_lines()

    def curve(self, size: int) -> Curve | None:
        """How the goal's error falls from the market's present size on, if anything shows it."""
        if self._posterior is None:
            return None
        return GoalCurve(size=size, errors=self._errors, spread=_FORESIGHT)

    def _errors(self, more: Floats) -> Floats:
        """The mean squared error of a line's mean, after so many more cells."""
        spent, errors = self._outlook
        return np.exp(np.interp(more, spent, np.log(errors + np.finfo(float).tiny)))

    def choose(
        self, available: Availability, past: Sample, count: int, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """Takes up to `count` cells, in rounds, since limits may turn some away."""
        cells, lines, shares = NO_CELLS, NO_CELLS, np.empty(0)
        is_closed = self._unknown == 0
        if not self._draws.side and not past.market.symmetric:
            past = past[~is_closed[past.rows]]  # a long history then costs nothing
        while missing := count - len(cells):
            so_far = past.with_pending(cells, np.zeros(len(cells), np.int8))
            asked = draws_of(so_far, self._draws.side)
            room = np.where(is_closed, 0, self._room(asked, available))
            quotas = self._quotas(self._pending(so_far), room, missing, rng)
            if not quotas.any():
                break
            draw = self._in_columns if asked.side else self._in_rows
            of, drawn, chances = draw(asked, available, quotas, rng)
            taken, counts = available.take(drawn), np.bincount(of, minlength=len(quotas))
            is_closed |= (quotas > 0) & (counts == 0)
            cells, lines = np.append(cells, drawn[taken]), np.append(lines, of[taken])
            shares = np.append(shares, (chances / counts[of])[taken])
            if len(drawn) and not taken.any():
                break
        # A line's rounds count as one draw of all that it got.
        return cells, np.minimum(shares * np.bincount(lines)[lines], 1)

    def _learn_lines(self) -> None:
        assert self._posterior is not None
        beliefs = line_beliefs(self._posterior, self._draws, _CHOICES, borrow=self._top is not None)
        self._trust *= min(_TOLERATED_SCATTER / beliefs.scatter, 1)
        is_open = beliefs.doubt > 0
        rates = beliefs.gain[is_open] / beliefs.doubt[is_open] - 1 / self._unknown[is_open].clip(1)
        answers = self._draws.answers
        most = _MOST_WORTH * (answers.totals(answers.repeats)[is_open] + 1)
        self._worth[is_open] = 1 / rates.clip(1 / most, 1e4)
        self._doubt = beliefs.doubt
        if self._top is not None and is_open.any():
            self._aim_at_cut(beliefs.estimate, self._top)

    def _aim_at_cut(self, estimates: Floats, top: int) -> None:
        rows = np.flatnonzero(self._draws.sizes > 0)
        means, doubt, worth, unknown = (
            x[rows] for x in (estimates, self._doubt, self._worth, self._unknown)
        )
        cells = winners.further_cells(
            means, lambda n: doubt - _left(doubt, worth, unknown, n), unknown, top, self._to_come
        )
        self._doubt[rows] *= winners.stakes(means, doubt, top)
        # Rows that the rest of the budget should not reach come after all that it should.
        pulls = self._pulls / np.max(self._pulls / self._worth)
        pulls[rows] = np.where(cells > 0, worth + cells, pulls[rows])
        self._pulls = pulls / pulls.max()

    @cached_property
    def _outlook(self) -> tuple[Floats, Floats]:
        """Numbers of cells, and the errors that they leave if they are spent at their best."""
        step = 1 + len(self._doubt) // 2000
        doubt, worth, unknown = (x[::step] for x in (self._doubt, self._worth, self._unknown))
        pulls = self._pulls[::step]
        first = np.min(worth[pulls > 0] / pulls[pulls > 0], initial=np.finfo(float).max / 1e9)
        cells = np.clip(first * np.geomspace(1, 1e6, 200)[:, None] * pulls - worth, 0, unknown)
        errors = _left(doubt, worth, unknown, cells)
        return cells.sum(axis=1) * len(self._doubt) / len(doubt), errors.mean(axis=1)

    @cached_property
    def _pulls(self) -> Floats:
        """At the optimum, each line's worth and new cells sum to a multiple of these."""
        pulls = np.sqrt(self._doubt * self._worth * (1 + self._worth / self._unknown.clip(1)))
        return np.maximum(pulls / (pulls.max() or 1), 1e-9) * (self._unknown > 0)

    def _pending(self, sample: Sample) -> Indices:
        lines = (sample.cols if self._draws.side else sample.rows)[~sample.answered]
        return np.bincount(lines, minlength=len(self._doubt))

    def _room(self, asked: Draws, available: Availability) -> Floats:
        room = self._unknown if asked.market.repeatable else asked.others.astype(float)
        limit = available.col_room if asked.side else available.row_room
        return room if limit is None else np.minimum(room, limit.clip(0))

    def _quotas(
        self, pending: Indices, room: Floats, count: int, rng: np.random.Generator
    ) -> Indices:
        lines = rng.permutation(np.flatnonzero(room > 0))
        held, pulls, room = (
            (self._worth + pending)[lines],
            self._pulls[lines],
            room[lines].clip(max=count),
        )
        low, high = math.log(1e-5), math.log((held.max(initial=1) + count) / 1e-9)
        for _ in range(50):
            middle = (low + high) / 2
            is_enough = np.clip(math.exp(middle) * pulls - held, 0, room).sum() >= count
            low, high = (low, middle) if is_enough else (middle, high)
        exact = np.clip(math.exp(high) * pulls - held, 0, room)
        totals = np.minimum(np.floor(exact.cumsum() + rng.uniform(0.001, 0.999)), count)
        quotas = np.zeros(len(self._doubt), np.int64)
        quotas[lines] = np.minimum(np.diff(totals, prepend=0), room)
        return quotas

    def _in_columns(
        self, asked: Draws, available: Availability, quotas: Indices, rng: np.random.Generator
    ) -> tuple[Indices, Indices, Floats]:
        space, wanted = asked.market.cells, _CHOICES * int(quotas.max()) * len(quotas) + 1000
        wanted = min(wanted, 16 * _CHOICES * int(quotas.sum()) + 100 * len(quotas))
        cells = available.candidates(wanted, space.number(asked.rows, asked.cols), rng)
        if asked.market.repeatable:
            cells = np.append(cells, available.candidates(wanted, NO_CELLS, rng))
        cols = space.locate(cells)[1]
        kept = np.flatnonzero(turns(cols) < quotas[cols])
        cols = cols[kept]
        return cols, cells[kept], np.bincount(cols)[cols] / self._draws.others[cols].clip(1)

    def _in_rows(
        self, asked: Draws, available: Availability, quotas: Indices, rng: np.random.Generator
    ) -> tuple[Indices, Indices, Floats]:
        from scipy.special import log_ndtr

        market, posterior, rows = asked.market, self._posterior, np.flatnonzero(quotas)
        rank = posterior.population.loadings.shape[1] if posterior else 0
        # While columns are little known, rows share their luck. They then get the same columns,
        # whose levels cancel from comparisons, and yet each row's chances stay what they are.
        sharing = 1 / (1 + (self._per_column / _ENOUGH_ANSWERS) ** 4)
        common = rng.standard_normal(market.shape[1])
        found = []
        for block in blocks(self._draws, rows, 4 * _CHOICES * quotas[rows].mean(), rank, rng):
            is_free = _free(block, asked, available)
            gains = Folded(posterior, block).doubts().gains if posterior else np.ones(is_free.shape)
            free = is_free.sum(axis=1, keepdims=True)
            wanted = np.minimum(quotas[block.rows, None], free)
            chances = _chances(gains, is_free, wanted, self._trust)
            luck = math.sqrt(sharing) * common[block.cols]
            luck = luck + math.sqrt(1 - sharing) * rng.standard_normal(is_free.shape)
            # Pareto sampling takes the cells with the least odds of luck over odds of chance.
            with np.errstate(divide="ignore"):
                keys = log_ndtr(luck) - log_ndtr(-luck) + np.log1p(-chances) - np.log(chances)
            if market.repeatable:
                wanted = quotas[block.rows, None] * (free > 0)
            at, turn = np.nonzero(np.arange(wanted.max()) < wanted)
            places = keys.argsort(axis=1)[at, turn % free[at, 0]]
            listed = len(block.cols) / market.shape[1]
            found.append((turn, block.rows[at], block.cols[places], listed * chances[at, places]))

        turn, rows, cols, chances = map(np.concatenate, zip(*found, strict=True))
        cells, order = market.cells.number(rows, cols), np.lexsort((rng.random(len(turn)), turn))
        if market.symmetric and not market.repeatable:  # two rows may have drawn one cell
            order = order[turns(cells[order]) == 0]
        return rows[order], cells[order], chances[order]


def _left(doubt: Floats, worth: Floats, unknown: Floats, cells: Floats) -> Floats:
    """The variance of a line's mean after so many more cells."""
    return doubt * (1 - cells / unknown.clip(1)) * worth / (worth + cells)


def _for_planning(sample: Sample, steering: Assessment | None) -> Sample:
    """Without the audit, and with blanks for answers that are withheld or look mistyped."""
    sample = sample[~sample.audit]
    is_wild = steering is not None and wild_in(sample, steering.completion)
    return blanked(sample, sample.withheld | is_wild)


def _free(block: Block, asked: Draws, available: Availability) -> Mask:
    """The cells that may be drawn. Where asking again helps, new cells still come first."""
    rooms = available.col_room
    is_open = np.ones(len(block.cols), bool) if rooms is None else rooms[block.cols] > 0
    is_new = block.without(asked) & is_open
    if not asked.market.repeatable:
        return is_new
    return np.where(is_new.any(axis=1, keepdims=True), is_new, block.measurable & is_open)


def _chances(gains: Floats, is_free: Mask, wanted: Indices, trust: float) -> Floats:
    """For each row, chances of at most 1 that rise with the gains and sum to the cells wanted."""
    gains = gains * is_free
    rates = (gains / np.maximum(gains.max(axis=1, keepdims=True), np.finfo(float).tiny)) ** _GREED
    rates = (rates + 1e-30) * is_free
    is_sure = np.zeros(rates.shape, bool)
    while True:
        rest = np.sum(rates, axis=1, where=~is_sure, keepdims=True)
        scaled = rates * (wanted - is_sure.sum(axis=1, keepdims=True)) / np.where(rest, rest, 1)
        if not (newly := (scaled > 1) & ~is_sure).any():
            break
        is_sure |= newly
    even = is_free * wanted / is_free.sum(axis=1, keepdims=True).clip(1)
    return np.minimum(trust * np.where(is_sure, 1, scaled) + (1 - trust) * even, 1)
