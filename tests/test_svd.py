"""The accuracy of randomized_svd, against LAPACK and against spectra known by construction."""

from functools import cache

import malocate as ma
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy.sparse.linalg import aslinearoperator
from skimage import data as images
from sklearn.datasets import make_low_rank_matrix

#: The `rounding` of the tolerance, in units of the output's epsilon.
ROUNDING = 64

SPECTRA = {
    "slow": lambda i: (i + 1.0) ** -0.5,
    "fast": lambda i: np.exp(-i / 10),
    "flat edge": lambda i: 1 - (i / len(i)) ** (2 / 3),
    "all equal": lambda i: np.ones(len(i)),
    "repeated 40 times": lambda i: np.where(i < 40, 2, 1 / (1 + i / 100)),
    "steps of 25": lambda i: 0.7 ** (i // 25),
    "clusters 1e-2 wide": lambda i: 0.8 ** (i // 30) * (1 - i % 30 * 3e-4),
    "clusters 1e-4 wide": lambda i: 0.8 ** (i // 30) * (1 - i % 30 * 3e-6),
    "clusters 1e-7 wide": lambda i: 0.8 ** (i // 30) * (1 - i % 30 * 3e-9),
    "barely above a floor": lambda i: 1 + 0.03 * 0.3**i,
    "plateau, cliff, floor": lambda i: 1e-4 + (1 - np.tanh(i / 2 - 15)) / 2,
    "12 orders": lambda i: 10.0 ** -np.minimum(12 * i / 49, 13),
    "two spikes": lambda i: np.r_[1e9, 1e5, (i[2:] + 1.0) ** -0.5],
    "rank 5": lambda i: np.maximum(5.0 - i, 0),
}
ACCURACIES = [(np.float64, 1e-3), (np.float64, 1e-6), (np.float64, 0), (np.float32, 1e-4)]


@cache
def orthonormal(rows, cols, seed):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((rows, cols))).Q


def with_spectrum(name, shape):
    values = SPECTRA[name](np.arange(min(shape)))
    left, right = (orthonormal(side, min(shape), seed) for seed, side in enumerate(shape))
    return (left * values) @ right.T, values


def check(matrix, exact, k, tol=1e-3, **options):
    """Decomposes the matrix, and checks everything that the documentation promises."""
    result = ma.randomized_svd(matrix, k, tol, **{"random_state": 0} | options)
    assert {part.dtype for part in result} == {matrix.dtype}
    U, s, Vt = (part.astype(float) for part in result)
    rounding = ROUNDING * np.finfo(matrix.dtype).eps
    assert (U.shape, s.shape, Vt.shape) == ((matrix.shape[0], k), (k,), (k, matrix.shape[1]))
    assert np.all(np.diff(s) <= 0)
    assert np.all(np.abs(s - exact[:k]) <= tol * exact[:k] + rounding * exact[0])
    assert np.abs(U.T @ U - np.eye(k)).max() <= 4 * rounding
    assert np.abs(Vt @ Vt.T - np.eye(k)).max() <= 4 * rounding
    assert np.abs(U.T @ (matrix @ Vt.T) - np.diag(s)).max() <= 4 * rounding * exact[0]
    return U, s, Vt


@pytest.mark.parametrize("shape", [(150, 120), (500, 700)], ids=str)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_dense_spectra(spectrum, shape):
    matrix, exact = with_spectrum(spectrum, shape)
    for k in 1, 10, 50, 120:
        for dtype, tol in ACCURACIES:
            check(matrix.astype(dtype), exact, k, tol)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_sparse_spectra(spectrum):
    exact = SPECTRA[spectrum](np.arange(2000))
    matrix = scipy.sparse.vstack([scipy.sparse.diags_array(exact / 2)] * 4)
    for k, tol, layout in (10, 1e-3, "csr"), (50, 1e-3, "csc"), (50, 1e-6, "csr"):
        check(matrix.asformat(layout), exact, k, tol)


@pytest.mark.parametrize("shape", [(150, 120), (300, 400)], ids=str)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_spectra_of_operators(spectrum, shape):
    matrix, exact = with_spectrum(spectrum, shape)
    for k in 1, 50:
        for dtype, tol in ACCURACIES:
            check(aslinearoperator(matrix.astype(dtype)), exact, k, tol)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_sparse_matrix_dense_enough_for_tiles(layout):
    rng = np.random.default_rng(0)
    density = 0.02 * np.outer(rng.lognormal(size=1700), rng.lognormal(size=1100))
    counts = rng.poisson(density).astype(float)
    counts[500:1100, 400:] = 0
    exact = np.sqrt(np.linalg.eigvalsh(counts.T @ counts)[::-1][:40])
    for matrix in counts, counts.T:
        for dtype, k in (np.float64, 40), (np.float32, 3):
            check(scipy.sparse.coo_array(matrix.astype(dtype)).asformat(layout), exact, k, 1e-4)


#: Entries that a fixed grid of integers holds badly, from Gaussian noise and a generator.
UNEVEN = {
    "offset": lambda noise, rng: 1e3 + noise,
    "heavy tails": lambda noise, rng: noise / rng.standard_normal(noise.shape),
    "one outlier": lambda noise, rng: noise + 1e5 * (noise == noise.max()),
    "column units": lambda noise, rng: noise * rng.lognormal(0, 4, noise.shape[1]),
    "row units": lambda noise, rng: noise * rng.lognormal(0, 4, (len(noise), 1)),
    "three values": lambda noise, rng: np.where(noise > 3.5, 1e3, np.sign(noise) / 10),
    "faint signal": lambda noise, rng: 1 + 1e-4 * np.cumsum(noise, axis=0) / 30,
}


@pytest.mark.parametrize("shape", [(600, 530), (3000, 270)], ids=str)
@pytest.mark.parametrize("entries", UNEVEN)
def test_integer_products_keep_the_tolerance(entries, shape):
    rng = np.random.default_rng(0)
    matrix = UNEVEN[entries](rng.standard_normal(shape), rng)
    exact = np.linalg.svdvals(matrix)
    for k in 2, 25:
        for tol in 1e-2, 1e-3, 1e-5:
            check(matrix, exact, k, tol)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("spectrum", ["slow", "fast", "12 orders", "repeated 40 times"])
def test_matrices_too_large_for_the_cache(spectrum, order):
    matrix, exact = with_spectrum(spectrum, (9001, 301))
    for k in 3, 20, 60:
        check(np.asarray(matrix, order=order), exact, k, 1e-6)


@settings(max_examples=300)
@given(
    hnp.arrays(
        st.sampled_from([np.float32, np.float64]),
        hnp.array_shapes(min_dims=2, max_dims=2, max_side=40),
        elements=st.floats(-(2.0**60), 2.0**60, width=32, allow_subnormal=False),
    ),
    st.integers(1, 40),
    st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csr_array]),
)
def test_arbitrary_entries(matrix, k, layout):
    exact = np.linalg.svdvals(matrix.astype(float))
    check(layout(matrix), exact, min(k, *matrix.shape), 1e-6)


@settings(max_examples=80)
@given(
    shape=st.tuples(st.integers(1, 400), st.integers(1, 400)),
    k=st.integers(1, 70),
    density=st.sampled_from([0.001, 0.02, 0.5]),
    binary=st.booleans(),
    accuracy=st.sampled_from(ACCURACIES),
    layout=st.sampled_from([np.asarray, scipy.sparse.csr_array, scipy.sparse.csc_matrix]),
    seed=st.integers(0, 2**32),
)
def test_random_patterns(shape, k, density, binary, accuracy, layout, seed):
    rng = np.random.default_rng(seed)
    dtype, tol = accuracy
    entries = 1 if binary else rng.standard_normal(shape) * rng.lognormal(0, 3, shape[1])
    matrix = ((rng.random(shape) < density) * entries).astype(dtype)
    exact = np.linalg.svdvals(matrix.astype(float))
    check(layout(matrix), exact, min(k, *shape), tol, random_state=seed)


@pytest.mark.parametrize("k", [10, 50, 200, 512])
def test_photograph(k):
    matrix = images.camera().astype(float)
    exact = np.linalg.svdvals(matrix)
    for tol in 1e-3, 1e-6:
        check(matrix, exact, k, tol)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize(
    ("dtype", "powers"),
    [(np.float32, range(-30, 31, 2)), (np.float64, [*range(-300, 301, 20), *range(-57, 58, 6)])],
)
def test_extreme_scales(dtype, powers, layout):
    matrix, exact = with_spectrum("fast", (400, 300))
    for power in powers:
        scale = 10.0**power
        check(layout((matrix * scale).astype(dtype)), exact * scale, 30, 1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (300, 400)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array, aslinearoperator])
