"""What one would do without a model: plain means of the answers."""

import numpy as np

from .._types import Floats, Indices
from ..data.market import Market
from ..data.observations import Observations
from ..model.symmetry import mirrored


def answers_of(market: Market, data: Observations) -> Observations:
    """`data`, in which a symmetric market's answer counts for the lines at both its ends."""
    return mirrored(data) if market.symmetric else data


def plain_means(data: Observations, side: int) -> Floats:
    """The mean answer of each row (side 0) or column (side 1); NaN where it has none."""
    return _averaged(data, side, data.values)


def centred_means(data: Observations, side: int) -> Floats:
    """Plain means that allow for where each line was measured, as site-centred yields do."""
    across = _filled(plain_means(data, 1 - side))
    return _averaged(data, side, data.values - across[_lines(data, 1 - side)]) + across.mean()


def plain_predictions(data: Observations, rows: Indices, cols: Indices) -> dict[str, Floats]:
    """Three guesses at the given cells, which are broadcast."""
    by_row, by_col = (_filled(plain_means(data, side)) for side in (0, 1))
    rows, cols = np.broadcast_arrays(rows, cols)
    both = _filled(centred_means(data, 0))[rows] + by_col[cols] - by_col.mean()
    return {"row means": by_row[rows], "column means": by_col[cols], "row and column means": both}


def _lines(data: Observations, side: int) -> Indices:
    return data.cols if side else data.rows


def _averaged(data: Observations, side: int, values: Floats) -> Floats:
    lines, size = _lines(data, side), data.shape[side]
    with np.errstate(invalid="ignore"):
        return np.bincount(lines, values, size) / np.bincount(lines, minlength=size)


def _filled(means: Floats) -> Floats:
    """With the mean of the others for a line that has no answer."""
    known = ~np.isnan(means)
    return np.where(known, means, means[known].mean() if known.any() else 0.0)
