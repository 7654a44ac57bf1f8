import malocate as ma
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from malocate.data.observations import as_observations
from malocate.model import search
from skimage import data as pictures

BAYESIAN = ["auto", "fast"]
METHODS = [*BAYESIAN, "sqrt_lasso"]


def low_rank(shape, rank, seed=0, condition=1):
    rng = np.random.default_rng(seed)
    left = rng.normal(size=(shape[0], rank)) * np.geomspace(1, 1 / condition, rank)
    truth = left @ rng.normal(size=(rank, shape[1]))
    return truth / truth.std()


def draw(truth, count, noise=0.1, seed=1):
    rng = np.random.default_rng(seed)
    rows, cols = (rng.integers(side, size=count) for side in truth.shape)
    deviations = np.broadcast_to(noise, truth.shape)[rows, cols]
    values = truth[rows, cols] + deviations * rng.normal(size=count)
    return ma.Observations(rows, cols, values, truth.shape)


def error(fit, truth):
    return np.mean((fit.to_dense() - truth) ** 2)


def rmse(fit, test):
    return np.sqrt(np.mean((fit.predict(test.rows, test.cols) - test.values) ** 2))


def coverage(fit, test, confidence=0.9):
    low, high = fit.interval(test.rows, test.cols, confidence)
    return np.mean((low <= test.values) & (test.values <= high))


def split(data, share):
    order = np.random.default_rng(0).permutation(len(data))
    return data[order[: int(share * len(data))]], data[order[int(share * len(data)) :]]


def oracle_ridge_error(data, truth, rank, noise=0.1):
    """Ridge ALS that is told the rank and the noise, and starts from the truth."""
    counts, sums = np.zeros(truth.shape), np.zeros(truth.shape)
    np.add.at(counts, (data.rows, data.cols), 1)
    np.add.at(sums, (data.rows, data.cols), data.values)
    left, values, right = np.linalg.svd(truth, full_matrices=False)
    factors = [part[:, :rank] * np.sqrt(values[:rank]) for part in (left, right.T)]
    for side in (0, 1) * 15:
        other = factors[1 - side]
        ridge = np.diag(noise**2 / np.mean(factors[side] ** 2, axis=0))
        grams = np.tensordot(counts, other[:, :, None] * other[:, None], 1) + ridge
        factors[side] = np.linalg.solve(grams, (sums @ other)[..., None])[..., 0]
        counts, sums = counts.T, sums.T
    return np.mean((factors[0] @ factors[1].T - truth) ** 2)


@pytest.fixture(scope="module")
def picture():
    return split(as_observations(pictures.coins()[::2, ::2] / 255), 0.4)


@pytest.mark.parametrize(
    ("shape", "rank", "count"),
    [
        ((200, 200), 10, 6000),
        ((200, 200), 40, 30_000),
        ((1000, 40), 4, 15_000),
        ((30, 600), 3, 9000),
        ((30, 20), 2, 400),
    ],
)
def test_matches_ridge_regression_that_is_told_the_rank(shape, rank, count):
    truth = low_rank(shape, rank)
    data = draw(truth, count)
    fit = ma.complete(data)
    assert fit.converged
    assert fit.rank == rank
    assert error(fit, truth) < 1.15 * oracle_ridge_error(data, truth, rank)
    assert fit.noise_variance == pytest.approx(0.01, rel=0.2)
    assert fit.degrees_of_freedom == pytest.approx(rank * (sum(shape) - rank), rel=0.1)


@pytest.mark.parametrize(("rank", "count", "most"), [(10, 4000, 0.5), (40, 20_000, 0.09)])
def test_learns_from_barely_enough_samples(rank, count, most):
    truth = low_rank((200, 200), rank)
    assert error(ma.complete(draw(truth, count)), truth) < most


@pytest.mark.parametrize("condition", [1, 1000])
def test_recovers_noiseless_matrices(condition):
    truth = low_rank((100, 120), 5, condition=condition)
    fit = ma.complete(draw(truth, 4000, noise=0))
    assert fit.rank == 5
    assert error(fit, truth) < 1e-9


def test_finds_nothing_in_noise():
    truth = np.zeros((150, 150))
    fit = ma.complete(draw(truth, 6000, noise=1))
    assert error(fit, truth) < 0.02
    assert fit.noise_variance == pytest.approx(1, rel=0.15)


def test_offsets_count_as_components_only_where_they_add_to_the_rank():
    rng = np.random.default_rng(0)
    positive = rng.random((150, 3)) @ rng.random((3, 150))
    shifted = low_rank((150, 150), 3) + rng.normal(size=(150, 1)) + rng.normal(size=150) + 7
    assert ma.complete(draw(positive, 7000, noise=0.03)).rank == 3
    assert ma.complete(draw(shifted, 7000)).rank == 5