def test_zero_matrix(shape, layout):
    check(layout(np.zeros(shape)), np.zeros(min(shape)), min(*shape, 10))


@pytest.mark.parametrize("k", [5, 6, 40, 500])
def test_low_rank_matrix_is_reproduced_to_rounding(k):
    matrix, exact = with_spectrum("rank 5", (700, 500))
    U, s, Vt = check(matrix, exact, k)
    np.testing.assert_allclose((U * s) @ Vt, matrix, rtol=0, atol=1e-14)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("shape", [(100, 500), (500, 100), (40, 30), (600, 300)])
def test_exact_wherever_scikit_learn_is(shape, layout):
    """Its ten extra vectors span all of a matrix whose rank is at most k + 10."""
    rng = np.random.default_rng(0)
    cases = [(make_low_rank_matrix(*shape, effective_rank=5, tail_strength=0, random_state=0), 10)]
    for rank, k in (1, 1), (5, 5), (5, 2), (15, 5), (20, 25):
        cases.append((rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])), k))
    for matrix, k in cases:
        U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
        best = U[:, :k] * s[:k] @ Vt[:k]
        U, s, Vt = check(layout(matrix), s, k)
        np.testing.assert_allclose(U * s @ Vt, best, rtol=0, atol=1e-11 * np.abs(matrix).max())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_of_equal_terms(dtype):
    """Their rounding errors all point one way, unlike those of random terms."""
    sizes = np.array([200_000, 50_000, 7, *[1] * 497])
    groups = np.repeat(np.arange(500), sizes)
    tenths = np.full(len(groups), 0.1, dtype)
    one_hot = scipy.sparse.csr_array((tenths, (np.arange(len(groups)), groups)))
    for matrix in one_hot, one_hot.tocsc():
        check(matrix, np.sqrt(sizes) * float(tenths[0]), 3, 1e-6)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_long_row_of_equal_float32_entries(layout):
    size, tenth = 100_000, np.float32(0.1)
    cells = np.zeros(size, int), np.arange(size)
    star = scipy.sparse.coo_array((np.full(size, tenth), cells), shape=(size + 1, size))
    check(star.asformat(layout), np.array([np.sqrt(size) * float(tenth), 0]), 2, 1e-6)


