import numpy as np
import pytest
import scipy.sparse
from malocate.sklearn import TruncatedSVD
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

DIGITS, LABELS = load_digits(return_X_y=True)
ATTRIBUTES = "components_", "singular_values_", "explained_variance_", "explained_variance_ratio_"


@parametrize_with_checks([TruncatedSVD()])
def test_passes_the_estimator_checks(estimator, check):
    check(estimator)


def test_has_scikit_learns_parameters_and_defaults():
    expected = decomposition.TruncatedSVD().get_params() | {"n_threads": None}
    assert TruncatedSVD().get_params() == expected


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-6), (np.float32, 5e-3), (int, 1e-6)])
def test_agrees_with_arpack_in_values_signs_and_dtypes(form, dtype, error):
    table = form(DIGITS.astype(dtype))
    ours = TruncatedSVD(6, algorithm="arpack", random_state=0)
    theirs = decomposition.TruncatedSVD(6, algorithm="arpack", random_state=0)
    reduced, expected = ours.fit_transform(table), theirs.fit_transform(table)
    np.testing.assert_allclose(reduced, expected, atol=100 * error, strict=True)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=error, atol=error, strict=True
        )


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(900, 700), (700, 700), (700, 900)])
def test_the_output_is_the_projection_even_at_a_loose_tolerance(form, shape):
    table = form(np.random.default_rng(0).normal(size=shape))
    model = TruncatedSVD(3, n_iter=0, tol=0.05, random_state=0)
    np.testing.assert_allclose(model.fit_transform(table), model.transform(table), atol=1e-12)


@pytest.mark.parametrize("n_iter", [0, 5, 12])
def test_is_at_least_as_accurate_as_scikit_learn(n_iter):
    table = np.random.default_rng(0).normal(size=(500, 300)) / np.sqrt(np.arange(1, 301))
    exact = np.linalg.svdvals(table)[:20]
    ours, theirs = (
        np.max(1 - kind(20, n_iter=n_iter, random_state=0).fit(table).singular_values_ / exact)
        for kind in (TruncatedSVD, decomposition.TruncatedSVD)
    )
    assert ours <= min(theirs, 1e-3)


def test_explained_variance_survives_a_large_mean():
    model = TruncatedSVD(3).fit(table := DIGITS + 1e9)
    expected = model.transform(table).var(axis=0) / DIGITS.var(axis=0).sum()
    np.testing.assert_allclose(model.explained_variance_ratio_, expected, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e20, 1e-20])
def test_explained_variance_ratio_survives_extreme_float32(scale):
    plain, scaled = (TruncatedSVD(3).fit(np.float32(DIGITS * factor)) for factor in (1, scale))
    np.testing.assert_allclose(
        scaled.explained_variance_ratio_, plain.explained_variance_ratio_, rtol=1e-2
    )


def test_works_in_a_parallel_grid_search():
    pipeline = make_pipeline(TruncatedSVD(random_state=0), GaussianNB())
    search = GridSearchCV(pipeline, {"truncatedsvd__n_components": [2, 20]}, cv=2, n_jobs=2)
    assert search.fit(DIGITS, LABELS).best_params_ == {"truncatedsvd__n_components": 20}


def test_set_output_keeps_the_index():
    frame = load_digits(as_frame=True).data[100:200]
    reduced = TruncatedSVD().set_output(transform="pandas").fit_transform(frame)
    assert reduced.index.equals(frame.index)
    assert list(reduced.columns) == ["truncatedsvd0", "truncatedsvd1"]


def test_more_components_than_features_are_refused():
    with pytest.raises(ValueError, match="n_components"):
        TruncatedSVD(65).fit(DIGITS)
