"""Which rows a wave visits, in markets where each row can be asked only once."""

import math

import numpy as np

from .._types import Indices
from .availability import Availability
from .levels import level_up


def book_visits(
    wave: dict[Availability, int],
    left: float,
    spare: float,
    markets: int,
    most_cells: int | None,
    rng: np.random.Generator,
) -> dict[Availability, int]:
    """Rounds each `one_visit` market's cells to whole visits, and confines it to their rows.

    Of the budget `left`, no required cell has a claim on `spare`. A visit is cut short only by the
    end of the budget, or if the wave could hold nothing else.
    """
    costs = {available: count * available.market.cost for available, count in wave.items()}
    is_last = math.fsum(costs.values()) > left - max(x.market.cost for x in wave)
    booked = {x: count for x, count in wave.items() if not x.market.one_visit}
    spare -= sum(max(count - len(x.owed), 0) * x.market.cost for x, count in booked.items())
    visited = sorted((x for x in wave if x.market.one_visit), key=wave.__getitem__)
    for available in visited:
        cost, count = available.market.cost, wave[available]
        required, sizes = _sizes(available, left / cost / markets, int(spare / cost + 1e-9), rng)
        has_forms = available.market.row_limit is not None and not required.any()
        if count >= available.room or (is_last and not has_forms):
            # No later wave could visit the rows that are left out.
            free = max(count - int(required.sum()), 0)
            others = level_up(required, free, sizes - required, rng=rng)
            sizes = required + others
        rows = rng.permutation(np.flatnonzero(sizes))
        rows = rows[np.argsort(required[rows] == 0, kind="stable")]
        is_alone = available is visited[-1] and not any(booked.values())
        if is_alone and len(rows):
            count = min(max(count, int(sizes[rows[0]])), int(left / cost + 1e-9))
            count = min(count, most_cells or count)
            if count < required[rows[0]]:
                raise ValueError(
                    f"n is {most_cells}, but a visit to market {available.market.name!r} "
                    f"has {required[rows[0]]} required cells"
                )
        cut = np.clip(count - (np.cumsum(sizes[rows]) - sizes[rows]), 0, sizes[rows])
        may_be_short = is_last or (is_alone and not np.any(cut == sizes[rows]))
        goes = (cut == sizes[rows]) | (may_be_short & (cut >= np.maximum(required[rows], 1)))
        rows, others = rows[goes], (cut - required[rows])[goes]
        available.keep_rows(rows, others)
        booked[available] = int(cut[goes].sum())
        spare -= int(others.sum()) * cost
    return {available: booked[available] for available in wave}


def _sizes(
    available: Availability, share: float, spare: int, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Each row's required cells, and the size of its visit."""
    required, others = available.visit_sizes()
    if available.market.row_limit is None:
        each = math.ceil(share / max(int(np.count_nonzero(required + others)), 1))
        others = np.clip(each - required, 0, others)
    if required.any() and others[required > 0].sum() > spare:
        # These rows must all be visited, so they share what is spare.
        others = level_up(required, max(spare, 0), others * (required > 0), rng=rng)
    return required, required + others
