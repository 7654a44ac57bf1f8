"""The default design: cells drawn at random, the likelier the more they would lower the error."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices, Shape
from ..data.cells import distinct
from ..model import Completion
from . import design
from .availability import NO_CELLS, Availability
from .sample import Sample

# A request is chosen from this many cells for each that it holds. Where a few cells may hold much
# of the error, at least so many are looked at.
_CANDIDATES_PER_CELL, _FEWEST_CANDIDATES = 6, 20_000
# A cell's rate of being drawn is its worth to this power: greedy, but not for small differences.
_GREED = 4.0
# This share of the draws ignores the model, so that a wrong one is found out.
_BLIND_SHARE = 0.05
# The chances settle in this many steps.
_STEPS = 4
# The lines are evened out on a shortlist, which holds each cell with this many times its chance.
_SHORTLIST = 6
# Each round of drawing takes one part in so many of what is left, and corrects the lines' rates.
_ROUND_PARTS, _MOST_ROUNDS = 3, 8
# So many draws even themselves out, with fewer steps and rounds, and show the scale of all chances.
_MANY = 30_000
# Draws that are denser than this, of cells that are alike, need only even out the lines.
_DENSE = 1 / 16
# Lines whose noise variances deviate by this share of their mean count as alike.
_EVEN = 0.3


@dataclass(frozen=True, eq=False)
class _Lines:
    """The rows, or the columns, of the candidates, and the draws that each has had."""

    of: Indices
    held: Floats

    def left_after(self, odds: Floats) -> Floats:
        """For each candidate, the share of its line's doubt that outlasts the request."""
        return (self.held / (self.held + np.bincount(self.of, odds, len(self.held))))[self.of]


