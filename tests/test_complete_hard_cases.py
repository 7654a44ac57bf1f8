"""Data on which a single low-rank fit goes wrong."""

import io
import math

import malocate as ma
import numpy as np
import pandas as pd
import pytest
from skimage.data import camera

BAYESIAN = pytest.mark.parametrize("method", ["auto", "fast"])


def low_rank(rng, n_rows, n_cols, rank):
    return rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, n_cols)) / rank**0.5


def holed(rng, truth, share, noise=0.1):
    noisy = truth + rng.normal(0, noise, truth.shape)
    return np.where(rng.random(truth.shape) < share, noisy, np.nan)


def repeated(rng, truth, times, noise):
    rows, cols = np.tile(np.indices(truth.shape).reshape(2, -1), times)
    values = truth[rows, cols] + rng.normal(0, noise, len(rows))
    return ma.Observations(rows, cols, values, truth.shape)


def error(fit, truth):
    return np.mean((fit.to_dense() - truth) ** 2)


@BAYESIAN
@pytest.mark.parametrize("shape", [(4, 80), (10, 8), (40, 40)])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_repeats_of_a_full_rank_matrix_are_worth_their_means(method, shape, noise):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=shape)
    fit = ma.complete(repeated(rng, truth, 20, noise), method)
    assert error(fit, truth) <= 1.4 * noise**2 / 20 + 1e-9


def test_cells_with_their_own_estimates_keep_intervals_and_survive_saving():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(40, 40))
    ma.complete(repeated(rng, truth, 5, 0.1)).save(file := io.BytesIO())
    fit, new = ma.Completion.load(io.BytesIO(file.getvalue())), repeated(rng, truth, 5, 0.1)
    low, high = fit.interval(new.rows, new.cols)
    assert 0.86 < np.mean((low <= new.values) & (new.values <= high)) < 0.94
    np.testing.assert_allclose(fit.predict(new.rows, new.cols), fit.to_dense()[new.rows, new.cols])


@pytest.mark.parametrize(
    "draw", [lambda rng, n: rng.normal(size=n), lambda rng, n: rng.standard_t(3, n)]
)
def test_noise_is_not_taken_for_misfit(draw):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth, (rows, cols) = low_rank(rng, 50, 50, 2), rng.integers(50, size=(2, 1500))
        data = ma.Observations(rows, cols, truth[rows, cols] + 0.1 * draw(rng, 1500), truth.shape)
        assert ma.complete(data, "fast").own_cells is None


def test_a_table_entered_twice_is_still_denoised():
    rng = np.random.default_rng(0)
    truth = low_rank(rng, 50, 50, 2)
    once = repeated(rng, truth, 1, 0.5)
    assert error(ma.complete(once[np.tile(np.arange(len(once)), 2)]), truth) < 0.05


def test_many_repeats_pin_down_the_noise():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        fit = ma.complete(repeated(rng, low_rank(rng, 10, 8, 2), 250, 1.0))
        assert fit.noise_variance == pytest.approx(1, rel=0.05)


@BAYESIAN
@pytest.mark.parametrize(("side", "rank"), [(4, 1), (6, 2), (10, 4), (30, 14)])
def test_a_hole_in_a_small_exact_table_is_filled_exactly(method, side, rank):
    truth = low_rank(np.random.default_rng(0), side, side, rank)
    table = truth.copy()
    table[-1, -1] = np.nan
    assert error(ma.complete(table, method), truth) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_a_few_wild_values_do_not_spoil_the_other_cells(seed):
    rng = np.random.default_rng(seed)
    truth = low_rank(rng, 80, 40, 3)
    table = holed(rng, truth, 0.5)
    table[rng.integers(80, size=8), rng.integers(40, size=8)] = 999
    with pytest.warns(ma.DataWarning, match="left out: 999 in 8 cells"):
        assert error(ma.complete(table), truth) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_intervals_cover_where_rows_are_short(seed):
    rng = np.random.default_rng(seed)
    table = holed(rng, low_rank(rng, 1000, 8, 3), 1)
    hidden = rng.random(table.shape) < 0.3
    low, high = ma.complete(np.where(hidden, np.nan, table)).interval(*np.nonzero(hidden))
    assert 0.85 < np.mean((low <= table[hidden]) & (table[hidden] <= high)) < 0.95


def test_a_range_may_be_open_at_one_end():
    rng = np.random.default_rng(0)
    table = holed(rng, low_rank(rng, 40, 30, 2), 0.6).clip(0)
    ma.complete(table, value_range=(0, math.inf)).save(file := io.BytesIO())
    fit = ma.Completion.load(io.BytesIO(file.getvalue()))
    assert fit.to_dense().min() == 0
    assert ma.estimate_error(fit, table[::-1], table).upper < math.inf


def test_frames_are_matched_by_label():
    rng = np.random.default_rng(0)
    truth, labels = low_rank(rng, 30, 30, 2), [f"n{k}" for k in range(30)]
    truth += truth.T
    training, held = (pd.DataFrame(holed(rng, truth, 0.6), labels, labels) for _ in range(2))
    fit = ma.complete(training)
    assert ma.estimate_error(fit, held.iloc[::-1, ::-1]).estimate == pytest.approx(
        ma.estimate_error(fit, held).estimate
    )
    exact = fit.with_exact_cells(held.iloc[::-1, ::-1]).to_frame()
    pd.testing.assert_frame_equal(exact.where(held.notna()), held)
    assert error(ma.complete(training.iloc[:, ::-1], symmetric=True), truth) < 0.01
    with pytest.raises(ValueError, match="held_out has the row 'n0!', which the fit lacks"):
        ma.estimate_error(fit, held.rename(index={"n0": "n0!"}))
    with pytest.raises(ValueError, match="same as training"):
        ma.estimate_error(fit, training, training)
    with pytest.raises(ValueError, match="folded in themselves"):
        fit.fold_in(held[:1]).fold_in(held[1:])


def test_fast_intervals_cover_an_image_whose_noise_is_uneven():
    image = camera()[::2, ::2].astype(float)
    seen = np.random.default_rng(0).random(image.shape) < 0.4
    low, high = ma.complete(np.where(seen, image, np.nan), "fast").interval(*np.nonzero(~seen))
    assert np.mean((low <= image[~seen]) & (image[~seen] <= high)) == pytest.approx(0.9, abs=0.025)
