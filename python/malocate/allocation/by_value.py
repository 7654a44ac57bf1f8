"""The default design: cells drawn at random, the likelier the more they would lower the error."""

from dataclasses import dataclass

import numpy as np

from .._types import Floats, Indices
from ..data.cells import distinct
from ..model import Completion
from . import design
from .availability import NO_CELLS, Availability
from .sample import Sample

# A request is chosen from this many cells for each that it holds, or at least from so many.
_CANDIDATES_PER_CELL, _FEWEST_CANDIDATES = 8, 20_000
# A cell's rate of being drawn is its worth to this power: greedy, but not for small differences.
_GREED = 4.0
# This share of the draws ignores the model, so that a wrong one is found out.
_BLIND_SHARE = 0.05
# Each round of drawing takes this share of what is left, and then corrects the lines' rates.
_ROUND_SHARE, _MOST_ROUNDS = 1 / 3, 8


@dataclass(frozen=True, eq=False)
class Lines:
    """A grouping of the candidates, such as by row, and the draws that each group has had."""

    of: Indices
    held: Floats

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.of, values, len(self.held))


def by_value(
    fit: Completion | None,
    available: Availability,
    past: Sample,
    count: int,
    rng: np.random.Generator,
) -> tuple[Indices, Floats]:
    """Takes up to `count` cells. Without a fit, all are worth the same, and the lines even out."""
    market, seen = available.market, past.cells
    cells, chances = NO_CELLS, np.empty(0)
    while missing := count - len(cells):
        most = max(_CANDIDATES_PER_CELL * missing, _FEWEST_CANDIDATES)
        asked = np.concatenate([seen, cells])
        candidates = available.candidates(most, asked, rng)
        if market.repeatable and not len(candidates):
            candidates = available.candidates(most, NO_CELLS, rng)
        if not len(candidates):
            break
        rows, cols = market.cells.locate(candidates)
        sides = zip((rows, cols), market.cells.locate(asked), market.shape, strict=True)
        lines = [Lines(of, np.bincount(had, minlength=n) + 1.0) for of, had, n in sides]
        lasting, fading = _worth(fit, market.repeatable, rows, cols, len(asked), market.cells.count)
        wanted = min(missing, len(candidates))
        odds = _odds(lasting, fading, lines, wanted)
        drawn = _draw(odds, lines, wanted, rng)
        drawn = drawn[available.take(candidates[drawn])]
        listed = 1 if len(candidates) < most else available.chance(most, distinct(asked))
        cells, chances = (
            np.append(cells, candidates[drawn]),
            np.append(chances, listed * odds[drawn]),
        )
    return cells, chances


def blind(
    is_balanced: bool, available: Availability, past: Sample, count: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Takes up to `count` cells by a design that needs no fit."""
    market = available.market
    if is_balanced and market.limited:
        return by_value(None, available, past, count, rng)
    taken = past.cells if market.repeatable else distinct(past.cells)
    chance = available.chance(count, NO_CELLS if market.repeatable else taken)
    if is_balanced:
        cells = design.balanced(market.cells, taken, count, rng)
    else:
        cells = available.uniform(count, taken, rng)
    return cells, np.full(len(cells), chance)


def _worth(
    fit: Completion | None, repeatable: bool, rows: Indices, cols: Indices, asked: int, cells: int
) -> tuple[Floats, Floats]:
    """The error that each cell would remove: a part that lasts, and one that soon fades."""
    if fit is None:
        return np.zeros(len(rows)), np.ones(len(rows))
    _, doubt, noise = fit.moments(rows, cols)
    unit = float(np.mean(doubt + noise))
    if not unit > 0:
        return np.zeros(len(rows)), np.ones(len(rows))
    doubt, noise = doubt / unit + 1e-12, noise / unit
    # An answer removes this share of its cell's doubt, and teaches the cells that resemble it.
    learnt = doubt / (doubt + noise)
    taught = doubt * learnt / learnt.mean()
    if repeatable:
        return np.zeros(len(rows)), taught
    return noise, doubt + taught * max(cells - asked, 0) / max(asked, 1)


def _odds(lasting: Floats, fading: Floats, lines: list[Lines], count: int) -> Floats:
    """Each candidate's chance, allowing for what the request's other draws teach of its lines."""
    odds = np.full(len(fading), count / len(fading))
    for step in range(4):
        left = sum((x.held / (x.held + x.total(odds)))[x.of] for x in lines) / len(lines)
        worth = lasting + fading * left**2
        rates = (worth / worth.max()) ** _GREED
        odds += (_capped(rates, count) - odds) / (1 + step / 2 + 0.5)
    return (1 - _BLIND_SHARE) * odds + _BLIND_SHARE * count / len(odds)


def _capped(rates: Floats, count: int) -> Floats:
    """Chances in proportion to `rates`, but at most 1, that sum to `count`."""
    rates = rates + 1e-30
    scale = count / rates.sum()
    for _ in range(20):
        sure = rates * scale >= 1
        rest = float(rates[~sure].sum())
        better = (count - np.count_nonzero(sure)) / rest if rest else scale
        if better <= 1.001 * scale:
            break
        scale = better
    return np.minimum(rates * scale, 1)


def _draw(odds: Floats, lines: list[Lines], count: int, rng: np.random.Generator) -> Indices:
    """A sample with about these chances, in which each line gets close to its expected number."""
    quotas = [x.total(odds) for x in lines]
    rates = -np.log1p(-np.minimum(odds, 1 - 1e-9))
    drawn, rounds = [], 0
    while count:
        rounds += 1
        size = count if rounds == _MOST_ROUNDS else int(np.ceil(_ROUND_SHARE * count))
        speeds, left = rates.copy(), np.minimum(rates, odds)
        for x, quota in zip(lines, quotas, strict=True):
            speeds *= ((np.maximum(quota, 0) + 1e-3) / (x.total(left) + 1e-3))[x.of]
        with np.errstate(divide="ignore"):
            times = rng.standard_exponential(len(rates)) / speeds
        first = np.argpartition(times, size - 1)[:size]
        drawn.append(first[np.argsort(times[first])])
        rates[first], count = 0, count - size
        for x, quota in zip(lines, quotas, strict=True):
            quota -= np.bincount(x.of[first], minlength=len(quota))
    return np.concatenate(drawn)
