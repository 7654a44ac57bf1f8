"""Symmetric matrices are fitted as ordinary ones with every observation mirrored."""

import numpy as np

from .._types import Indices
from ..data.observations import Observations


def cell_keys(data: Observations, symmetric: bool) -> Indices:
    """Each observation's `row * n_cols + col`; in the upper triangle if `symmetric`."""
    rows, cols = data.rows, data.cols
    if symmetric:
        rows, cols = np.minimum(rows, cols), np.maximum(rows, cols)
    return rows * data.shape[1] + cols


def mirrored(data: Observations) -> Observations:
    apart = data.rows != data.cols
    return Observations(
        np.append(data.rows, data.cols[apart]),
        np.append(data.cols, data.rows[apart]),
        np.append(data.values, data.values[apart]),
        data.shape,
    )
