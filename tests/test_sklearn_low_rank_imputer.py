import numpy as np
import pandas as pd
import polars as pl
import pytest
from malocate.kernels.normal import Normal
from malocate.sklearn import LowRankImputer
from sklearn import datasets
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks


def hide(table, share=0.2):
    return np.where(np.random.default_rng(0).random(table.shape) < share, np.nan, table)


def error(filled, truth):
    return np.sqrt(np.mean(((filled - truth) / np.maximum(truth.std(axis=0), 1e-9)) ** 2))


@parametrize_with_checks([LowRankImputer(), LowRankImputer(add_indicator=True)])
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["iris", "wine", "diabetes", "breast_cancer", "digits"])
def test_matches_scikit_learns_imputers_on_its_tables(name):
    truth = getattr(datasets, f"load_{name}")().data
    holed = hide(truth)
    filled = LowRankImputer().fit_transform(holed)
    np.testing.assert_array_equal(filled[~np.isnan(holed)], truth[~np.isnan(holed)])
    best = min(
        error(peer.fit_transform(holed), truth) for peer in (IterativeImputer(), KNNImputer())
    )
    assert error(filled, truth) < 1.01 * best


@pytest.mark.parametrize("shape", [(80, 100), (400, 30)])
def test_fills_new_rows_of_a_low_rank_table(shape):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    holed = hide(truth)
    assert error(LowRankImputer().fit(holed[20:]).transform(holed[:20]), truth[:20]) < 1e-3


def test_columns_may_have_any_units():
    holed, units = hide(datasets.load_iris().data), np.array([1e-200, 1, 1e3, 1e200])
    rescaled = LowRankImputer().fit_transform(holed * units) / units
    np.testing.assert_allclose(rescaled, LowRankImputer().fit_transform(holed), atol=0.05)


def test_transform_agrees_with_fit_transform():
    holed = hide(datasets.load_wine().data)
    imputer = LowRankImputer()
    np.testing.assert_allclose(imputer.fit_transform(holed)[:30], imputer.transform(holed[:30]))
    assert imputer.local_weight_ > 0


def test_constant_and_empty_columns_and_rows():
    holed = hide(np.c_[datasets.load_iris().data, np.full(150, 0.1), np.full(150, np.nan)])
    holed[5] = np.nan
    imputer = LowRankImputer()
    filled = imputer.fit_transform(holed)
    np.testing.assert_allclose(filled[:, 4:], np.tile([0.1, 0], (150, 1)))
    assert np.isfinite(filled).all()
    assert np.isfinite(imputer.transform([[5, np.nan, 2, 1, 1e30, 1e30]])).all()


def test_works_in_a_search_and_keeps_labels():
    table, classes = datasets.load_wine(return_X_y=True, as_frame=True)
    frame = pd.DataFrame(hide(table), table.index + 7, table.columns)
    filled = LowRankImputer().set_output(transform="pandas").fit_transform(frame)
    assert filled.index.equals(frame.index)
    assert filled.columns.equals(frame.columns)
    pipeline = make_pipeline(LowRankImputer(), StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"lowrankimputer__random_state": [0, 1]}, cv=3, n_jobs=2)
    assert search.fit(frame, classes).best_score_ > 0.9


def test_rows_in_tight_clusters_are_filled_from_their_neighbours():
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.normal(size=(30, 10)), 30, axis=0) + rng.normal(0, 0.05, (900, 10))
    hidden = rng.random(truth.shape) < 0.2
    filled = LowRankImputer().fit_transform(np.where(hidden, np.nan, truth))
    assert np.mean((filled - truth)[hidden] ** 2) < 0.15


def test_the_normal_fit_agrees_with_the_closed_forms():
    rng = np.random.default_rng(0)
    covariance = 0.6 ** np.abs(np.subtract.outer(range(5), range(5)))
    table = rng.multivariate_normal(np.full(5, 0.3), covariance, 20_000)
    # Gaps that depend on another column bias the moments of what is left, but not the likelihood.
    table[:, 1:] = hide(table[:, 1:])
    table[table[:, 0] > 1.3, 1] = np.nan
    normal = Normal.fit(table, np.zeros(5), 1)
    fitted = np.linalg.inv(normal.precision)
    np.testing.assert_allclose(fitted, covariance, atol=0.05)
    np.testing.assert_allclose(normal.mean, 0.3, atol=0.03)
    np.testing.assert_array_equal(Normal.fit(table, np.zeros(5), 3).precision, normal.precision)
    for row, filled in zip(table[:50], normal.expect(table[:50], 1), strict=True):
        seen = ~np.isnan(row)
        slopes = np.linalg.solve(fitted[seen][:, seen], (row - normal.mean)[seen])
        np.testing.assert_allclose(filled, normal.mean + fitted[:, seen] @ slopes)


