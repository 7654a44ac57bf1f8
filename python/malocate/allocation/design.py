"""Which cells of a market to ask for."""

import numpy as np

from .._types import Indices
from ..data.cells import CellSpace, distinct, positions_in
from ..data.market import Market
from .levels import level_up

# Matching stops when this share of the cells is left, or after this many shuffles. The rest are
# drawn uniformly, which costs less accuracy than the shuffles would cost time.
_UNMATCHED_SHARE = 0.03
_MOST_SHUFFLES = 12


def for_training(
    market: Market, taken: Indices, count: int, is_balanced: bool, rng: np.random.Generator
) -> Indices:
    """Cells to learn from, by the design that the settings and the market call for."""
    if is_balanced:
        return balanced(market.cells, taken, count, rng)
    if market.repeatable:
        return uniform(market.cells, count, rng)
    return unseen(market.cells, taken, count, rng)


def uniform(space: CellSpace, count: int, rng: np.random.Generator) -> Indices:
    """Independent uniform draws, with replacement."""
    return rng.integers(space.count, size=count)


def unseen(space: CellSpace, taken: Indices, count: int, rng: np.random.Generator) -> Indices:
    """A uniform sample without replacement of the cells not taken."""
    taken = distinct(taken)
    ranks = rng.choice(space.count - len(taken), count, replace=False)
    return ranks + np.searchsorted(taken - np.arange(len(taken)), ranks, side="right")


def balanced(space: CellSpace, taken: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Cells that even out the rows and columns. None is repeated until all have been taken."""
    if len(taken) + count <= space.count:
        return _match_lines(space, distinct(taken), count, rng)
    visits = np.bincount(taken, minlength=space.count)
    full_rounds = level_up(visits, count, rng=None)
    visits += full_rounds
    rest = _match_lines(
        space, np.flatnonzero(visits > visits.min()), count - int(full_rounds.sum()), rng
    )
    return np.concatenate([np.repeat(np.arange(space.count), full_rounds), rest])


def _match_lines(space: CellSpace, taken: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Gives each row and column a quota, then pairs their slots at random, retrying clashes."""
    rows, cols = _slots(space, taken, count, rng)
    chosen = []
    for _ in range(_MOST_SHUFFLES):
        if len(rows) <= _UNMATCHED_SHARE * count:
            break
        rng.shuffle(cols)
        cells = space.number(rows, cols)
        order = cells.argsort(kind="stable")
        cells, rows, cols = cells[order], rows[order], cols[order]
        free = (cells > np.append(-1, cells[:-1])) & (positions_in(taken, cells) < 0)
        chosen.append(cells[free])
        taken = np.sort(np.concatenate([taken, cells[free]]))
        rows, cols = rows[~free], cols[~free]
    count -= sum(map(len, chosen))
    if not count or space.even:
        return np.concatenate([*chosen, unseen(space, taken, count, rng)])
    return np.concatenate([*chosen, _neediest(space, taken, rows, cols, count, rng)])


def _neediest(
    space: CellSpace,
    taken: Indices,
    row_slots: Indices,
    col_slots: Indices,
    count: int,
    rng: np.random.Generator,
) -> Indices:
    """Free cells, favouring those whose lines have many slots to fill and few cells to do it with.

    Random pairing seldom hits the few cells that a ragged mask leaves in a short line.
    """
    free = np.delete(np.arange(space.count), taken)
    rows, cols = space.locate(free)
    if space.symmetric:
        row_slots = col_slots = np.concatenate([row_slots, col_slots])
    need = np.full(len(free), 1e-9)
    for lines, slots, side in zip((rows, cols), (row_slots, col_slots), space.shape, strict=True):
        need += np.bincount(slots, minlength=side)[lines] / np.bincount(lines)[lines]
    return free[np.argpartition(rng.random(len(free)) / need**4, count - 1)[:count]]


def _slots(
    space: CellSpace, taken: Indices, count: int, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    def slots(lines: Indices, sizes: Indices, total: int) -> Indices:
        filled = np.bincount(lines, minlength=len(sizes))
        quotas = level_up(filled, total, room=np.maximum(sizes - filled, 0), rng=rng)
        return np.repeat(np.arange(len(sizes)), quotas)

    rows, cols = space.locate(taken)
    row_sizes, col_sizes = space.line_sizes
    if not space.symmetric:
        return slots(rows, row_sizes, count), slots(cols, col_sizes, count)
    ends = rng.permutation(slots(np.concatenate([rows, cols]), row_sizes, 2 * count))
    half = len(ends) // 2
    return ends[:half], ends[half : 2 * half]
