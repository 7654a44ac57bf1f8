"""The tolerance, and the bounds on repeated cells and on identical values."""

import math

import malocate as ma
import numpy as np
import pytest
from malocate.confidence.tolerance import CONTENT, missed_share, tolerance
from scipy import stats


def constant_fit(shape, value=0.0, **fields):
    return ma.Completion(np.zeros((shape[0], 0)), np.zeros((shape[1], 0)), value, **fields)


def in_a_row(values):
    return ma.Observations(np.zeros(len(values), int), range(len(values)), values, (1, len(values)))


@pytest.mark.parametrize("draws", [10, 28, 29, 100, 450])
@pytest.mark.parametrize("risk", [0.05, 0.00225])
@pytest.mark.parametrize("population", [math.inf, 7, 300, 10**9])
def test_tolerance_is_the_least_order_statistic_that_is_safe(draws, risk, population):
    ranks = np.arange(1, draws + 1)
    if math.isinf(population):
        risks = stats.beta.cdf(CONTENT, ranks, draws - ranks + 1)
    elif population > 1000:
        risks = stats.binom.sf(ranks - 1, draws, CONTENT)
    else:
        too_few = math.ceil(CONTENT * population) - 1
        risks = stats.betabinom.cdf(too_few, population, ranks, draws - ranks + 1)
    found = tolerance(constant_fit((1, draws)), in_a_row(-ranks), risk, population=population)
    assert found == min(ranks[risks <= risk], default=math.inf)


def test_tolerance_holds_at_its_risk_whatever_goes_unanswered():
    rng = np.random.default_rng(0)
    failures = 0
    for _ in range(400):
        values = rng.standard_cauchy(150)
        values[np.abs(values) > 30] = np.nan
        bound = ma.estimate_error(constant_fit((1, 150)), in_a_row(values), confidence=0.8)
        failures += bound.tolerance < stats.cauchy.ppf(0.95)
    assert 0.1 < failures / 400 < 0.23


def test_missed_share_is_the_rule_of_three():
    assert missed_share(300, 0.95) == pytest.approx(3 / 300, rel=0.01)
    bound = ma.estimate_error(constant_fit((1, 59)), in_a_row(np.arange(59.0)))
    assert (1 - bound.missed_share) ** 59 == pytest.approx(0.05)


@pytest.mark.parametrize("uniform", [False, True])
def test_repeats_of_a_cell_are_one_draw(uniform):
    rng = np.random.default_rng(1)
    truth = np.where(rng.random((30, 30)) < 0.05, 0.95, 0.05)
    fit, error = constant_fit(truth.shape, 0.05), np.mean((truth - 0.05) ** 2)
    for _ in range(30):
        rows, cols = np.divmod(rng.choice(truth.size, 18, replace=False).repeat(50), 30)
        values = truth[rows, cols] + rng.uniform(-0.05, 0.05, len(rows))
        held_out = ma.Observations(rows, cols, values, truth.shape)
        bound = ma.estimate_error(fit, held_out, value_range=(0, 1), uniform=uniform)
        assert bound.guaranteed >= error
        assert bound.tolerance == math.inf
        assert bound.missed_share > 0.1


@pytest.mark.parametrize("value", [0.0, 0.3])
@pytest.mark.parametrize("with_training", [False, True])
def test_identical_values_bound_nothing(value, with_training):
    held_out = in_a_row(np.full(200, value))
    training = held_out[:100] if with_training else None
    bound = ma.estimate_error(constant_fit((1, 200), value), held_out, training)
    assert bound.upper == bound.tolerance == math.inf


def test_rare_events_do_not_stop_a_run():
    for seed in range(4):
        truth = (np.random.default_rng(seed).random((60, 60)) < 0.005) * 1.0
        outcome = ma.allocate(
            [ma.Market("a", truth.shape)],
            lambda name, rows, cols, truth=truth: truth[rows, cols],
            budget=600,
            target_error=1e-3,
            method="fast",
            random_state=seed,
        )["a"]
        assert outcome.error.upper > 1e-3
        assert outcome.samples == 600
