import malocate as ma
import numpy as np
import optional
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from malocate.sklearn import IterativeSVD, SoftImpute
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

each_imputer = pytest.mark.parametrize(
    "imputer", [SoftImpute, lambda **options: IterativeSVD(3, **options)], ids=["soft", "hard"]
)


def holed(shape, hidden=0.25, rank=3, noise=0.05, seed=0):
    """A noisy low-rank table, and a copy with some cells hidden."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    truth += noise * rng.normal(size=shape)
    return truth, np.where(rng.random(shape) < hidden, np.nan, truth)


def lapack_step(table, filled, shrinkage=0.0, rank=None, limits=(None, None)):
    """One step of the published iteration."""
    U, s, Vt = np.linalg.svd(filled, full_matrices=False)
    estimate = (U[:, :rank] * (s[:rank] - shrinkage).clip(0)) @ Vt[:rank]
    return np.where(np.isnan(table), estimate.clip(*limits), table)


@parametrize_with_checks([SoftImpute(), IterativeSVD(max_iters=5000)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("hidden", [0.3, 0.7])
def test_soft_impute_minimises_its_objective(hidden):
    cp = optional.cvxpy()
    _, table = holed((14, 11), hidden)
    seen, matrix = ~np.isnan(table), cp.Variable(table.shape)
    goal = cp.sum_squares(matrix[seen] - table[seen]) / 2 + 0.8 * cp.normNuc(matrix)
    cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL)
    filled = SoftImpute(0.8, 1e-8, 2000).fit_transform(table)
    np.testing.assert_allclose(filled[~seen], matrix.value[~seen], atol=2e-3)


@pytest.mark.parametrize("shape", [(60, 20), (20, 60), (150, 130)])
@pytest.mark.parametrize("hidden", [0.2, 0.7])
@pytest.mark.parametrize("options", [{}, {"max_rank": 2}, {"min_value": -1, "max_value": 2}])
def test_soft_impute_stops_at_a_fixed_point(shape, hidden, options):
    _, table = holed(shape, hidden)
    imputer = SoftImpute(max_iters=500, **options)
    filled = imputer.fit_transform(table)
    shrinkage = np.linalg.norm(np.nan_to_num(table), 2) / 50
    assert imputer.shrinkage_value_ == pytest.approx(shrinkage, rel=1e-4)
    limits = options.get("min_value"), options.get("max_value")
    again = lapack_step(table, filled, shrinkage, options.get("max_rank"), limits)
    assert np.linalg.norm(again - filled) < 1.1e-3 * np.linalg.norm(filled[np.isnan(table)])


@pytest.mark.parametrize("shape", [(40, 12), (12, 40), (120, 100)])
@pytest.mark.parametrize("method", ["zero", "mean", "median", "min"])
@pytest.mark.parametrize("gradual", [False, True])
def test_iterative_svd_follows_the_published_iteration(shape, method, gradual):
    _, table = holed(shape)
    imputer = IterativeSVD(3, gradual_rank_increase=gradual, init_fill_method=method, max_value=4)
    filled = imputer.fit_transform(table)
    start = 0 if method == "zero" else getattr(np, f"nan{method}")(table, axis=0)
    expected = np.where(np.isnan(table), start, table)
    for step in range(imputer.n_iter_):
        rank = min(2**step, 3) if gradual else 3
        expected = lapack_step(table, expected, rank=rank, limits=(None, 4))
    assert np.linalg.norm(filled - expected) < 5e-3 * np.linalg.norm(expected)


@each_imputer
@pytest.mark.parametrize("shape", [(200, 30), (60, 90)])
def test_new_rows_are_folded_in(imputer, shape):
    truth, table = holed(shape)
    fitted, half = imputer(), len(table) // 2
    filled = fitted.fit_transform(table[:half])
    assert np.sqrt(np.mean((fitted.transform(table[:half]) - filled) ** 2)) < 0.03
    new = fitted.transform(table[half:])
    assert np.sqrt(np.mean((new - truth[half:])[np.isnan(table[half:])] ** 2)) < 0.15
    np.testing.assert_allclose(fitted.transform(table[-1:]), new[-1:])
    np.testing.assert_array_equal(fitted.transform(np.full((1, shape[1]), np.nan)), 0)


@each_imputer
@pytest.mark.filterwarnings("ignore::malocate.ConvergenceWarning")
@given(
    table=arrays(
        st.sampled_from([np.float32, np.float64]),
        array_shapes(min_dims=2, max_dims=2, max_side=8),
        elements=st.sampled_from([np.nan, np.nan, 0, 0, 1, -2, 0.375, 1024]),
    ).filter(lambda table: not np.isnan(table).all()),
    method=st.sampled_from(["zero", "mean", "median", "min", "random"]),
)
def test_observed_cells_type_and_input_are_kept(imputer, table, method):
    table.flags.writeable = False
    seen, fitted = ~np.isnan(table), imputer(init_fill_method=method)
    for filled in (fitted.fit_transform(table), fitted.transform(table)):
        assert filled.dtype == table.dtype
        assert np.isfinite(filled).all()
        np.testing.assert_array_equal(filled[seen], table[seen])


@each_imputer
@pytest.mark.parametrize("scale", [np.float32(1e-20), np.float32(1e20), 1e-200, 1e200])
def test_result_scales_with_the_input(imputer, scale):
    table = holed((50, 20))[1].astype(type(scale))
    plain, scaled = imputer(), imputer()
    for method in ("fit_transform", "transform"):
        expected = getattr(plain, method)(table)
        np.testing.assert_allclose(
            getattr(scaled, method)(table * scale) / scale, expected, atol=0.02
        )


def test_a_tiny_column_beside_huge_ones_is_filled():
    truth, table = holed((200, 100), noise=0)
    units = np.append(1e-9, np.ones(99))
    filled = SoftImpute().fit_transform(table * units) / units
    assert np.abs(filled - truth)[:, 0].max() < 0.2


@each_imputer
def test_limits_hold_exactly(imputer):
    _, table = holed((50, 20))
    fitted = imputer(min_value=-0.1, max_value=0.7)
    for filled in (fitted.fit_transform(table), fitted.transform(table)):
        assert filled[np.isnan(table)].min() == -0.1
        assert 0.699 < filled[np.isnan(table)].max() <= 0.7


def test_normalizer_is_copied_applied_and_undone():
    truth, table = holed((150, 20))
    units, scaler = np.geomspace(1e-3, 1e3, 20), StandardScaler()
    imputer = SoftImpute(normalizer=scaler)
    for filled in (imputer.fit_transform(table * units + 7), imputer.transform(table * units + 7)):
        assert np.sqrt(np.mean(((filled - 7) / units - truth) ** 2)) < 0.1
    assert not hasattr(scaler, "mean_")


class RowCenterer:
    """Like fancyimpute's BiScaler, it remembers something of each row by its position."""

    def fit_transform(self, table):
        self.means = np.nanmean(table, axis=1, keepdims=True)
        return self.transform(table)

    def transform(self, table):
        return table - self.means

    def inverse_transform(self, table):
        return table + self.means


