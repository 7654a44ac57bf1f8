import math

import malocate as ma
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from malocate.confidence.margins import margin
from malocate.confidence.published import published_bound
from malocate.simulation import bernoulli_sample, low_rank_matrix, trace_regression_sample


def as_fit(table, **fields):
    return ma.Completion(table, np.eye(table.shape[1]), **fields)


def ratings_matrix(side, rank, rng):
    return np.clip(3 + 0.8 * low_rank_matrix((side, side), rank, random_state=rng), 1, 5)


def ratings(truth, count, rng):
    rows, cols = rng.integers(len(truth), size=(2, count))
    values = 1.0 + rng.binomial(4, (truth[rows, cols] - 1) / 4)
    return ma.Observations(rows, cols, values, truth.shape)


def with_values(data, values):
    return ma.Observations(data.rows, data.cols, values, data.shape)


@pytest.fixture
def case():
    """A truth, and a fit whose error is known."""
    truth = low_rank_matrix((40, 40), 2, random_state=0)
    table = truth + np.random.default_rng(1).normal(0, 0.3, truth.shape)
    return truth, as_fit(table), np.mean((table - truth) ** 2)


def test_estimate_is_unbiased_and_upper_covers(case):
    truth, fit, error = case
    rng = np.random.default_rng(2)
    bounds = []
    for _ in range(300):
        held_out, training = (
            trace_regression_sample(truth, n, 0.3, random_state=rng) for n in (400, 1500)
        )
        bounds.append(ma.estimate_error(fit, held_out, training, uniform=True))
    estimates = [bound.estimate for bound in bounds]
    assert np.mean(estimates) == pytest.approx(error, rel=0.03)
    assert np.median([x.standard_error for x in bounds]) == pytest.approx(
        np.std(estimates), rel=0.2
    )
    assert np.mean([bound.upper >= error for bound in bounds]) >= 0.93
    assert np.median([bound.upper for bound in bounds]) < 1.5 * error
    assert {(x.includes_noise, x.scope, x.guaranteed) for x in bounds} == {
        (False, "matrix", math.inf)
    }


def test_without_repeats_the_bound_includes_the_noise_and_says_so(case):
    truth, fit, error = case
    held_out = bernoulli_sample(truth, 0.9, 0.5, random_state=0)
    bound = ma.estimate_error(fit, held_out)
    assert bound.includes_noise
    assert bound.estimate == pytest.approx(error + 0.25, rel=0.15)
    assert bound.scope == "observed"
    assert "noise included" in str(bound)

    known = ma.estimate_error(fit, held_out, noise_variance=0.25)
    assert not known.includes_noise
    assert known.estimate == pytest.approx(bound.estimate - 0.25)


def test_copies_are_not_independent_repeats(case):
    truth, fit, _ = case
    once = bernoulli_sample(truth, 0.3, 0.5, random_state=0)
    assert ma.estimate_error(fit, once[np.tile(np.arange(len(once)), 2)]).includes_noise


@pytest.mark.parametrize("uniform", [True, False])
def test_repeats_of_the_noisiest_cells_do_not_hide_the_error(case, uniform):
    truth, fit, error = case
    rng = np.random.default_rng(3)
    deviations = np.where(np.arange(40) < 4, 1.0, 0.05)

    def observe(rows):
        cols = rng.integers(40, size=len(rows))
        values = rng.normal(truth[rows, cols], deviations[rows]).clip(-9, 9)
        return ma.Observations(rows, cols, values, truth.shape)

    held_out, training = observe(rng.integers(40, size=1500)), observe(rng.integers(4, size=3000))
    bound = ma.estimate_error(fit, held_out, training, (-9, 9), uniform=uniform)
    assert bound.upper >= error
    assert bound.guaranteed >= error


