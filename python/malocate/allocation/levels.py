"""Sharing an amount out so that whoever has least is served first."""

import numpy as np

from .._types import Floats, Indices


def top_ups(held: Floats, amount: float, room: Floats) -> Floats:
    """Raises the lowest holdings to one level, each by at most its room, using up `amount`."""
    room = np.minimum(room, amount)
    levels = np.concatenate([held, held + room])
    order = np.argsort(levels, kind="stable")
    rising = np.cumsum(np.where(order < len(held), 1, -1))[:-1]
    used = np.concatenate([[0], np.cumsum(rising * np.diff(levels[order]))])
    return np.clip(np.interp(amount, used, levels[order]) - held, 0, room)


def level_up(
    held: Indices, amount: int, room: Indices | None = None, *, rng: np.random.Generator | None
) -> Indices:
    """`top_ups` in whole numbers. `rng` draws who gets the remainder; without it, nobody does."""
    limit = np.full(len(held), amount) if room is None else room
    exact = top_ups(held.astype(float), amount, limit.astype(float))
    whole = np.floor(exact + 1e-9).astype(np.int64)
    if rng is not None:
        whole[rng.permutation(np.flatnonzero(exact > whole))[: amount - whole.sum()]] += 1
    return whole