def test_a_normalizer_tied_to_its_rows_serves_those_rows_alone():
    truth, table = holed((60, 40))
    table[3] = truth[3]
    table += 10 * np.arange(60)[:, None]
    imputer = SoftImpute(normalizer=RowCenterer())
    np.testing.assert_allclose(imputer.fit_transform(table), imputer.transform(table), atol=0.05)
    for other in (table[::-1], table + 1, table[:1], table[:7], np.vstack([table, table])):
        with pytest.raises(ValueError, match="RowCenterer is tied to the rows"):
            imputer.transform(other)


@each_imputer
def test_threads_do_not_change_the_result(imputer):
    _, table = holed((700, 300))
    one, three = (imputer(n_threads=count).fit_transform(table) for count in (1, 3))
    np.testing.assert_array_equal(one, three)


@each_imputer
def test_iteration_limit_warns(imputer):
    with pytest.warns(ma.ConvergenceWarning, match="max_iters=2"):
        assert not imputer(max_iters=2).fit(holed((50, 20))[1]).converged_


@each_imputer
def test_frames_and_masked_arrays(imputer):
    _, table = holed((30, 8))
    expected, names = imputer().fit_transform(table), list("abcdefgh")
    frame = pd.DataFrame(table, index=range(100, 130), columns=names)
    filled = imputer().set_output(transform="pandas").fit_transform(frame.astype("Float64"))
    pd.testing.assert_frame_equal(filled, pd.DataFrame(expected, frame.index, names), atol=1e-3)
    polar = pl.DataFrame(table, names, orient="row").fill_nan(None)
    assert imputer().set_output(transform="polars").fit_transform(polar).columns == names
    masked = np.ma.array(np.nan_to_num(table, nan=99), mask=np.isnan(table))
    np.testing.assert_array_equal(imputer().fit_transform(masked), expected)
    with pytest.raises(ValueError, match="column 'town' of X holds text"):
        imputer().fit(frame.assign(town="Nice"))


def test_grid_search_in_two_processes_finds_the_rank():
    truth, table = holed((120, 12))
    pipeline = make_pipeline(IterativeSVD(max_iters=2000), Ridge())
    search = GridSearchCV(pipeline, {"iterativesvd__rank": [1, 3]}, cv=3, n_jobs=2)
    assert search.fit(table, truth[:, 0]).best_params_ == {"iterativesvd__rank": 3}


@pytest.mark.parametrize(
    ("imputer", "options"),
    [
        (SoftImpute, {"shrinkage_value": -1}),
        (SoftImpute, {"max_rank": -2}),
        (SoftImpute, {"convergence_threshold": -1}),
        (SoftImpute, {"min_value": 2, "max_value": 1}),
        (IterativeSVD, {"rank": 0}),
        (IterativeSVD, {"max_iters": 0}),
        (IterativeSVD, {"init_fill_method": "mode"}),
        (IterativeSVD, {"svd_algorithm": "lapack"}),
    ],
)
def test_bad_options_are_named(imputer, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        imputer(**options).fit(holed((10, 6))[1])


@each_imputer
def test_a_table_without_observations_is_refused(imputer):
    with pytest.raises(ValueError, match="X has no observations"):
        imputer().fit(np.full((3, 2), np.nan))
