"""What randomized_svd accepts and refuses, and how it follows scikit-learn."""

import tracemalloc

import malocate as ma
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.datasets import load_digits
from sklearn.utils import extmath

COUNTS = np.random.default_rng(0).poisson(0.5, (60, 40))
EXACT = np.linalg.svdvals(COUNTS)


def misaligned(matrix):
    return np.frombuffer(b"\0" + matrix.tobytes(), matrix.dtype, offset=1).reshape(matrix.shape)


def with_wide_indices(matrix):
    sparse = scipy.sparse.csr_array(matrix)
    sparse.indices, sparse.indptr = sparse.indices.astype(np.int64), sparse.indptr.astype(np.int64)
    return sparse


def with_unsorted_duplicates(matrix):
    rows, cols = matrix.shape
    halves = np.hstack([matrix[:, ::-1], matrix]).ravel() / 2
    indices = np.tile(np.r_[np.arange(cols)[::-1], np.arange(cols)], rows)
    return scipy.sparse.csr_array((halves, indices, np.arange(rows + 1) * 2 * cols), matrix.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        misaligned,
        lambda M: M.astype(">f8"),
        lambda M: M.astype(np.uint8),
        lambda M: M.astype(np.float16),
        lambda M: M.astype(object),
        lambda M: M[::-1],
        lambda M: M[:, ::-1],
        lambda M: np.asfortranarray(M)[:, ::-1],
        lambda M: np.repeat(M, 2, axis=1)[:, ::2],
        lambda M: np.pad(M, 3)[3:-3, 3:-3],
        with_wide_indices,
        with_unsorted_duplicates,
        lambda M: scipy.sparse.csc_matrix(M.astype(int)),
        scipy.sparse.coo_array,
        scipy.sparse.bsr_array,
        scipy.sparse.lil_matrix,
        scipy.sparse.dok_array,
        scipy.sparse.dia_array,
        lambda M: aslinearoperator(M.astype(int)),
        lambda M: LinearOperator(M.shape, M.dot, M.T.dot),
    ],
)
def test_forms_of_input(form):
    source = COUNTS.astype(float)
    source.flags.writeable = False
    s = ma.randomized_svd(form(source), 5, 1e-10, random_state=0)[1]
    assert s.dtype == np.float64
    np.testing.assert_allclose(s, EXACT[:5], rtol=1e-10)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1), (np.float64, 1), (np.float64, 1e45)])
def test_array_is_not_copied(dtype, scale, order):
    matrix = np.array(scale * np.random.default_rng(0).random((700, 600)), dtype, order=order)
    tracemalloc.start()
    ma.randomized_svd(matrix, 2, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 10


def test_operator_centres_a_sparse_matrix():
    ones, means = np.ones((len(COUNTS), 1)), COUNTS.mean(axis=0, keepdims=True)
    sparse = aslinearoperator(scipy.sparse.csr_array(COUNTS))
    s = ma.randomized_svd(sparse - aslinearoperator(ones) @ aslinearoperator(means), 5, 1e-10)[1]
    np.testing.assert_allclose(s, np.linalg.svdvals(COUNTS - means)[:5], rtol=1e-10)


def operator(matmat=COUNTS.dot, rmatmat=COUNTS.T.dot):
    return LinearOperator(COUNTS.shape, matmat, rmatmat, matmat, float, rmatmat)


def test_an_operator_can_stop_the_call():
    calls = iter(range(2))
    with pytest.raises(StopIteration):
        ma.randomized_svd(operator(lambda x: COUNTS @ x + 0 * next(calls)), 2)


def test_broadcast_rows():
    s = ma.randomized_svd(np.broadcast_to(np.ones(400), (900, 400)), 2, random_state=0)[1]
    np.testing.assert_allclose(s, [600, 0], atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, bool])
@pytest.mark.parametrize("matrix", [COUNTS, COUNTS.T], ids=["tall", "wide"])
def test_types_and_signs_are_those_of_scikit_learn(matrix, dtype):
    matrix = matrix.astype(dtype)
    theirs = extmath.randomized_svd(matrix, 3, n_oversamples=37, random_state=0)
    for got, wanted in zip(ma.randomized_svd(matrix, 3, 0, random_state=0), theirs, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, atol=1e-3)


