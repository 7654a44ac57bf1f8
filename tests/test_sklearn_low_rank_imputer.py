import numpy as np
import pandas as pd
import pytest
from malocate.sklearn import LowRankImputer
from sklearn import datasets
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks


def hide(table, share=0.2):
    return np.where(np.random.default_rng(0).random(table.shape) < share, np.nan, table)


def error(filled, truth):
    return np.sqrt(np.mean(((filled - truth) / np.maximum(truth.std(axis=0), 1e-9)) ** 2))


@parametrize_with_checks([LowRankImputer()])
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
