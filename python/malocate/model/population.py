"""The population that a matrix's rows come from, against which new rows are completed."""

from typing import NamedTuple

import numpy as np

from .._native import core
from .._types import Floats
from ..data.observations import Observations
from .likelihood import Likelihood, truncated_moments

#: Newton's steps for the probit link, whose log likelihood is close to a parabola.
_NEWTON_STEPS = 4


class Population(NamedTuple):
    """A row's latent values are `intercepts + loadings @ z`, for a standard normal z."""

    intercepts: Floats
    loadings: Floats
    #: For each column: the variance that not knowing it adds, and that of its noise.
    doubts: Floats
    noises: Floats

    @classmethod
    def of(
        cls, intercepts: Floats, basis: Floats, covariance: Floats, doubts: Floats, noises: Floats
    ) -> Population:
        """From the `covariance` of the rows' coefficients in `basis`."""
        variances, axes = np.linalg.eigh(covariance)
        real = variances > 1e-14 * variances.max(initial=0)
        return cls(intercepts, basis @ (axes[:, real] * np.sqrt(variances[real])), doubts, noises)

    def fold_in(
        self, data: Observations, likelihood: Likelihood, n_threads: int
    ) -> tuple[Floats, Floats]:
        """Each row's expected z, and its doubt as a share of the columns' variances."""
        design = self._design
        surprises, weights = self._working(data, likelihood, n_threads)
        metric = design.T @ design / len(design)
        return core.regress_rows(surprises, design, metric, n_threads, weights)

    def spectrum(self) -> tuple[Floats, Floats]:
        """Each principal direction's ratio of signal to noise in a cell, largest first, and those
        directions of z as columns."""
        design = self._design
        signals, directions = np.linalg.eigh(design.T @ design / len(design))
        return signals[::-1], directions[:, ::-1]

    @property
    def variances(self) -> Floats:
        return np.maximum(self.doubts + self.noises, np.finfo(float).tiny)

    @property
    def _design(self) -> Floats:
        return self.loadings / np.sqrt(self.variances)[:, None]

    def _working(
        self, data: Observations, likelihood: Likelihood, n_threads: int
    ) -> tuple[Observations, Floats]:
        """Standardised observations and weights whose normal likelihood stands for the real one."""
        centres, deviations = self.intercepts[data.cols], np.sqrt(self.variances)[data.cols]

        def at_cells(values: Floats) -> Observations:
            return Observations(data.rows, data.cols, values, data.shape)

        if likelihood.link != "probit":
            return at_cells((likelihood.latent(data) - centres) / deviations), np.empty(0)
        low, high = ((end - centres) / deviations for end in likelihood.bounds(data))
        design, fitted = self._design, np.zeros(len(data))
        no_metric = np.zeros((design.shape[1],) * 2)
        for steps_left in reversed(range(_NEWTON_STEPS)):
            slopes, variances, _ = truncated_moments(low - fitted, high - fitted)
            weights = np.maximum(1 - variances, 1e-3)
            working = at_cells(fitted + slopes / weights)
            if steps_left:
                means, _ = core.regress_rows(working, design, no_metric, n_threads, weights)
                fitted = core.predict_cells(means, design, data.rows, data.cols)
        return working, weights