def test_every_keyword_of_scikit_learn():
    U, s, Vt = ma.randomized_svd(
        M=COUNTS,
        n_components=np.int64(100),
        n_oversamples=0,
        n_iter=0,
        power_iteration_normalizer="LU",
        transpose=np.True_,
        flip_sign=False,
        random_state=np.random.RandomState(0),
        svd_lapack_driver="gesvd",
    )
    assert s.shape == (40,)
    np.testing.assert_allclose((U * s) @ Vt, COUNTS, atol=1e-12)


@pytest.mark.parametrize(
    "effort",
    [{"n_iter": 0}, {"n_iter": 5}, {"n_iter": 30}, {"n_oversamples": 100}, {"n_oversamples": 0}],
    ids=str,
)
def test_explicit_effort_is_at_least_as_accurate_as_in_scikit_learn(effort):
    slow = np.random.default_rng(0).standard_normal((800, 600)) / np.sqrt(np.arange(1, 601))
    for matrix in slow, load_digits().data:
        exact = np.linalg.svdvals(matrix)
        for k in 2, 20:
            ours, theirs = (
                np.abs(solve(matrix, k, random_state=0, **effort)[1] / exact[:k] - 1).max()
                for solve in (ma.randomized_svd, extmath.randomized_svd)
            )
            assert ours <= min(max(theirs, 1e-13), 1e-3)


def test_progress_ends_at_one():
    shares = []
    ma.randomized_svd(COUNTS, 2, progress=shares.append)
    assert shares[-1] == 1


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("side", [4, 200, 700])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "an infinite value")])
def test_values_that_are_not_finite(value, cause, side, dtype, layout):
    matrix = np.eye(side, dtype=dtype)
    matrix[-1, 1] = value
    with pytest.raises(ValueError, match=f"M holds {cause}"):
        ma.randomized_svd(layout(matrix), 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"M": COUNTS * 1j}, ValueError, "M holds complex"),
        ({"M": scipy.sparse.csr_array(COUNTS * 1j)}, ValueError, "M holds complex"),
        ({"M": np.ones(3)}, ValueError, "M must be a matrix"),
        ({"M": np.ones((0, 3))}, ValueError, "M must be a matrix"),
        ({"M": [["a"]]}, TypeError, "M must hold real numbers"),
        ({"M": np.full((9, 9), 1e38, np.float32)}, ValueError, "too large for float32"),
        ({"M": scipy.sparse.coo_array((10**12, 5))}, ValueError, "past the limit"),
        ({"M": np.broadcast_to(1.0, (10**6, 10**6))}, ValueError, "past the limit"),
        ({"M": aslinearoperator(COUNTS * 1j)}, ValueError, "M holds complex"),
        ({"M": operator(rmatmat=None)}, (TypeError, NotImplementedError), "define its rmatvec"),
        ({"M": operator(rmatmat=COUNTS[::-1].T.dot)}, ValueError, "not multiply by the transpose"),
        ({"M": operator(COUNTS[1:].dot)}, ValueError, r"product of shape \(59, 2\)"),
        ({"M": operator((COUNTS * np.nan).dot)}, ValueError, "product that holds NaN"),
        ({"n_components": 0}, ValueError, "n_components must be at least 1"),
        ({"n_components": 2.0}, TypeError, "n_components must be an integer"),
        ({"tol": -1}, ValueError, "tol must be"),
        ({"n_iter": "many"}, TypeError, "n_iter must be an integer"),
        ({"n_oversamples": -1}, ValueError, "n_oversamples must be at least 0"),
        ({"transpose": "no"}, ValueError, "transpose must be one of"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ma.randomized_svd(**{"M": COUNTS, "n_components": 2} | arguments)


@pytest.mark.parametrize(
    ("name", "damage", "fault"),
    [
        ("indices", lambda indices: indices + 1, "an index is out of range"),
        ("indices", lambda indices: indices - 1, "an index is out of range"),
        ("indices", lambda indices: indices[:-1], "indptr points past the end"),
        ("data", lambda data: data[:-1], "indptr points past the end"),
        ("indptr", lambda starts: starts[:-1], "indptr does not match"),
        ("indptr", lambda starts: np.r_[0, starts[:0:-1]], "indptr does not rise"),
    ],
)
def test_malformed_sparse_matrix(name, damage, fault):
    matrix = scipy.sparse.csr_array(COUNTS)
    setattr(matrix, name, damage(getattr(matrix, name)))
    with pytest.raises(ValueError, match=f"malformed: {fault}"):
        ma.randomized_svd(matrix, 2)
