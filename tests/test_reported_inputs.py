"""The inputs that users of similar libraries report trouble with."""

import malocate as ma
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from malocate import sklearn as estimators

NOISE = 0.1
RNG = np.random.default_rng(0)
TRUTH = RNG.normal(size=(120, 3)) @ RNG.normal(size=(3, 40))
HIDDEN = RNG.random(TRUTH.shape) < 0.4
TABLE = np.where(HIDDEN, np.nan, TRUTH + NOISE * RNG.normal(size=TRUTH.shape))

FITS = {
    "auto": ma.complete,
    "fast": lambda data, **options: ma.complete(data, "fast", **options),
    "sqrt_lasso": ma.sqrt_lasso,
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
each_imputer = pytest.mark.parametrize(
    "imputer",
    [
        estimators.LowRankImputer,
        estimators.SoftImpute,
        lambda: estimators.IterativeSVD(rank=3),
    ],
    ids=["LowRankImputer", "SoftImpute", "IterativeSVD"],
)


def hidden_error(estimate, rows=slice(None)):
    return np.mean((estimate - TRUTH[rows])[HIDDEN[rows]] ** 2)


@each_imputer
def test_new_rows_are_folded_in_against_the_fitted_factors(imputer):
    fitted, new = imputer().fit(TABLE[:100]), slice(100, None)
    assert hidden_error(fitted.transform(TABLE[new]), new) < 0.05 * TRUTH.var()
    # Alone, a row has nothing but the fitted factors to go on.
    np.testing.assert_allclose(fitted.transform(TABLE[-1:]), fitted.transform(TABLE[new])[-1:])


def with_unseen_row_and_column():
    table = TABLE.copy()
    table[0] = table[:, 0] = np.nan
    return table


@each_fit
def test_an_unseen_row_or_column_keeps_its_place(fit):
    estimate = fit(with_unseen_row_and_column()).to_dense()
    assert estimate.shape == TABLE.shape
    assert np.isfinite(estimate).all()


@each_imputer
def test_an_imputer_keeps_an_unseen_row_or_column(imputer):
    filled = imputer().fit_transform(with_unseen_row_and_column())
    assert filled.shape == TABLE.shape
    assert np.isfinite(filled).all()


def test_an_unseen_row_or_column_gets_wide_intervals():
    low, high = ma.complete(with_unseen_row_and_column()).interval(*np.indices(TABLE.shape))
    width = high - low
    assert min(np.median(width[0]), np.median(width[:, 0])) > 5 * np.median(width)


@each_fit
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_an_observed_zero_is_an_observation(fit, form):
    table = np.ones((30, 20))
    table[:15] = 0
    rows, cols = np.indices(table.shape).reshape(2, -1)
    stored = scipy.sparse.csr_array((table.ravel(), (rows, cols)))
    estimate = fit(table if form == "dense" else stored).to_dense()
    np.testing.assert_allclose(estimate, table, atol=0.05)


def test_a_frame_with_nullable_and_integer_columns_keeps_its_labels():
    frame = pd.DataFrame(TABLE[:, :3], columns=["a", "b", "c"]).add_prefix("row ", axis=0)
    frame = frame.round().astype({"a": "Int64", "b": "Float64"}).assign(d=range(len(frame)))
    imputer = estimators.LowRankImputer().set_output(transform="pandas")
    for filled in (ma.complete(frame).to_frame(), imputer.fit_transform(frame)):
        assert filled.index.equals(frame.index)
        assert filled.columns.equals(frame.columns)
        assert filled.notna().all(axis=None)


@each_fit
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_text_column_is_named(fit, frame):
    with pytest.raises(ValueError, match="'town'"):
        fit(frame({"size": [1.0, 2.0], "town": ["Nice", "Lille"]}))


@pytest.mark.parametrize("imputer", [estimators.SoftImpute, estimators.IterativeSVD])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_an_imputer_of_numbers_names_a_text_column(imputer, frame):
    with pytest.raises(ValueError, match="'town'"):
        imputer().fit(frame({"size": [1.0, 2.0], "town": ["Nice", "Lille"]}))


@pytest.mark.parametrize("method", ["auto", "fast", "sqrt_lasso"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_matrix_of_more_than_2_to_the_32_cells_goes_from_triplets_to_factors(method, index_type):
    shape = 120_000, 40_000
    rows, cols = (999 + 1000 * axis.astype(index_type) for axis in np.indices(TABLE.shape))
    data = ma.Observations(rows[~HIDDEN], cols[~HIDDEN], TABLE[~HIDDEN], shape)
    fit = ma.sqrt_lasso(data, 0.004) if method == "sqrt_lasso" else ma.complete(data, method)
    assert [len(factor) for factor in fit.factors] == list(shape)
    assert hidden_error(fit.predict(rows, cols)) < 0.05 * TRUTH.var()


@each_fit
def test_the_same_seed_on_another_thread_count_gives_the_same_fit(fit):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(600, 4)) @ rng.normal(size=(4, 500)) + rng.normal(size=(600, 500))
    table[rng.random(table.shape) < 0.7] = np.nan
    one, three = (fit(table, random_state=5, n_threads=n).to_dense() for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_the_same_seed_on_another_thread_count_gives_the_same_svd():
    matrix = np.random.default_rng(0).normal(size=(1500, 600))
    one, three = (ma.randomized_svd(matrix, 10, random_state=5, n_threads=n) for n in (1, 3))
    np.testing.assert_equal(one, three)


@pytest.mark.parametrize("scale", [1e20, 1e-20])
class TestExtremeFloat32:
    @each_fit
    def test_a_fit_scales_with_its_input(self, fit, scale):
        estimate = fit(np.float32(TABLE * scale)).to_dense()
        np.testing.assert_allclose(estimate / scale, fit(TABLE).to_dense(), atol=NOISE)

    @each_imputer
    def test_an_imputer_scales_with_its_input(self, imputer, scale):
        filled = imputer().fit_transform(np.float32(TABLE * scale))
        np.testing.assert_allclose(filled / scale, imputer().fit_transform(TABLE), atol=NOISE)

    def test_singular_values_scale_with_the_input(self, scale):
        values = ma.randomized_svd(np.float32(TRUTH * scale), 3)[1]
        np.testing.assert_allclose(values / scale, np.linalg.svdvals(TRUTH)[:3], rtol=1e-3)


@pytest.mark.parametrize(("poison", "cause"), [(1j, "(?i)complex"), (np.inf, "infinit")])
@pytest.mark.parametrize(
    "function",
    [
        ma.complete,
        ma.sqrt_lasso,
        ma.double_samples,
        lambda table: ma.randomized_svd(table, 2),
        lambda table: ma.estimate_error(ma.complete(TABLE), table),
        *(getattr(estimators, name)().fit for name in estimators.__all__),
    ],
)
def test_complex_values_and_infinities_are_named(function, poison, cause):
    with pytest.raises(ValueError, match=cause):
        function(np.where(np.eye(*TRUTH.shape), poison, TRUTH))


@pytest.mark.parametrize(
    ("matrix", "rank"),
    [(np.nan_to_num(TABLE), 40), (TRUTH, 10), (np.zeros((50, 30)), 5)],
    ids=["k = min(shape)", "k above the rank", "all zero"],
)
def test_degenerate_svds_have_right_values_and_orthonormal_vectors(matrix, rank):
    u, s, vt = ma.randomized_svd(matrix, rank)
    exact = np.linalg.svdvals(matrix)[:rank]
    np.testing.assert_allclose(s, exact, rtol=1e-3, atol=1e-12 * exact[0])
    np.testing.assert_allclose(u.T @ u, np.eye(rank), atol=1e-12)
    np.testing.assert_allclose(vt @ vt.T, np.eye(rank), atol=1e-12)


def test_the_defaults_pick_rank_and_penalty_well():
    # Least squares at the true rank errs by about the noise variance per parameter per sample.
    known_rank = NOISE**2 * 3 * sum(TABLE.shape) / np.sum(~HIDDEN)
    assert hidden_error(ma.complete(TABLE).to_dense()) < 2 * known_rank
    assert hidden_error(ma.complete(TABLE, "sqrt_lasso").to_dense()) < 0.02 * TRUTH.var()


def test_an_iteration_limit_gives_a_warning_and_is_recorded():
    with pytest.warns(ma.ConvergenceWarning, match="max_iter"):
        fit = ma.sqrt_lasso(TABLE, max_iter=2)
    assert not fit.converged
