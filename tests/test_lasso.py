import math

import malocate as ma
import numpy as np
import optional
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from malocate.kernels.lasso import solve_nuclear
from malocate.model.lasso import default_penalty


def draw(shape, count, rank=2, noise=0.1, repeats=True, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (rng.normal(size=(side, rank)) * rank**-0.25 for side in shape)
    rows, cols = np.divmod(rng.choice(math.prod(shape), count, replace=repeats), shape[1])
    values = (left[rows] * right[cols]).sum(axis=1) + noise * rng.normal(size=count)
    return ma.Observations(rows, cols, values, shape)


def product(fit):
    """The matrix without the clipping that `to_dense` applies."""
    return fit.left @ fit.right.T


def residuals(data, matrix):
    return data.values - matrix[data.rows, data.cols]


def objective(data, matrix, penalty):
    loss = np.sqrt(np.mean(residuals(data, matrix) ** 2))
    return loss + penalty * np.linalg.norm(matrix, "nuc")


def cvxpy_minimum(data, penalty, max_abs=None):
    cp = optional.cvxpy()
    matrix = cp.Variable(data.shape)
    loss = cp.norm(residuals(data, matrix)) / math.sqrt(len(data))
    box = [] if max_abs is None else [cp.abs(matrix) <= max_abs]
    return cp.Problem(cp.Minimize(loss + penalty * cp.normNuc(matrix)), box).solve(cp.CLARABEL)


def lapack_gap(data, fit, penalty):
    """The relative gap to the dual point that the fit's own residuals give."""
    errors = residuals(data, product(fit))
    dual = errors / np.linalg.norm(errors) / math.sqrt(len(data))
    gradient = scipy.sparse.coo_array((dual, (data.rows, data.cols)), data.shape).toarray()
    return 1 - min(1, penalty / np.linalg.norm(gradient, 2)) * (dual @ data.values) / fit.objective


@pytest.mark.parametrize("tol", [1e-4, 1e-7])
@pytest.mark.parametrize(
    ("shape", "count", "repeats", "factor", "max_abs"),
    [
        pytest.param((9, 9), 120, True, 1, None, id="repeats"),
        pytest.param((12, 5), 45, False, 1.5, None, id="tall"),
        pytest.param((4, 13), 70, True, 1, None, id="wide"),
        pytest.param((1, 8), 12, True, 0.5, None, id="one row"),
        pytest.param((10, 8), 14, True, 1, None, id="empty rows"),
        pytest.param((10, 8), 120, True, 1, 0.6, id="active box"),
        pytest.param((10, 8), 120, True, 1, 50, id="idle box"),
        pytest.param((10, 8), 40, False, 0.1, None, id="zero residual"),
        pytest.param((10, 8), 40, False, 0.1, 0.8, id="box and small penalty"),
        pytest.param((10, 8), 60, True, 20, None, id="zero solution"),
    ],
)
def test_agrees_with_cvxpy(shape, count, repeats, factor, max_abs, tol):
    data = draw(shape, count, repeats=repeats)
    penalty = factor * default_penalty(shape, count)
    fit = ma.sqrt_lasso(data, penalty, max_abs, tol)
    assert fit.converged
    assert fit.gap <= tol
    assert np.abs(product(fit)).max() <= (max_abs or math.inf)
    assert fit.objective == pytest.approx(objective(data, product(fit), penalty), rel=1e-9)
    minimum = cvxpy_minimum(data, penalty, max_abs)
    assert fit.objective * (1 - fit.gap) - 1e-7 <= minimum <= fit.objective + 1e-7


@given(
    shape=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    count=st.integers(1, 60),
    factor=st.sampled_from([0.05, 0.5, 1, 3]),
    max_abs=st.sampled_from([None, 0.3, 1.5]),
    seed=st.integers(0, 1000),
)
def test_gap_brackets_the_minimum(shape, count, factor, max_abs, seed):
    data = draw(shape, count, seed=seed)
    penalty = factor * default_penalty(shape, count)
    fit = ma.sqrt_lasso(data, penalty, max_abs, tol=1e-3)
    assert np.abs(product(fit)).max() <= (max_abs or math.inf)
    assert fit.objective == pytest.approx(objective(data, product(fit), penalty), rel=1e-7)
    assert fit.objective * (1 - fit.gap) <= cvxpy_minimum(data, penalty, max_abs) + 1e-6


def test_squared_loss_agrees_with_cvxpy():
    cp = optional.cvxpy()
    data = draw((9, 7), 70)
    solution = solve_nuclear(data, 0.7, square_root=False, tol=1e-7, max_iter=10_000)
    matrix = cp.Variable(data.shape)
    goal = cp.sum_squares(residuals(data, matrix)) / 2 + 0.7 * cp.normNuc(matrix)
    assert solution.objective == pytest.approx(cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL))


