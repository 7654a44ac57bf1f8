"""Completing new rows against fitted factors."""

from dataclasses import replace

import numpy as np

from .._native import core
from .._types import Floats
from ..data.observations import Observations
from .uncertainty import Uncertainty


def fold_rows(
    data: Observations,
    factors: tuple[Floats, Floats],
    offset: float,
    uncertainty: Uncertainty,
    n_threads: int,
) -> tuple[Floats, Uncertainty]:
    """The posterior of each row of `data`, as one more draw from the fitted rows' population."""
    left, right = factors
    cols = data.cols
    noise = np.maximum(uncertainty.col_noise + uncertainty.col_doubt, np.finfo(float).tiny)
    deviations = np.sqrt(noise)
    whitened = right / deviations[:, None]
    mean = left.mean(axis=0)
    root = _prior_root(left - mean, uncertainty.density * whitened.T @ whitened)

    surprises = (data.values - (offset + right @ mean)[cols]) / deviations[cols]
    loadings = right @ root
    coefficients, doubts = core.regress_rows(
        Observations(data.rows, cols, surprises, data.shape),
        whitened @ root,
        loadings.T @ loadings / len(right),
        n_threads,
    )
    return mean + coefficients @ root.T, replace(
        uncertainty, row_noise=np.ones(len(doubts)), row_doubt=doubts
    )


def _prior_root(deviations: Floats, precision: Floats) -> Floats:
    """A square root of the covariance of the true rows, of which `deviations` are shrunk estimates.

    In the basis that whitens a typical row's `precision`, a prior variance c leaves estimates of
    variance s = c² / (1 + c), so c / s = (1 + √(1 + 4 / s)) / 2.
    """
    variances, axes = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    root = axes * np.sqrt(variances.clip(0))
    strengths, rotation = np.linalg.eigh(root.T @ precision @ root)
    real = strengths > 1e-9
    return root @ rotation[:, real] * np.sqrt((1 + np.sqrt(1 + 4 / strengths[real])) / 2)
