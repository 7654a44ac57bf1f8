"""Posteriors in the data's units, from a quick fit or from the sampler's summary."""

from functools import partial

import numpy as np

from .._types import Floats
from ..data.observations import Observations
from .calibration import FEWEST_CELLS, Calibration
from .low_rank import LowRank
from .population import Population
from .posterior import Posterior
from .sampling import Summary, sampled_mean
from .table import Table
from .units import Units
from .view import View, some_of

#: Compressing the mean of the draws may add this share to its error of estimation.
_COMPRESSION_LOSS = 0.003


def normal_posterior(table: Table, view: View) -> Posterior:
    """The quick fit's own posterior, calibrated on its leave-one-out errors."""
    found = view.found
    # Values that are all alike so far may yet differ, by about their size.
    noise = found.noise or 1 / (len(table.data) + 2)
    noises = found.noise_scales[0], noise * found.noise_scales[1]
    return _in_units(
        view,
        found.mean,
        LowRank.of_sum(*found.doubts),
        found.mean_doubts,
        noises,
        partial(_normal_population, view, noises[1]),
        partial(_left_out_calibration, view, some_of(table.data)),
    )


def sampled_posterior(view: View, summary: Summary, trust: float = 1.0) -> Posterior:
    """`trust` is the share of the components that a smooth field leaves in place."""
    mean, doubt = sampled_mean(summary)
    typical_doubt = min(float(np.median(doubts)) for doubts in summary.doubts)
    mean = mean.compressed(_COMPRESSION_LOSS * typical_doubt)
    noises = summary.noises[0], summary.noises[1]
    population = _sampled_population(view, summary, mean)
    calibration = partial(_few_cells_calibration, view) if _has_few_cells(view) else Calibration()
    return _in_units(
        view, mean.scaled(trust), doubt, summary.mean_doubts, noises, population, calibration
    )


def _has_few_cells(view: View) -> bool:
    return view.found.cells < FEWEST_CELLS and view.likelihood.link != "probit"


def _few_cells_calibration(view: View) -> Calibration:
    return Calibration.of_few(view.found.cells - view.found.freedom - 1)


def _left_out_calibration(view: View, data: Observations) -> Calibration:
    if not view.found.noise:
        return Calibration()
    if _has_few_cells(view):
        return _few_cells_calibration(view)
    scores = view.scores(data)
    errors, variances = view.found.errors(scores)
    return Calibration.of(
        errors, variances, None if view.found.textbook else scores.values - errors
    )


def _normal_population(view: View, noises: Floats) -> Population:
    found, (left, right, offset) = view.found, view.found.mean
    centre = left.mean(axis=0)
    covariance = (left - centre).T @ (left - centre) / len(left) + np.diag(found.spreads)
    population = Population.of(offset + right @ centre, right, covariance, found.doubts[1], noises)
    return _restored(population, view.units)


def _sampled_population(view: View, summary: Summary, mean: LowRank) -> Population:
    left, right, _ = mean
    basis = right / np.linalg.norm(right, axis=0)
    covariance, unexplained = np.zeros((basis.shape[1],) * 2), np.zeros(len(right))
    for draw_left, draw_right in summary.draws:
        centred = draw_left - draw_left.mean(axis=0)
        spread = centred.T @ centred / len(left) / len(summary.draws)
        inside = basis.T @ draw_right
        covariance += inside @ spread @ inside.T
        outside = draw_right - basis @ inside
        unexplained += np.einsum("jk,jk->j", outside @ spread, outside)
    # Rows and columns share a cell's doubt as they share the parameters.
    doubts = np.maximum(summary.doubts[1] * len(right) / (len(left) + len(right)), unexplained)
    noises = summary.noises[1] * summary.noises[0].mean()
    population = Population.of(right @ left.mean(axis=0), basis, covariance, doubts, noises)
    return _restored(population, view.units)


def _restored(population: Population, units: Units) -> Population:
    centres, scales = units.centres, units.scales
    if units.axis == 0:  # a new row's units are unknown, so it is taken for a typical one
        centres, scales = np.median(centres, keepdims=True), np.median(scales, keepdims=True)
    return Population(
        centres + scales * population.intercepts,
        scales[:, None] * population.loadings,
        scales**2 * population.doubts,
        scales**2 * population.noises,
    )


def _in_units(
    view: View,
    mean: LowRank,
    doubt: LowRank,
    mean_doubts: list[Floats],
    noises: tuple[Floats, Floats],
    population: Population | partial[Population],
    calibration: Calibration | partial[Calibration],
) -> Posterior:
    """The first four parts are in standard units."""
    rows, cols = (factor**2 for factor in view.units.factors())
    typical = rows.sum() / len(rows), cols.sum() / len(cols)
    return Posterior(
        view.likelihood,
        view.units.restore(mean),
        LowRank(doubt.left * rows[:, None], doubt.right * cols[:, None]),
        (mean_doubts[0] * rows * typical[1], mean_doubts[1] * cols * typical[0]),
        (noises[0] * rows, noises[1] * cols),
        population,
        calibration,
        view.units,
    )
