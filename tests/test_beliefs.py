"""A new row's beliefs, against exact answers."""

import numpy as np
import pytest
from malocate import Observations
from malocate.model.beliefs import _kinds, row_beliefs
from malocate.model.likelihood import Likelihood
from malocate.model.population import Population
from scipy import special, stats

COLS = 40
PROBIT = Likelihood("binary", "probit", np.array([0, 1.0]), np.array([0, 1.0]), np.zeros((1, 1)))


@pytest.fixture
def population():
    rng = np.random.default_rng(0)
    loadings = rng.normal(0.3, 0.3, (COLS, 2))
    return Population(
        rng.normal(size=COLS), loadings, np.full(COLS, 0.05), rng.uniform(0.2, 1, COLS)
    )


def rows_of(table):
    rows, cols = np.nonzero(~np.isnan(table))
    return Observations(rows, cols, table[rows, cols], table.shape)


def test_members_are_conditional_normals(population):
    rng = np.random.default_rng(1)
    table = np.where(
        rng.random((4, COLS)) < [[0], [0.1], [0.5], [1]], rng.normal(size=(4, COLS)), np.nan
    )
    data = rows_of(table)
    beliefs = row_beliefs(population, Likelihood(), data, np.ones(4), members=True)
    prior = population.loadings @ population.loadings.T

    def given(row, seen):
        noisy = prior[np.ix_(seen, seen)] + np.diag(population.variances[seen])
        gains = np.linalg.solve(noisy, prior[seen])
        means = population.intercepts + (table[row] - population.intercepts)[seen] @ gains
        return np.array([means, np.diag(prior - prior[:, seen] @ gains)])

    for row in range(4):
        seen = data.cols[data.rows == row]
        np.testing.assert_allclose(
            np.array(beliefs.latent(np.arange(COLS)))[:, row], given(row, seen)
        )
        for col, left_out in zip(seen, beliefs.left_out.T[data.rows == row], strict=True):
            np.testing.assert_allclose(left_out, given(row, seen[seen != col])[:, col])


@pytest.mark.parametrize("likelihood", [Likelihood(), PROBIT], ids=["normal", "probit"])
def test_the_mixture_agrees_with_importance_sampling(population, likelihood, monkeypatch):
    shares = np.full(4, 0.25)
    monkeypatch.setattr("malocate.model.beliefs._shares", lambda evidence, prior: shares)
    rng = np.random.default_rng(2)
    values = population.intercepts[:10] + 1 + rng.normal(size=10)
    values = 1.0 * (values > 0) if likelihood is PROBIT else values
    beliefs = row_beliefs(
        population, likelihood, Observations([0] * 10, range(10), values, (1, COLS)), np.ones(1)
    )

    spread = population.intercepts.var() + np.sum(population.loadings**2) / COLS
    kinds, kind = (
        _kinds(population, spread + population.variances.mean()),
        rng.integers(4, size=200_000),
    )
    z = rng.normal(kinds.centres[kind], kinds.scales[kind])
    latent = (beliefs.intercepts + z @ beliefs.loadings.T)[:, :10]
    deviations = np.sqrt(population.variances[:10] + kinds.strays[kind, None])
    if likelihood is PROBIT:
        weights = special.ndtr((2 * values - 1) * latent / deviations).prod(axis=1)
    else:
        weights = stats.norm.pdf(values, latent, deviations).prod(axis=1)
    weights /= weights.sum()
    assert beliefs.membership[0] == pytest.approx(weights[kind == 0].sum(), abs=0.02)
    assert beliefs.strangeness[0] == pytest.approx(weights[kind == 3].sum(), abs=0.02)
    np.testing.assert_allclose(beliefs.means[0], weights @ z, atol=0.04)
    np.testing.assert_allclose(beliefs.covariances[0], np.cov(z.T, aweights=weights), atol=0.05)


def test_a_row_far_above_the_population_is_not_pulled_back(population):
    row = population.intercepts + 4
    table = np.where(np.arange(COLS) < 12, row, np.nan)[None]
    free, member = (
        row_beliefs(population, Likelihood(), rows_of(table), np.ones(1), members=members)
        for members in (False, True)
    )
    assert free.membership[0] < 1e-6
    assert free.latent(np.arange(COLS))[0].mean() == pytest.approx(row.mean(), abs=0.4)
    assert member.latent(np.arange(COLS))[0].mean() < row.mean() - 1