def test_guarantee_is_close_on_ratings():
    excesses = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        truth = ratings_matrix(200, 10, rng)
        training, held_out = ratings(truth, 12_000, rng), ratings(truth, 4_000, rng)
        fit = ma.complete(training, "sqrt_lasso", (1, 5))
        bound = ma.estimate_error(fit, held_out, training, (1, 5), uniform=True)
        excesses.append(bound.guaranteed - np.mean((fit.to_dense() - truth) ** 2))
    assert 0 < np.median(excesses) <= 0.15


def test_guarantee_holds_at_its_stated_risk_where_it_is_tight():
    """At 50% confidence the bound is close enough to the error to fail, as it should at times."""
    rng = np.random.default_rng(4)
    truth = ratings_matrix(60, 2, rng)
    failures = 0
    for _ in range(200):
        training = ratings(truth, 1500, rng)
        table = np.full(truth.shape, 3.0)
        table[training.rows, training.cols] = training.values  # overfitted on purpose
        held_out = ratings(truth, 500, rng)
        bound = ma.estimate_error(as_fit(table), held_out, training, (1, 5), None, True, 0.5)
        failures += bound.guaranteed < np.mean((table - truth) ** 2)
    assert 0 < failures < 100


def test_guarantee_survives_non_response_that_hides_the_error():
    rng = np.random.default_rng(5)
    truth = np.where(rng.random((50, 50)) < 0.2, 1.0, 4.0)
    fit = as_fit(np.full(truth.shape, 4.0))
    asked = trace_regression_sample(truth, 2000, random_state=rng)
    held_out = with_values(asked, np.where(asked.values < 2, np.nan, asked.values))
    bound = ma.estimate_error(fit, held_out, value_range=(1, 5), uniform=True)
    error = np.mean((truth - 4) ** 2)
    assert bound.estimate == 0
    assert error <= bound.guaranteed < 1.25 * error


def test_guarantee_counts_predictions_outside_the_range():
    table = np.zeros((30, 30))
    table[7, 7] = 300
    held_out = ma.Observations(np.zeros(500, int), np.zeros(500, int), np.zeros(500), table.shape)
    bound = ma.estimate_error(as_fit(table), held_out, value_range=(0, 1), uniform=True)
    assert bound.guaranteed >= np.mean(table**2)


@given(st.sampled_from([1e-30, 1e-3, 7.0, 1e30]), st.floats(-100, 100))
def test_bounds_follow_the_scale_of_the_data(scale, shift):
    truth = low_rank_matrix((12, 12), 2, random_state=0)
    samples = [trace_regression_sample(truth, 200, 0.2, random_state=seed) for seed in (1, 2)]

    def bound(scale, shift):
        fit = as_fit((0.8 * truth + shift) * scale)
        moved = (with_values(x, (x.values + shift) * scale) for x in samples)
        limits = (shift - 9) * scale, (shift + 9) * scale
        found = ma.estimate_error(fit, *moved, limits, uniform=True)
        return np.array([found.estimate, found.upper, found.guaranteed]) / scale**2

    np.testing.assert_allclose(bound(scale, shift), bound(1, 0), rtol=1e-6)


def test_margin_matches_the_bayesian_bootstrap():
    rng = np.random.default_rng(6)
    sample = rng.chisquare(1, 80)
    means = rng.dirichlet(np.ones(81), 40_000) @ np.append(sample, 20)
    expected = np.quantile(means, 0.95) - sample.mean()
    assert margin(sample, 20, 1.6449) == pytest.approx(expected, rel=0.03)