def by_value(
    fit: Completion | None,
    available: Availability,
    past: Sample,
    count: int,
    rng: np.random.Generator,
) -> tuple[Indices, Floats]:
    """Takes up to `count` cells. Without a fit, all are worth the same, and are spread evenly."""
    market = available.market
    is_even = fit is not None and market.repeatable and _is_even(fit)
    is_dense = count > _DENSE * market.cells.count
    if not market.limited and is_dense and (fit is None or is_even):
        return blind(True, available, past, count, rng)
    cells, chances = NO_CELLS, np.empty(0)
    while missing := count - len(cells):
        most = max(_CANDIDATES_PER_CELL * missing, _FEWEST_CANDIDATES if fit and not is_even else 0)
        asked = np.concatenate([past.cells, cells])
        besides = NO_CELLS if market.repeatable and fit else distinct(asked)
        candidates = available.candidates(most, besides, rng)
        if market.repeatable and not len(candidates):
            candidates = available.candidates(most, besides := NO_CELLS, rng)
        if not len(candidates):
            break
        ends = market.cells.locate(candidates)
        sides = zip(ends, market.cells.locate(asked), market.shape, strict=True)
        lines = [_Lines(of, np.bincount(had, minlength=n) + 1.0) for of, had, n in sides]
        if fit is None:
            lasting, fading = np.zeros(len(candidates)), np.ones(len(candidates))
        elif market.repeatable:
            lasting, fading = _worth_of_noisy(fit, ends, _visits(asked, candidates))
        else:
            lasting, fading = _worth_of_exact(fit, ends, market.cells.count / (len(asked) + 1) - 1)
        # A noisy cell may be worth asking again, so half at most are taken at a time.
        wanted = min(missing, -(-len(candidates) // (1 + (market.repeatable and fit is not None))))
        odds = _odds(lasting, fading, lines, wanted)
        drawn = _draw(odds, [*ends, *_patches(fit, ends, market.shape, wanted)], wanted, rng)
        drawn = drawn[available.take(candidates[drawn])]
        listed = 1 if len(candidates) < most else available.chance(most, besides)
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


def _is_even(fit: Completion) -> bool:
    """Whether cells differ only by how well their lines are known."""
    if (posterior := fit.posterior) is None or posterior.has_borrowed or not posterior.is_linear:
        return False
    return all(noises.std() <= _EVEN * noises.mean() for noises in posterior.noises)


def _visits(asked: Indices, cells: Indices) -> Indices:
    ordered = np.sort(asked)
    return np.searchsorted(ordered, cells, side="right") - np.searchsorted(ordered, cells)


def _variances(fit: Completion, ends: tuple[Indices, Indices]) -> tuple[Floats, Floats]:
    """Each cell's doubt, which is never zero, and its noise, in units of their mean sum."""
    _, doubt, noise = fit.moments(*ends)
    if (posterior := fit.posterior) and not posterior.smooth and fit.rank:
        # A line that has a component nearly to itself gets no help from the others.
        rows, cols = (posterior.stored(lines, side) for side, lines in enumerate(ends))
        doubt *= np.maximum((_leverages(fit.left)[rows] + _leverages(fit.right)[cols]) / 2, 1)
    unit = float(np.mean(doubt + noise)) or 1.0
    return doubt / unit + 1e-12, noise / unit


def _leverages(factors: Floats) -> Floats:
    """How far each line stands out from the others in the fit's components. The mean is 1."""
    leverages = np.sum(factors @ np.linalg.pinv(factors.T @ factors, hermitian=True) * factors, 1)
    return leverages / (leverages.mean() or 1)


def _worth_of_noisy(
    fit: Completion, ends: tuple[Indices, Indices], visits: Indices
) -> tuple[Floats, Floats]:
    """The error that an answer would remove, all of which fades as the cell's lines fill."""
    doubt, noise = _variances(fit, ends)
    doubt *= (noise + 1e-12) / (noise + 1e-12 + visits * doubt)
    return np.zeros(len(doubt)), doubt * doubt / (doubt + noise)


def _worth_of_exact(
    fit: Completion, ends: tuple[Indices, Indices], unknown_per_known: float
) -> tuple[Floats, Floats]:
    """A bought cell loses its noise for good, and its doubt, and teaches the cells like it."""
    doubt, noise = _variances(fit, ends)
    learnt = doubt / (doubt + noise)
    return noise, doubt * (1 + max(unknown_per_known, 0) * learnt / learnt.mean())


def _odds(lasting: Floats, fading: Floats, lines: list[_Lines], count: int) -> Floats:
    """Each candidate's chance, allowing for what the request's other draws teach of its lines."""
    odds = np.full(len(fading), count / len(fading))
    for step in range(_STEPS if count < _MANY else _STEPS // 2):
        left = (lines[0].left_after(odds) + lines[1].left_after(odds)) / 2
        worth = lasting + fading * left**2
        rates = (worth / worth.max()).astype(np.float32) ** _GREED
        odds += (_capped(rates, count) - odds) / (1 + step)
    return (1 - _BLIND_SHARE) * odds + _BLIND_SHARE * count / len(odds)


def _capped(rates: NDArray[np.float32], count: int) -> Floats:
    """Chances in proportion to `rates`, but at most 1, that sum to about `count`."""
    rates = rates + 1e-30
    some = rates[:: 1 + len(rates) // _MANY]
    wanted = count * len(some) / len(rates)
    scale = wanted / some.sum(dtype=float)
    while (sure := some >= 1 / scale).any() and not sure.all():
        better = (wanted - np.count_nonzero(sure)) / some[~sure].sum(dtype=float)
        if better <= 1.001 * scale:
            break
        scale = better
    return np.minimum(rates * scale, 1)


def _patches(
    fit: Completion | None, ends: tuple[Indices, Indices], shape: Shape, count: int
) -> list[Indices]:
    """Groups neighbouring cells, about one draw to each, unless order is known not to matter."""
    down, across = fit.posterior.reach if fit and fit.posterior else (1.0, 1.0)
    if not (down or across):
        return []
    area = shape[0] * shape[1] / count
    height = max(min(math.sqrt(area * down / across) if across else area, area, shape[0]), 1)
    width = max(area / height, 1)
    rows, cols = (
        (lines / size).astype(np.int64) for lines, size in zip(ends, (height, width), strict=True)
    )
    return [rows * math.ceil(shape[1] / width) + cols]


def _draw(odds: Floats, groupings: list[Indices], count: int, rng: np.random.Generator) -> Indices:
    """A sample with about these chances, in which each group gets close to its expected number."""
    listed = np.flatnonzero(rng.random(len(odds)) < _SHORTLIST * odds)
    listed = listed if len(listed) >= count else np.arange(len(odds))
    quotas = [np.bincount(groups, odds) for groups in groupings]
    groupings, odds = [x[listed] for x in groupings], np.maximum(odds[listed], 1 / _SHORTLIST)
    rates = -np.log1p(-np.minimum(odds, 1 - 1e-9))
    drawn: list[Indices] = []
    rounds = _MOST_ROUNDS if count < _MANY else 2
    while count:
        size = count if len(drawn) == rounds - 1 else math.ceil(count / min(rounds, _ROUND_PARTS))
        speeds, left = rates.copy(), np.minimum(rates, odds)
        for groups, quota in zip(groupings, quotas, strict=True):
            offered = np.bincount(groups, left, len(quota))
            speeds *= ((np.maximum(quota, 0) + 1e-3) / (offered + 1e-3))[groups]
        first = np.argpartition(-speeds / rng.standard_exponential(len(rates)), size - 1)[:size]
        drawn.append(first)
        rates[first], count = 0, count - size
        for groups, quota in zip(groupings, quotas, strict=True):
            quota -= np.bincount(groups[first], minlength=len(quota))
    return listed[np.concatenate(drawn)]