def test_repeats_average_the_noise_away():
    truth = low_rank((20, 20), 2)
    fit = ma.complete(draw(truth, 8000, noise=0.5))
    assert error(fit, truth) < 1.5 * 0.25 * 76 / 8000
    assert fit.noise_variance == pytest.approx(0.25, rel=0.2)


def test_resists_outliers():
    truth = low_rank((120, 120), 4)
    clean = draw(truth, 6000)
    wild = np.random.default_rng(2).normal(size=6000) * 3 * (np.arange(6000) % 50 == 0)
    data = ma.Observations(clean.rows, clean.cols, clean.values + wild, clean.shape)
    assert error(ma.complete(data), truth) < 3 * error(ma.complete(clean), truth)


def test_uses_which_cells_were_observed():
    # Quiet people have rated too few films to show their mood, unless being quiet shows it.
    rng = np.random.default_rng(0)
    quiet = np.arange(600) < 300
    seen = rng.random((600, 200)) < np.where(quiet, 0.02, 0.3)[:, None]
    noise = np.where(seen, 2 * rng.normal(size=seen.shape), np.nan)
    telling, unrelated = (
        np.mean((ma.complete(moods + noise, "fast").to_dense() - moods)[quiet] ** 2)
        for moods in (2.0 * quiet[:, None], 2.0 * rng.permutation(quiet)[:, None])
    )
    assert telling < 0.4 * unrelated


def test_keeps_a_component_that_the_pattern_gives_away():
    rng = np.random.default_rng(0)
    people, films = rng.choice([-1, 1], (400, 1)), rng.choice([-1, 1], 200)
    popularity = np.where(np.arange(200) < 100, 0.4, 0.1)
    seen = rng.random((400, 200)) < popularity * (1 + 0.7 * people * films)
    truth = people * rng.normal(size=200)
    table = np.where(seen, truth + 0.5 * rng.normal(size=truth.shape), np.nan)
    assert error(ma.complete(table, "fast"), truth) < 0.03


def test_auto_beats_the_other_methods_on_a_picture(picture):
    train, test = picture
    fits = {method: ma.complete(train, method, (0, 1)) for method in METHODS}
    assert rmse(fits["auto"], test) < min(rmse(fits[other], test) for other in METHODS[1:])
    assert coverage(fits["auto"], test) == pytest.approx(0.9, abs=0.02)
    assert coverage(fits["auto"], test, 0.5) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("method", BAYESIAN)
def test_intervals_cover_and_widen_where_less_is_known(method):
    truth = low_rank((120, 120), 3)
    noise = np.where(np.arange(120) < 60, 0.1, 0.4)
    data = draw(truth, 8000, noise)
    data = data[(data.rows > 1) | ((data.rows == 1) & (np.arange(8000) < 1200))]
    fit = ma.complete(data, method)
    assert coverage(fit, draw(truth, 8000, noise, seed=2)) == pytest.approx(0.9, abs=0.02)
    low, high = fit.interval(np.arange(120)[:, None], np.arange(120))
    widths = high - low
    assert widths[0].mean() > widths[1].mean() > widths[2:].mean()
    assert widths[2:, 60:].mean() > 1.3 * widths[2:, :60].mean()


def test_warm_starts_end_as_accurate_as_cold_ones():
    truth = low_rank((150, 150), 12)
    data, fit, ranks = draw(truth, 8000), None, []
    for count in (300, 2500, 5000, 8000):
        fit = ma.complete(data[:count], "fast", warm_start=fit)
        ranks.append(fit.rank)
    assert ranks[0] <= 2
    assert ranks[-1] == 12
    assert error(fit, truth) < 1.03 * error(ma.complete(data), truth)


@pytest.mark.parametrize("size", [1, 1e30])
def test_recovers_from_a_wrong_warm_start(size):
    truth = low_rank((80, 80), 3)
    rng = np.random.default_rng(5)
    wrong = ma.Completion(size * rng.normal(size=(80, 30)), rng.normal(size=(80, 30)))
    fit = ma.complete(draw(truth, 3000), warm_start=wrong)
    assert fit.rank == 3
    assert error(fit, truth) < 0.003


@pytest.mark.parametrize("method", METHODS)
def test_symmetric_matrices_share_their_cells(method):
    factor = np.random.default_rng(0).normal(size=(100, 4))
    truth = factor * [1, 1, 1, -1] @ factor.T / 2
    data = draw(truth, 1500)
    fit = ma.complete(data, method, symmetric=True)
    table = fit.to_dense()
    np.testing.assert_array_equal(table, table.T)
    np.testing.assert_array_equal(
        fit.predict(data.rows, data.cols), fit.predict(data.cols, data.rows)
    )
    assert error(fit, truth) < 0.6 * error(ma.complete(data, method), truth)
    assert method == "sqrt_lasso" or fit.rank == 4


