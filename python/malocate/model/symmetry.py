"""Symmetric matrices are fitted as ordinary ones with every observation mirrored."""

from dataclasses import replace

import numpy as np

from .._types import Indices
from ..data.observations import Observations
from .completion import Completion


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


def symmetrised(fit: Completion) -> Completion:
    """The average of a fit to mirrored data and its transpose."""
    basis, triangle = np.linalg.qr(np.hstack(fit.factors))
    core = triangle[:, : fit.rank] @ triangle[:, fit.rank :].T
    values, vectors = np.linalg.eigh((core + core.T) / 2)
    # Averaging doubles the rank, with components that only record how the two factors disagree.
    weakest = np.linalg.svd(core, compute_uv=False)[: fit.rank].min(initial=np.inf)
    order = np.argsort(-np.abs(values))[: np.count_nonzero(np.abs(values) > weakest / 4)]
    left = basis @ vectors[:, order] * np.sqrt(np.abs(values[order]))
    return replace(
        fit,
        left=left,
        right=left * np.sign(values[order]),
        symmetric=True,
        degrees_of_freedom=fit.degrees_of_freedom and fit.degrees_of_freedom / 2,
    )