@pytest.mark.parametrize(
    ("shape", "count", "factor"), [((150, 120), 6000, 1), ((300, 900), 40_000, 1.5)]
)
def test_larger_fits_are_optimal_by_an_independent_bound(shape, count, factor):
    data = draw(shape, count, rank=5)
    penalty = factor * default_penalty(shape, count)
    tight = ma.sqrt_lasso(data, penalty, tol=1e-9)
    assert lapack_gap(data, tight, penalty) < 1e-4
    for tol in (1e-1, 1e-2, 1e-4):
        fit = ma.sqrt_lasso(data, penalty, tol=tol)
        assert fit.objective * (1 - fit.gap) <= tight.objective
        assert fit.objective == pytest.approx(objective(data, product(fit), penalty), rel=1e-8)


def test_the_box_binds_on_unobserved_cells_too():
    data = draw((12, 10), 70, rank=1, noise=0, repeats=False, seed=3)
    limit = np.abs(data.values).max()
    free, boxed = (ma.sqrt_lasso(data, 0.002, max_abs, 1e-6) for max_abs in (None, limit))
    assert np.abs(product(free)).max() > 1.05 * limit
    clipped = np.clip(product(free), -limit, limit)
    assert free.objective < boxed.objective < objective(data, clipped, 0.002)
    assert boxed.objective == pytest.approx(cvxpy_minimum(data, 0.002, limit), rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_gap_is_true_on_lopsided_problems(seed):
    """Rows of very different sizes and counts, under a box, at tolerances that stop early."""
    rng = np.random.default_rng(seed)
    left, right = (rng.normal(size=(side, 3)) * rng.lognormal(size=(side, 1)) for side in (150, 90))
    rows, cols = ((side * rng.random(3000) ** 3).astype(int) for side in (150, 90))
    values = (left[rows] * right[cols]).sum(axis=1) + 0.1 * rng.normal(size=3000)
    data, limit = ma.Observations(rows, cols, values, (150, 90)), 0.7 * np.abs(values).max()
    tight = ma.sqrt_lasso(data, max_abs=limit)
    for tol in (0.5, 0.3, 0.03):
        fit = ma.sqrt_lasso(data, max_abs=limit, tol=tol)
        assert fit.objective * (1 - fit.gap) <= tight.objective
        assert np.abs(product(fit)).max() <= limit


def test_a_very_sparse_problem_takes_few_steps():
    data = draw((6000, 1500), 100_000, rank=4, repeats=False)
    assert ma.sqrt_lasso(data, 1.5 * default_penalty(data.shape, len(data)), max_iter=300).converged


def test_small_penalty_interpolates_and_large_penalty_gives_zero():
    data = draw((30, 20), 250, repeats=False)
    assert np.abs(residuals(data, product(ma.sqrt_lasso(data, 1e-4, tol=1e-6)))).max() < 1e-4
    zero = ma.sqrt_lasso(data, 1.0)
    assert zero.rank == 0
    assert zero.objective == pytest.approx(np.sqrt(np.mean(data.values**2)))


def test_every_tiny_penalty_gives_the_same_interpolant():
    data = draw((30, 20), 250, repeats=False)
    norms = [ma.sqrt_lasso(data, penalty).objective / penalty for penalty in (1e-4, 1e-7, 1e-10)]
    assert norms == pytest.approx([norms[0]] * 3, rel=2e-4)


@pytest.mark.parametrize("values", [[0.0, 0.0], [1.0, -1.0]])
def test_means_of_zero_give_the_zero_matrix(values):
    fit = ma.sqrt_lasso(ma.Observations([1, 1], [2, 2], values, (3, 4)))
    assert (fit.rank, fit.shape, fit.converged) == (0, (3, 4), True)
    assert fit.objective == pytest.approx(values[0])


def test_default_penalty_is_the_published_one():
    data = draw((30, 20), 400)
    explicit = ma.sqrt_lasso(data, 0.5 * math.sqrt(math.log(30) / (20 * 400)))
    assert ma.sqrt_lasso(data).objective == explicit.objective


@pytest.mark.parametrize("scale", [1e-200, 1e-20, 1e20, 1e200])
def test_result_scales_with_the_input(scale):
    data = draw((30, 20), 500)
    scaled = ma.Observations(data.rows, data.cols, data.values * scale, data.shape)
    fit, expected = ma.sqrt_lasso(scaled, max_abs=scale), ma.sqrt_lasso(data, max_abs=1)
    assert fit.objective / scale == pytest.approx(expected.objective, rel=1e-4)


def test_warm_start_saves_iterations():
    data = draw((120, 100), 5000, rank=4)
    earlier = ma.sqrt_lasso(data, 0.002, tol=1e-6)
    warm = ma.sqrt_lasso(data, 0.002, warm_start=earlier, max_iter=10)
    assert warm.objective == pytest.approx(earlier.objective, rel=1e-4)
    with pytest.warns(ma.ConvergenceWarning):
        ma.sqrt_lasso(data, 0.002, max_iter=10)


@pytest.mark.parametrize("size", [0, 1e-30, 1, 1e30])
def test_any_warm_start_reaches_the_same_minimum(size):
    data, rng = draw((30, 20), 500), np.random.default_rng(1)
    start = ma.Completion(size * rng.normal(size=(30, 25)), rng.normal(size=(20, 25)))
    fit = ma.sqrt_lasso(data, warm_start=start)
    assert fit.objective == pytest.approx(ma.sqrt_lasso(data).objective, rel=1e-4)


def test_iteration_limit_still_gives_a_feasible_matrix_and_a_true_gap():
    data = draw((40, 30), 900)
    with pytest.warns(ma.ConvergenceWarning, match="max_iter=7"):
        fit = ma.sqrt_lasso(data, 0.004, 0.5, max_iter=7)
    assert not fit.converged
    assert np.abs(product(fit)).max() <= 0.5
    assert fit.objective == pytest.approx(objective(data, product(fit), 0.004))
    assert fit.objective * (1 - fit.gap) <= ma.sqrt_lasso(data, 0.004, 0.5).objective


def test_threads_do_not_change_the_result():
    data = draw((2000, 700), 400_000, rank=4)
    one, three = (ma.sqrt_lasso(data, 1e-4, 5, 1e-2, n_threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one.left, three.left)
    np.testing.assert_array_equal(one.right, three.right)


def test_empty_rows_cost_nothing():
    small = draw((20, 15), 200)
    spread = ma.Observations(small.rows * 9000, small.cols * 9000, small.values, (200_000, 150_000))
    fit, expected = ma.sqrt_lasso(spread, 0.01, 2), ma.sqrt_lasso(small, 0.01, 2)
    np.testing.assert_array_equal(fit.left[::9000][:20], expected.left)
    assert fit.shape == spread.shape


def test_frames_keep_their_labels_and_progress_reaches_one():
    frame = pd.DataFrame([[1, 2], [2, np.nan], [3, 6]], index=list("abc"), columns=list("xy"))
    reports = []
    fit = ma.sqrt_lasso(frame, progress=reports.append)
    assert (fit.row_labels, fit.col_labels) == (tuple("abc"), tuple("xy"))
    assert reports[-1] == 1


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"penalty": 0}, ValueError),
        ({"penalty": math.nan}, ValueError),
        ({"max_abs": -1}, ValueError),
        ({"tol": 0}, ValueError),
        ({"max_iter": 0}, ValueError),
        ({"warm_start": np.zeros((5, 4))}, TypeError),
        ({"warm_start": ma.Completion(np.ones((4, 1)), np.ones((5, 1)))}, ValueError),
    ],
)
def test_bad_options_are_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        ma.sqrt_lasso(draw((5, 4), 10), **options)