@pytest.mark.parametrize("symmetric", [False, True])
def test_copies_of_a_measurement_do_not_leak_into_calibration(symmetric):
    rng = np.random.default_rng(0)
    noise = np.triu(rng.standard_t(3, (90, 90)))
    truth = noise + noise.T
    rows, cols = np.triu_indices(90, 1)
    train, test = split(ma.Observations(rows, cols, truth[rows, cols], (90, 90)), 0.5)
    copies = (train.cols, train.rows) if symmetric else (train.rows, train.cols)
    doubled = ma.Observations(
        np.r_[train.rows, copies[0]],
        np.r_[train.cols, copies[1]],
        np.tile(train.values, 2),
        (90, 90),
    )
    fit = ma.complete(doubled, symmetric=symmetric)
    assert rmse(fit, test) < 1.03 * test.values.std()
    assert coverage(fit, test) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "shift"), [(1e20, 0), (1e-20, 0), (3, 1000)])
def test_follows_the_units_of_the_data(method, scale, shift):
    data = draw(low_rank((40, 50), 8, condition=30), 1200)
    moved = ma.Observations(data.rows, data.cols, scale * data.values + shift, data.shape)
    fit, moved_fit = ma.complete(data, method), ma.complete(moved, method)
    np.testing.assert_allclose((moved_fit.to_dense() - shift) / scale, fit.to_dense(), atol=2e-3)


def test_does_not_depend_on_the_thread_count(picture):
    first, second = (ma.complete(picture[0], n_threads=count) for count in (1, 3))
    np.testing.assert_array_equal(first.to_dense(), second.to_dense())
    np.testing.assert_array_equal(first.interval(3, 4), second.interval(3, 4))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("table", [np.full((4, 5), 0.1), [[np.nan, 0.1], [np.nan, np.nan]]])
def test_constant_data_give_a_constant(method, table):
    np.testing.assert_allclose(ma.complete(table, method).to_dense(), 0.1)


def test_an_empty_row_takes_the_means_of_the_columns():
    table = np.arange(30.0) + np.random.default_rng(0).normal(size=(60, 30))
    table[7] = np.nan
    np.testing.assert_allclose(ma.complete(table).to_dense()[7], np.arange(30), atol=0.6)


def test_a_huge_sparse_shape_is_never_made_dense():
    block = draw(low_rank((30, 30), 1), 600)
    fit = ma.complete(
        ma.Observations(block.rows * 9000, block.cols * 9000, block.values, (300_000, 300_000))
    )
    assert np.abs(fit.predict(block.rows * 9000, block.cols * 9000) - block.values).max() < 0.5
    with pytest.raises(ValueError, match="past the limit"):
        fit.to_dense()


@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=st.just(np.nan) | st.integers(-2, 2) | st.floats(-1e6, 1e6, width=32),
    ).filter(lambda table: np.isfinite(table).any()),
    st.sampled_from(BAYESIAN),
)
@pytest.mark.filterwarnings("ignore::malocate.DataWarning")
def test_any_small_table_gives_finite_answers(table, method):
    before = table.copy()
    fit = ma.complete(table, method, (-1e6, 1e6))
    low, high = fit.interval(*np.indices(table.shape))
    assert np.all((low >= -1e6) & (low <= high) & (high <= 1e6))
    assert np.isfinite(fit.fold_in(table).to_dense()).all()
    np.testing.assert_array_equal(table, before)


def test_progress_rises_to_one_and_can_interrupt(picture):
    shares = []
    ma.complete(picture[0], progress=shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1

    def stop(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ma.complete(picture[0], progress=stop)


def test_an_iteration_limit_is_reported(monkeypatch):
    hasty = search.Assumptions(max_rounds=1)
    monkeypatch.setattr(search, "Assumptions", lambda **assumed: hasty)
    with pytest.warns(ma.ConvergenceWarning):
        fit = ma.complete(draw(low_rank((50, 50), 4), 1500), "fast")
    assert not fit.converged
    assert "not converged" in repr(fit)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"method": "best"}, ValueError, "method"),
        ({"value_range": (0, 2)}, ValueError, "outside value_range"),
        ({"symmetric": True}, ValueError, "square"),
        ({"warm_start": np.ones((1, 2))}, TypeError, "warm_start"),
        ({"warm_start": ma.Completion(np.ones((2, 1)), np.ones((2, 1)))}, ValueError, "shape"),
        ({"warm_start": ma.Completion([[np.nan]], np.ones((2, 1)))}, ValueError, "not finite"),
        ({"data": [[np.nan]]}, ValueError, "no observations"),
        ({"data": [[0, 1e200]]}, ValueError, "rescale"),
    ],
)
def test_names_what_is_wrong(arguments, kind, message):
    with pytest.raises(kind, match=message):
        ma.complete(**{"data": [[1.0, 3.0]]} | arguments)