def test_published_bound_is_the_formula(case):
    truth, fit, _ = case
    data = trace_regression_sample(truth, 900, 0.3, random_state=0)
    waiting, products = {}, []
    for row, col, value in zip(data.rows, data.cols, data.values, strict=True):
        residual = value - fit.predict(row, col)
        if (row, col) in waiting:
            products.append(waiting.pop((row, col)) * residual)
        else:
            waiting[row, col] = residual
    bound = published_bound(fit, data, (-4, 8))
    assert bound.estimate == pytest.approx(np.mean(products))
    assert bound.upper == pytest.approx(
        np.mean(products) + 8 * 36 * math.sqrt(math.log(40) / len(products))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value_range": (0, 1)}, "held_out holds .* outside value_range"),
        ({"confidence": 95}, "confidence"),
        ({"noise_variance": -1}, "noise_variance"),
        ({"training": np.zeros((3, 3))}, "training has shape"),
        ({"held_out": np.full((40, 40), np.nan)}, "held_out has no observations"),
    ],
)
def test_bad_input_is_named(case, options, message):
    truth, fit, _ = case
    with pytest.raises(ValueError, match=message):
        ma.estimate_error(fit, **{"held_out": truth} | options)


@pytest.mark.parametrize("method", ["fast", "sqrt_lasso"])
def test_spikes_that_only_the_training_cells_show_are_covered(method):
    """Every cell is measured 20 times, so a fit can return the spikes that it has seen."""
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = np.where(rng.random((30, 30)) < 0.03, 0.95, 0.05)
        cells = rng.permutation(truth.size)
        rows, cols = np.divmod(cells[:360].repeat(20), 30)
        data = ma.Observations(rows, cols, rng.normal(truth[rows, cols], 0.01), truth.shape)
        fit = ma.complete(data[360:], method, (0, 1))
        error = np.mean((fit.to_dense() - truth).ravel()[cells[360:]] ** 2)
        covered.append(ma.estimate_error(fit, data[:360], data[360:], (0, 1)).upper >= error)
    assert sum(covered) >= 17


@pytest.mark.parametrize("repeatable", [False, True])
def test_spikes_do_not_prove_a_target(repeatable):
    """The spikes alone make an error of 0.25, and a few dozen held-out cells often miss them."""
    covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        truth = low_rank_matrix((60, 60), 2, random_state=rng) + 5 * (rng.random((60, 60)) < 0.01)
        outcome = ma.allocate(
            [ma.Market("a", truth.shape, repeatable=repeatable)],
            lambda name, i, j, x=truth, rng=rng: rng.normal(x[i, j], 0.1 * repeatable),
            1000,
            target_error=0.1,
            method="fast",
            random_state=seed,
        )["a"]
        covered.append(outcome.error.upper >= np.mean((outcome.completion.to_dense() - truth) ** 2))
    assert sum(covered) >= 5


def test_an_overstated_noise_variance_does_not_hide_the_error():
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        truth = 1 / (1 + np.exp(-4 * low_rank_matrix((60, 60), 4, random_state=rng)))
        outcome = ma.allocate(
            [ma.Market("a", truth.shape, (0, 1), noise_variance=0.25)],
            lambda name, i, j, x=truth, rng=rng: 1.0 * (rng.random(len(i)) < x[i, j]),
            1500,
            method="fast",
            waves=2,
            random_state=seed,
        )["a"]
        error = np.mean((outcome.completion.to_dense() - truth) ** 2)
        assert outcome.error.guaranteed >= error
        covered.append(outcome.error.upper >= error)
    assert sum(covered) >= 7


def test_upper_is_tight_where_a_few_rows_are_noisy():
    rng, margins = np.random.default_rng(7), []
    deviations = np.where(np.arange(60) % 5, 0.1, 0.6)
    for _ in range(20):
        truth = low_rank_matrix((60, 60), 2, random_state=rng)
        data = trace_regression_sample(truth, 2150, random_state=rng)
        data = with_values(data, rng.normal(data.values, deviations[data.rows]))
        fit = ma.complete(data[150:], "fast")
        bound = ma.estimate_error(fit, data[:150], data[150:], uniform=True)
        margins.append(bound.upper - np.mean((fit.to_dense() - truth) ** 2))
    assert np.quantile(margins, 0.1) >= 0
    assert np.median(margins) < np.mean(deviations**2) / 2