def test_thread_count_does_not_change_a_bit():
    rng = np.random.default_rng(0)
    dense = with_spectrum("slow", (9001, 301))[0]
    sparse = scipy.sparse.random_array((3000, 900), density=0.1, format="csr", rng=rng)
    tiled = scipy.sparse.random_array((2100, 1300), density=0.05, format="csr", rng=rng)
    for matrix in (
        dense,
        dense.T,
        with_spectrum("slow", (1700, 700))[0],
        sparse,
        sparse.tocsc(),
        tiled,
    ):
        for k in 5, 100:
            alone, *others = (
                ma.randomized_svd(matrix, k, random_state=1, n_threads=n) for n in (1, 2, 5)
            )
            for result in others:
                np.testing.assert_equal(result, alone)


def test_iteration_limit_warns(monkeypatch):
    monkeypatch.setattr("malocate.kernels.svd._MAX_STEPS", 2)
    matrix, exact = with_spectrum("flat edge", (500, 700))
    with pytest.warns(ma.ConvergenceWarning, match="iteration limit"):
        U, s, _ = ma.randomized_svd(matrix, 10, 1e-6, random_state=0)
    np.testing.assert_allclose(U.T @ U, np.eye(10), atol=1e-14)
    assert np.all(s <= exact[:10])
