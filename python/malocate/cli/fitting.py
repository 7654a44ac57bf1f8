"""Fitting tables, with some of their cells held out to judge the fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import Completion, Market, Observations, complete_jointly
from ..data.sharing import connected_groups

# Fewer held-out cells than this say next to nothing, and so small a table needs them all.
FEWEST_HELD_OUT = 10


@dataclass(frozen=True)
class Split:
    training: Observations
    held_out: Observations
    #: How many cells are held out, each with all its repeats.
    cells: int


def hold_out(data: Observations, symmetric: bool, share: float | None, seed: int) -> Split:
    """Whole cells, so that the error is that of cells with no observation, like those filled in."""
    ends = np.sort([data.rows, data.cols], axis=0) if symmetric else (data.rows, data.cols)
    cells, first, cell_of = np.unique(
        np.ravel_multi_index(tuple(ends), data.shape), return_index=True, return_inverse=True
    )
    if share is None:
        count = int(min(0.05 * len(cells), 5 * math.sqrt(len(cells))))
        count *= count >= FEWEST_HELD_OUT
    else:
        count = min(math.ceil(share * len(cells)), max(len(cells) - 1, 0))
    chosen = np.zeros(len(cells), bool)
    chosen[np.random.default_rng(seed).choice(len(cells), count, replace=False)] = True
    # A mirrored copy is no second measurement, and must not pass for one without noise.
    held_out = data[first[chosen]] if symmetric else data[chosen[cell_of]]
    return Split(data[~chosen[cell_of]], held_out, count)


def fit_markets(
    markets: Sequence[Market], data: Mapping[str, Observations], *, share: bool, **options: Any
) -> dict[str, Completion]:
    """The fit of every market that has values, or that shares lines with one that has."""
    share = share and options.get("method") != "sqrt_lasso"
    alone = [[k] for k in range(len(markets))]
    fits: dict[str, Completion] = {}
    for group in connected_groups([market.axes for market in markets]) if share else alone:
        members = [markets[k] for k in group]
        if seen := {x.name: data[x.name] for x in members if len(data[x.name])}:
            fits |= complete_jointly(seen, members, **options)
    return fits