def shops(size=240):
    """The size of a shop tells its kind, but not in the order of the kinds' codes."""
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=size)
    truth = pd.DataFrame(
        {
            "area": np.array([50, 900, 300])[kind] + 20 * rng.random(size),
            "staff": np.array([2, 30, 40])[kind] + rng.integers(3, size=size),
            "kind": np.array(["kiosk", "store", "café"])[kind],
            "band": pd.Categorical(np.array([10, 70, 20])[kind], [70, 20, 10, 5], ordered=True),
            "is_late": pd.array(kind == 2, "boolean"),
        },
        index=np.arange(size) + 7,
    )
    return truth, truth.mask(rng.random(truth.shape) < 0.15)


@pytest.mark.parametrize("size", [25, 240])
def test_a_mixed_frame_gets_valid_categories_and_keeps_its_types(size):
    truth, holed = shops(size)
    filled = LowRankImputer().set_output(transform="pandas").fit_transform(holed)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert filled.notna().all(axis=None)
    right = (filled == truth).iloc[:, 2:].to_numpy(bool)
    assert right[holed.iloc[:, 2:].isna()].mean() > 0.85


def test_arrays_and_polars_frames_give_the_same_cells():
    holed = shops()[1].drop(columns="band").astype({"is_late": object})
    cells = holed.to_numpy(object, na_value=None)
    expected = LowRankImputer().fit_transform(holed)
    np.testing.assert_array_equal(LowRankImputer().fit_transform(cells), expected)
    kinds = pl.Enum(["store", "kiosk", "café"])
    frame = pl.DataFrame(dict(zip(holed, cells.T.tolist(), strict=True))).cast({"kind": kinds})
    filled = LowRankImputer().set_output(transform="polars").fit_transform(frame)
    assert filled.schema == frame.schema
    assert filled.rows() == list(map(tuple, expected))


def test_new_rows_may_lack_a_column_or_bring_a_new_category():
    imputer = LowRankImputer().set_output(transform="pandas").fit(shops()[1])
    new = pd.DataFrame(
        {"area": [910, 55], "staff": [31, 3], "kind": [None, "van"], "band": np.nan}
    ).assign(is_late=False)
    filled = imputer.transform(new)
    assert filled["kind"].tolist() == ["store", "van"]
    assert filled["band"].tolist() == [70, 10]
    with pytest.raises(ValueError, match=r"'area'.*'big'"):
        imputer.transform(new.assign(area="big"))


def test_a_column_of_names_does_no_harm_and_one_of_times_is_named():
    truth, holed = shops()
    filled = LowRankImputer().fit_transform(holed.assign(name=holed.index.astype(str)))
    assert np.mean(filled[:, 2] == truth["kind"]) > 0.98
    with pytest.raises(ValueError, match="'opened'"):
        LowRankImputer().fit(holed.assign(opened=pd.Timestamp("2020-01-01")))


def test_indicators_are_those_of_scikit_learn():
    frame = shops()[1][["area", "staff"]].assign(full=1.0)
    ours, theirs = (
        kind(add_indicator=True).set_output(transform="pandas").fit(frame).transform(frame[::-1])
        for kind in (LowRankImputer, SimpleImputer)
    )
    pd.testing.assert_frame_equal(ours.iloc[:, 2:], theirs.iloc[:, 2:])


def test_limits_apply_by_column_and_only_to_filled_cells():
    holed = shops()[1]
    imputer = LowRankImputer(min_value=[100, 0, 0, 0, 0], max_value={"staff": 20})
    filled = imputer.set_output(transform="pandas").fit_transform(holed)
    assert filled["area"][holed["area"].isna()].min() == 100
    assert filled["staff"][holed["staff"].isna()].max() == 20
    assert filled["staff"].max() == 42


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"min_value": {"aera": 0}}, "'aera'"),
        ({"max_value": [1, 2]}, "5 numbers"),
        ({"min_value": 3, "max_value": {"staff": 2}}, "'staff'"),
    ],
)
def test_bad_limits_are_named(limits, message):
    with pytest.raises(ValueError, match=message):
        LowRankImputer(**limits).fit(shops()[1])


@pytest.mark.parametrize("n_rows", [40, 400])
def test_filled_values_keep_to_the_evident_range(n_rows):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, 12))
    truth = np.c_[np.exp(signal[:, :4]), signal[:, 4:8] > 0, signal[:, 8:].round().clip(-2, 2)]
    filled = LowRankImputer().fit_transform(hide(truth))
    assert filled[:, :8].min() >= 0
    assert filled[:, 4:8].max() <= 1
    assert np.abs(filled[:, 8:]).max() <= 2
